SEEDS ?= 200..5200

.PHONY: test-faults
TEST_FULL += test-faults

test-faults: ## Run the simulated fault test with more seeds, such as SEEDS=200..5200
	SEEDS=$(SEEDS) $(CARGO) test --release -p slipway-sim --test scenarios chaos::no_mix

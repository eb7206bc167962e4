SIM_SEEDS ?= 200..2200

.PHONY: test-faults
TEST_FULL += test-faults

test-faults: ## Run the simulated fault test with more seeds, such as SIM_SEEDS=200..2200
	SIM_SEEDS=$(SIM_SEEDS) $(CARGO) test --release -p slipway-sim --test scenarios chaos::no_mix

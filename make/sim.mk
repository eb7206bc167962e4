SIM_SEEDS ?= 0..10000

.PHONY: test-faults
TEST_FULL += test-faults

test-faults: ## Run the simulated fault and purchase tests on 10,000 seeds, or on others such as SIM_SEEDS=40..41
	SIM_SEEDS=$(SIM_SEEDS) $(CARGO) test --release -p slipway-sim --test scenarios -- chaos::no_mix purchase_guard::no_difference

TEST_PREREQS += tools
TEST_FULL += faults-lab

# Lab tests mostly wait, so more of them than there are cores can run at once.
export RUST_TEST_THREADS ?= 6

.PHONY: tools lab-programs e2e faults-lab demo

tools: ## Fetch etcd, Kubernetes, helm and Hetzner's Python client into ~/.cache/slipway
	@tests/fetch-tools.sh >/dev/null

# Naming the test makes cargo choose the features that `cargo test` does, so nothing is built twice.
lab-programs: tools
	$(CARGO) build $(TESTED) --bins --test e2e

e2e: lab-programs ## Run the lab's tests; ONLY=word picks some by name
	$(CARGO) test $(TESTED) --test e2e -- $(ONLY)

faults-lab: lab-programs ## Run the lab's fault test with ten seeds, or SEEDS=n, and its slow tests
	LAB_SEEDS=$(or $(SEEDS),10) $(CARGO) test $(TESTED) --test e2e -- chaos:: slowly_ --include-ignored --nocapture

demo: lab-programs ## Watch Slipway scale a simulated cloud; KEEP=1 leaves it running
	@$(TARGET_DIR)/debug/slipway-lab demo $(if $(filter-out 0,$(KEEP)),--keep)

TEST_PREREQS += tools
TEST_FULL += faults-lab

# Lab tests mostly wait, so more of them than there are cores can run at once.
export RUST_TEST_THREADS ?= 6

E2E_FEATURES = $(if $(IS_ROOT),--features slipway-e2e/$(if $(PEER),peer,root))
TEST_E2E = $(CARGO) test --workspace $(E2E_FEATURES) --test e2e

.PHONY: tools kubernetes-tools lab-programs e2e faults-lab demo

tools: ## Fetch etcd, Kubernetes, helm, moto and Hetzner's Python client into ~/.cache/slipway
	@tests/fetch-tools.sh >/dev/null

kubernetes-tools:
	@tests/fetch-tools.sh --without-python >/dev/null

# Naming a test makes cargo choose the features that `cargo test` does, so nothing is built twice.
lab-programs: kubernetes-tools
	$(CARGO) build $(TESTED) --bins --test smoke

e2e: tools lab-programs ## Run the lab's tests; ONLY=word picks some by name
	$(TEST_E2E) --test smoke --no-fail-fast -- $(ONLY)

faults-lab: tools lab-programs ## Run the lab's fault test with ten seeds, or SEEDS=n, and its slow tests
	LAB_SEEDS=$(or $(SEEDS),10) $(TEST_E2E) -- chaos:: slowly_ --include-ignored --nocapture

demo: lab-programs ## Watch Slipway scale a simulated cloud; KEEP=1 leaves it running
	@$(TARGET_DIR)/debug/slipway-lab demo $(if $(filter-out 0,$(KEEP)),--keep)

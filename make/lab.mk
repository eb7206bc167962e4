TEST_PREREQS += tools

# Lab tests mostly wait, so more of them than there are cores can run at once.
export RUST_TEST_THREADS ?= 6

.PHONY: tools lab-programs e2e

tools: ## Fetch etcd, Kubernetes, helm and Hetzner's Python client into ~/.cache/slipway
	@tests/fetch-tools.sh >/dev/null

# Naming the test makes cargo choose the features that `cargo test` does, so nothing is built twice.
lab-programs: tools
	$(CARGO) build --workspace --bins --test e2e

e2e: lab-programs ## Run the lab's tests; ONLY=word picks some by name
	$(CARGO) test --workspace --test e2e -- $(ONLY)

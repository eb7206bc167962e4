# Each topic keeps its targets in make/TOPIC.mk, and joins `make test-lab` and `make test-full` through these.
TEST_PREREQS :=
TEST_FULL :=

CARGO ?= cargo
TARGET_DIR = $(or $(CARGO_TARGET_DIR),target)

# What `make test` builds and runs. Cargo chooses the features of dependencies by the packages named. These three
# add none, so this and --workspace share one build, which `-p` would not.
TESTED := --workspace --exclude slipway-bench --exclude slipway-e2e --exclude slipway-vm

# The node image's tests need root on amd64.
IS_ROOT := $(filter 0-x86_64,$(shell id -u)-$(shell uname -m))

# Downloads leave the cores idle, so they run beside the compiler.
MAKE_PARALLEL = $(MAKE) --no-print-directory --jobs

# Libraries and tools that would otherwise call home.
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

.DEFAULT_GOAL := help
include $(sort $(wildcard make/*.mk))

.PHONY: help test-programs test-prereqs test test-lab test-full

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "%-20s %s\n", $$1, $$2 }'

test-programs:
	$(CARGO) build $(TESTED) --all-targets

test-prereqs: $(TEST_PREREQS)

test: ## Run the unit tests, the simulation, and the lab's main story on k3s and k0s
	@+$(MAKE_PARALLEL) kubernetes-tools test-programs
	$(CARGO) test $(TESTED) --no-fail-fast

test-lab: ## Run the rest of the lab's tests; as root, also those of the node image
	$(if $(CI),$(if $(IS_ROOT),,$(error CI must run every test, and some need root on amd64)))
	@+$(MAKE_PARALLEL) test-prereqs lab-programs
	$(TEST_E2E)
	$(if $(SLIPWAY_TEST_K0S),$(TEST_E2E) -- real_k0s --ignored)
	$(if $(SLIPWAY_TEST_K3S),$(TEST_E2E) -- real_k3s --ignored)

test-full: test test-lab $(TEST_FULL) ## Both, then arm64, the container, installs and the long runs

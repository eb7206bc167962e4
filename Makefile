# Each topic keeps its targets in make/TOPIC.mk, and joins `make test` and `make test-full` through these.
TEST_PREREQS :=
TEST_FULL :=

CARGO ?= cargo
TARGET_DIR = $(or $(CARGO_TARGET_DIR),target)

# Cargo chooses the features of dependencies by the packages named, so all test commands name the same ones.
TESTED := --workspace --exclude slipway-bench --exclude slipway-vm

# Libraries and tools that would otherwise call home.
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

.DEFAULT_GOAL := help
include $(sort $(wildcard make/*.mk))

.PHONY: help test-prereqs test test-full

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "%-18s %s\n", $$1, $$2 }'

test-prereqs: $(TEST_PREREQS)

test: test-prereqs ## Fetch what the tests need, then run them
	$(CARGO) build $(TESTED) --all-targets
	$(CARGO) test $(TESTED) --no-fail-fast

test-full: test $(TEST_FULL) ## Also arm64, the container, installs and the long runs

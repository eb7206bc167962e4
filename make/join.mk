BENCHES += bench-join
TEST_FULL += test-released-agent test-upgrade

FIRST_RELEASE = $(abspath $(TARGET_DIR))/first-release

.PHONY: bench-join first-release test-released-agent test-upgrade

# Its programs have the same names as today's, so it needs a target directory of its own.
first-release:
	mkdir -p $(FIRST_RELEASE)
	git archive 4ca3225 | tar --extract --directory $(FIRST_RELEASE)
	cd $(FIRST_RELEASE) && $(CARGO) build --locked --target-dir target -p slipway -p slipway-agent --bins

test-released-agent: lab-programs first-release ## Joins today's scaler with the first release's agent, built from history
	SLIPWAY_RELEASED_AGENT=$(FIRST_RELEASE)/target/debug/slipway-agent \
	  $(TEST_E2E) -- the_released_agent_itself --ignored

test-upgrade: lab-programs first-release ## Upgrades a cluster from the first release, under that release's roles and CRDs
	SLIPWAY_FIRST_RELEASE=$(FIRST_RELEASE) $(TEST_E2E) -- upgrade::from_the_first_release --ignored

bench-join: lab-programs static-amd64 ## The static agent's time and memory, and 500 callers at the join port
	$(CARGO) build --release -p slipway --bin slipway
	$(call build_lab_program,bench-join)
	install -m 755 dist/slipway-agent-amd64 $(TARGET_DIR)/release/slipway-agent
	LAB_BIN_DIR=$(TARGET_DIR)/release $(TARGET_DIR)/debug/bench-join

BENCHES += bench-join

RELEASED_AGENT = $(abspath $(TARGET_DIR))/released-agent

.PHONY: bench-join test-released-agent

test-released-agent: lab-programs ## Builds the first release's agent from history, and joins today's scaler with it
	mkdir -p $(RELEASED_AGENT)
	git archive 4ca3225 | tar --extract --directory $(RELEASED_AGENT)
	cd $(RELEASED_AGENT) && $(CARGO) build --target-dir target -p slipway-agent
	SLIPWAY_RELEASED_AGENT=$(RELEASED_AGENT)/target/debug/slipway-agent \
	  $(TEST_E2E) -- the_released_agent_itself --ignored

bench-join: lab-programs static-amd64 ## The static agent's time and memory, and 500 callers at the join port
	$(CARGO) build --release -p slipway --bin slipway
	$(call build_lab_program,bench-join)
	install -m 755 dist/slipway-agent-amd64 $(TARGET_DIR)/release/slipway-agent
	LAB_BIN_DIR=$(TARGET_DIR)/release $(TARGET_DIR)/debug/bench-join

BENCHES += bench-join

JOIN_BENCH_TARGET = $(or $(CARGO_TARGET_DIR),target)

RELEASED_AGENT = $(abspath $(JOIN_BENCH_TARGET))/released-agent

.PHONY: bench-join test-released-agent

test-released-agent: lab-programs ## Builds the first release's agent from history, and joins today's scaler with it
	mkdir -p $(RELEASED_AGENT)
	git archive 4ca3225 | tar --extract --directory $(RELEASED_AGENT)
	cd $(RELEASED_AGENT) && $(CARGO) build --target-dir target -p slipway-agent
	SLIPWAY_RELEASED_AGENT=$(RELEASED_AGENT)/target/debug/slipway-agent \
	  $(CARGO) test --workspace --test e2e the_released_agent_itself -- --ignored

bench-join: tools static-amd64 ## The static agent's time and memory, and 500 callers at the join port
	$(CARGO) build --release -p slipway --bin slipway
	$(CARGO) build -p slipway-lab --bins
	install -m 755 dist/slipway-agent-amd64 $(JOIN_BENCH_TARGET)/release/slipway-agent
	LAB_BIN_DIR=$(JOIN_BENCH_TARGET)/release $(JOIN_BENCH_TARGET)/debug/slipway-bench-join

BENCHES += bench-join

JOIN_BENCH_TARGET = $(or $(CARGO_TARGET_DIR),target)

.PHONY: bench-join

bench-join: tools static-amd64 ## The static agent's time and memory, and 500 callers at the join port
	$(CARGO) build --release -p slipway --bin slipway
	$(CARGO) build -p slipway-lab --bins
	install -m 755 dist/slipway-agent-amd64 $(JOIN_BENCH_TARGET)/release/slipway-agent
	LAB_BIN_DIR=$(JOIN_BENCH_TARGET)/release $(JOIN_BENCH_TARGET)/debug/slipway-bench-join

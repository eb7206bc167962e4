# Other topics join `make bench` with `BENCHES += target`.
ROWS ?=
PEER ?=

# The peer gets a network namespace of its own, in which only loopback exists.
BENCH_ISOLATE = $(if $(PEER),unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' sh)

BENCHES += bench-week bench-settle

.PHONY: bench bench-lab bench-quick bench-week bench-settle

bench: bench-lab ## Every benchmark, on release builds; PEER=path compares with cluster-autoscaler
	$(if $(BENCHES),$(MAKE) --keep-going $(BENCHES))

bench-lab: ## The scaler in the lab; ROWS="reaction idle-100" picks scenarios
	tests/fetch-tools.sh >/dev/null
	$(CARGO) build --release -p slipway --bin slipway
	$(CARGO) build -p slipway-lab --bin slipway-bench
	LAB_BIN_DIR=$(or $(CARGO_TARGET_DIR),target)/release LAB_PATIENCE_SECONDS=600 $(BENCH_ISOLATE) \
		$(or $(CARGO_TARGET_DIR),target)/debug/slipway-bench $(if $(PEER),--peer '$(PEER)') $(ROWS)

bench-quick: ## Only the rows that are timed by the wall clock, and so need a quiet machine
	$(MAKE) bench-lab ROWS="reaction burst sold-out"

bench-week: ## The bill for weeks of load on simulated time, beside a baseline policy
	$(CARGO) run --release -p slipway-sim --bin week

bench-settle: ## What a fleet costs after a burst, over the least that it could
	$(CARGO) run --release -p slipway-sim --bin settle

# Other topics join `make bench` with `BENCHES += target`.
ROWS ?=
PEER ?=
TRACE ?=

# The peer gets a network namespace of its own, in which only loopback exists.
BENCH_ISOLATE = $(if $(PEER),unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' sh)

# usage: $(call build_lab_program,NAME). With the features that the tests were built with.
build_lab_program = $(CARGO) build --workspace --test smoke --bin $(1)
RUN_BENCH = $(CARGO) run --release -p slipway-bench --no-default-features

BENCHES += bench-live bench-week bench-settle

.PHONY: bench bench-live bench-lab bench-quick bench-week bench-settle

bench: bench-lab ## Every benchmark, on release builds; PEER=path compares with cluster-autoscaler
	$(if $(BENCHES),$(MAKE) --keep-going $(BENCHES))

bench-live: lab-programs ## Deployments applied while the scaler runs; LIVE="--pods 120 --bursts 3 --first-seed 0"
	$(CARGO) build --release -p slipway --bin slipway
	$(call build_lab_program,bench-live)
	LAB_BIN_DIR=$(TARGET_DIR)/release $(BENCH_ISOLATE) \
		$(TARGET_DIR)/debug/bench-live $(if $(PEER),--peer '$(PEER)') $(LIVE)

bench-lab: kubernetes-tools ## The static scaler in the lab; ROWS="reaction idle-100" picks scenarios
	make/cross-build.sh slipway slipway release $(HOST_ARCH) $(TARGET_DIR)/static/slipway
	$(call build_lab_program,bench-lab)
	LAB_BIN_DIR=$(TARGET_DIR)/static LAB_PATIENCE_SECONDS=600 $(BENCH_ISOLATE) \
		$(TARGET_DIR)/debug/bench-lab $(if $(PEER),--peer '$(PEER)') $(ROWS)

bench-quick: ## Only the rows that are timed by the wall clock, and so need a quiet machine
	$(MAKE) bench-lab ROWS="reaction burst sold-out"

bench-week: ## The bill for weeks of load on simulated time, beside a baseline policy; TRACE=path adds a recorded one
	$(RUN_BENCH) --bin bench-week -- $(if $(TRACE),--trace '$(TRACE)')

bench-settle: ## What a fleet costs after a burst, over the least that it could
	$(RUN_BENCH) --bin bench-settle

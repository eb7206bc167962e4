TEST_FULL += test-planner
BENCHES += bench-planner bench-growth bench-landing

.PHONY: test-planner bench-planner bench-growth bench-landing

test-planner: lab-programs ## 10,000 cases against kube-scheduler, and the planner's properties on 20,000 seeds
	CASES=10000 $(TEST_E2E) -- differential --nocapture
	SEEDS=20000 $(CARGO) test --release -p slipway-sim --test buying properties

bench-planner: ## What the planner pays for bursts, and how quick it is
	$(RUN_BENCH) --bin bench-planner

bench-growth: ## The indexes and the planner up to 5,000 nodes, and over a day of churn
	$(RUN_BENCH) --features scaler --bin bench-growth -- growth
	$(RUN_BENCH) --features scaler --bin bench-growth -- churn

bench-landing: lab-programs ## What bursts cost in the lab with the real scheduler; LANDING="--bursts 4 --pods 300"
	$(CARGO) build --release -p slipway --bin slipway
	$(call build_lab_program,bench-landing)
	LAB_BIN_DIR=$(TARGET_DIR)/release LAB_PATIENCE_SECONDS=900 \
		$(TARGET_DIR)/debug/bench-landing $(LANDING)

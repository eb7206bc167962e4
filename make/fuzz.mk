TEST_FULL += fuzz

FUZZ ?= $(notdir $(wildcard fuzz/seeds/*))
FUZZ_SECONDS ?= 30

.PHONY: fuzz

fuzz: ## Fuzz each parser for FUZZ_SECONDS=30; FUZZ="flags pool" picks some
	RUSTC_WORKSPACE_WRAPPER='$(CURDIR)/fuzz/instrument.sh' \
		$(CARGO) build --workspace --example fuzz --features slipway-fuzz/libfuzzer
	@for name in $(FUZZ); do \
		corpus=$(TARGET_DIR)/fuzz/$$name; mkdir -p $$corpus; \
		FUZZ_TARGET=$$name $(TARGET_DIR)/debug/examples/fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
			-artifact_prefix=fuzz/seeds/$$name/found- $$corpus fuzz/seeds/$$name 2>$$corpus.log \
			|| { tail -n 40 $$corpus.log; exit 1; }; \
		echo "$$name: $$(grep -w DONE $$corpus.log)"; \
	done

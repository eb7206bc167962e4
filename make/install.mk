TEST_FULL += test-install

.PHONY: generate test-install

generate: lab-programs ## Rewrite the CRDs, plain manifests and reference pages from the code
	GENERATE=1 $(CARGO) test $(TESTED) --test smoke generated_files

test-install: ## Check that both ways of `cargo install` give a slipway that runs outside the checkout
	CARGO="$(CARGO)" tests/install.sh $(INSTALL_FLAGS)

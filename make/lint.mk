LINTERS := $(or $(SLIPWAY_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slipway)/linters-1

.PHONY: lint

$(LINTERS)/ready:
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet 'ruff==0.17.8' 'mypy==2.5.0'
	touch $@

lint: $(LINTERS)/ready ## Run rustfmt, clippy, shellcheck, ruff and mypy
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x
	git ls-files -z '*.py' | xargs -0 $(LINTERS)/bin/ruff check --no-cache
	git ls-files -z '*.py' | xargs -0 $(LINTERS)/bin/mypy --ignore-missing-imports --cache-dir=/dev/null

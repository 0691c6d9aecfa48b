PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# For example: make run ARGS="--port 8080", or make test ARGS="-k intake"
ARGS ?=

.PHONY: run test lint check-install bench

run: .venv/installed
	@$(BIN)/cxr-triage serve $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: .venv/installed-test
	PYTHONPATH=. $(BIN)/python .ci/check_install.py

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable ".[$*]"
	@touch $@ .venv/installed

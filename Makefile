PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
KERNEL_TESTS := tests/test_recorded.py tests/reachability/test_worlds.py tests/pomdp/test_psr.py \
	tests/test_bounds_checking.py

.PHONY: serve test test-slow test-long test-bounds lint bench paper slides openapi lock

serve: .venv/.runtime
	$(BIN)/cautio serve --host 127.0.0.1 --port $(PORT)

test: .venv/.dev
	$(BIN)/cautio compile
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(BIN)/cautio compile
	$(PYTEST) -m "slow and not long"

test-long: .venv/.dev
	$(BIN)/cautio compile
	$(PYTEST) -m long

# These kernels are kept apart from the usual ones.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m "not slow" $(KERNEL_TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

paper: .venv/.dev
	$(BIN)/python -m experiments.paper
	$(BIN)/python -m experiments.controller

slides: .venv/.dev
	$(BIN)/python -m experiments.slides $(ONLY)

openapi: .venv/.runtime
	$(BIN)/cautio openapi > openapi/openapi.json

lock: .venv/.dev
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.lock
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev -c requirements.lock pyproject.toml -o requirements-dev.lock

.venv/.runtime: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	touch $@

.venv/.dev: .venv/.runtime requirements-dev.lock
	$(BIN)/pip install -q -r requirements-dev.lock
	touch $@

PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: serve test lint bench paper slides openapi lock

serve: .venv/.runtime
	$(BIN)/cautio serve --host 127.0.0.1 --port $(PORT)

test: .venv/.dev
	$(BIN)/cautio compile
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

paper: .venv/.dev
	$(BIN)/python -m experiments.paper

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

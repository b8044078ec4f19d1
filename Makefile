PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test test-slow bench bench-gpu lint format docs

run: $(READY)
	$(BIN)/python -m rlx +experiment=atari_bc $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest -n 2 -m slow $(ARGS)

bench: $(READY)
	PYTHONPATH=benchmarks $(BIN)/python -m speed $(ARGS)

bench-gpu: $(READY)
	$(BIN)/python benchmarks/gpu.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(READY)
	$(BIN)/python -m mkdocs build --strict

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

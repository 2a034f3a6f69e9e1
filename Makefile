PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: example test lint bench gallery

example: $(VENV)/.runtime
	$(BIN)/pinnwright solve src/pinnwright/examples/plate.toml

# Each worker has one core. With more threads than cores, a factorisation can take ten times as long.
test: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

gallery: $(VENV)/.runtime
	$(BIN)/python docs/gallery/draw.py
	$(BIN)/python docs/cookbook/draw.py

bench: .venv-peers/.ready
	.venv-peers/bin/python benchmarks/peers/run.py $(ARGS)

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.runtime

.venv-peers/.ready: pyproject.toml benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt --editable .
	touch $@

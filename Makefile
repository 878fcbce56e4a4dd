PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-lowest

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/feint demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Each dependency at the lower bound that pyproject.toml gives it, apart from the pinned torch.
LOWEST ?= .venv-lowest
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	sed -n 's/^ *"\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml | grep -v '^torch==\|^import-linter' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --constraint constraints.txt --requirement $(LOWEST)/pins.txt torch
	OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR)/src $(LOWEST)/bin/pytest

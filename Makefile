PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test bench export

demo: $(VENV)/.installed kwnb/_pivoting.py
	$(BIN)/python -m kwnb

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/ruff check --isolated --select F kwnb
	$(BIN)/mypy
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# For instance: make bench CASES="plane million" HIPC=path/to/hipc.npz
bench: $(VENV)/.installed-dev kwnb/_pivoting.py
	PYTHONPATH=tests $(BIN)/python -m bench $(CASES) $(if $(HIPC),--hipc $(HIPC))

export: $(VENV)/.installed-dev
	$(BIN)/nbdev-export

# Numba's cache of _pivoting holds a copy of the loops in _gram, and expires only with its own file.
kwnb/_pivoting.py: kwnb/_gram.py
	touch $@

$(VENV)/.installed: settings.ini setup.py pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: settings.ini setup.py pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

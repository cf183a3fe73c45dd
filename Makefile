PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test bench export

demo: $(VENV)/.installed
	$(BIN)/python -m kwnb

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/ruff check --isolated --select F kwnb
	$(BIN)/mypy
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# For instance: make bench CASES="plane million" HIPC=path/to/hipc.npz
bench: $(VENV)/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m bench $(CASES) $(if $(HIPC),--hipc $(HIPC))

export: $(VENV)/.installed-dev
	$(BIN)/nbdev-export

$(VENV)/.installed: settings.ini setup.py pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: settings.ini setup.py pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

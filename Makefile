PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo lab lint quick test test-oldest bench bench-torch export figures docs quarto

demo: $(VENV)/.installed
	$(BIN)/python -m kwnb

lab: $(VENV)/.installed-dev
	$(BIN)/jupyter lab nbs/index.ipynb $(LAB_OPTIONS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/ruff check --isolated --select F kwnb
	$(BIN)/mypy

# Unlike the whole suite, this keeps the compiled code between runs.
quick: lint
	NUMBA_CACHE_DIR=$(abspath $(VENV))/numba $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow"

test: lint
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# Each lower bound in settings.ini, exactly. The tests of the repository, notebooks and benchmarks need newer tools.
# polars is the newest, since that is what sets narwhals's bound. pyarrow must still import under NumPy 1.
# PyTorch is left out, with the tests that need it, because its oldest version is a download of several GB.
# One test is left out because, in the tests' kernel, the oldest Matplotlib shows any first figure a cell late.
test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/pip install --quiet pytest pytest-xdist mpmath anndata distributed xarray scikit-bio \
		nbclient ipykernel polars 'pyarrow<22' \
		$$(sed -n '/^requirements/,/^torch_requirements/s/>=/==/p' settings.ini)
	PYTHONPATH=$(CURDIR) $(VENV)-oldest/bin/python -m pytest -n auto --maxprocesses 4 \
		$(patsubst %,--ignore tests/test_%.py,project layout install notebooks browser benchmarks) --ignore tests/pytorch \
		-k 'not a_new_kernel_shows_the_saved_result'

# The tables of the manual's page on speed. For some only: make bench PARTS="speed.plane large_jobs.distance"
# POT would import PyTorch, which these do not need.
bench: $(VENV)/.installed-dev
	POT_BACKEND_DISABLE_PYTORCH=1 $(BIN)/python -m benchmarks $(or $(PARTS),speed large_jobs) --data $(or $(DATA),data)

# On a GPU: make bench-torch DEVICE=cuda. GeomLoss and TorchMetrics are the baselines.
bench-torch: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet geomloss torchmetrics
	$(BIN)/python -m benchmarks torch_speed --device $(or $(DEVICE),cpu)

export: $(VENV)/.installed-dev
	$(BIN)/nbdev-export

# Reruns the guides, and stores their pictures and the README's. For some only: make figures GUIDES="index 03"
figures: $(VENV)/.installed-dev
	$(BIN)/python tests/notebooks.py $(GUIDES)

docs: quarto $(VENV)/.installed-dev
	$(BIN)/nbdev-docs
	@echo "The site is in _docs/. Open _docs/index.html."

# Without this check, nbdev would try to install quarto with sudo.
quarto:
	@command -v quarto >/dev/null || { echo "make docs needs quarto on PATH. See https://quarto.org/docs/get-started/" >&2; exit 1; }

$(VENV)/.installed: settings.ini setup.py pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: settings.ini setup.py pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

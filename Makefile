PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LOWEST := .venv-lowest
SMALL ?= .venv-small
CPU_INDEX ?= https://download.pytorch.org/whl/cpu

# torch's idle threads must sleep, or the two processes would slow each other severalfold.
pytest = OMP_WAIT_POLICY=passive $(1)/pytest --numprocesses 2 --dist worksteal

.PHONY: install install-small demo test test-lowest lint lock

install: $(READY)

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("actrec needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement requirements.lock
	$(BIN)/pip install --no-deps --editable .
	touch $@

# For predicting with a model of trajectories, on a CPU.
install-small:
	$(PYTHON) -m venv $(SMALL)
	$(SMALL)/bin/pip install --no-cache-dir --no-compile --index-url $(CPU_INDEX) --no-deps --constraint requirements-small.txt torch
	$(SMALL)/bin/pip install --no-cache-dir --no-compile --requirement requirements-small.txt
	$(SMALL)/bin/pip install --no-cache-dir --no-deps .

demo: $(READY)
	$(BIN)/python train.py experiment=hybrid_fv dataset=demo
	$(BIN)/python train.py dataset=demo_recordings output_dir=outputs/demo_recordings
	$(BIN)/actrec predict outputs/demo_recordings $${ACTREC_DATA:-data}/demo_recordings/new --save all --output-dir outputs/demo_timelines

test: $(READY)
	$(call pytest,$(BIN))

# Needs uv. Each dependency is at the lowest version that pyproject.toml allows.
test-lowest:
	uv venv --clear --python 3.11 $(LOWEST)
	uv pip install --python $(LOWEST) --resolution lowest-direct --editable .
	uv pip install --python $(LOWEST) hatchling hypothesis pytest pytest-xdist
	NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba $(call pytest,$(LOWEST)/bin)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Needs uv. Pins that still fit pyproject.toml are kept.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock

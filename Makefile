PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
SMALL ?= .venv-small
CPU_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: install install-small demo test lint lock

install: $(READY)

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("actrec needs Python 3.15 or later: make PYTHON=...")'
	$(PYTHON) -m venv --clear .venv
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

# torch's idle threads must sleep, or the two processes would slow each other severalfold.
test: $(READY)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Needs uv. Pins that still fit pyproject.toml are kept.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.15 --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock

PYTHON ?= python3
BIN := .venv/bin
AT_HAND := $(if $(PEERS),.venv-bench/bin/python,$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)))
PIP := -m pip install --quiet --constraint constraints.txt
INSTALL := $(BIN)/python $(PIP) --editable
# TORCH_INDEX=URL takes torch from another index, such as that of its CPU builds. The rest still comes from pip's own.
torch_into = $(if $(TORCH_INDEX),$(1)/bin/python $(PIP) --no-deps --index-url "$(TORCH_INDEX)" torch)

.PHONY: setup demo test lint pytest resolve gpu-check bench docs

setup: .venv/.dev

demo: .venv/.core
	$(BIN)/fedta run demo

test: lint pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The tests share the cores, so an idle thread must sleep and not spin. Reordering would start the slowest file last.
pytest: .venv/.dev
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

resolve: .venv/.dev
	$(BIN)/python .ci/resolve.py

# Without PEERS=1 it installs nothing, so that it runs without a network, with the torch that is there.
gpu-check: $(if $(PEERS),.venv-bench/.ready)
	@$(AT_HAND) -c 'import importlib.util, sys; sys.exit(None if importlib.util.find_spec("torch") else "There is no GPU to check, as torch is not installed. Run: make setup")'
	PYTHONPATH=.:hardware:export:sim $(AT_HAND) benchmarks/gpu_check.py $(if $(DATA),--data "$(DATA)") $(if $(RESULTS),--out "$(RESULTS)")

docs: .venv/.core
	$(BIN)/python docs/write_config_reference.py
	$(BIN)/python docs/write_command_reference.py

# make bench DATA=digits.npz EVENTS=DVSGesture times real frames, and otherwise synthetic ones.
bench: .venv-bench/.ready
	.venv-bench/bin/python benchmarks/step.py $(if $(DATA),--data "$(DATA)") $(if $(EVENTS),--events "$(EVENTS)")

.venv-bench/.ready: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	$(call torch_into,.venv-bench)
	.venv-bench/bin/python $(PIP) --editable . --requirement benchmarks/requirements.txt
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11, 4) and "fedta needs Python 3.11.4 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(call torch_into,.venv)
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call torch_into,.venv)
	$(INSTALL) '.[dev]'
	@touch .venv/.core $@

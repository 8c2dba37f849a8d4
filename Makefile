PYTHON ?= python3
VENV ?= .venv
# auto, cpu or cuda
TORCH ?= auto
DATASET ?= reddit
ARGS ?=

BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test chaos lint setup preprocess train bench-epoch

demo: $(READY)
	$(BIN)/bigs2v train dataset=demo $(value ARGS)

test: lint
	$(BIN)/python -m pytest $(value ARGS)

chaos: $(READY)
	$(BIN)/python -m pytest -m "" tests/training/test_chaos.py tests/training/test_hosts.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

preprocess train: $(READY)
	$(BIN)/bigs2v $@ dataset=$(DATASET) $(value ARGS)

bench-epoch: $(READY)
	$(BIN)/python -m benchmarks.epoch $(value ARGS)

setup:
	sh scripts/setup.sh "$(PYTHON)" "$(VENV)" "$(TORCH)"
	touch $(READY)

$(READY): pyproject.toml scripts/setup.sh
	$(MAKE) setup

PYTHON ?= python3
VENV ?= .venv
# auto, cpu or cuda
TORCH ?= auto
DATASET ?= reddit
ARGS ?=

BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test chaos lint setup preprocess train reproduce reproduce-denoising bench bench-epoch

demo: $(READY)
	$(BIN)/bigs2v train dataset=demo $(value ARGS)

test: lint
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(value ARGS)

chaos: $(READY)
	$(BIN)/python -m pytest -m "" tests/training/test_chaos.py tests/training/test_hosts.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

preprocess train: $(READY)
	$(BIN)/bigs2v $@ dataset=$(DATASET) $(value ARGS)

reproduce: $(READY)
	$(BIN)/python -m benchmarks.reproduce $(value ARGS)

reproduce-denoising: $(READY)
	$(BIN)/python -m benchmarks.denoising table $(value ARGS)

bench: $(READY) .venv-peers/.ready
	$(BIN)/python -m benchmarks.speed $(value ARGS)

bench-epoch: $(READY)
	$(BIN)/python -m benchmarks.epoch $(value ARGS)

setup:
	sh scripts/setup.sh "$(PYTHON)" "$(VENV)" "$(TORCH)"
	touch $(READY)

.venv-peers/.ready: benchmarks/peers.txt | $(READY)
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet "$$($(BIN)/pip freeze | grep -o '^torch==[0-9.]*')" -r $<
	touch $@

$(READY): pyproject.toml scripts/setup.sh
	$(MAKE) setup

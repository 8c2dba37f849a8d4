PYTHON ?= python3
VENV ?= .venv
# auto, cpu or cuda
TORCH ?= auto
DATASET ?= reddit
ARGS ?=
# An S3 server for tests, and what installs it: micromamba, mamba or conda
MINIO ?= .venv-s3/bin/minio
CONDA ?= micromamba
# The peers have no builds for the newest Python
PEERS_PYTHON ?= python3.13

BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test test-s3 chaos lint setup preprocess train reproduce reproduce-denoising bench bench-epoch bench-s3

demo: $(READY)
	$(BIN)/bigs2v train dataset=demo $(value ARGS)

test: lint
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(value ARGS)

test-s3: $(READY) $(MINIO)
	MINIO=$(abspath $(MINIO)) $(BIN)/python -m pytest tests/remote $(value ARGS)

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

bench-s3: $(READY) $(MINIO)
	MINIO=$(abspath $(MINIO)) $(BIN)/python -m benchmarks.object_storage $(value ARGS)

setup:
	sh scripts/setup.sh "$(PYTHON)" "$(VENV)" "$(TORCH)"
	touch $(READY)

.venv-s3/bin/minio:
	$(CONDA) create --yes --quiet --prefix ./.venv-s3 --override-channels -c conda-forge minio-server

.venv-peers/.ready: benchmarks/peers.txt | $(READY)
	$(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r $<
	touch $@

$(READY): pyproject.toml scripts/setup.sh
	$(MAKE) setup

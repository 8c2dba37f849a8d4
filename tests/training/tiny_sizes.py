"""Train with the usual sizes and with tiny ones, and note in calls.json what each run did.

The argument is a JSON object: for each kind of graph, its overrides.
"""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import torch.distributed as dist

import bigs2v.store.arrays
import bigs2v.training.job  # noqa: F401 (these load every module that holds a size)
from bigs2v.model.kernels import cpu
from bigs2v.store.reader import Store
from tests.promises.cases import bigs2v as command

TINY = {
    "CHUNK_BYTES": 256,  # of a store's arrays
    "CHUNK_ROWS": 16,  # of a streamed product
    "KEPT_BYTES": 1100,  # of those chunks, between products
    "KEPT_ROW_BYTES": 0,
    "WORKING_ROWS": 11,  # of the start and the finish
    "BAND_BYTES": 100,  # that a rank gathers for a product
    "BAND_ROW_BYTES": 16,
    "CPU_CACHE_BYTES": 6000,  # of batches
    "MESSAGE_BYTES": 1024,
    "BLOCK_WEIGHTS": 400,  # of a gradient
    "BLOCK_SHARE": 7,  # of a rank's rows of a batch
    "SMALL_BYTES": 64,  # of a sum
    "GRAM_BLOCK_ROWS": 7,
    "PIECE_WEIGHTS": 400,  # of a checkpoint
    "CHECKED_BYTES": 100,  # of a piece
    "PIECE_NODES": 7,  # of the encoder's ids
    "GROUP_ROWS": 30,  # of embeddings.parquet
}
# What to note of each call.
WATCHED = {
    "rows read": (Store, "structure_rows", lambda _, start, stop: [int(start), int(stop)]),
    "messages": (dist, "all_to_all_single", lambda *_: 1),
    "blocks updated": (cpu, "rmsprop", lambda *_: 1),
    "rows multiplied": (cpu, "matmul", lambda left, _: left.shape[1]),
}


def shrink(undo):
    modules = [module for name, module in sys.modules.items() if name.startswith("bigs2v.")]
    for name, size in TINY.items():
        holders = [module for module in modules if name in vars(module)]
        assert holders, f"no module has {name}"
        for module in holders:
            undo.enter_context(mock.patch.object(module, name, size))


def watch(undo, owner, name, describe):
    calls, real = [], getattr(owner, name)

    def watched(*arguments, **keys):
        calls.append(describe(*arguments))
        return real(*arguments, **keys)

    undo.enter_context(mock.patch.object(owner, name, watched))
    return calls


def train(sizes, kind, overrides):
    run = Path(sizes, kind)
    with ExitStack() as undo:
        if sizes == "tiny":
            shrink(undo)
        calls = {name: watch(undo, *watched) for name, watched in WATCHED.items()}
        # In two parts, so that the checkpoint's pieces are also read.
        for epochs in (2, 6):
            command("train", *overrides, f"stores={sizes}/stores run={run} epochs={epochs}")
    if os.environ.get("RANK", "0") == "0":
        (run / "calls.json").write_text(json.dumps(calls))


if __name__ == "__main__":
    for kind, overrides in json.loads(sys.argv[1]).items():
        for sizes in ("usual", "tiny"):
            train(sizes, kind, overrides)

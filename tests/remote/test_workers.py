"""Worker processes in a folder of their own, which share only a bucket with the command."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.preprocess import cluster
from bigs2v.dataflow import spill
from bigs2v.store import fingerprint
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.files import expanded
from bigs2v.tables.delimited import pieces
from tests.store.test_cluster import write_edges


@pytest.mark.parametrize("name", ["edges.csv", "edges.parquet", "packed.npz"])
def test_they_build_from_and_to_a_bucket(s3, tmp_path_factory, monkeypatch, name):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 500_000)
    options = write_edges(name)
    if name != "edges.csv":
        np.save("z.npy", np.random.default_rng(0).random((500, 90)))
        expanded(f"{s3}/z.npy").write_bytes(Path("z.npy").read_bytes())
        options = replace(options, attributes="z.npy")
    expanded(f"{s3}/{name}").write_bytes(Path(name).read_bytes())
    here = Store(ensure_store(options, Path("here")))

    remote = options.with_paths({key: f"{s3}/{path}" for key, path in options.paths().items()})
    with (
        cluster(tmp_path_factory.mktemp("workers"), 2) as (address, _),
        monkeypatch.context() as patch,
    ):
        # In this process alone, which must read no data.
        patch.setattr(spill.DiskArray, "__getitem__", None)
        patch.setattr(fingerprint, "hashlib", None)
        there = Store(ensure_store(replace(remote, scheduler=address), expanded(f"{s3}/stores")))
    assert (there.fingerprint, there.contents) == (here.fingerprint, here.contents)
    assert not list(expanded(f"{s3}/stores").glob("*.scratch"))

"""One random graph, written in every format, gives the same M and Z."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from bigs2v.readers import matrix_files
from bigs2v.support.errors import UserError
from tests.store.oracle import normalised, unshuffled

NODES, WIDTH = 30, 12
random = np.random.default_rng(0)
RING = np.c_[np.arange(NODES), np.roll(np.arange(NODES), 1)]
PAIRS = np.unique(np.r_[RING, random.integers(NODES, size=(80, 2))], axis=0)
A = sp.csr_array((np.ones(len(PAIRS)), PAIRS.T), (NODES, NODES))
Z = (random.random((NODES, WIDTH)) < 0.3) * (np.arange(WIDTH) != 5) * 1
CLASSES = random.integers(3, size=NODES)
SPLITS = np.arange(NODES) % 3 + 1
EDGES = pd.DataFrame(PAIRS, columns=["source", "target"])
TEXT = {"edges": EDGES.to_csv(index=False)}


def save_rows(name, rows, delimiter=","):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(name, rows, "%s", delimiter)
    return Path(name)


def wide_csv():
    return TEXT | {"attributes": pd.DataFrame(Z).rename_axis("id").to_csv()}


def snap_text_and_long_rows():
    Path("e.txt.gz").write_bytes(
        gzip.compress(f"# a graph\n{EDGES.to_string(index=False)}".encode())
    )
    return {"edges": Path("e.txt.gz"), "attributes": save_rows("z.tsv", np.argwhere(Z), "\t")}


def json_lists():
    lists = {node: np.flatnonzero(row).tolist() for node, row in enumerate(Z)}
    return TEXT | {"attributes": json.dumps(lists)}


def parquet_parts_and_a_list_column():
    EDGES.assign(day=np.arange(len(EDGES)) % 3).to_parquet("e", partition_cols=["day"])
    pd.DataFrame({"id": range(NODES), "v": list(Z * 1.0)}).to_parquet("z.parquet")
    return {"edges": Path("e"), "attributes": Path("z.parquet")}


def numpy_in_fortran_order():
    np.save("z.npy", np.asfortranarray(Z))
    return TEXT | {"attributes": Path("z.npy")}


def scipy_matrices():
    sp.save_npz("a.npz", A.tocsc())
    sp.save_npz("z.npz", sp.coo_array(Z))
    return {"edges": Path("a.npz"), "attributes": Path("z.npz")}


def matrix_market():
    scipy.io.mmwrite("a.mtx", A.maximum(A.T), field="pattern", symmetry="symmetric")
    scipy.io.mmwrite("z.mtx", sp.coo_array(Z))
    return {"edges": Path("a.mtx"), "attributes": Path("z.mtx")}


def npz():
    parts = {f"adj_{part}": getattr(A, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez_compressed("g.npz", **parts, attr_matrix=Z, labels=CLASSES)
    return {"path": Path("g.npz")}


def matlab():
    scipy.io.savemat("g.mat", {"W": A, "fea": Z, "gnd": CLASSES})
    return {"path": Path("g.mat")}


def linqs():
    save_rows("g/g.cites", PAIRS, "\t")
    save_rows("g/g.content", np.c_[np.arange(NODES), Z, CLASSES], "\t")
    return {"path": Path("g")}


def ogb():
    raw = {"edge": PAIRS, "node-feat": Z, "node-label": CLASSES, "num-node-list": [NODES]}
    for name, rows in raw.items():
        save_rows(f"all/g/raw/{name}.csv.gz", rows)
    for split, name in enumerate(("train", "valid", "test"), 1):
        save_rows(f"all/g/split/time/{name}.csv.gz", np.flatnonzero(split == SPLITS))
    return {"path": Path("all/g")}


def dgl():
    Path("all").mkdir()
    sp.save_npz("all/reddit_graph.npz", sp.coo_matrix(A.maximum(A.T)))
    arrays = {"feature": Z, "label": CLASSES, "node_types": SPLITS, "node_ids": np.arange(NODES)}
    np.savez("all/reddit_data.npz", **arrays)
    return {"path": Path("all")}


def ogb_archive():
    ogb()
    return {"path": Path(shutil.make_archive("g", "zip", "all"))}


def dgl_archive():
    dgl()
    return {"path": Path(shutil.make_archive("reddit", "zip", "all"))}


WITH_SPLITS = [ogb, dgl, ogb_archive, dgl_archive]
TABLES = [wide_csv, snap_text_and_long_rows, json_lists, parquet_parts_and_a_list_column]
MATRICES = [numpy_in_fortran_order, scipy_matrices, matrix_market]


@pytest.mark.parametrize("write", [*TABLES, *MATRICES, npz, matlab, linqs, *WITH_SPLITS])
def test_every_format_gives_the_same_store(build, small_pieces, monkeypatch, write):
    monkeypatch.setattr(matrix_files, "SPILL_FROM_BYTES", 64)
    keys = write()
    found = unshuffled(build(**keys))
    order = [found["ids"].index(str(node)) for node in range(NODES)]
    expected = normalised(NODES, PAIRS)
    np.testing.assert_allclose(found["structure"][np.ix_(order, order)], expected, rtol=1e-6)
    np.testing.assert_array_equal(found["attributes"][order], Z)
    if "path" in keys:
        assert found["labels"] == [[str(label)] for label in CLASSES]
    assert found["splits"] == (SPLITS.tolist() if write in WITH_SPLITS else None)


@pytest.mark.parametrize("write", [dgl, dgl_archive])
def test_dgls_reddit_is_never_the_papers(build, write):
    keys = write()
    assert build(**keys).name == build(name="reddit_full", **keys).name == "reddit_full"
    with pytest.raises(UserError, match=r"DGL's layout .* dataset=reddit_full"):
        build(name="reddit", **keys)


def test_wiki_counts_a_link_once(build, tmp_path):
    scipy.io.savemat("wiki.mat", {"W": A * np.arange(1, NODES + 1), "fea": sp.csc_array(Z)})
    found = unshuffled(build(name="wiki", path=Path("wiki.mat")))
    np.testing.assert_allclose(found["structure"], normalised(NODES, PAIRS), rtol=1e-6)


@pytest.mark.parametrize("write", [matrix_market, npz, matlab, ogb_archive, numpy_in_fortran_order])
def test_a_truncated_file_is_named(build, write):
    keys = write()
    file = [*keys.values()][-1]
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(UserError, match=f"cannot read .*{file.name}"):
        build(**keys)


@pytest.mark.parametrize("key", ["attributes", "labels"])
def test_a_table_that_counts_from_one_does_not_join_a_matrix(read, key):
    table = "id,size\n" + "".join(f"{node + 1},{node % 3}\n" for node in range(NODES))
    with pytest.raises(UserError, match="0 to 29, but another file has the id '30'"):
        read(edges=matrix_market()["edges"], **{key: table})

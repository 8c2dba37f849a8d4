"""A loaded model answers from what it has mapped: in threads, copied, read-only or damaged."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import torch

from bigs2v import BigS2V, UserError
from bigs2v.answers.served import Served
from bigs2v.readers.nodes import node_names
from bigs2v.run import node_index
from bigs2v.run.generation import Generation
from bigs2v.run.vectors import embeddings
from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.store.reader import Store
from tests.graphs import random_graph, train_here

GRAPH = random_graph(5)
ROW = sp.csr_array(([1.0, 2.0], [3, 17], [0, 2]), (1, 40))


@pytest.fixture
def run():
    return train_here(f"dataset.path={GRAPH.save('g.npz')}", "dimensions=8", "epochs=1", "run=mine")


def answers(model, node=7):
    return (
        model.most_similar(node),
        model.most_similar(node, exclude_edges=True),
        model.transform([("new", str(node))]).tolist(),
        model.transform(ROW, GRAPH.attributes[[node]]).tolist(),
    )


def test_no_call_opens_a_file_or_verifies_anything(run, monkeypatch):
    wanted = answers(BigS2V.load("mine"))
    model = BigS2V.load("mine")
    for name in ("mine", "stores"):
        shutil.rmtree(name)
    with monkeypatch.context() as patch:
        for name in ("google_crc32c.value", "yaml.load", "pyarrow.parquet.ParquetFile"):
            patch.setattr(name, None)
        patch.setattr(Path, "open", None)
        assert answers(model) == wanted
    assert len(model.embeddings_) == len(model.ids_) == 40 and not Path("mine").exists()


def test_threads_get_the_same_answers_and_leave_the_settings(run):
    model, threads = BigS2V.load("mine").set_params(threads=2), torch.get_num_threads()
    wanted = [answers(model, node) for node in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(answers, [model] * 24, range(24))) == wanted
    assert torch.get_num_threads() == threads


def test_a_run_that_cannot_be_written_to_answers(run, monkeypatch):
    shutil.copytree("mine", "copy")
    wanted, files = answers(BigS2V.load("copy")), set(Path("mine").rglob("*"))

    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    # Permissions would not stop root.
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert answers(BigS2V.load("mine")) == wanted and set(Path("mine").rglob("*")) == files


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + b"7" * 9])
def test_damaged_arrays_are_made_again(run, damage):
    wanted = answers(BigS2V.load("mine"))
    files = {path: path.read_bytes() for path in run.generations.glob("*/*.safetensors")}
    for path, content in files.items():
        path.write_bytes(damage(content))
    assert answers(BigS2V.load("mine")) == wanted
    assert [path.stat().st_size for path in files] == list(map(len, files.values()))


def test_other_vectors_in_the_same_run_are_noticed(run):
    before = Served(Generation("mine"))
    nodes, vectors = before.nodes.table, 3 * before.vectors[::-1]
    run.embeddings.unlink()
    write_embeddings(run.embeddings, nodes, vectors, source=run.config.source)
    after = Served(Generation("mine"))
    assert (after.vectors[:] == vectors).all()
    np.testing.assert_allclose(after.unit_vectors[:], vectors / 3, atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_kept_edges_are_the_stores(weighted):
    graph = random_graph(5, weighted=weighted).save("g.npz")
    run = train_here(f"dataset.path={graph}", "dimensions=8", "epochs=0", "run=mine")
    wanted = Store(run.config.store.path).structure_rows(0, 40).toarray()
    shutil.rmtree("stores")
    Path("g.npz").unlink()
    np.testing.assert_allclose(Served(Generation("mine")).edges.matrix().toarray(), wanted, 1e-6)
    shutil.rmtree(run.generations)
    with pytest.raises(UserError, match=r"run this once where .*zarr is"):
        _ = Served(Generation("mine")).edges


@pytest.mark.parametrize("per_search", [0, 1000])
def test_every_name_is_found_by_search_and_by_hash(per_search, monkeypatch):
    monkeypatch.setattr(node_index, "NODES_PER_SEARCH", per_search)
    ids = ["10", "9", "é", "z", "😀", "\uffff", "a:b", "", "9"]
    for nodes in (pa.table({"id": ids[:-1]}), pa.table({"id": ids, "type": [*"uuuuiiii", "i"]})):
        index = node_index.NodeIndex(node_index.index_arrays(nodes), Path())
        index.order = index.sorted()["order"]
        names = [*node_names(nodes).to_pylist(), "!", "u:99", "😁"]
        assert index.find(names).tolist() == [*range(len(nodes)), -1, -1, -1]
        assert index.table.equals(nodes)
        index.order = None
        assert [index.find([name])[0] for name in names] == index.find(names).tolist()


@pytest.mark.parametrize(
    "layout",
    [
        None,
        {},
        {"compression": "none"},
        {"compression": "none", "use_dictionary": False, "data_page_size": 500},
        {
            "compression": "none",
            "use_dictionary": False,
            "use_byte_stream_split": ["embedding.list.element"],
        },
    ],
)
def test_our_file_is_mapped_and_any_other_layout_is_decoded(layout, monkeypatch):
    monkeypatch.setattr(embeddings, "GROUP_ROWS", 700)
    vectors = np.random.default_rng(0).normal(size=(2000, 5)).astype(np.float32)
    write_embeddings(Path("v.parquet"), pa.table({"id": list(map(str, range(2000)))}), vectors)
    if layout is not None:
        pq.write_table(pq.read_table("v.parquet"), "v.parquet", **layout)
    found = Vectors.of_file(pa.OSFile("v.parquet"))
    assert isinstance(found.content, np.ndarray) == (layout is not None)
    found.release()
    assert (found[:] == vectors).all()


def test_a_full_row_group_is_mapped():
    vectors = np.random.default_rng(0).random((embeddings.GROUP_ROWS + 9, 128), np.float32)
    write_embeddings(Path("v.parquet"), pa.table({"id": ["a"] * len(vectors)}), vectors)
    found = Vectors.of_file(pa.OSFile("v.parquet"))
    assert not isinstance(found.content, np.ndarray) and (found[:] == vectors).all()

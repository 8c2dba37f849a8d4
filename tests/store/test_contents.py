"""What a store holds, against the plain transcription of the rules."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import zarr

from bigs2v.dataflow import workspace
from bigs2v.readers import graph, matrices
from bigs2v.store import arrays, attributes, structure
from bigs2v.store.build import store_from_arrays
from bigs2v.store.format import shuffled_positions
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from tests.store.oracle import dense, normalised, unshuffled

NODES = 60


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make a small graph cross every kind of border."""
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 256)
    monkeypatch.setattr(arrays, "CHUNKS_PER_TASK", 2)
    monkeypatch.setattr(structure, "ENTRIES_PER_BAND", 100)
    monkeypatch.setattr(attributes, "VALUES_PER_BAND", 50)
    monkeypatch.setattr(structure, "WEIGHTS_PER_SAMPLE", 3)
    monkeypatch.setattr(matrices, "VALUES_PER_DENSE_PART", 60)
    monkeypatch.setattr(matrices, "VALUES_PER_SPARSE_PART", 30)
    monkeypatch.setattr(workspace, "SPILL_FROM_BYTES", 64)
    monkeypatch.setattr(workspace, "HELD_BYTES", 2000)
    monkeypatch.setattr(workspace, "MOST_PIECES", 3)
    monkeypatch.setattr(graph, "EDGES_PER_BLOCK", 70)


def random_graph(seed, density):
    """Directed and weighted, with self loops, a hub (0) and an isolated node (the last)."""
    random = np.random.default_rng(seed)
    adjacency = random.lognormal(size=(NODES, NODES)) * (random.random((NODES, NODES)) < 0.08)
    adjacency[0] = 2
    adjacency[-1] = adjacency[:, -1] = 0
    values = random.normal(size=(NODES, 9)) * (random.random((NODES, 9)) < density)
    return adjacency, values.astype(np.float32)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("density", "layout"), [(0.2, "sparse"), (0.8, "dense"), (0, "sparse")])
def test_m_and_z_match_the_rules(tmp_path, weighted, density, layout):
    adjacency, values = random_graph(int(density * 10), density)
    adjacency = adjacency if weighted else adjacency > 0
    expected = normalised(NODES, [(i, j, adjacency[i, j]) for i, j in np.argwhere(adjacency)])
    for given in (values, sp.coo_matrix(values)):
        store = Store(store_from_arrays(tmp_path, "g", sp.csr_array(adjacency), given))
        found = unshuffled(store)
        np.testing.assert_allclose(found["structure"], expected, rtol=1e-6)
        np.testing.assert_array_equal(found["attributes"], values)
        np.testing.assert_allclose(1 / store.degrees(), expected.diagonal()[store.positions()])
        assert store.attribute_layout == layout
        assert store.nonzeros == np.count_nonzero(expected)
        assert store.attribute_nonzeros == np.count_nonzero(values)


@pytest.mark.parametrize("density", [0.2, 0.8])
def test_any_range_reads_from_any_thread(tmp_path, density):
    store = Store(store_from_arrays(tmp_path, "g", *random_graph(1, density)))
    ranges = [(0, 0), (NODES, NODES), *np.sort(np.random.default_rng(0).integers(61, size=(40, 2)))]
    for read in (store.structure_rows, store.attribute_rows):
        whole = dense(read(0, NODES))
        with ThreadPoolExecutor(4) as pool:
            parts = pool.map(read, *zip(*ranges, strict=True))
        for (start, stop), rows in zip(ranges, parts, strict=True):
            np.testing.assert_array_equal(dense(rows), whole[start:stop])
            assert rows.dtype == np.float32
            if sp.issparse(rows):
                assert rows.indices.dtype == np.int32
                assert rows.has_canonical_format and rows.data.all()
        with pytest.raises(IndexError):
            read(0, NODES + 1)


def test_zarr_itself_reads_the_store(tmp_path):
    store = Store(store_from_arrays(tmp_path, "g", *random_graph(2, 0.8)))
    group = zarr.open_group(store.path, mode="r")
    np.testing.assert_array_equal(group["attributes"][:], store.attribute_rows(0, NODES))
    np.testing.assert_array_equal(group["structure/data"][:], store.structure_rows(0, NODES).data)


def test_the_unit_of_the_weights_does_not_matter(tmp_path):
    adjacency, _ = random_graph(3, 0)
    one, other = (Store(store_from_arrays(tmp_path, "g", adjacency * k)) for k in (1, 1000))
    np.testing.assert_array_equal(unshuffled(one)["structure"], unshuffled(other)["structure"])
    assert other.weight_unit == pytest.approx(1000 * one.weight_unit)


def test_a_graph_without_edges_or_attributes(tmp_path):
    store = Store(store_from_arrays(tmp_path, "g", sp.csr_array((3, 3))))
    np.testing.assert_array_equal(store.structure_rows(0, 3).toarray(), np.eye(3))
    assert (store.attributes, store.attribute_layout, store.attribute_names()) == (0, "none", [])
    assert store.attribute_rows(1, 3).shape == (2, 0)
    assert store.labels() is None and store.splits() is None


def test_a_store_can_be_built_from_what_another_returns(tmp_path):
    adjacency, values = random_graph(4, 0.2)
    labels, splits = np.arange(NODES) % 4 - 1, np.arange(NODES) % 4
    ids = [f"né{number}" for number in range(NODES)]
    first = Store(
        store_from_arrays(tmp_path, "g", adjacency, values, ids=ids, labels=labels, splits=splits)
    )
    found = unshuffled(first)
    assert (found["ids"], found["splits"]) == (ids, splits.tolist())
    assert found["labels"][:4] == [[], ["0"], ["1"], ["2"]]

    rows = first.structure_rows(0, NODES) != 0, first.attribute_rows(0, NODES)
    given = {"ids": first.ids(), "labels": first.labels(), "splits": first.splits()}
    again = unshuffled(Store(store_from_arrays(tmp_path, "g", *rows, **given)))
    assert again["ids"] == first.ids().to_pylist()
    assert again["labels"] == [found["labels"][at] for at in first.positions()]
    np.testing.assert_array_equal(again["attributes"], values[first.positions()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"adjacency": np.ones((2, 3))}, "must be square"),
        ({"adjacency": np.ones((0, 0))}, "has 0 nodes"),
        ({"adjacency": np.array([[0, -1], [0, 0]])}, "row 0 to row 1 has weight -1"),
        ({"adjacency": np.array([[0, 0], [np.nan, 0]])}, "row 1 to row 0 has weight nan"),
        ({"attributes": np.array([[0, 1], [np.inf, 1]])}, "row 1, column 0"),
        ({"attributes": sp.csr_array([[0, 1e300], [0, 1]])}, "row 0, column 1"),
        ({"attributes": np.ones((3, 1))}, "3 rows, but there are 2 nodes"),
        ({"ids": ["a", "a"]}, "id of its own"),
        ({"labels": np.array([0.5, 1])}, "whole numbers"),
        ({"splits": np.array([0, 4])}, "0, 1, 2 or 3"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        store_from_arrays(tmp_path, "g", **{"adjacency": np.eye(2), **arguments})
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_a_small_kind_is_judged_on_its_own_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 256)
    monkeypatch.setattr(attributes, "VALUES_PER_BAND", 50)
    kinds, values = np.arange(300) % 2, np.zeros((300, 2))
    values[:, 0], last = 1, shuffled_positions(300)[-3:]
    kinds[last], values[last, 1] = 2, 7.5
    path = store_from_arrays(tmp_path, "g", sp.eye_array(300, k=1), values, types=(kinds, "abc"))
    assert Store(path).numeric_attributes().tolist() == [False, True]

"""The terms of a graph with relations, against sums over its listed edges."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from bigs2v.store import structure
from bigs2v.store.build import ensure_store, store_from_arrays
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation, TypedEdges
from bigs2v.tables.options import DatasetOptions

RELATIONS = [Relation("a", True), Relation("none", True), Relation("b", False), Relation("c", True)]


def entries(store):
    """Each entry's weight, by id, relation, side and neighbour."""
    found, ids = {}, store.ids().to_pylist()
    for row in range(store.nodes):
        rows = store.term_rows(row, row + 1)
        order = list(zip(rows.terms, rows.neighbours, strict=True))
        assert order == sorted(set(order))
        for (term, neighbour), weight in zip(order, rows.weights, strict=True):
            relation, side = store.terms[term]
            found[ids[row], store.relations[relation].name, side, ids[neighbour]] = weight
    return found


def expected_entries(edges):
    sums, found = defaultdict(float), {}
    for at, key in enumerate(zip(edges.sources, edges.targets, edges.codes, strict=True)):
        sums[key] = 1 if edges.weights is None else sums[key] + edges.weights[at]
    for code, (name, directed) in enumerate((own.name, own.directed) for own in RELATIONS):
        own = {}
        for (a, b, of), weight in sums.items():
            if of == code and a != b and weight:
                weight = weight if directed else max(weight, sums.get((b, a, code), 0))
                own[str(a), name, "out" if directed else "both", str(b)] = weight
                own[str(b), name, "in" if directed else "both", str(a)] = weight
        unit = np.median(list(own.values()) or [1])
        found |= {key: weight / unit for key, weight in own.items()}
    return found


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("band", [50, 10_000])
def test_terms_hold_the_merged_edges_and_m_their_heaviest(weighted, band, monkeypatch):
    monkeypatch.setattr(structure, "ENTRIES_PER_BAND", band)
    random = np.random.default_rng(band)
    codes = random.choice([0, 2, 3], 600)
    weights = random.exponential(10.0**codes) * (random.random(600) < 0.9) if weighted else None
    edges = TypedEdges(32, RELATIONS, *random.integers(0, 30, (2, 600)), codes, weights)
    store = Store(store_from_arrays(Path("stores"), "typed", edges))
    expected = expected_entries(edges)
    assert entries(store) == pytest.approx(expected, rel=1e-6)
    sizes = [sum(key[1] == own.name for key in expected) // 2 for own in RELATIONS]
    assert [own.edges for own in store.relations] == sizes

    adjacency = np.eye(32)
    for (a, _, _, b), weight in expected.items():
        adjacency[int(a), int(b)] = max(adjacency[int(a), int(b)], weight)
    scale, order = adjacency.sum(1) ** -0.5, store.positions()
    wanted = (adjacency * scale * scale[:, None])[order][:, order]
    np.testing.assert_allclose(store.structure_rows(0, 32).toarray(), wanted, rtol=1e-6)

    again = store_from_arrays(Path("stores"), "again", store.typed_edges(), ids=store.ids())
    assert entries(Store(again)) == pytest.approx(expected, rel=1e-6)


def test_an_edge_table_keeps_direction_and_relations():
    Path("e.csv").write_text("target,type,source\nb,likes,a\na,likes,b\nc,blocks,a\nc,blocks,a\n")
    keys = {"name": "files", "edges": "e.csv", "directed": True}
    store = Store(ensure_store(DatasetOptions(**keys, relation_column="type"), Path("stores")))
    assert store.relations == [Relation("blocks", True, edges=1), Relation("likes", True, edges=2)]
    outs = {key for key in entries(store) if key[2] == "out"}
    assert outs == {
        ("a", "likes", "out", "b"),
        ("b", "likes", "out", "a"),
        ("a", "blocks", "out", "c"),
    }
    store = Store(ensure_store(DatasetOptions(**keys), Path("stores")))
    assert store.relations == [Relation("edges", True, edges=3)]


def test_only_what_format_1_cannot_say_is_format_2():
    def version(adjacency, **more):
        path = store_from_arrays(Path("stores"), "graph", adjacency, **more)
        return json.loads((path / "zarr.json").read_text())["attributes"]["version"]

    ring = sp.csr_array(np.roll(np.eye(3), 1, 0))
    assert version(ring) == version(ring, types=([0, 1, 1], ["a", "b"])) == 1
    assert version(ring, types=([0, 1, 2], ["a", "b", "c"])) == 2
    assert version(TypedEdges(3, RELATIONS, *ring.nonzero(), np.zeros(3, int))) == 2

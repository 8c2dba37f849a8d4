"""The paper's protocol: test edges reach neither the embedder, the denoiser nor the selection."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from benchmarks.denoising import VALIDATION_PERCENT, embed, fold_errors, splits, verdict
from bigs2v.denoiser.options import Search
from bigs2v.distributed.world import World
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import edges_of
from bigs2v.store.reader import Store
from tests.graphs import random_graph
from tests.walks.communities import NODES, planted_edges


def pairs_of(edges):
    return set(map(tuple, (np.c_[edges.coords] if sp.issparse(edges) else edges).tolist()))


def store_with(pairs):
    adjacency = sp.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (NODES, NODES))
    return Store(store_from_arrays(Path("stores"), "graph", adjacency))


def test_each_edge_is_in_one_fold_and_pairs_join_nodes_that_keep_an_edge():
    store = Store(store_from_arrays(Path("stores"), "graph", random_graph(0, 90).adjacency))
    edges, held = pairs_of(edges_of(store)), []
    for fold in Holdout.folds(store, 5, 0):
        own, linked = edges - pairs_of(fold.kept), set(np.r_[fold.kept.coords].tolist())
        assert abs(len(own) - len(edges) / 5) < 1
        assert pairs_of(fold.present) == {pair for pair in own if set(pair) <= linked}
        assert len(fold.absent) == len(fold.present)
        assert set(fold.absent.ravel().tolist()) <= linked
        assert not pairs_of(fold.absent) & edges
        held += own
    assert sorted(held) == sorted(edges)


@pytest.mark.parametrize("embedder", ["node2vec", "bigs2v"])
def test_other_test_edges_change_nothing_but_the_score(embedder):
    store = store_with(planted_edges())
    test, validation = next(splits(store, 0))
    parts = pairs_of(test.present), pairs_of(validation.present), pairs_of(validation.kept)
    assert sum(map(len, parts)) == len(set.union(*parts)) == edges_of(store).nnz

    # The same fold of a graph in which the test edges and the test non-edges have changed places.
    swapped = store_with(store.positions()[np.r_[np.c_[test.kept.coords], test.absent]])
    other = replace(test, store=swapped, present=test.absent, absent=test.present)
    found = []
    for name, fold, inner in (
        ("first", test, validation),
        ("other", other, other.draw_more(VALIDATION_PERCENT, 0)),
    ):
        graph = Store(inner.residual_store(Path(name)))
        assert pairs_of(edges_of(graph)) == parts[2]
        raw = embed(embedder, ["dimensions=16", "threads=1"], graph, Path(name), World())
        found.append((raw, fold_errors(raw, inner, fold, Search(0.1, 0.1, 2, steps=10))))
    (raw, errors), (other_raw, other_errors) = found
    assert torch.equal(raw, other_raw)
    assert errors.pop("chosen") == other_errors.pop("chosen")
    assert errors["raw"] < 25
    assert other_errors == pytest.approx({name: 100 - error for name, error in errors.items()})


def test_only_a_steady_difference_is_significant():
    raw, wobble = np.array([3.0, 5, 4, 6, 2]), np.array([0.01, -0.01, 0, 0.02, -0.02])
    found = [verdict(raw + change, raw) for change in (wobble - 0.5, wobble + 0.5, wobble, 0)]
    assert found == ["▼", "▲", " ", " "]

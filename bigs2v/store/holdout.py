"""Holding edges out of a graph, for link prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree

from bigs2v.store.build import store_from_arrays
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.seeds import generator

HELD_OUT_PERCENT = 10


def edges_of(store: Store) -> sp.coo_array:
    """Each edge once, with its weight, between store rows."""
    edges = sp.triu(store.structure_rows(0, store.nodes), 1, format="coo")
    root = np.sqrt(store.degrees())
    weights = edges.data * root[edges.row] * root[edges.col]
    edges.data = np.ones_like(edges.data) if store.weight_unit is None else weights
    return edges


def kinds_of(store: Store, linked: sp.csr_array) -> np.ndarray | None:
    """Each node's kind, 0 or 1, where every edge of `linked` joins two kinds, named or not.

    Users and items whose ids differ are read as one kind, so the edges must tell them apart.
    """
    if types := store.node_types():
        return types[0]
    # One triangle settles it, and most graphs have one at their busiest row.
    hub = int(np.diff(linked.indptr).argmax())
    near = np.setdiff1d(linked[[hub]].indices, hub)
    if sp.triu(linked[near][:, near], 1).nnz:
        return None
    count, component = connected_components(linked, directed=False)
    roots = np.unique(component, return_index=True)[1]
    kinds = dijkstra(linked, False, roots, unweighted=True, min_only=True).astype(np.int64) % 2
    first, second = sp.triu(linked, 1).coords
    # A forest has two sides whatever its nodes are.
    is_forest = len(first) == store.nodes - count
    return None if is_forest or (kinds[first] == kinds[second]).any() else kinds


@dataclass(frozen=True)
class Holdout:
    """Pairs are store rows, as arrays of shape (count, 2)."""

    store: Store
    kept: sp.coo_array
    present: np.ndarray
    absent: np.ndarray
    kinds: np.ndarray | None

    @classmethod
    def draw(cls, store: Store, seed: int) -> "Holdout":
        """10% of the edges, but none of a random spanning forest, and as many non-edges."""
        rng = generator(seed, "held-out edges")
        return cls._draw(store, edges_of(store), HELD_OUT_PERCENT, rng)

    def draw_more(self, percent: int, seed: int) -> "Holdout":
        """A second hold-out from the kept edges, which knows nothing of the first."""
        return self._draw(self.store, self.kept, percent, generator(seed, "more held-out edges"))

    @classmethod
    def folds(cls, store: Store, count: int, seed: int) -> Iterator["Holdout"]:
        """Each edge is held out in one fold. Nodes that a fold leaves edgeless are in no pair."""
        rng, edges = generator(seed, "folds"), edges_of(store)
        folds, whole = rng.permutation(edges.nnz) % count, edges.tocsr()
        kinds = kinds_of(store, whole)
        for fold in range(count):
            kept, held = _split(edges, folds == fold)
            linked = np.bincount(np.r_[kept.coords], minlength=store.nodes) > 0
            present = held[linked[held].all(1)]
            absent = non_edges(whole, kinds, len(present), rng, linked)
            yield cls(store, kept, present, absent, kinds)

    @classmethod
    def _draw(
        cls, store: Store, edges: sp.coo_array, percent: int, rng: np.random.Generator
    ) -> "Holdout":
        # Each edge's cost is its place in a random order, which also identifies it in the forest.
        order = rng.permutation(edges.nnz)
        costs = np.empty(edges.nnz)
        costs[order] = np.arange(1, edges.nnz + 1)
        forest = minimum_spanning_tree(sp.csr_array((costs, edges.coords), edges.shape))
        spare = np.delete(order, forest.data.astype(np.int64) - 1)
        count = min(len(spare), edges.nnz * percent // 100)
        if not count:
            raise UserError("no edge can be held out: the graph is a forest, or has under 10 edges")
        held = np.zeros(edges.nnz, bool)
        held[rng.choice(spare, count, replace=False)] = True
        kinds = kinds_of(store, whole := edges.tocsr())
        return cls(store, *_split(edges, held), non_edges(whole, kinds, count, rng), kinds)

    def residual_store(self, stores: Path) -> Path:
        """A store of its own, so that degrees and all that follows are free of held-out edges.

        Its rows are in the same order as the whole graph's.
        """
        store, order = self.store, np.argsort(self.store.positions())
        places = store.positions()
        pairs = places[self.kept.row], places[self.kept.col]
        adjacency = sp.coo_array((self.kept.data, pairs), self.kept.shape)
        attributes = store.attribute_rows(0, store.nodes)[order] if store.attributes else None
        types = store.node_types()
        return store_from_arrays(
            stores,
            f"{store.name}-residual",
            adjacency,
            attributes,
            ids=store.ids().take(order),
            types=types and (types[0][order], types[1]),
            numeric_attributes=store.numeric_attributes(),
        )


def _split(edges: sp.coo_array, held: np.ndarray) -> tuple[sp.coo_array, np.ndarray]:
    kept = sp.coo_array((edges.data[~held], (edges.row[~held], edges.col[~held])), edges.shape)
    return kept, np.c_[edges.coords][held]


def non_edges(
    edges: sp.csr_array,
    kinds: np.ndarray | None,
    count: int,
    rng: np.random.Generator,
    among: np.ndarray | None = None,
) -> np.ndarray:
    """With two kinds of node, only pairs of both kinds: any other would be too easy to reject."""
    rows = np.arange(edges.shape[0]) if among is None else np.flatnonzero(among)
    ends = [rows if kinds is None else rows[kinds[rows] == kind] for kind in (0, 1)]
    possible = len(rows) * (len(rows) - 1) / 2 if kinds is None else len(ends[0]) * len(ends[1])
    free_share = 1 - (edges if among is None else edges[rows][:, rows]).nnz / possible
    if free_share <= 0:
        raise UserError("every pair of nodes is an edge, so there are no links to predict")
    found = np.empty((0, 2), np.int64)
    while len(found) < count:
        draws = min(int(2 * count / free_share), 1 << 22)
        pairs = np.sort(np.column_stack([rng.choice(end, draws) for end in ends]))
        free = (pairs[:, 0] != pairs[:, 1]) & (edges[pairs[:, 0], pairs[:, 1]] == 0)
        found = np.r_[found, pairs[free]]
    return found[:count]

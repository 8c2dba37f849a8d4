"""Holding edges out of a graph, for link prediction.

What is held out is a pair of nodes: every edge between the two, in any direction or relation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import EdgeBlock, Graph, NodeTypes
from bigs2v.readers.matrices import DensePart, Part, PartedMatrix, sparse_part
from bigs2v.store.build import derived_store
from bigs2v.store.pairs import edges_of, kinds_of, linked, non_edges, row_blocks, spanning
from bigs2v.store.reader import Store
from bigs2v.store.relations import TypedEdges
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks, length
from bigs2v.support.seeds import generator

HELD_OUT_PERCENT = 10
BLOCK_EDGES = 1 << 20


@dataclass(frozen=True)
class Holdout:
    """Pairs are store rows, the lower first, as arrays of shape (count, 2)."""

    store: Store
    kept: sp.coo_array
    present: np.ndarray
    absent: np.ndarray
    """As many as are `present` between each two kinds."""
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
        folds, whole, kinds = rng.permutation(edges.nnz) % count, edges.tocsr(), kinds_of(store)
        for fold in range(count):
            kept, held = _split(edges, folds == fold)
            has_edge = np.bincount(np.r_[kept.coords], minlength=store.nodes) > 0
            present = held[has_edge[held].all(1)]
            yield cls(store, kept, present, non_edges(whole, kinds, present, rng, has_edge), kinds)

    @classmethod
    def _draw(
        cls, store: Store, edges: sp.coo_array, percent: int, rng: np.random.Generator
    ) -> "Holdout":
        rng.shuffle(order := np.arange(edges.nnz, dtype=np.min_scalar_type(-edges.nnz)))
        spare = order[~spanning(edges, order)]
        del order
        count = min(len(spare), edges.nnz * percent // 100)
        if not count:
            raise UserError("no edge can be held out: the graph is a forest, or has under 10 edges")
        held = np.zeros(edges.nnz, bool)
        held[rng.choice(spare, count, replace=False)] = True
        del spare
        kinds, present = kinds_of(store), np.c_[edges.row[held], edges.col[held]]
        absent = non_edges(edges.tocsr(), kinds, present, rng)
        return cls(store, _split(edges, held)[0], present, absent, kinds)

    @cached_property
    def held_edges(self) -> TypedEdges:
        """The edges between the `present` pairs."""
        ones = np.ones(len(self.present), bool)
        parts = self._edges_among(sp.coo_array((ones, self.present.T), self.kept.shape))
        sources, targets, codes = map(
            np.concatenate, zip(*(own[2:5] for own in parts), strict=True)
        )
        return TypedEdges(self.store.nodes, self.store.relations, sources, targets, codes)

    def kept_edges(self) -> Iterator[TypedEdges]:
        return self._edges_among(self.kept)

    def _edges_among(self, pairs: sp.coo_array) -> Iterator[TypedEdges]:
        """A part at a time. A plain graph's have no relations."""
        store, types = self.store, self.store.node_types()
        if store.relations:
            wanted = pairs.tocsr()
            for edges in map(store.typed_edges, row_blocks(store)):
                yield _oriented(edges.take(linked(wanted, np.c_[edges[2:4]])), types)
            return
        for part in blocks(pairs.nnz, BLOCK_EDGES):
            ends, codes = (pairs.row[part], pairs.col[part]), np.zeros(length(part), np.int16)
            weights = None if store.weight_unit is None else pairs.data[part]
            yield _oriented(TypedEdges(store.nodes, [], *ends, codes, weights), types)

    def residual_store(self, stores: Path) -> Path:
        """A store of its own, so that degrees and all that follows are free of held-out edges.

        Its rows are in the same order as the whole graph's.
        """
        pairs = self.kept.row, self.kept.col
        return derived_store(stores, f"{self.store.name}-residual", self.store, pairs, self._graph)

    def _graph(self, work: Workspace) -> Graph:
        store, places = self.store, self.store.positions().astype(np.int32)
        edges = [
            EdgeBlock(
                work.spill(places[part.sources]),
                work.spill(places[part.targets]),
                None if part.weights is None else work.spill(part.weights),
                work.spill(part.codes) if store.relations else 0,
            )
            for part in self.kept_edges()
            if len(part.sources)
        ]
        graph = Graph(store.name, store.ids().take(order := np.argsort(places)), edges)
        graph.relations = [replace(own, edges=0, weight_unit=None) for own in store.relations]
        if types := store.node_types():
            graph.types = NodeTypes(types[0][order], types[1])
        if store.attributes:
            parts = list(_attribute_parts(store, places, work))
            graph.attributes = PartedMatrix((store.nodes, store.attributes), parts, work)
            graph.symbolic = ~store.numeric_attributes()
        return graph


def _oriented(edges: TypedEdges, types: tuple[np.ndarray, list[str]] | None) -> TypedEdges:
    """An edge without a direction starts at its relation's source kind, or else at the first."""
    if not types:
        return edges
    (kinds, names), ends = types, (edges.sources, edges.targets)
    firsts = [
        -1 if own.directed else names.index(own.source or names[0]) for own in edges.relations
    ]
    turned = kinds[edges.targets] == np.array(firsts or [0])[edges.codes]
    sources, targets = np.where(turned, ends[::-1], ends)
    return edges._replace(sources=sources, targets=targets)


def _attribute_parts(store: Store, places: np.ndarray, work: Workspace) -> Iterator[Part]:
    row_values = max(1, store.attribute_nonzeros // store.nodes)
    for rows in blocks(store.nodes, max(1, 4 * BLOCK_EDGES // row_values)):
        values = store.attribute_rows(rows.start, rows.stop)
        if isinstance(values, np.ndarray):
            yield DensePart(places[rows], np.arange(store.attributes), work.spill(values))
        else:
            values = values.tocoo()
            yield sparse_part(work, places[rows][values.row], values.col, values.data)


def _split(edges: sp.coo_array, held: np.ndarray) -> tuple[sp.coo_array, np.ndarray]:
    kept = sp.coo_array((edges.data[~held], (edges.row[~held], edges.col[~held])), edges.shape)
    return kept, np.c_[edges.row[held], edges.col[held]]

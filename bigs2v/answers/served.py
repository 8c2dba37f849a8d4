"""A generation that is open for questions. Each part is mapped once, when it is first needed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bigs2v.answers.search import Index
from bigs2v.readers.nodes import node_names
from bigs2v.run.edges import EDGES, Edges, edges_of
from bigs2v.run.generation import Generation
from bigs2v.run.kept import Arrays, kept, kept_file
from bigs2v.run.node_index import NodeIndex, index_arrays
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.support.errors import UserError

if TYPE_CHECKING:
    from bigs2v.answers.embedder import Embedder
    from bigs2v.answers.links.asking import Links

# Vectors whose lengths are this close to 1 are used as they are.
UNIT_TOLERANCE = 1e-5
# Up to so many numbers are copied for a search, which is then twice as quick.
COPIED_NUMBERS = 1 << 26


class Served:
    """Threads may share it, and must not write to its arrays. Rows are those of the embeddings."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self._pools: dict[str | None, tuple[np.ndarray, Index]] = {}

    @cached_property
    def nodes(self) -> NodeIndex:
        return NodeIndex(index_arrays(self.generation.read_nodes()), self.generation.run.path)

    @cached_property
    def vectors(self) -> Vectors:
        return self.generation.vectors()

    @cached_property
    def unit_vectors(self) -> Vectors:
        def measured() -> Arrays:
            lengths = np.concatenate(list(map(_lengths, self.vectors.parts())))
            is_unit = ((abs(lengths - 1) < UNIT_TOLERANCE) | (lengths == 0)).all()
            return {"scales": 1 / (lengths[: 0 if is_unit else None, None] + 1e-30)}

        scales = _kept(self.generation, "scales", measured)["scales"]
        return replace(self.vectors, scales=scales if len(scales) else None)

    @cached_property
    def edges(self) -> Edges:
        """Their rows are in another order: see `edge_rows`."""
        return edges_of(self.generation)

    @cached_property
    def edge_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's row in `edges`, and the way back. Either is -1 where there is none."""

        def matched() -> Arrays:
            own, other = self.nodes, self.edges.nodes
            there, back = other.find(node_names(own.table)), own.find(node_names(other.table))
            return {"there": there.astype(np.int32), "back": back.astype(np.int32)}

        arrays = _kept(self.generation, "rows", matched)
        return arrays["there"], arrays["back"]

    @cached_property
    def links(self) -> "Links":
        from bigs2v.answers.links.asking import Links  # numba is slow to import

        return Links(self.generation, self.edges)

    @cached_property
    def embedder(self) -> "Embedder":
        from bigs2v.answers.embedder import Embedder  # a search does without torch

        return Embedder(self.generation)

    def prepare(self) -> None:
        """Open now what quick calls need. A damaged model is named by the call that needs it."""
        for kind in (None, *self.nodes.kind_names):
            self.pool(kind)
        self._sort("nodes", self.nodes)
        if kept_file(self.generation.folder, EDGES).exists():
            with suppress(UserError):
                _ = self.edge_rows
                self._sort("edges", self.edges.nodes)
                if any(self.generation.folder.glob("links-*")):
                    self.links.prepare()
        with suppress(UserError):
            self.embedder.prepare()
            self._sort("model", self.embedder.nodes)

    def _sort(self, name: str, nodes: NodeIndex) -> None:
        nodes.order = _kept(self.generation, f"order-{name}", nodes.sorted)["order"]

    def pool(self, kind: str | None) -> tuple[np.ndarray, Index]:
        """The rows of one kind of node, or all, and an index of their unit vectors."""
        if kind not in self._pools:
            rows = self.nodes.of_kind("among", kind)
            pooled = self.unit_vectors if kind is None else self.unit_vectors.only(rows)
            vectors = pooled[:] if len(rows) * pooled.width <= COPIED_NUMBERS else pooled
            name = "clusters" if kind is None else f"clusters-{self.nodes.kind_names.index(kind)}"
            self._pools[kind] = rows, Index(vectors, partial(_kept, self.generation, name))
        return self._pools[kind]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (_lengths(vectors)[:, None] + 1e-30)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # type: ignore[no-any-return]


def _kept(generation: Generation, name: str, make: Callable[[], Arrays]) -> Arrays:
    """For what depends on the embeddings' file, which may be written anew under the same mark."""
    return kept(generation, f"{name}-{generation.stamp}", make)

"""A generation that is open for questions. Each part is mapped once, when it is first needed."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bigs2v.answers.search import Index
from bigs2v.readers.nodes import node_names
from bigs2v.run.edges import EDGES, Edges, edges_of
from bigs2v.run.generation import Generation
from bigs2v.run.kept import Arrays, kept, kept_file
from bigs2v.run.node_index import NodeIndex, index_arrays
from bigs2v.support.errors import UserError

if TYPE_CHECKING:
    from bigs2v.answers.embedder import Embedder
    from bigs2v.answers.links.asking import Links

# Vectors whose lengths are this close to 1 need no second copy.
UNIT_TOLERANCE = 1e-5


class Served:
    """Threads may share it, and must not write to its arrays. Rows are those of the embeddings."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self._pools: dict[str | None, tuple[np.ndarray, Index]] = {}

    @cached_property
    def nodes(self) -> NodeIndex:
        return NodeIndex(self._embeddings, self.generation.run.path)

    @property
    def vectors(self) -> np.ndarray:
        return self._embeddings["vectors"]

    @property
    def unit_vectors(self) -> np.ndarray:
        return self._embeddings.get("unit", self.vectors)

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
            return {"there": there, "back": back}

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
        if kept_file(self.generation.folder, EDGES).exists():
            with suppress(UserError):
                _ = self.edges, self.edge_rows
                if any(self.generation.folder.glob("links-*")):
                    self.links.prepare()
        with suppress(UserError):
            self.embedder.prepare()

    def pool(self, kind: str | None) -> tuple[np.ndarray, Index]:
        """The rows of one kind of node, or all, and an index of their unit vectors."""
        if kind not in self._pools:
            rows = self.nodes.of_kind("among", kind)
            is_range = rows[-1] - rows[0] < len(rows)
            vectors = self.unit_vectors[slice(rows[0], rows[-1] + 1) if is_range else rows]
            name = "clusters" if kind is None else f"clusters-{self.nodes.kind_names.index(kind)}"
            self._pools[kind] = rows, Index(vectors, partial(_kept, self.generation, name))
        return self._pools[kind]

    @cached_property
    def _embeddings(self) -> Arrays:
        def read() -> Arrays:
            nodes, vectors = self.generation.read()
            arrays, lengths = index_arrays(nodes) | {"vectors": vectors}, _lengths(vectors)
            is_unit = ((abs(lengths - 1) < UNIT_TOLERANCE) | (lengths == 0)).all()
            return arrays if is_unit else arrays | {"unit": unit(vectors)}

        return _kept(self.generation, "vectors", read)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (_lengths(vectors)[:, None] + 1e-30)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))  # type: ignore[no-any-return]


def _kept(generation: Generation, name: str, make: Callable[[], Arrays]) -> Arrays:
    """For what depends on the embeddings' file, which may be written anew under the same mark."""
    return kept(generation, f"{name}-{generation.stamp}", make)

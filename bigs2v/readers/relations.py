"""A graph's relations, and edges in memory that name theirs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A directed relation takes two terms, which are numbered in 16 bits.
MOST_RELATIONS = 2**14 - 1
ONLY_RELATION = "edges"


@dataclass(frozen=True)
class Relation:
    name: str
    directed: bool
    source: str | None = None
    """The kind of node, where the graph has kinds."""
    target: str | None = None
    edges: int = 0
    weight_unit: float | None = None
    """The median that its weights were divided by, or None if it had none."""


class TypedEdges(NamedTuple):
    """Edges between rows. An undirected one need be listed only once."""

    nodes: int
    relations: list[Relation]
    sources: np.ndarray
    targets: np.ndarray
    codes: np.ndarray
    """Each edge's place in `relations`."""
    weights: np.ndarray | None = None

    def take(self, which: np.ndarray) -> "TypedEdges":
        columns = (None if own is None else own[which] for own in self[2:])
        return TypedEdges(self.nodes, self.relations, *columns)  # type: ignore[arg-type]

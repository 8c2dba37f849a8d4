"""A graph's relations, and the terms that hold their edges: two for a directed one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from bigs2v.readers.relations import Relation, TypedEdges

__all__ = ["Relation", "Term", "TermRows", "TypedEdges", "terms_of"]


class Term(NamedTuple):
    relation: int
    side: Literal["both", "out", "in"]


def terms_of(relations: Sequence[Relation]) -> list[Term]:
    """A relation's in-edges come right after its out-edges."""
    return [
        term
        for at, relation in enumerate(relations)
        for term in ([Term(at, "out"), Term(at, "in")] if relation.directed else [Term(at, "both")])
    ]


class TermRows(NamedTuple):
    """Some nodes' edges in all terms, as compressed rows that are sorted by term and neighbour.

    Each edge is there twice, once in the row of each end.
    """

    indptr: np.ndarray
    neighbours: np.ndarray
    """int32 rows."""
    terms: np.ndarray
    """int16 places in `terms_of`."""
    weights: np.ndarray
    """float32."""
    width: int
    """The number of nodes that neighbours are drawn from."""

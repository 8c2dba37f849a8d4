"""The nodes that links are wanted for, with their edges and their attributes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Described:
    """Some nodes' attributes. A node without any has an empty row and a sketch of zeros."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    sketches: np.ndarray

    @classmethod
    def of(cls, rows: sp.csr_array, sketches: np.ndarray) -> "Described":
        parts = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
        return cls(*parts, rows.data.astype(np.float32, copy=False), sketches)

    @classmethod
    def blank(cls, count: int, width: int = 0) -> "Described":
        return cls.of(sp.csr_array((count, 1)), np.zeros((count, width), np.float32))

    @classmethod
    def joined(cls, *parts: "Described") -> "Described":
        indptr = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
        rest = zip(*((part.indices, part.values, part.sketches) for part in parts), strict=True)
        return cls(indptr, *map(np.concatenate, rest))

    @property
    def rows(self) -> Rows:
        return self.indptr, self.indices, self.values

    def take(self, nodes: np.ndarray) -> "Described":
        indptr, entries = entries_of(self.indptr, nodes)
        sketches = self.sketches[nodes] * (nodes >= 0)[:, None]
        return Described(indptr, self.indices[entries], self.values[entries], sketches)


def entries_of(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indptr of some compressed rows alone, and where their entries are. Row -1 is empty."""
    lengths = (indptr[rows + 1] - indptr[rows]) * (rows >= 0)
    own = np.concatenate([[0], np.cumsum(lengths)])
    return own, np.arange(own[-1]) + np.repeat(indptr[rows] - own[:-1], lengths)


class Lists(NamedTuple):
    """A list of nodes for each query, as compressed rows."""

    indptr: np.ndarray
    nodes: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, nodes: np.ndarray, count: int) -> "Lists":
        """The owners are in order."""
        return cls(np.searchsorted(owners, np.arange(count + 1)), nodes.astype(np.int32))

    @classmethod
    def of_rows(cls, matrix: sp.csr_array) -> "Lists":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False))

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def take(self, rows: np.ndarray) -> "Lists":
        indptr, entries = entries_of(self.indptr, rows)
        return Lists(indptr, self.nodes[entries])

    def plus(self, other: "Lists") -> "Lists":
        """Each list joined with the other's, without repeats."""
        codes = np.union1d(self.codes(), other.codes())
        return Lists.of(codes >> 32, codes & 0xFFFFFFFF, len(self.indptr) - 1)

    def where(self, chosen: np.ndarray) -> "Lists":
        return Lists.of(self.owners[chosen], self.nodes[chosen], len(self.indptr) - 1)

    def matrix(self, width: int, values: np.ndarray | None = None) -> sp.csr_array:
        values = np.ones(len(self.nodes), np.float32) if values is None else values
        # An int64 indptr would make SciPy widen the indices too.
        indptr = self.indptr.astype(np.int32) if len(values) < 2**31 else self.indptr
        return sp.csr_array((values, self.nodes, indptr), (len(indptr) - 1, width))

    def codes(self) -> np.ndarray:
        """One number for each entry, made of its list's and its node's."""
        return (self.owners.astype(np.int64) << 32) + self.nodes


@dataclass(frozen=True)
class Queries:
    """Nodes whose links are wanted. The origin of one that is not in the graph is -1."""

    origins: np.ndarray
    edges: Lists
    described: Described

    def __len__(self) -> int:
        return len(self.origins)

    def take(self, rows: np.ndarray) -> "Queries":
        return Queries(self.origins[rows], self.edges.take(rows), self.described.take(rows))

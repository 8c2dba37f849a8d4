"""The nodes that links are wanted for, with their edges and their attributes."""

from collections.abc import Iterator, Sequence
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


def entries_of(
    indptr: np.ndarray, rows: np.ndarray, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The indptr of some compressed rows alone, and where their entries are. Row -1 is empty."""
    lengths = ((indptr[rows + 1] - indptr[rows]) * (rows >= 0)).clip(0, most)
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

    @classmethod
    def of_codes(cls, codes: np.ndarray, count: int) -> "Lists":
        """Sorted, and without repeats."""
        codes = np.sort(codes)
        codes = codes[np.diff(codes, prepend=-1) > 0]
        return cls.of(codes >> 32, codes & 0xFFFFFFFF, count)

    @classmethod
    def of_pairs(cls, pairs: np.ndarray, count: int) -> "Lists":
        return cls.of_codes((pairs[:, 0].astype(np.int64) << 32) + pairs[:, 1], count)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr)

    def lengths_of(self, rows: np.ndarray) -> np.ndarray:
        return self.indptr[rows + 1] - self.indptr[rows]  # type: ignore[no-any-return]

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), self.lengths)

    def take(self, rows: np.ndarray, most: int | None = None) -> "Lists":
        indptr, entries = entries_of(self.indptr, rows, most)
        return Lists(indptr, self.nodes[entries])

    def plus(self, other: "Lists") -> "Lists":
        """Each list joined with the other's, without repeats."""
        return Lists.of_codes(np.r_[self.codes(), other.codes()], len(self.indptr) - 1)

    def span(self, rows: slice) -> "Lists":
        indptr = self.indptr[rows.start : rows.stop + 1]
        return Lists(indptr - indptr[0], self.nodes[indptr[0] : indptr[-1]])

    def first_by(self, keys: np.ndarray, most: np.ndarray | int) -> "Lists":
        """So many of each list, with the lowest keys."""
        owners = self.owners
        order = np.lexsort((keys, owners))
        places = np.arange(len(order)) - self.indptr[owners]
        order = order[places < np.broadcast_to(most, len(self.indptr) - 1)[owners]]
        return Lists.of(owners[order], self.nodes[order], len(self.indptr) - 1)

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
class Views:
    """Several `Lists` of the same nodes, in one piece for the kernels."""

    indptr: np.ndarray
    # Where each view begins in `nodes`, and the last ends.
    starts: np.ndarray
    nodes: np.ndarray

    @classmethod
    def of(cls, views: Sequence[Lists]) -> "Views":
        indptr, nodes = zip(*views, strict=True)
        return cls(np.stack(indptr), np.cumsum([0, *map(len, nodes)]), np.concatenate(nodes))

    def __len__(self) -> int:
        return len(self.indptr)

    def __getitem__(self, view: int) -> Lists:
        return Lists(self.indptr[view], self.nodes[self.starts[view] : self.starts[view + 1]])

    def __iter__(self) -> Iterator[Lists]:
        return map(self.__getitem__, range(len(self)))

    @property
    def rows(self) -> Rows:
        return self.indptr, self.starts, self.nodes


@dataclass(frozen=True)
class Queries:
    """Nodes whose links are wanted. The origin of one that is not in the graph is -1."""

    origins: np.ndarray
    # In each view, of which the first has the wanted edges.
    views: list[Lists]
    described: Described

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def edges(self) -> Lists:
        return self.views[0]

    def span(self, rows: slice) -> "Queries":
        described = self.described.take(np.arange(rows.start, rows.stop))
        return Queries(self.origins[rows], [view.span(rows) for view in self.views], described)

    def take(self, rows: np.ndarray) -> "Queries":
        views = [view.take(rows) for view in self.views]
        return Queries(self.origins[rows], views, self.described.take(rows))

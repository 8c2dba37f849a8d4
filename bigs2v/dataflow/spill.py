"""Arrays on disk, and moving their rows between tasks."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class DiskArray:
    """Read by ranges of rows. Unlike a memory map, it takes no memory between reads."""

    path: Path
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int = 0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        part = self.view(span)
        values = np.empty(part.shape, self.dtype)
        with self.path.open("rb") as file:
            file.seek(part.offset)
            if (
                values.size
                and file.readinto(values.reshape(-1).view(np.uint8).data) < values.nbytes
            ):
                raise OSError(f"{self.path} is shorter than it was")
        return values

    def view(self, span: slice) -> "DiskArray":
        start, stop, _ = span.indices(len(self))
        skipped = start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, shape=(stop - start, *self.shape[1:]), offset=self.offset + skipped)


class SharedArray(DiskArray):
    """One that most tasks of a step need whole, so each process reads it once."""

    def __getitem__(self, span: slice) -> np.ndarray:
        with _loading:
            return _loaded(DiskArray(self.path, self.dtype, self.shape, self.offset))[span]


_loading = Lock()


@lru_cache(maxsize=4)
def _loaded(array: DiskArray) -> np.ndarray:
    return array[:]


def forget_shared() -> None:
    _loaded.cache_clear()


type Array = np.ndarray | DiskArray
"""Either way, `array[start:stop]` is an ndarray."""


def view(array: Array, span: slice) -> Array:
    """Some rows, without reading them."""
    return array.view(span) if isinstance(array, DiskArray) else array[span]


def starts(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of some consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def rows_within(indptr: np.ndarray, span: slice) -> tuple[slice, np.ndarray]:
    """The rows of a range of a CSR matrix's entries, and how many of those each has."""
    # Of another type, the whole of `indptr` would be converted.
    ends = np.array([span.start, max(span.stop - 1, 0)], indptr.dtype)
    first, last = indptr.searchsorted(ends, side="right") - 1
    return slice(first, last + 1), np.diff(indptr[first : last + 2].clip(span.start, span.stop))


def owners(indptr: np.ndarray, span: slice) -> np.ndarray:
    """The row of each entry in such a range."""
    rows, lengths = rows_within(indptr, span)
    return np.arange(rows.start, rows.stop, dtype=np.int32).repeat(lengths)


def grouping(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that brings equal groups together, and where each group starts in it."""
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(groups.astype(np.min_scalar_type(count), copy=False), kind="stable")
    return order, starts(np.bincount(groups, minlength=count))


@dataclass(frozen=True)
class Taken:
    """Rows of an array in another order, which are copied only when they are read."""

    values: np.ndarray
    order: np.ndarray

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.values.take(self.order[span], axis=0)


class Partitioned(NamedTuple):
    """Columns of equal length, in which the rows bound for one later task lie together."""

    bounds: Array
    columns: Sequence[Array | Taken]

    @property
    def groups(self) -> int:
        return len(self.bounds) - 1

    def narrowed(self, groups: slice) -> "Partitioned":
        return Partitioned(view(self.bounds, slice(groups.start, groups.stop + 1)), self.columns)

    def rows(self) -> list[np.ndarray]:
        bounds = self.bounds[:]
        return [column[bounds[0] : bounds[-1]] for column in self.columns]


class Exchange(NamedTuple):
    """The rows of many blocks, which a task fetches by their group, in the order of the blocks."""

    firsts: list[int]
    blocks: list[Sequence[Partitioned]]
    """Those that hold the groups from each of `firsts` to the next."""

    def pieces(self, group: int) -> Iterator[list[np.ndarray]]:
        at = bisect_right(self.firsts, group) - 1
        own = slice(group - self.firsts[at], group - self.firsts[at] + 1)
        return (block.narrowed(own).rows() for block in self.blocks[at])

    def gather(self, group: int) -> list[np.ndarray]:
        return [np.concatenate(column) for column in zip(*self.pieces(group), strict=True)]

    def arrays(self) -> list[Array | Taken]:
        return [array for own in self.blocks for block in own for array in block.columns]


class Joined:
    """Several vectors, read by ranges as if they were one."""

    def __init__(self, parts: list[Array]) -> None:
        self._parts, self._starts = parts, starts([len(part) for part in parts])

    def __getitem__(self, span: slice) -> np.ndarray:
        first, last = self._starts.searchsorted([span.start, span.stop - 1], side="right") - 1
        pieces = [
            self._parts[at][max(span.start - self._starts[at], 0) : span.stop - self._starts[at]]
            for at in range(first, last + 1)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

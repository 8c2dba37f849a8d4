"""Arrays on disk, and moving their rows between tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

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


Array: TypeAlias = np.ndarray | DiskArray
"""Either way, `array[start:stop]` is an ndarray."""


def view(array: Array, span: slice) -> Array:
    """Some rows, without reading them."""
    return array.view(span) if isinstance(array, DiskArray) else array[span]


def starts(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of some consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(indptr: np.ndarray, span: slice) -> np.ndarray:
    """The row of each entry in a range of a CSR matrix's entries."""
    first, last = indptr.searchsorted([span.start, span.stop - 1], side="right") - 1
    lengths = np.diff(indptr[first : last + 2].clip(span.start, span.stop))
    return np.repeat(np.arange(first, last + 1, dtype=np.int32), lengths)


def grouping(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order that brings equal groups together, and where each group starts in it."""
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(groups.astype(np.min_scalar_type(count), copy=False), kind="stable")
    return order, starts(np.bincount(groups, minlength=count))


class Partitioned(NamedTuple):
    """Columns of equal length, in which the rows bound for one later task lie together."""

    bounds: np.ndarray
    columns: list[Array]

    def piece(self, group: int) -> list[np.ndarray]:
        return [column[self.bounds[group] : self.bounds[group + 1]] for column in self.columns]


def gather(blocks: Sequence[Partitioned], group: int) -> list[np.ndarray]:
    """The columns of one group, from all blocks."""
    pieces = (block.piece(group) for block in blocks)
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


class Joined:
    """Several vectors, read by ranges as if they were one."""

    def __init__(self, parts: list[Array]) -> None:
        self._parts, self._starts = parts, starts([len(part) for part in parts])

    def __getitem__(self, span: slice) -> np.ndarray:
        return np.concatenate(
            [
                part[max(span.start - start, 0) : span.stop - start]
                for part, start in zip(self._parts, self._starts, strict=False)
                if start < span.stop and span.start < start + len(part)
            ]
        )

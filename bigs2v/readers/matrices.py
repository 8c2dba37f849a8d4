"""An attribute matrix in parts, which need not be in memory."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from bigs2v.dataflow.spill import Array, owners, view
from bigs2v.dataflow.workspace import Workspace
from bigs2v.support.ranges import blocks

VALUES_PER_DENSE_PART = 1 << 23
VALUES_PER_SPARSE_PART = 1 << 21
DROPPED = -1


class DensePart(NamedTuple):
    """A rectangle of values, and where its rows and columns belong, or DROPPED."""

    rows: np.ndarray
    columns: np.ndarray
    values: Array

    def loaded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, columns, values = self.rows >= 0, self.columns >= 0, self.values[:]
        values = values if rows.all() else values[rows]
        return (
            self.rows[rows],
            self.columns[columns],
            values if columns.all() else values[:, columns],
        )


class SparsePart(NamedTuple):
    """A row and a column for each value."""

    rows: Array
    columns: Array
    values: Array

    def loaded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows[:], self.columns[:], self.values[:]


type Part = DensePart | SparsePart


def sparse_part(
    work: Workspace, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> SparsePart:
    """Spills the entries whose row and column are not DROPPED."""
    kept = (rows >= 0) & (columns >= 0)
    places = (work.spill(place[kept].astype(np.int32, copy=False)) for place in (rows, columns))
    return SparsePart(next(places), next(places), work.spill(values[kept]))


def entries(part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns, values = part.loaded()
    if isinstance(part, SparsePart):
        return rows, columns, values
    row, column = np.nonzero(values)
    return rows[row], columns[column], values[row, column]


@dataclass
class PartedMatrix:
    """No two parts hold the same cell, and a cell that none holds is 0."""

    shape: tuple[int, int]
    parts: list[Part]
    work: Workspace

    @classmethod
    def of(cls, work: Workspace, matrix: "Array | sp.csr_array | PartedMatrix") -> "PartedMatrix":
        if isinstance(matrix, PartedMatrix):
            return matrix
        height, width = matrix.shape
        parts: list[Part] = []
        if isinstance(matrix, sp.csr_array):
            for span in blocks(matrix.nnz, VALUES_PER_SPARSE_PART):
                rows = work.spill(owners(matrix.indptr, span))
                parts.append(SparsePart(rows, matrix.indices[span], matrix.data[span]))
        else:
            columns, matrix = np.arange(width), work.at_hand(matrix)
            for span in blocks(height, max(1, VALUES_PER_DENSE_PART // max(1, width))):
                parts.append(
                    DensePart(np.arange(span.start, span.stop), columns, view(matrix, span))
                )
        return cls((height, width), parts, work)

    @property
    def stored_values(self) -> int:
        return sum(math.prod(part.values.shape) for part in self.parts)

    def moved(
        self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
    ) -> "PartedMatrix":
        """With row i in `rows[i]` and column j in `columns[j]`, either of which may be DROPPED."""
        # The added last place keeps DROPPED what was DROPPED.
        rows, columns = np.append(rows, DROPPED), np.append(columns, DROPPED)
        parts: list[Part] = [
            DensePart(rows[part.rows], columns[part.columns], part.values)
            for part in self.parts
            if isinstance(part, DensePart)
        ]
        parts = [part for part in parts if min(part.rows[:].max(), part.columns[:].max()) >= 0]
        if sparse := [part for part in self.parts if isinstance(part, SparsePart)]:
            move = partial(
                _move_entries, self.work, self.work.shared(rows), self.work.shared(columns)
            )
            parts += self.work.map(move, sparse, "Arranging attributes")
        return PartedMatrix(shape, parts, self.work)

    def take(self, rows: np.ndarray, columns: np.ndarray) -> "PartedMatrix":
        """The matrix of some distinct rows and columns."""
        places = [np.full(length, DROPPED) for length in self.shape]
        for place, chosen in zip(places, (rows, columns), strict=True):
            place[chosen] = np.arange(len(chosen))
        return self.moved(places[0], places[1], (len(rows), len(columns)))

    def to_csr(self) -> sp.csr_array:
        found = self.work.map(entries, self.parts, "Fetching attributes")
        return assemble_sparse((SparsePart(*own) for own in found), self.shape)


def _move_entries(work: Workspace, rows: Array, columns: Array, part: SparsePart) -> SparsePart:
    return sparse_part(work, rows[:][part.rows[:]], columns[:][part.columns[:]], part.values[:])


def assemble_sparse(parts: Iterable[Part], shape: tuple[int, int]) -> sp.csr_array:
    if not (found := [entries(part) for part in parts]):
        return sp.csr_array(shape, dtype=np.float32)
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    matrix = sp.csr_array((values.astype(np.float32, copy=False), (rows, columns)), shape)
    matrix.eliminate_zeros()
    return matrix


def assemble_dense(parts: Iterable[Part], shape: tuple[int, int]) -> np.ndarray:
    matrix, all_columns = np.zeros(shape, np.float32), np.arange(shape[1])
    for part in parts:
        rows, columns, values = part.loaded()
        if isinstance(part, SparsePart):
            matrix[rows, columns] = values
        elif np.array_equal(columns, all_columns):
            matrix[rows] = values
        else:
            matrix[np.ix_(rows, columns)] = values
    return matrix

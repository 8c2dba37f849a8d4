"""Empty cells among numbers. An unknown number is its column's mean, and not 0."""

from dataclasses import replace
from functools import partial

import numpy as np

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.matrices import Part, SparsePart
from bigs2v.support.errors import UserError

# With so many columns so empty, and no 0 in them, a table may be a pivot table of counts.
PIVOT_COLUMNS, PIVOT_EMPTY_SHARE = 3, 1 / 3


def fill_gaps(found: NodeAttributes, meaning: str | None, origin: str) -> None:
    """Replace every NaN. `meaning` is dataset.empty_numbers."""
    if not found.gaps:
        return
    matrix, names = found.matrix, np.array(found.names)
    count = partial(_totals, matrix.shape[1])
    gaps, known, sums, zeros, ones = np.sum(
        matrix.work.map(count, matrix.parts, "Counting gaps"), 0
    )
    # Beside nothing but 1 or true, an empty cell says no.
    is_flag, has_gaps = ones == known, gaps > 0
    if (
        meaning is None
        and has_gaps.sum() >= PIVOT_COLUMNS
        and gaps.sum() > PIVOT_EMPTY_SHARE * (gaps + known)[has_gaps].sum()
        and not (zeros[has_gaps].any() or is_flag[has_gaps].all())
    ):
        raise UserError(
            f"{origin}: {has_gaps.sum():,} columns of numbers have many empty cells and no 0; pass "
            "dataset.empty_numbers=zero if those cells stand for 0, or dataset.empty_numbers=mean "
            "if they are unknown"
        )
    is_zero = has_gaps & (is_flag | (meaning == "zero"))
    found.schema.flags = names[has_gaps & is_flag & (known > 0)].tolist()
    means = np.where(is_zero, 0, sums / np.maximum(known, 1)).astype(np.float32)
    fill = partial(_filled, matrix.work, means)
    found.matrix = replace(matrix, parts=matrix.work.map(fill, matrix.parts, "Filling gaps"))
    for value, columns in (("0", is_zero), ("their column's mean", has_gaps & ~is_zero)):
        if columns.any():
            found.notes.append(f"empty cells read as {value}: {int(gaps[columns].sum()):,}")


def _totals(width: int, part: Part) -> np.ndarray:
    """For each column: its gaps, its numbers, their sum, and how many of them are 0 and 1."""
    _, columns, values = part.loaded()
    values = values[None] if isinstance(part, SparsePart) else values
    gaps = np.isnan(values)
    terms = gaps, ~gaps, np.where(gaps, 0, values), values == 0, values == 1
    return np.stack([np.bincount(columns, term.sum(0, np.float64), width) for term in terms])


def _filled(work: Workspace, means: np.ndarray, part: Part) -> Part:
    values = part.values[:]
    if not (gaps := np.isnan(values)).any():
        return part
    return part._replace(values=work.spill(np.where(gaps, means[part.columns[:]], values)))

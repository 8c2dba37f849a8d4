"""Z, shuffled into the store's order out of core, in the layout that suits its contents."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from bigs2v.errors import UserError
from bigs2v.readers.graph import Graph
from bigs2v.readers.limits import check_attributes
from bigs2v.readers.matrices import (
    DensePart,
    Part,
    PartedMatrix,
    SparsePart,
    assemble_dense,
    assemble_sparse,
    entries,
)
from bigs2v.readers.spill import Array, Joined, Partitioned, discard, partition, spill, starts
from bigs2v.readers.tasks import map_tasks, ranges
from bigs2v.store.arrays import ArrayWriter, rows_per_chunk

# A sparse entry takes twice the bytes of a dense one.
DENSE_FROM = 0.5
VALUES_PER_BAND = 1 << 22
# A column this many times the size of a typical one would swamp the rest of its row.
OUTSIZED = 10


@dataclass
class Attributes:
    layout: str = "none"
    width: int = 0
    nonzeros: int = 0
    empty_rows: int = 0


class Cut(NamedTuple):
    """A part whose rows are in the order of their bands."""

    pieces: Partitioned
    columns: np.ndarray | None
    """Those of a dense part."""
    nonzeros: int

    def of_band(self, span: slice, step: int) -> Part:
        rows, *rest = self.pieces.piece(span.start // step)
        if self.columns is None:
            return SparsePart(rows - span.start, *rest)
        return DensePart(rows - span.start, self.columns, rest[0])


def write_attributes(writer: ArrayWriter, graph: Graph, row_of: np.ndarray) -> Attributes:
    if graph.attributes is None or graph.attributes.shape[1] == 0:
        return Attributes()
    matrix = PartedMatrix.of(graph.attributes)
    shape = nodes, width = len(row_of), matrix.shape[1]
    check_attributes(width, graph.origin)
    if graph.attribute_names is not None:
        if len(graph.attribute_names) != width:
            raise UserError(
                f"{graph.origin} names {len(graph.attribute_names)} attributes, but has {width}"
            )
        writer.texts("attribute_names", graph.attribute_names)

    # A band of whole chunks can be written by one task alone.
    chunk_rows = rows_per_chunk(shape, "<f4")
    step = nodes * VALUES_PER_BAND // max(1, matrix.stored_values)
    step = max(1, min(step, nodes + chunk_rows - 1) // chunk_rows) * chunk_rows
    spans = ranges(nodes, step)
    cut = partial(_cut, graph.origin, spill(row_of.astype(np.int32)), step, len(spans))
    cuts = map_tasks(cut, matrix.parts, "Shuffling attributes")
    nonzeros = sum(cut.nonzeros for cut in cuts)

    layout = "dense" if nonzeros >= DENSE_FROM * nodes * width else "sparse"
    if layout == "dense":
        band = partial(_dense_band, cuts, step, width)
        empty_rows = sum(writer.computed("attributes", shape, "<f4", band, step, _empty_rows))
    else:
        bands = map_tasks(partial(_spilled_band, cuts, step, width), spans, "Merging attributes")
        lengths, columns, values = map(list, zip(*bands, strict=True))
        indptr = starts(np.concatenate(lengths))
        parts = Joined(columns).__getitem__, Joined(values).__getitem__
        writer.csr("attributes", indptr, width, *parts, "<f4")
        empty_rows = int((np.diff(indptr) == 0).sum())
    # The rows are shuffled, so the first band is a fair sample.
    numeric = _measurements(_sparse_band(cuts, step, width, spans[0]), graph.symbolic, layout)
    if numeric.any():
        writer.array("numeric_attributes", np.flatnonzero(numeric), "<i4")
    discard(*(column for cut in cuts for column in cut.pieces.columns))
    return Attributes(layout, width, nonzeros, empty_rows)


def _cut(origin: str, row_of: Array, step: int, bands: int, part: Part) -> Cut:
    positions, columns, given = part.loaded()
    with np.errstate(over="ignore"):
        values = given.astype(np.float32, copy=False)
    loaded = type(part)(positions, columns, values)
    if not np.isfinite(values).all():
        at = np.argwhere(~np.isfinite(values))[0]
        raise UserError(
            f"{origin}: the attribute in row {positions[at[0]]}, column {columns[at[-1]]} (both "
            f"from 0) is {given[tuple(at)]}; attributes must be finite and fit float32"
        )
    nonzeros = int(np.count_nonzero(values != 0))
    if isinstance(part, DensePart) and nonzeros >= DENSE_FROM * values.size:
        rows = row_of[:][positions]
        return Cut(partition(rows // step, bands, rows, values), columns, nonzeros)
    positions, columns, values = entries(loaded)
    rows = row_of[:][positions]
    pieces = partition(rows // step, bands, rows, columns.astype(np.int32), values)
    return Cut(pieces, None, nonzeros)


def _dense_band(cuts: list[Cut], step: int, width: int, span: slice) -> np.ndarray:
    parts = (cut.of_band(span, step) for cut in cuts)
    return assemble_dense(parts, (span.stop - span.start, width))


def _sparse_band(cuts: list[Cut], step: int, width: int, span: slice) -> sp.csr_array:
    parts = (cut.of_band(span, step) for cut in cuts)
    return assemble_sparse(parts, (span.stop - span.start, width))


def _spilled_band(
    cuts: list[Cut], step: int, width: int, span: slice
) -> tuple[np.ndarray, Array, Array]:
    band = _sparse_band(cuts, step, width, span)
    return np.diff(band.indptr), spill(band.indices), spill(band.data)


def _empty_rows(rows: np.ndarray) -> int:
    return int(np.count_nonzero(~rows[rows[:, 0] == 0].any(axis=1)))


def _measurements(sample: sp.csr_array, symbolic: np.ndarray | None, layout: str) -> np.ndarray:
    """The columns that measure something on a scale of their own, unlike flags and word counts."""
    columns, values, width = sample.indices, sample.data, sample.shape[1]
    counts = np.bincount(columns, minlength=width)
    is_flag = (counts > 0) & (np.bincount(columns[values != 1], minlength=width) == 0)
    numeric = ~is_flag if symbolic is None else ~is_flag & ~symbolic
    if layout == "dense" or (symbolic is not None and symbolic.any()):
        return numeric
    # Numbers alone do not say whether they count words, so only their size can tell.
    sizes = np.bincount(columns, np.abs(values), width) / np.maximum(counts, 1)
    typical = np.median(sizes[counts > 0]) if len(values) else 0
    is_common = counts >= sample.shape[0] / 100
    return numeric & is_common & (sizes > OUTSIZED * typical)

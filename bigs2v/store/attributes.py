"""Z, shuffled into the store's order out of core, in the layout that suits its contents."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from bigs2v.dataflow.spill import Array, Exchange, Joined, Partitioned, Taken, grouping, starts
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import Graph
from bigs2v.readers.matrices import (
    DensePart,
    Part,
    PartedMatrix,
    SparsePart,
    assemble_dense,
    assemble_sparse,
    entries,
)
from bigs2v.store.arrays import ArrayWriter, rows_per_chunk
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks, length
from bigs2v.tables.limits import check_attributes

# A sparse entry takes twice the bytes of a dense one.
DENSE_FROM = 0.5
# An update keeps its model's layout, unless that would be dense and nearly all zeros.
KEPT_DENSE_FROM = 0.1
VALUES_PER_BAND = 1 << 22
# A column this many times the size of a typical one would swamp the rest of its row.
OUTSIZED = 10
ROWS_OF_A_KIND = 30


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


class Bands(NamedTuple):
    """Z in the store's order, by ranges of `step` rows."""

    exchanges: list[tuple[np.ndarray | None, Exchange]]
    """One for the sparse parts, and one for the dense parts of each set of columns."""
    step: int
    height: int
    width: int

    @classmethod
    def of(cls, work: Workspace, cuts: list[Cut], step: int, shape: tuple[int, int]) -> "Bands":
        alike: dict[bytes | None, list[Cut]] = {}
        for cut in cuts:
            alike.setdefault(None if cut.columns is None else cut.columns.tobytes(), []).append(cut)
        exchanges = [
            (own[0].columns, work.exchange([cut.pieces for cut in own])) for own in alike.values()
        ]
        return cls(exchanges, step, *shape)

    def dense(self, span: slice) -> np.ndarray:
        return assemble_dense(self._parts(span), (length(span), self.width))

    def sparse(self, span: slice) -> sp.csr_array:
        return assemble_sparse(self._parts(span), (length(span), self.width))

    def _parts(self, span: slice) -> Iterator[Part]:
        for columns, exchange in self.exchanges:
            for rows, *rest in exchange.pieces(span.start // self.step):
                if columns is None:
                    yield SparsePart(rows - span.start, *rest)
                else:
                    yield DensePart(rows - span.start, columns, rest[0])


class Sample(NamedTuple):
    """The rows are shuffled, so the first band is fair. A small kind needs later rows too."""

    rows: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, graph: Graph, row_of: np.ndarray, step: int) -> "Sample":
        rows, kinds = np.arange(min(step, len(row_of))), np.zeros(len(row_of), np.int8)
        if graph.types is not None:
            kinds[row_of] = graph.types.codes
        # The stores of two kinds stay as they were.
        for kind in range(len(graph.types.names)) if graph.types and kinds.max() > 1 else ():
            rows = np.union1d(rows, np.flatnonzero(kinds == kind)[:ROWS_OF_A_KIND])
        return cls(rows, kinds[rows])


def write_attributes(
    writer: ArrayWriter, graph: Graph, row_of: np.ndarray, earlier_layout: str | None
) -> Attributes:
    if graph.attributes is None or graph.attributes.shape[1] == 0:
        return Attributes()
    work, matrix = writer.work, PartedMatrix.of(writer.work, graph.attributes)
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
    spans = blocks(nodes, step)
    rows_of = work.shared(row_of.astype(np.int32, copy=False))
    cut = partial(_cut, work, graph.origin, rows_of, step, len(spans))
    cuts = work.map(cut, matrix.parts, "Shuffling attributes")
    nonzeros, bands = sum(cut.nonzeros for cut in cuts), Bands.of(work, cuts, step, shape)

    dense_from = {None: DENSE_FROM, "dense": KEPT_DENSE_FROM, "sparse": np.inf}[earlier_layout]
    layout = "dense" if nonzeros >= dense_from * nodes * width else "sparse"
    if layout == "dense":
        empty = writer.computed("attributes", shape, "<f4", bands.dense, step, _empty_rows)
        empty_rows = sum(empty)
    else:
        merged = work.map(partial(_spilled, work, bands), spans, "Merging attributes")
        lengths, columns, values = map(list, zip(*merged, strict=True))
        indptr = starts(np.concatenate(lengths))
        parts = Joined(columns).__getitem__, Joined(values).__getitem__
        writer.csr("attributes", indptr, width, *parts, "<f4")
        empty_rows = int((np.diff(indptr) == 0).sum())
    judge = partial(_measurements, bands, layout, graph.symbolic)
    (numeric,) = work.map(judge, [Sample.of(graph, row_of, step)], "Finding measurements")
    if numeric.any():
        writer.array("numeric_attributes", np.flatnonzero(numeric), "<i4")
    work.discard(*(array for _, own in bands.exchanges for array in own.arrays()))
    return Attributes(layout, width, nonzeros, empty_rows)


def _cut(work: Workspace, origin: str, row_of: Array, step: int, bands: int, part: Part) -> Cut:
    positions, columns, given = part.loaded()
    with np.errstate(over="ignore"):
        values = given.astype(np.float32, copy=False)
    loaded = type(part)(positions, columns, values)
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        at = np.argwhere(~np.isfinite(values))[0]
        raise UserError(
            f"{origin}: the attribute in row {positions[at[0]]}, column {columns[at[-1]]} (both "
            f"from 0) is {given[tuple(at)]}; attributes must be finite and fit float32"
        )
    nonzeros = int(np.count_nonzero(values != 0))
    if isinstance(part, DensePart) and nonzeros >= DENSE_FROM * values.size:
        rows = row_of[:][positions]
        is_held = isinstance(part.values, np.ndarray) and np.may_share_memory(values, part.values)
        if not (is_held and work.is_local and values.flags.c_contiguous):
            return Cut(work.partition(rows // step, bands, rows, values), columns, nonzeros)
        order, bounds = grouping(rows // step, bands)
        return Cut(Partitioned(bounds, [rows[order], Taken(values, order)]), columns, nonzeros)
    positions, columns, values = entries(loaded)
    rows = row_of[:][positions]
    pieces = work.partition(rows // step, bands, rows, columns.astype(np.int32), values)
    return Cut(pieces, None, nonzeros)


def _spilled(work: Workspace, bands: Bands, span: slice) -> tuple[np.ndarray, Array, Array]:
    band = bands.sparse(span)
    return np.diff(band.indptr), work.spill(band.indices), work.spill(band.data)


def _empty_rows(rows: np.ndarray) -> int:
    return int(np.count_nonzero(~rows[rows[:, 0] == 0].any(axis=1)))


def _measurements(
    bands: Bands, layout: str, symbolic: np.ndarray | None, sample: Sample
) -> np.ndarray:
    """The columns that measure something on a scale of their own, unlike flags and word counts."""
    numbers, places = np.divmod(sample.rows, bands.step)
    read = bands.dense if layout == "dense" else bands.sparse
    spans = blocks(bands.height, bands.step)
    parts = [read(spans[number])[places[numbers == number]] for number in np.unique(numbers)]
    if layout == "dense":
        numeric = np.any([((rows != 0) & (rows != 1)).any(axis=0) for rows in parts], axis=0)
    else:
        numeric = _sparse_measurements(sp.vstack(parts, "csr"), symbolic, sample.kinds)
    return numeric if symbolic is None else numeric & ~symbolic


def _sparse_measurements(
    sample: sp.csr_array, symbolic: np.ndarray | None, kinds: np.ndarray
) -> np.ndarray:
    is_flag = np.zeros(sample.shape[1], bool)
    is_flag[sample.indices] = True
    is_flag[sample.indices[sample.data != 1]] = False
    if symbolic is not None and symbolic.any():
        return ~is_flag
    found = [_unlike_word_counts(sample[kinds == kind]) for kind in np.unique(kinds)]
    return ~is_flag & np.any(found, axis=0)


def _unlike_word_counts(sample: sp.csr_array) -> np.ndarray:
    """Numbers alone do not say what they are, so only their density and their size can tell."""
    width, filled_rows = sample.shape[1], np.count_nonzero(np.diff(sample.indptr))
    counts = np.bincount(sample.indices, minlength=width)
    if sample.nnz >= DENSE_FROM * filled_rows * np.count_nonzero(counts):
        return counts > 0
    sizes = np.bincount(sample.indices, np.abs(sample.data), width) / np.maximum(counts, 1)
    return (counts >= filled_rows / 100) & (sizes > OUTSIZED * np.median(sizes[counts > 0]))

"""The graph rules, and M = D^-1/2 (A + I) D^-1/2.

Each block of edges is cut into bands of rows. Each band then sorts and merges its pieces, so no
task holds the whole graph.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from bigs2v.dataflow.spill import Array, Joined, Partitioned, gather, owners, starts
from bigs2v.dataflow.workspace import IN_MEMORY, Workspace
from bigs2v.readers.graph import EdgeBlock, Graph
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks

if TYPE_CHECKING:
    from bigs2v.store.arrays import ArrayWriter

ENTRIES_PER_BAND = 1 << 21
WEIGHTS_PER_SAMPLE = 1 << 10
# An entry's key packs its row (31 bits), its column (31 bits) and whether it mirrors the listed
# direction (1 bit), so that one integer sort brings all listings of a pair together.
ROW_SHIFT = 32
COLUMN_MASK = 2**31 - 1


class Entries(NamedTuple):
    keys: np.ndarray
    weights: np.ndarray | None

    def sorted(self) -> "Entries":
        if self.weights is None:
            return Entries(np.sort(self.keys), None)
        order = np.argsort(self.keys)
        return Entries(self.keys[order], self.weights[order])

    def merged(self, combine: np.ufunc) -> "Entries":
        """One entry for each run of equal keys."""
        is_first = np.ones(len(self.keys), bool)
        is_first[1:] = self.keys[1:] != self.keys[:-1]
        if is_first.all():
            return self
        if self.weights is None:
            return Entries(self.keys[is_first], None)
        with np.errstate(over="ignore"):
            weights = combine.reduceat(self.weights, np.flatnonzero(is_first))
        return Entries(self.keys[is_first], weights)


class Weights(NamedTuple):
    """Those of one band, in the input's unit, with 0 on the diagonal."""

    values: Array
    row_sums: np.ndarray
    sample: np.ndarray
    """Every WEIGHTS_PER_SAMPLE-th in order of size, without the diagonal."""


class Band(NamedTuple):
    """Consecutive rows of A + I."""

    lengths: np.ndarray
    columns: Array
    weights: Weights | None
    counts: Counter[str]


@dataclass
class Structure:
    nonzeros: int
    weight_unit: float | None
    counts: Counter[str]


def write_structure(writer: "ArrayWriter", graph: Graph, row_of: np.ndarray) -> Structure:
    """Write M and the degrees. `row_of` maps an input position to its store row."""
    nodes, work = len(row_of), writer.work
    bands, counts = _bands(work, graph, row_of)
    lengths = np.concatenate([band.lengths for band in bands])
    indptr = starts(lengths)
    nonzeros = int(indptr[-1])
    unit, degrees = None, lengths.astype(np.float64)
    weights = [band.weights for band in bands if band.weights is not None]
    if weights:
        with np.errstate(over="ignore", invalid="ignore"):
            unit = _median(work, weights, nonzeros - nodes) if nonzeros > nodes else 1.0
            degrees = 1 + np.concatenate([band.row_sums for band in weights]) / unit
        if not np.isfinite(degrees).all():
            raise UserError(f"{graph.origin}: the weights are too large or too far apart to add up")

    columns = Joined([band.columns for band in bands])
    values = Joined([band.values for band in weights])
    scales = work.spill(degrees**-0.5)
    normalised = partial(_normalised, work.spill(indptr), scales, columns, values, unit)
    writer.csr("structure", indptr, nodes, columns.__getitem__, normalised, "<f4")
    writer.array("degrees", degrees, "<f8")
    work.discard(*(band.columns for band in bands), *(band.values for band in weights))
    counts["edges"] = (nonzeros - nodes) // 2
    counts["isolated"] = int((lengths == 1).sum())
    return Structure(nonzeros, unit, counts)


def adjacency_of(graph: Graph) -> sp.csr_array:
    """A in memory and in the input's order and unit: symmetric, and without self loops."""
    nodes = len(graph.ids)
    bands, _ = _bands(IN_MEMORY, graph, np.arange(nodes))
    columns = np.concatenate([band.columns[:] for band in bands])
    weights = [band.weights.values[:] for band in bands if band.weights is not None]
    indptr = starts(np.concatenate([band.lengths for band in bands]))
    is_edge = columns != owners(indptr, slice(0, len(columns)))
    values = np.concatenate(weights) if weights else is_edge.astype(np.float64)
    adjacency = sp.csr_array((values, columns, indptr), (nodes, nodes))
    adjacency.eliminate_zeros()
    return adjacency


def _normalised(
    indptr: Array, scales: Array, columns: Joined, weights: Joined, unit: float | None, span: slice
) -> np.ndarray:
    scale, rows, own_columns = scales[:], owners(indptr[:], span), columns[span]
    values = scale.take(rows) * scale.take(own_columns)
    if unit is not None:
        values *= np.where(rows == own_columns, 1, weights[span] / unit)
    return values


def _median(work: Workspace, bands: list[Weights], count: int) -> float:
    """Exact: the samples bracket the middle, and only the weights in between are fetched."""
    sample = np.sort(np.concatenate([band.sample for band in bands]))
    # Each band's sample misplaces a weight by less than one step.
    middle, margin = count // 2 // WEIGHTS_PER_SAMPLE, len(bands) + 1
    low = sample[max(0, middle - margin)]
    high = sample[middle + margin] if middle + margin < len(sample) else np.inf
    between = partial(_weights_between, low, high)
    found = work.map(between, [band.values for band in bands], "Finding the median weight")
    below, values, counts = zip(*found, strict=True)
    distinct, places = np.unique(np.concatenate(values), return_inverse=True)
    ends = sum(below) + np.cumsum(np.bincount(places, np.concatenate(counts)))
    return float(distinct[ends.searchsorted([(count - 1) // 2, count // 2], side="right")].mean())


def _weights_between(low: float, high: float, band: Array) -> tuple[int, np.ndarray, np.ndarray]:
    weights = band[:]
    values, counts = np.unique(weights[(low <= weights) & (weights <= high)], return_counts=True)
    return int(np.count_nonzero((weights > 0) & (weights < low))), values, counts


def _bands(work: Workspace, graph: Graph, row_of: np.ndarray) -> tuple[list[Band], Counter[str]]:
    nodes, edges, weighted = len(row_of), graph.edges, graph.weighted
    listed = sum(len(block.sources) for block in edges)
    # Rows are shuffled, so equal ranges of them have about equal numbers of entries.
    step = max(1, nodes * ENTRIES_PER_BAND // (2 * listed + nodes))
    spans = list(enumerate(blocks(nodes, step)))
    cut = partial(_cut_block, work, work.spill(row_of.astype(np.int32)), step, len(spans))
    found = work.map(cut, edges, "Sorting edges")
    pieces = [block for block, _ in found]
    bands = work.map(partial(_merge_band, work, pieces, weighted), spans, "Merging edges")
    work.discard(*(column for block in pieces for column in block.columns))
    counts = [*(dropped for _, dropped in found), *(band.counts for band in bands)]
    return bands, sum(counts, Counter[str]())


def _cut_block(
    work: Workspace, rows_of: Array, step: int, bands: int, block: EdgeBlock
) -> tuple[Partitioned, Counter[str]]:
    """Both directions of each edge, without self loops and zero weights."""
    row_of = rows_of[:]
    sources, targets = row_of.take(block.sources[:]), row_of.take(block.targets[:])
    keep = sources != targets
    dropped = Counter(self_loops=len(keep) - int(np.count_nonzero(keep)))
    weights = []
    if block.weights is not None:
        listed = block.weights[:].astype(np.float64)
        dropped["zero_weights"] = int((keep & (listed == 0)).sum())
        keep &= listed != 0
        weights.append(np.tile(listed[keep], 2))
    sources, targets = sources[keep], targets[keep]
    rows = np.concatenate([sources, targets])
    keys = _keys(rows, np.concatenate([targets, sources]))
    keys[len(sources) :] |= 1
    return work.partition(rows // step, bands, keys, *weights), dropped


def _keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    keys = rows.astype(np.int64)
    keys <<= ROW_SHIFT - 1
    keys |= columns
    keys <<= 1
    return keys


def _merge_band(
    work: Workspace, blocks: list[Partitioned], weighted: bool, band: tuple[int, slice]
) -> Band:
    number, span = band
    rows = np.arange(span.start, span.stop)
    bounds = (np.arange(number + 2) > number) * len(rows)
    diagonal: list[Array] = [_keys(rows, rows), *[np.zeros(len(rows))] * weighted]
    keys, *values = gather([Partitioned(bounds, diagonal), *blocks], number)
    listed = Entries(keys, values[0] if weighted else None).sorted()

    # Weights add up within a direction, and the larger direction counts.
    directed = listed.merged(np.add)
    pairs = Entries(directed.keys >> 1, directed.weights).merged(np.maximum)

    row_starts = pairs.keys.searchsorted(np.arange(span.start, span.stop + 1) << (ROW_SHIFT - 1))
    counts = Counter(
        repeated_entries=len(listed.keys) - len(directed.keys),
        two_way_entries=len(directed.keys) - len(pairs.keys),
    )
    weights = None
    if pairs.weights is not None:
        with np.errstate(over="ignore"):
            row_sums = np.add.reduceat(pairs.weights, row_starts[:-1])
        sample = np.sort(pairs.weights)[len(rows) :: WEIGHTS_PER_SAMPLE].copy()
        weights = Weights(work.spill(pairs.weights), row_sums, sample)
    columns = (pairs.keys & COLUMN_MASK).astype(np.int32)
    return Band(np.diff(row_starts), work.spill(columns), weights, counts)

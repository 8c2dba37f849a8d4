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

from bigs2v.dataflow.spill import Array, Joined, owners, rows_within, starts
from bigs2v.dataflow.workspace import IN_MEMORY, Workspace
from bigs2v.readers.graph import Graph
from bigs2v.store.entries import Cut, Entries, Packing, cut_edges
from bigs2v.store.relations import Relation, TermRows
from bigs2v.store.terms import TermBand, Terms
from bigs2v.support.errors import UserError

if TYPE_CHECKING:
    from bigs2v.store.arrays import ArrayWriter

ENTRIES_PER_BAND = 1 << 21
WEIGHTS_PER_SAMPLE = 1 << 10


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
    relations: list[Relation]


def write_structure(writer: "ArrayWriter", graph: Graph, row_of: np.ndarray) -> Structure:
    """Write M, the degrees and any terms. `row_of` maps an input position to its store row."""
    nodes, work = len(row_of), writer.work
    bands, counts, terms = _bands(work, graph, row_of, new_units=True)
    lengths = np.concatenate([band.lengths for band in bands])
    indptr = starts(lengths)
    nonzeros = int(indptr[-1])
    unit, degrees = None, lengths.astype(np.float64)
    weights = [band.weights for band in bands if band.weights is not None]
    if weights:
        with np.errstate(over="ignore", invalid="ignore"):
            # Relations are in units of their own already.
            is_scaled = terms is not None or nonzeros == nodes
            unit = 1.0 if is_scaled else _median(work, weights, nonzeros - nodes)
            degrees = 1 + np.concatenate([band.row_sums for band in weights]) / unit
        if not np.isfinite(degrees).all():
            raise UserError(f"{graph.origin}: the weights are too large or too far apart to add up")

    columns = Joined([band.columns for band in bands])
    values = Joined([band.values for band in weights])
    scales = work.shared(degrees**-0.5)
    normalised = partial(_normalised, work.shared(indptr), scales, columns, values, unit)
    writer.csr("structure", indptr, nodes, columns.__getitem__, normalised, "<f4")
    writer.array("degrees", degrees, "<f8")
    work.discard(*(band.columns for band in bands), *(band.values for band in weights))
    counts["edges"] = (nonzeros - nodes) // 2
    counts["isolated"] = int((lengths == 1).sum())
    if terms is not None:
        terms.write(writer)
    return Structure(nonzeros, unit, counts, terms.relations if terms else [])


def adjacency_of(graph: Graph) -> sp.csr_array:
    """A in memory and in the input's order and unit: symmetric, and without self loops."""
    nodes = len(graph.ids)
    bands, *_ = _bands(IN_MEMORY, graph, np.arange(nodes))
    columns = np.concatenate([band.columns[:] for band in bands])
    weights = [band.weights.values[:] for band in bands if band.weights is not None]
    indptr = starts(np.concatenate([band.lengths for band in bands]))
    is_edge = columns != owners(indptr, slice(0, len(columns)))
    values = np.concatenate(weights) if weights else is_edge.astype(np.float64)
    adjacency = sp.csr_array((values, columns, indptr), (nodes, nodes))
    adjacency.eliminate_zeros()
    return adjacency


def term_rows_of(graph: Graph) -> TermRows:
    """The terms in memory and in the input's order, with weights in their relations' units."""
    cut, spans, _ = cut_edges(IN_MEMORY, graph, np.arange(len(graph.ids)), ENTRIES_PER_BAND)
    return Terms.of(IN_MEMORY, cut, spans, graph.relations).rows()


def _normalised(
    indptr: Array, scales: Array, columns: Joined, weights: Joined, unit: float | None, span: slice
) -> np.ndarray:
    scale, own_columns = scales[:], columns[span]
    values = scale.take(own_columns)
    rows, lengths = rows_within(indptr[:], span)
    values *= scale[rows].repeat(lengths)
    if unit is not None:
        values *= np.where(owners(indptr[:], span) == own_columns, 1, weights[span] / unit)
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


def _bands(
    work: Workspace, graph: Graph, row_of: np.ndarray, new_units: bool = False
) -> tuple[list[Band], Counter[str], Terms | None]:
    """Without `new_units`, relations keep the units of weight that they have."""
    cut, spans, dropped = cut_edges(work, graph, row_of, ENTRIES_PER_BAND)
    if graph.relations:
        terms = Terms.of(work, cut, spans, graph.relations)
        cut.discard(work)
        if new_units and cut.weighted:
            terms = terms.with_median_units(work)
        join = partial(_join_terms, work, cut.packing, terms.units())
        bands = work.map(join, list(zip(spans, terms.bands, strict=True)), "Merging edges")
    else:
        terms, bands = None, work.map(partial(_merge_band, work, cut), spans, "Merging edges")
        cut.discard(work)
    return bands, sum((band.counts for band in bands), dropped), terms


def _diagonal(packing: Packing, span: slice) -> Entries:
    rows = np.arange(span.stop - span.start)
    return Entries(packing.keys(rows, span.start + rows, None), np.zeros(len(rows)))


def _merge_band(work: Workspace, cut: Cut, band: tuple[int, slice]) -> Band:
    number, span = band
    return _band(work, cut.packing, span, *cut.merged(number, _diagonal(cut.packing, span)))


def _join_terms(
    work: Workspace, packing: Packing, units: np.ndarray, band: tuple[tuple[int, slice], TermBand]
) -> Band:
    """A pair of nodes weighs what its heaviest term does."""
    (_, span), terms = band
    rows = np.repeat(np.arange(len(terms.lengths), dtype=np.int32), terms.lengths)
    loops, weights = _diagonal(packing, span), terms.scaled(units)
    keys = np.concatenate([loops.keys, packing.keys(rows, terms.neighbours[:], None)])
    entries = Entries(keys, None if weights is None else np.r_[loops.weights, weights])
    return _band(work, packing, span, entries.sorted().merged(np.maximum), terms.counts)


def _band(
    work: Workspace, packing: Packing, span: slice, pairs: Entries, counts: Counter[str]
) -> Band:
    rows = span.stop - span.start
    row_starts = packing.row_starts(pairs.keys, rows)
    weights = None
    if pairs.weights is not None:
        with np.errstate(over="ignore"):
            row_sums = np.add.reduceat(pairs.weights, row_starts[:-1])
        sample = np.sort(pairs.weights)[rows::WEIGHTS_PER_SAMPLE].copy()
        weights = Weights(work.spill(pairs.weights), row_sums, sample)
    return Band(np.diff(row_starts), work.spill(packing.columns(pairs.keys)), weights, counts)

"""The graph rules, and M = D^-1/2 (A + I) D^-1/2.

Each block of edges is sorted on its own and cut into bands of rows. Each band then merges its
pieces, so no task sorts the whole graph.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bigs2v.errors import UserError
from bigs2v.readers.graph import EdgeBlock, Graph
from bigs2v.store.arrays import ArrayWriter
from bigs2v.store.tasks import map_tasks, ranges

ENTRIES_PER_BAND = 1 << 21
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
        order = np.argsort(self.keys, kind="stable")
        return Entries(self.keys[order], self.weights[order])

    def merged(self, combine: np.ufunc) -> "Entries":
        """One entry for each run of equal keys."""
        is_first = np.ones(len(self.keys), bool)
        is_first[1:] = self.keys[1:] != self.keys[:-1]
        if self.weights is None:
            return Entries(self.keys[is_first], None)
        with np.errstate(over="ignore"):
            weights = combine.reduceat(self.weights, np.flatnonzero(is_first))
        return Entries(self.keys[is_first], weights)


class Band(NamedTuple):
    """Consecutive rows of A + I."""

    lengths: np.ndarray
    columns: np.ndarray
    weights: np.ndarray | None
    """In the input's unit, with NaN on the diagonal until the unit is known."""
    counts: Counter[str]


@dataclass
class Structure:
    nonzeros: int
    weight_unit: float | None
    counts: Counter[str]


def write_structure(writer: ArrayWriter, graph: Graph, row_of: np.ndarray) -> Structure:
    """Write M and the degrees. `row_of` maps an input position to its store row."""
    nodes = len(row_of)
    lengths, columns, weights, counts = _adjacency(graph.edges, row_of)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    unit, degrees = None, lengths.astype(np.float64)
    if weights is not None:
        diagonal = np.isnan(weights)
        with np.errstate(over="ignore", invalid="ignore"):
            unit = 1.0 if diagonal.all() else float(np.median(weights[~diagonal]))
            weights /= unit
            weights[diagonal] = 1
            degrees = np.add.reduceat(weights, indptr[:-1])
        if not np.isfinite(degrees).all():
            raise UserError(f"{graph.origin}: the weights are too large or too far apart to add up")
    scale = degrees**-0.5

    def normalised(span: slice) -> np.ndarray:
        rows = np.repeat(np.arange(nodes), np.diff(indptr.clip(span.start, span.stop)))
        values = scale[rows] * scale[columns[span]]
        return values if weights is None else values * weights[span]

    writer.pattern("structure", indptr, columns, nodes)
    writer.computed("structure/data", columns.shape, "<f4", normalised)
    writer.array("degrees", degrees, "<f8")
    counts["edges"] = (len(columns) - nodes) // 2
    counts["isolated"] = int((lengths == 1).sum())
    return Structure(len(columns), unit, counts)


def _adjacency(blocks: list[EdgeBlock], row_of: np.ndarray) -> Band:
    nodes = len(row_of)
    weighted = any(block.weights is not None for block in blocks)
    listed = sum(len(block.sources) for block in blocks)
    spans = ranges(nodes, max(1, nodes * ENTRIES_PER_BAND // (2 * listed + nodes)))
    sorted_blocks = map_tasks(partial(_sort_block, row_of), blocks)
    entries = [block for block, _ in sorted_blocks]
    counts = sum((dropped for _, dropped in sorted_blocks), Counter[str]())
    bands = map_tasks(partial(_merge_band, entries, weighted), spans)
    del sorted_blocks, entries
    return Band(
        np.concatenate([band.lengths for band in bands]),
        np.concatenate([band.columns for band in bands]),
        _join([band.weights for band in bands]) if weighted else None,
        sum((band.counts for band in bands), counts),
    )


def _join(parts: list[np.ndarray | None]) -> np.ndarray:
    return np.concatenate([part for part in parts if part is not None])


def _sort_block(row_of: np.ndarray, block: EdgeBlock) -> tuple[Entries, Counter[str]]:
    """Both directions of each edge, without self loops and zero weights."""
    keep = block.sources != block.targets
    dropped = Counter(self_loops=int((~keep).sum()))
    weights = None
    if block.weights is not None:
        dropped["zero_weights"] = int((keep & (block.weights == 0)).sum())
        keep &= block.weights != 0
        weights = np.tile(block.weights[keep].astype(np.float64), 2)
    sources, targets = row_of[block.sources[keep]], row_of[block.targets[keep]]
    keys = np.concatenate([_keys(sources, targets), _keys(targets, sources) | 1])
    return Entries(keys, weights).sorted(), dropped


def _keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return rows << ROW_SHIFT | columns << 1


def _merge_band(blocks: list[Entries], weighted: bool, span: slice) -> Band:
    rows = np.arange(span.start, span.stop)
    keys: list[np.ndarray] = [_keys(rows, rows)]
    weights: list[np.ndarray | None] = [np.full(len(rows), np.nan)]
    for block in blocks:
        piece = slice(*block.keys.searchsorted([span.start << ROW_SHIFT, span.stop << ROW_SHIFT]))
        keys.append(block.keys[piece])
        weights.append(None if block.weights is None else block.weights[piece])
    listed = Entries(np.concatenate(keys), _join(weights) if weighted else None).sorted()

    # Weights add up within a direction, and the larger direction counts.
    directed = listed.merged(np.add)
    pairs = Entries(directed.keys >> 1, directed.weights).merged(np.maximum)

    row_starts = pairs.keys.searchsorted(np.arange(span.start, span.stop + 1) << (ROW_SHIFT - 1))
    counts = Counter(
        repeated_entries=len(listed.keys) - len(directed.keys),
        two_way_entries=len(directed.keys) - len(pairs.keys),
    )
    columns = (pairs.keys & COLUMN_MASK).astype(np.int32)
    return Band(np.diff(row_starts), columns, pairs.weights, counts)

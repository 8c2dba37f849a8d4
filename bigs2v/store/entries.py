"""A graph's edges as sortable entries, cut into bands of rows so that no task holds them all."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from bigs2v.dataflow.spill import Array, Partitioned, gather, starts
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import EdgeBlock, Graph
from bigs2v.support.ranges import blocks

KEY_BITS = 63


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


class Packing(NamedTuple):
    """A key packs an entry's row within its band, its term and its column.

    While listed, a last bit says whether it mirrors the listed direction. One integer sort then
    brings all listings of a pair together.
    """

    column_bits: int
    term_bits: int

    def keys(self, rows: np.ndarray, columns: np.ndarray, terms: np.ndarray | None) -> np.ndarray:
        keys = rows.astype(np.int64)
        if terms is not None:
            keys <<= self.term_bits
            keys |= terms
        keys <<= self.column_bits if terms is not None else self.column_bits + self.term_bits
        keys |= columns
        return keys

    def row_starts(self, keys: np.ndarray, rows: int) -> np.ndarray:
        return keys.searchsorted(np.arange(rows + 1) << (self.column_bits + self.term_bits))

    def columns(self, keys: np.ndarray) -> np.ndarray:
        return (keys & ((1 << self.column_bits) - 1)).astype(np.int32)

    def terms(self, keys: np.ndarray) -> np.ndarray:
        return (keys >> self.column_bits).astype(np.int16) & ((1 << self.term_bits) - 1)


class Cut(NamedTuple):
    """All listed edges, in both of their rows."""

    pieces: list[Partitioned]
    packing: Packing
    weighted: bool

    def merged(self, band: int, *more: Entries) -> tuple[Entries, Counter[str]]:
        """Weights add up within a direction, and the larger direction counts."""
        bounds = np.arange(band + 2) > band
        extra = [
            Partitioned(bounds * len(keys), [keys << 1] + [weights] * self.weighted)
            for keys, weights in more
        ]
        keys, *values = gather([*extra, *self.pieces], band)
        listed = Entries(keys, values[0] if self.weighted else None).sorted()
        directed = listed.merged(np.add)
        pairs = Entries(directed.keys >> 1, directed.weights).merged(np.maximum)
        return pairs, Counter(
            repeated_entries=len(listed.keys) - len(directed.keys),
            two_way_entries=len(directed.keys) - len(pairs.keys),
        )

    def discard(self, work: Workspace) -> None:
        work.discard(*(column for block in self.pieces for column in block.columns))


def cut_edges(
    work: Workspace, graph: Graph, row_of: np.ndarray, entries_per_band: int
) -> tuple[Cut, list[tuple[int, slice]], Counter[str]]:
    """Also the numbered bands of rows, and how many edges were left out."""
    nodes, listed = len(row_of), sum(len(block.sources) for block in graph.edges)
    # Where each relation's terms start, and end.
    terms = starts([1 + own.directed for own in graph.relations]).astype(np.int16)
    packing = Packing(nodes.bit_length(), int(terms[-1]).bit_length())
    # Rows are shuffled, so equal ranges of them have about equal numbers of entries.
    step = max(1, nodes * entries_per_band // (2 * listed + nodes))
    step = min(step, 1 << (KEY_BITS - 2 - sum(packing)))
    spans = list(enumerate(blocks(nodes, step)))
    cut, rows_of = Cut([], packing, graph.weighted), work.spill(row_of.astype(np.int32))
    task = partial(_cut_block, work, cut, rows_of, terms, step, len(spans))
    found = work.map(task, graph.edges or [EdgeBlock(row_of[:0], row_of[:0])], "Sorting edges")
    dropped = sum((counts for _, counts in found), Counter[str]())
    return cut._replace(pieces=[piece for piece, _ in found]), spans, dropped


def _cut_block(
    work: Workspace,
    cut: Cut,
    rows_of: Array,
    term_starts: np.ndarray,
    step: int,
    bands: int,
    block: EdgeBlock,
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
    elif cut.weighted:
        # Beside relations with weights, 0 stands for none, so that repeats do not add up.
        weights.append(np.zeros(2 * np.count_nonzero(keep)))
    sources, targets, terms = sources[keep], targets[keep], None
    if len(term_starts) > 1:
        codes = block.codes()[keep]
        terms = np.concatenate([term_starts.take(codes), (term_starts[1:] - 1).take(codes)])
    rows = np.concatenate([sources, targets])
    band = rows // step
    rows -= band * step
    keys = cut.packing.keys(rows, np.concatenate([targets, sources]), terms)
    keys <<= 1
    keys[len(sources) :] |= 1
    return work.partition(band, bands, keys, *weights), dropped

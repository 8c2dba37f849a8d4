"""A graph's edges as sortable entries, cut into bands of rows so that no task holds them all."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from bigs2v.dataflow.spill import Array, Exchange, Partitioned, starts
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
        is_first = _run_starts(self.keys)
        if is_first.all():
            return self
        if self.weights is None:
            return Entries(self.keys.compress(is_first), None)
        with np.errstate(over="ignore"):
            weights = combine.reduceat(self.weights, np.flatnonzero(is_first))
        return Entries(self.keys.compress(is_first), weights)


def _run_starts(keys: np.ndarray) -> np.ndarray:
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return is_first


class Packing(NamedTuple):
    """A key packs an entry's row within its band, its term and its column.

    While listed, a last bit says whether it mirrors the listed direction. One integer sort then
    brings all listings of a pair together. Until its band takes off its own first key, a key
    holds the whole row, and may have wrapped around.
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
        columns = keys.astype(np.int32)
        columns &= (1 << self.column_bits) - 1
        return columns

    def terms(self, keys: np.ndarray) -> np.ndarray:
        return (keys >> self.column_bits).astype(np.int16) & ((1 << self.term_bits) - 1)


class Cut(NamedTuple):
    """All listed edges, in both of their rows."""

    pieces: Exchange
    packing: Packing
    weighted: bool
    step: int

    def merged(self, band: int, *more: Entries) -> tuple[Entries, Counter[str]]:
        """Weights add up within a direction, and the larger direction counts."""
        first = self.first_keys(np.array([band]))
        extra = [[(keys << 1) + first] + [weights] * self.weighted for keys, weights in more]
        keys, *values = map(np.concatenate, zip(*extra, *self.pieces.pieces(band), strict=True))
        keys -= first
        if self.weighted:
            directed = Entries(keys, values[0]).sorted().merged(np.add)
            distinct = len(directed.keys)
        else:
            keys.sort()
            directed, distinct = Entries(keys, None), int(np.count_nonzero(_run_starts(keys)))
        np.right_shift(directed.keys, 1, out=directed.keys)
        pairs = directed.merged(np.maximum)
        return pairs, Counter(
            repeated_entries=len(keys) - distinct, two_way_entries=distinct - len(pairs.keys)
        )

    def first_keys(self, bands: np.ndarray) -> np.ndarray:
        return (bands * self.step) << (sum(self.packing) + 1)

    def discard(self, work: Workspace) -> None:
        work.discard(*self.pieces.arrays())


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
    cut = Cut(Exchange([], []), packing, graph.weighted, step)
    rows_of = work.shared(row_of.astype(np.int32, copy=False))
    task = partial(_cut_block, work, cut, rows_of, terms, len(spans))
    found = work.map(task, graph.edges or [EdgeBlock(row_of[:0], row_of[:0])], "Sorting edges")
    dropped = sum((counts for _, counts in found), Counter[str]())
    return cut._replace(pieces=work.exchange([piece for piece, _ in found])), spans, dropped


def _cut_block(
    work: Workspace,
    cut: Cut,
    rows_of: Array,
    term_starts: np.ndarray,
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
    if not keep.all():
        sources, targets = sources.compress(keep), targets.compress(keep)
    terms = None
    if len(term_starts) > 1:
        codes = block.codes()[keep]
        terms = np.concatenate([term_starts.take(codes), (term_starts[1:] - 1).take(codes)])
    rows = np.concatenate([sources, targets])
    keys = cut.packing.keys(rows, np.concatenate([targets, sources]), terms)
    keys <<= 1
    keys[len(sources) :] |= 1
    if weights or (bands * cut.step).bit_length() + sum(cut.packing) >= KEY_BITS:
        return work.partition(rows // cut.step, bands, keys, *weights), dropped
    # NumPy sorts integers faster than it groups them.
    keys.sort()
    return work.partitioned(keys.searchsorted(cut.first_keys(np.arange(bands + 1))), keys), dropped

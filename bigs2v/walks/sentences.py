"""Kernels that turn a graph into sentences of rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from bigs2v.store.pairs import edges_of
from bigs2v.store.reader import Store
from bigs2v.support.compiling import compiled


class Adjacency(NamedTuple):
    """Sorted CSR rows without self loops."""

    indptr: np.ndarray
    indices: np.ndarray
    running_weights: np.ndarray
    """Each row's cumulative weights. Empty where all are equal."""

    @classmethod
    def of(cls, edges: sp.coo_array) -> "Adjacency":
        """`edges` has each edge once."""
        upper = edges.tocsr()
        return cls.of_rows(upper + upper.T)

    @classmethod
    def of_rows(cls, matrix: sp.csr_array) -> "Adjacency":
        matrix.sum_duplicates()
        indptr, running = matrix.indptr.astype(np.int64), np.empty(0)
        if matrix.nnz and np.ptp(matrix.data):
            running = _accumulate(indptr, matrix.data.astype(np.float64))
        return cls(indptr, matrix.indices.astype(np.int32, copy=False), running)

    @classmethod
    def of_store(cls, store: Store) -> tuple["Adjacency", "Adjacency | None"]:
        """The ways out of each node, and where some edges have a direction the ways in."""
        if not store.relations:
            return cls.of(edges_of(store)), None
        _, relations, *ends, codes, weights = store.typed_edges()
        weights = np.ones(len(codes), np.float32) if weights is None else weights
        both = ~np.array([own.directed for own in relations])[codes]
        places = np.r_[ends[0], ends[1][both]], np.r_[ends[1], ends[0][both]]
        out = sp.csr_array((np.r_[weights, weights[both]], places), (store.nodes,) * 2)
        return cls.of_rows(out), None if both.all() else cls.of_rows(out.T.tocsr())


class Sentences(NamedTuple):
    """Sentence i is rows[offsets[i] : offsets[i + 1]]."""

    rows: np.ndarray
    offsets: np.ndarray

    def backwards(self) -> "Sentences":
        return Sentences(self.rows[::-1], len(self.rows) - self.offsets[::-1])

    def then(self, more: "Sentences") -> "Sentences":
        offsets = np.r_[self.offsets, len(self.rows) + more.offsets[1:]]
        return Sentences(np.r_[self.rows, more.rows], offsets)


@compiled
def walks(
    graph: Adjacency, starts: np.ndarray, length: int, p: float, q: float, rng: Generator
) -> Sentences:
    """A walk from each start. It ends early at a node with no way out."""
    indptr, indices, running = graph
    rows, lengths = np.empty((len(starts), length), np.int32), np.ones(len(starts), np.int64)
    rows[:, 0] = starts
    places = np.empty(len(starts), np.int64)
    # All walks advance together, so that their waits for memory overlap.
    for step in range(1, length):
        for walk in range(len(starts)):
            here = rows[walk, step - 1]
            if lengths[walk] < step or indptr[here] == indptr[here + 1]:
                continue
            lengths[walk] += 1
            if step == 1 or p == q == 1:
                places[walk] = _place_at(running, indptr[here], indptr[here + 1], 0.0, rng.random())
            else:
                places[walk] = _biased_step(graph, rows[walk, step - 2], here, p, q, rng)
        for walk in range(len(starts)):
            if lengths[walk] > step:
                rows[walk, step] = indices[places[walk]]
    taken = np.arange(length) < lengths.reshape(-1, 1)
    return Sentences(rows.ravel()[taken.ravel()], np.append(0, lengths.cumsum()))


@compiled
def neighbourhoods(graph: Adjacency, starts: np.ndarray, k: int, rng: Generator) -> Sentences:
    """NBNE: each start's shuffled neighbours, cut into sentences of the start and up to k."""
    degrees = graph.indptr[starts + 1] - graph.indptr[starts]
    count = ((degrees + k - 1) // k).sum()
    rows, offsets = np.empty(count + degrees.sum(), np.int32), np.empty(count + 1, np.int64)
    at = sentence = 0
    for start in starts:
        left = graph.indices[graph.indptr[start] : graph.indptr[start + 1]].copy()
        for taken in range(len(left)):
            if taken % k == 0:
                offsets[sentence], rows[at] = at, start
                sentence, at = sentence + 1, at + 1
            drawn = taken + int(rng.random() * (len(left) - taken))
            rows[at], left[drawn] = left[drawn], left[taken]
            at += 1
    offsets[count] = at
    return Sentences(rows, offsets)


@compiled
def _accumulate(indptr: np.ndarray, weights: np.ndarray) -> np.ndarray:
    for row in range(len(indptr) - 1):
        for place in range(indptr[row] + 1, indptr[row + 1]):
            weights[place] += weights[place - 1]
    return weights


@compiled
def _search(ascending: np.ndarray, first: int, stop: int, value: float) -> int:
    """The first place in the range that holds `value` or more, or else its last place."""
    size = stop - first
    while size > 1:
        half = size // 2
        first += half * (ascending[first + half - 1] < value)
        size -= half
    return first


@compiled
def _weight_before(running: np.ndarray, first: int, place: int) -> float:
    """The weight of the places from a row's `first` to just before `place`."""
    return running[place - 1] if len(running) and place > first else float(place - first)


@compiled
def _place_at(running: np.ndarray, start: int, stop: int, before: float, share: float) -> int:
    """The place `share` of the way through a range's weight. Its row has `before` ahead of it."""
    if len(running):
        return _search(running, start, stop, before + share * (running[stop - 1] - before))
    return min(start + int(share * (stop - start)), stop - 1)


@compiled
def _biased_step(
    graph: Adjacency, previous: int, here: int, p: float, q: float, rng: Generator
) -> int:
    """node2vec's step: draw the way back or another neighbour, and keep that one by its bias."""
    indptr, indices, running = graph
    first, stop = indptr[here], indptr[here + 1]
    near_first, near_stop = indptr[previous], indptr[previous + 1]
    back = _search(indices, first, stop, previous)
    after = back + (indices[back] == previous)  # an arrow may have no way back
    below, upto = _weight_before(running, first, back), _weight_before(running, first, after)
    above = _weight_before(running, first, stop) - upto
    highest, lowest = max(1.0, 1 / q), min(1.0, 1 / q)
    # The way back has its exact share, so p causes no rejection.
    total = below + above + (upto - below) / (p * highest)
    # Give up once the rejections have cost as much as a scan will.
    for _ in range(min(stop - first, near_stop - near_first)):
        lot = rng.random() * total
        if lot < below:
            place = _place_at(running, first, back, 0.0, lot / below)
        elif lot < below + above or after == back:
            place = _place_at(running, after, stop, upto, (lot - below) / above)
        else:
            return back
        lot, there = rng.random() * highest, indices[place]
        if lot < lowest:
            return place
        is_near = indices[_search(indices, near_first, near_stop, there)] == there
        if lot < (1.0 if is_near else 1 / q):
            return place
    return _step_by_scan(graph, previous, here, p, q, rng)


@compiled
def _step_by_scan(
    graph: Adjacency, previous: int, here: int, p: float, q: float, rng: Generator
) -> int:
    """The same step without rejection, in a time that the smaller of the two degrees bounds.

    The neighbours between two that `previous` has too share one bias, and are weighed together.
    """
    indptr, indices, running = graph
    first, stop = indptr[here], indptr[here + 1]
    total, start, chosen, last = 0.0, first, (first, first + 1), indices[stop - 1]
    while start < stop:
        there = indices[start]
        near = indices[_search(indices, indptr[previous], indptr[previous + 1], there)]
        if there in (previous, near):
            end, bias = start + 1, 1 / p if there == previous else 1.0
        else:
            bound = min(
                near if near > there else last + 1, previous if previous > there else last + 1
            )
            end, bias = stop if bound > last else _search(indices, start, stop, bound), 1 / q
        weight = bias * (
            _weight_before(running, first, end) - _weight_before(running, first, start)
        )
        total += weight
        if rng.random() * total < weight:
            chosen = start, end
        start = end
    start, end = chosen
    return _place_at(running, start, end, _weight_before(running, first, start), rng.random())

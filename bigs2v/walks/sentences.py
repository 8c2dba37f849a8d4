"""Kernels that turn a graph into sentences of rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from bigs2v.support.compiling import compiled

# After this many rejections a step looks at every neighbour, which bounds its cost for any p and q.
MOST_REJECTIONS = 32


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
        both = upper + upper.T
        both.sort_indices()
        indptr, running = both.indptr.astype(np.int64), np.empty(0)
        if both.nnz and np.ptp(both.data):
            running = _accumulate(indptr, both.data.astype(np.float64))
        return cls(indptr, both.indices.astype(np.int32, copy=False), running)


class Sentences(NamedTuple):
    """Sentence i is rows[offsets[i] : offsets[i + 1]]."""

    rows: np.ndarray
    offsets: np.ndarray


@compiled
def walks(
    graph: Adjacency, starts: np.ndarray, length: int, p: float, q: float, rng: Generator
) -> Sentences:
    """A walk from each start, which must have an edge.

    A neighbour is drawn by weight, and kept with a chance in proportion to node2vec's bias.
    """
    indptr, indices, running = graph
    rows = np.empty((len(starts), length), np.int32)
    rows[:, 0] = starts
    highest, lowest = max(1 / p, 1.0, 1 / q), min(1 / p, 1.0, 1 / q)
    # All walks advance together, so that their waits for memory overlap.
    for step in range(1, length):
        for walk in range(len(starts)):
            here, previous = rows[walk, step - 1], rows[walk, max(step - 2, 0)]
            first, stop = indptr[here], indptr[here + 1]
            for _ in range(MOST_REJECTIONS):
                if len(running):
                    place = _search(running, first, stop, rng.random() * running[stop - 1])
                else:
                    place = first + int(rng.random() * (stop - first))
                there = indices[place]
                if step == 1 or lowest == highest:
                    break
                lot = rng.random() * highest
                if lot < lowest or lot < _bias(indptr, indices, previous, there, p, q):
                    break
            else:
                there = _step_by_scan(graph, previous, here, p, q, rng)
            rows[walk, step] = there
    return Sentences(rows.ravel(), np.arange(0, rows.size + 1, length))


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
def _bias(
    indptr: np.ndarray, indices: np.ndarray, previous: int, there: int, p: float, q: float
) -> float:
    if there == previous:
        return 1 / p
    if q == 1 or indices[_search(indices, indptr[previous], indptr[previous + 1], there)] == there:
        return 1.0
    return 1 / q


@compiled
def _step_by_scan(
    graph: Adjacency, previous: int, here: int, p: float, q: float, rng: Generator
) -> int:
    indptr, indices, running = graph
    total = before = 0.0
    chosen = indices[indptr[here]]
    for place in range(indptr[here], indptr[here + 1]):
        upto = running[place] if len(running) else before + 1
        weight = (upto - before) * _bias(indptr, indices, previous, indices[place], p, q)
        total, before = total + weight, upto
        if rng.random() * total < weight:
            chosen = indices[place]
    return chosen

"""Each query's largest inner products: exact where that is quick, and else by faiss's IVF."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from bigs2v.run.kept import Arrays
from bigs2v.support.ranges import blocks, length

log = logging.getLogger(__name__)

# Up to this many (query, candidate) pairs, the search is exact. It then needs no faiss, whose
# OpenMP clashes with torch's on macOS and hangs in a fork.
EXACT_PAIRS = 2_000_000_000
# The approximate search widens until it finds this share of a sample's exact neighbours.
WANTED_RECALL, SAMPLE_QUERIES = 0.98, 1000
BLOCK_QUERIES, BLOCK_SCORES = 256, 1 << 22

# For each query, the scores and rows of its neighbours, best first. Missing ones have row -1.
Found = tuple[np.ndarray, np.ndarray]
Keeper = Callable[[Callable[[], Arrays]], Arrays]


class Index:
    """Safe across threads. `keeper` may keep the clusters of the approximate search for later."""

    def __init__(self, vectors: np.ndarray, keeper: Keeper = lambda make: make()) -> None:
        self.vectors, self._keeper = vectors, keeper

    def nearest(
        self, queries: np.ndarray, k: int, barred: sp.csr_array | None = None, exact: bool = False
    ) -> Found:
        """`barred` marks the candidates that each query may not find."""
        shape = len(queries), len(self.vectors)
        k, barred = min(k, shape[1]), sp.csr_array(shape, dtype=bool) if barred is None else barred
        if exact or shape[0] * shape[1] <= EXACT_PAIRS or shape[0] <= SAMPLE_QUERIES:
            return self._scan(queries, k, barred)
        sample = np.random.default_rng(0).permutation(len(queries))[:SAMPLE_QUERIES]
        (wanted, _), probes = self._scan(queries[sample], k, barred[sample]), 1
        while True:
            found, _ = self._probe(queries[sample], k, barred[sample], probes)
            # By score and not by row, since equal vectors may come in any order.
            recall = (found >= wanted[:, -1:] - 1e-6).mean()
            if recall >= WANTED_RECALL or probes >= self._inverted_lists.nlist:
                break
            probes = int(1.4 * probes + 1)
        log.info(f"Searching approximately, with recall {recall:.3f} on {len(sample):,} nodes")
        scores, rows = self._probe(queries, k, barred, probes)
        short = np.flatnonzero(rows[:, -1] < 0)
        scores[short], rows[short] = self._scan(queries[short], k, barred[short])
        return scores, rows

    def roughly_nearest(self, queries: np.ndarray, k: int, probes: int) -> Found:
        """Where an exact search is slow, in so many clusters alone, whatever the recall."""
        shape = len(queries), len(self.vectors)
        if shape[0] * shape[1] <= EXACT_PAIRS:
            return self.nearest(queries, k)
        return self._probe(queries, min(k, shape[1]), sp.csr_array(shape, dtype=bool), probes)

    def _scan(self, queries: np.ndarray, k: int, barred: sp.csr_array) -> Found:
        scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        for group in blocks(len(queries), BLOCK_QUERIES):
            bounds, parts = barred.indptr[group.start : group.stop + 1], []
            owners = np.arange(length(group)).repeat(np.diff(bounds))
            unwanted = barred.indices[bounds[0] : bounds[-1]]
            for tile in blocks(len(self.vectors), max(k, BLOCK_SCORES // length(group))):
                products = queries[group] @ self.vectors[tile].T
                inside = (unwanted >= tile.start) & (unwanted < tile.stop)
                products[owners[inside], unwanted[inside] - tile.start] = -np.inf
                columns = _contenders(products, k)
                parts.append((np.take_along_axis(products, columns, 1), columns + tile.start))
            values, columns = map(np.hstack, zip(*parts, strict=True))
            best = np.lexsort((columns, -values))[:, :k]
            scores[group], rows[group] = (np.take_along_axis(a, best, 1) for a in (values, columns))
        rows[scores == -np.inf] = -1
        return scores, rows

    def _probe(self, queries: np.ndarray, k: int, barred: sp.csr_array, probes: int) -> Found:
        import faiss

        scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        options = faiss.SearchParametersIVF()
        options.nprobe = probes
        for group, depth in _groups(np.minimum(k + np.diff(barred.indptr), len(self.vectors))):
            values, found = self._inverted_lists.search(queries[group], depth, params=options)
            owners = np.repeat(np.arange(len(group)), depth)
            unwanted = (found < 0) | barred[group][owners, found.ravel()].reshape(found.shape)
            values[unwanted], found[unwanted] = -np.inf, -1
            best = np.argsort(unwanted, axis=1, kind="stable")[:, :k]
            scores[group], rows[group] = (np.take_along_axis(a, best, 1) for a in (values, found))
        return scores, rows

    @cached_property
    def _inverted_lists(self) -> Any:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        count, width = self.vectors.shape
        lists = max(1, min(int(2 * count**0.5), count // 40))
        centres = faiss.IndexFlatIP(width)
        index = faiss.IndexIVFFlat(centres, width, lists, faiss.METRIC_INNER_PRODUCT)

        def clusters() -> Arrays:
            index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 64, 1
            index.train(self.vectors)
            members = centres.assign(self.vectors, 1)[:, 0]
            return {"centres": centres.reconstruct_n(0, lists), "members": members}

        found = self._keeper(clusters)
        centres.reset()
        centres.add(found["centres"])
        index.is_trained = True
        add_preassigned(index, self.vectors, found["members"])
        return index


def _contenders(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k largest scores, in any order.

    They lie in the k teams of columns with the largest maxima, and taking maxima is several times
    quicker than partitioning.
    """
    count, width = scores.shape
    if width <= k:
        return np.broadcast_to(np.arange(width), scores.shape)
    size = int((width / k) ** 0.5)
    teams = width // size
    maxima = scores[:, : size * teams].reshape(count, size, teams).max(1)
    members = maxima.argpartition(-k)[:, -k:, None] + teams * np.arange(size)
    rest = np.broadcast_to(np.arange(size * teams, width), (count, width % size))
    columns = np.hstack([members.reshape(count, -1), rest])
    best = np.take_along_axis(scores, columns, 1).argpartition(-k)[:, -k:]
    return np.take_along_axis(columns, best, 1)


def _groups(depths: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Queries that need about as many results, so that a hub does not deepen every search."""
    levels = np.log2(depths).astype(int)
    for level in np.unique(levels):
        members = np.flatnonzero(levels == level)
        depth = int(depths[members].max())
        for group in np.array_split(members, -(-len(members) * depth // BLOCK_SCORES)):
            yield group, depth

"""Each query's nearest vectors by cosine: exact where that is quick, and else by faiss's IVF."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

log = logging.getLogger(__name__)

# Up to this many (query, candidate) pairs, the search is exact.
EXACT_PAIRS = 2_000_000_000
# The approximate search widens until it finds this share of a sample's exact neighbours.
WANTED_RECALL, SAMPLE_QUERIES = 0.98, 1000
BLOCK_RESULTS = 1 << 22
# So few need no index, nor faiss, whose OpenMP clashes with torch's on macOS and hangs in a fork.
FEW_QUERIES = 16

# For each query, the cosines and rows of its neighbours, best first. Missing ones have row -1.
Found = tuple[np.ndarray, np.ndarray]


def nearest(
    queries: np.ndarray, candidates: np.ndarray, k: int, barred: sp.csr_array, exact: bool = False
) -> Found:
    """The vectors have unit length. `barred` marks the candidates that a query may not find."""
    k = min(k, len(candidates))
    if len(queries) <= FEW_QUERIES:
        return _search(_Scan(candidates), queries, k, barred)
    import faiss

    flat = faiss.IndexFlatIP(candidates.shape[1])
    flat.add(candidates)
    if exact or len(queries) * len(candidates) <= EXACT_PAIRS:
        return _search(flat, queries, k, barred)
    sample = np.random.default_rng(0).permutation(len(queries))[:SAMPLE_QUERIES]
    wanted, _ = _search(flat, queries[sample], k, barred[sample])
    index = _inverted_lists(candidates)
    while True:
        found, _ = _search(index, queries[sample], k, barred[sample])
        # By cosine and not by row, since equal vectors may come in any order.
        recall = (found >= wanted[:, -1:] - 1e-6).mean()
        if recall >= WANTED_RECALL or index.nprobe >= index.nlist:
            break
        index.nprobe = int(1.4 * index.nprobe + 1)
    log.info(f"Searching approximately, with recall {recall:.3f} on {len(sample):,} sampled nodes")
    cosines, rows = _search(index, queries, k, barred)
    short = np.flatnonzero(rows[:, -1] < 0)
    cosines[short], rows[short] = _search(flat, queries[short], k, barred[short])
    return cosines, rows


class _Scan:
    """faiss's flat index, in NumPy."""

    def __init__(self, candidates: np.ndarray) -> None:
        self.candidates, self.ntotal = candidates, len(candidates)

    def search(self, queries: np.ndarray, depth: int) -> Found:
        distances = -(queries @ self.candidates.T)
        rows = np.sort(np.argpartition(distances, depth - 1)[:, :depth])
        order = np.take_along_axis(distances, rows, 1).argsort(kind="stable")
        rows = np.take_along_axis(rows, order, 1)
        return -np.take_along_axis(distances, rows, 1), rows


def _inverted_lists(candidates: np.ndarray) -> Any:
    import faiss

    count, width = candidates.shape
    lists = max(1, min(int(2 * count**0.5), count // 40))
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, lists, faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 64, 1
    index.train(candidates)
    index.add(candidates)
    return index


def _search(index: Any, queries: np.ndarray, k: int, barred: sp.csr_array) -> Found:
    cosines = np.empty((len(queries), k), np.float32)
    rows = np.empty((len(queries), k), np.int64)
    for group, depth in _groups(np.minimum(k + np.diff(barred.indptr), index.ntotal)):
        scores, found = index.search(queries[group], depth)
        owners = np.repeat(np.arange(len(group)), depth)
        unwanted = (found < 0) | barred[group][owners, found.ravel()].reshape(found.shape)
        scores[unwanted], found[unwanted] = -np.inf, -1
        best = np.argsort(unwanted, axis=1, kind="stable")[:, :k]
        cosines[group], rows[group] = (np.take_along_axis(a, best, 1) for a in (scores, found))
    return cosines, rows


def _groups(depths: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Queries that need about as many results, so that a hub does not deepen every search."""
    levels = np.log2(depths).astype(int)
    for level in np.unique(levels):
        members = np.flatnonzero(levels == level)
        depth = int(depths[members].max())
        for group in np.array_split(members, -(-len(members) * depth // BLOCK_RESULTS)):
            yield group, depth

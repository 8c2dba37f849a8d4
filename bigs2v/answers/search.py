"""Each query's largest inner products: exact where that is quick, and else within clusters."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from bigs2v.run.kept import Arrays
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks, length
from bigs2v.support.seeds import generator

if TYPE_CHECKING:
    from bigs2v.answers.clusters import Clusters

log = logging.getLogger(__name__)

# Up to this many (query, candidate) pairs, the search is exact.
EXACT_PAIRS = 2_000_000_000
# Beyond, it visits enough clusters to find this share of a sample's exact neighbours.
WANTED_RECALL, SAMPLE_QUERIES = 0.98, 1000
# Vectors without clusters would need them all, in quadratic time.
MOST_VISITS = 128
BLOCK_QUERIES, BLOCK_SCORES = 256, 1 << 22
# So many queries share a pass over the clusters.
PASS_QUERIES = 1 << 17

# For each query, the scores and rows of its neighbours, best first. Missing ones have row -1.
Found = tuple[np.ndarray, np.ndarray]
Keeper = Callable[[Callable[[], Arrays]], Arrays]
# For some of the queries, the candidates that each may not find.
Barred = Callable[[np.ndarray], sp.csr_array]


class Index:
    """Safe across threads. `keeper` may keep the clusters of the approximate search for later."""

    def __init__(self, vectors: Vectors | np.ndarray, keeper: Keeper = lambda make: make()) -> None:
        self.vectors, self._keeper = vectors, keeper

    def nearest(
        self,
        queries: Vectors | np.ndarray,
        k: int,
        barred: sp.csr_array | Barred | None = None,
        exact: bool = False,
    ) -> Found:
        """`barred` marks the candidates that each query may not find."""
        count, k = len(queries), min(k, len(self.vectors))
        if not callable(barred):
            barred = self._none_barred if barred is None else barred.__getitem__
        if exact or count * len(self.vectors) <= EXACT_PAIRS or count <= SAMPLE_QUERIES:
            return self._in_passes(queries, k, barred, None)
        sample = generator(0, "queries to measure recall by").permutation(count)[:SAMPLE_QUERIES]
        _, wanted = self._scan(queries[sample], k, barred(sample))
        needed = self._clusters.visits_needed(queries[sample], wanted)
        enough = np.quantile(np.r_[needed, 1], WANTED_RECALL, method="higher")
        visits = min(int(enough), MOST_VISITS)
        log.log(
            logging.INFO if visits == enough else logging.WARNING,
            f"Searching approximately, with recall {(np.r_[needed, 1] <= visits).mean():.3f} on "
            f"{len(sample):,} nodes: exact=true finds all, in quadratic time",
        )
        return self._in_passes(queries, k, barred, visits)

    def roughly_nearest(self, queries: np.ndarray, k: int, visits: int) -> Found:
        """Where an exact search is slow, in so many clusters alone, whatever the recall."""
        is_quick = len(queries) * len(self.vectors) <= EXACT_PAIRS
        k = min(k, len(self.vectors))
        return self._in_passes(queries, k, self._none_barred, None if is_quick else visits)

    def _none_barred(self, places: np.ndarray) -> sp.csr_array:
        return sp.csr_array((len(places), len(self.vectors)), dtype=bool)

    def _in_passes(
        self, queries: Vectors | np.ndarray, k: int, barred: Barred, visits: int | None
    ) -> Found:
        scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), "i4")
        passes = blocks(len(queries), PASS_QUERIES)
        with progress("Searching", len(passes)) if len(passes) > 1 else nullcontext() as work:
            for part in passes:
                some, unwanted = queries[part], barred(np.arange(part.start, part.stop))
                scores[part], rows[part] = self._search(some, k, unwanted, visits)
                if work:
                    work.advance()
        return scores, rows

    def _search(
        self, queries: np.ndarray, k: int, barred: sp.csr_array, visits: int | None
    ) -> Found:
        if visits is None:
            return self._scan(queries, k, barred)
        scores, rows = self._clusters.search(queries, k, barred, visits)
        if len(short := np.flatnonzero(rows[:, -1] < 0)):
            wider = 4 * visits if 4 * visits < len(self._clusters) else None
            scores[short], rows[short] = self._search(queries[short], k, barred[short], wider)
        return scores, rows

    def _scan(self, queries: np.ndarray, k: int, barred: sp.csr_array) -> Found:
        scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        for group in blocks(len(queries), BLOCK_QUERIES):
            bounds, parts = barred.indptr[group.start : group.stop + 1], []
            owners = np.arange(length(group)).repeat(np.diff(bounds))
            unwanted = barred.indices[bounds[0] : bounds[-1]]
            for tile in blocks(len(self.vectors), max(k, BLOCK_SCORES // length(group))):
                products = self._products(queries[group], tile)
                inside = (unwanted >= tile.start) & (unwanted < tile.stop)
                products[owners[inside], unwanted[inside] - tile.start] = -np.inf
                columns = _contenders(products, k)
                parts.append((np.take_along_axis(products, columns, 1), columns + tile.start))
            values, columns = map(np.hstack, zip(*parts, strict=True))
            best = np.lexsort((columns, -values))[:, :k]
            scores[group], rows[group] = (np.take_along_axis(a, best, 1) for a in (values, columns))
        rows[scores == -np.inf] = -1
        return scores, rows

    def _products(self, queries: np.ndarray, tile: slice) -> np.ndarray:
        if isinstance(self.vectors, np.ndarray):
            return queries @ self.vectors[tile].T
        return np.hstack([queries @ part.T for part in self.vectors.parts(tile)])

    @cached_property
    def _clusters(self) -> "Clusters":
        from bigs2v.answers.clusters import Clusters, cluster  # numba is slow to import

        with progress("Clustering the vectors"):
            return Clusters(self.vectors, self._keeper(lambda: cluster(self.vectors)))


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

"""An inverted index: vectors in clusters, of which a query searches those with the nearest centres.

All queries that visit a cluster meet its members in one matrix product.
"""

import numpy as np
import scipy.sparse as sp

from bigs2v.run.kept import Arrays
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.support.compiling import compiled
from bigs2v.support.ranges import blocks
from bigs2v.support.seeds import generator

# k-means sees so many vectors for each centre, so often.
FITTED_MEMBERS, ROUNDS = 48, 8
BLOCK_SCORES = 1 << 20


def cluster(vectors: Vectors | np.ndarray) -> Arrays:
    """2 √N centres by spherical k-means, and each vector's nearest."""
    count = max(1, min(int(2 * len(vectors) ** 0.5), len(vectors) // 40))
    drawn = generator(0, "vectors to cluster").permutation(len(vectors))[: FITTED_MEMBERS * count]
    sample = vectors[drawn]
    centres = _unit(sample[:count])
    for _ in range(ROUNDS):
        members = _nearest_centres(sample, centres), np.arange(len(sample))
        sums = sp.csr_array((np.ones(len(sample), "f4"), members), (count, len(sample))) @ sample
        centres = np.where(sums.any(1, keepdims=True), _unit(sums), centres)
    return {"centres": centres, "members": _nearest_centres(vectors, centres)}


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)


def _nearest_centres(vectors: Vectors | np.ndarray, centres: np.ndarray) -> np.ndarray:
    parts = blocks(len(vectors), max(1, BLOCK_SCORES // len(centres)))
    return np.concatenate([(vectors[rows] @ centres.T).argmax(1) for rows in parts], dtype="i4")


class Clusters:
    def __init__(self, vectors: Vectors | np.ndarray, arrays: Arrays) -> None:
        self._vectors, self._centres, self._homes = vectors, arrays["centres"], arrays["members"]
        self._members = _grouped(self._homes, len(self._centres))

    def __len__(self) -> int:
        return len(self._centres)

    def visits_needed(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of the queries' rows but -1, how many clusters a search visits to find it."""
        counts = []
        for scores, own in zip(queries @ self._centres.T, rows, strict=True):
            wanted = scores[self._homes[own[own >= 0]]]
            counts.append(1 + len(scores) - np.sort(scores).searchsorted(wanted, "right"))
        return np.concatenate(counts)

    def search(
        self, queries: np.ndarray, k: int, barred: sp.csr_array, visits: int
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(self._centres)
        _, visited = nearest = _nothing(len(queries), min(visits, count))
        everyone, centres = np.arange(len(queries)), np.arange(count, dtype=np.int32)
        none_barred = np.zeros(len(queries) + 1, np.int32), centres[:0]
        for rows in blocks(len(queries), max(1, BLOCK_SCORES // count)):
            _offer(queries[rows] @ self._centres.T, everyone[rows], centres, *none_barred, *nearest)
        found, barred = _nothing(len(queries), k), barred.sorted_indices()
        # The nearest cluster first, so that few members of the others get past the k-th best.
        for some in (visited[:, :1], visited[:, 1:]):
            for visitors, members in zip(_grouped(some, count), self._members, strict=True):
                if len(visitors) and len(members):
                    vectors = self._vectors[members].T
                    for rows in blocks(len(visitors), max(1, BLOCK_SCORES // len(members))):
                        owners = (visitors[rows] // some.shape[1]).astype(np.int64)
                        products = queries[owners] @ vectors
                        _offer(products, owners, members, barred.indptr, barred.indices, *found)
        return found


def _grouped(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """For each code, the places that have it."""
    entries = np.ones(codes.size, bool), codes.ravel(), np.arange(codes.size + 1, dtype=np.int32)
    places = sp.csr_array(entries, (codes.size, count)).tocsc()
    return np.split(places.indices, places.indptr[1:-1])


def _nothing(count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((count, k), -np.inf, np.float32), np.full((count, k), -1, np.int32)


@compiled
def _offer(
    products: np.ndarray,
    owners: np.ndarray,
    members: np.ndarray,
    indptr: np.ndarray,
    barred: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Put the members that beat an owner's last into its sorted `scores` and `rows`."""
    last = scores.shape[1] - 1
    for at, owner in enumerate(owners):
        unwanted, bar = barred[indptr[owner] : indptr[owner + 1]], scores[owner, last]
        for first in range(0, len(members), 32):
            # Counting runs in vector registers, and dismisses nearly every run.
            run, better = products[at, first : first + 32], 0
            for column in range(len(run)):
                better += run[column] > bar
            for column in range(len(run) if better else 0):
                score, member = run[column], members[first + column]
                if score <= bar:
                    continue
                near = np.searchsorted(unwanted, member)
                if near < len(unwanted) and unwanted[near] == member:
                    continue
                place = last
                while place and scores[owner, place - 1] < score:
                    scores[owner, place] = scores[owner, place - 1]
                    rows[owner, place] = rows[owner, place - 1]
                    place -= 1
                scores[owner, place], rows[owner, place] = score, member
                bar = scores[owner, last]

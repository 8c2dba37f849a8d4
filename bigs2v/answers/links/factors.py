"""A low-rank picture of the edges: the leading right singular vectors of D^-½ A D^-¼.

Short paths know a node's surroundings, and these know its part of the graph. A node's own vector
is a sum over its edges, so new nodes and fresh edges need no training.
"""

from dataclasses import dataclass

import numpy as np

from bigs2v.answers.links.products import dots, unit, weighted_sums
from bigs2v.answers.links.queries import Lists
from bigs2v.support.ranges import blocks

FEATURES = "low pass", "low rank", "low rank cosine"
BLOCK_ROWS = 1 << 12


@dataclass(frozen=True)
class Factors:
    # A row for each target: its singular vectors, times d^¼ to undo the scaling. A number takes a
    # byte, in units of the row's scale.
    rows: np.ndarray
    scales: np.ndarray
    # The weight of each direction, for each of FEATURES.
    filters: np.ndarray
    # Of the bytes.
    lengths: np.ndarray

    @classmethod
    def of(cls, basis: np.ndarray, strengths: np.ndarray, degrees: np.ndarray) -> "Factors":
        strengths = strengths / strengths[0]
        sharp = strengths.astype(np.float64) ** 4
        low_pass = sharp / (sharp + sharp[len(sharp) // 4] + 1e-30)
        rows, (scales, lengths) = np.empty(basis.shape, np.int8), np.empty((2, len(basis)), "f")
        for block in blocks(len(basis), BLOCK_ROWS):
            scales[block] = abs(basis[block]).max(1) / 127 + np.float32(1e-12)
            rows[block] = rounded = np.rint(basis[block] / scales[block, None])
            lengths[block] = np.sqrt(np.square(rounded) @ strengths**2) + np.float32(1e-12)
        filters = np.stack([low_pass, strengths, strengths]).astype(np.float32)
        return cls(rows, scales * degrees ** np.float32(0.25), filters, lengths)

    def fold_in(self, edges: Lists, weights: np.ndarray) -> np.ndarray:
        """Each query's vector for each feature, from its edges to targets, weighted by d^-½."""
        sums = weighted_sums(tuple(edges), weights * self.scales[edges.nodes], self.rows)
        vectors = sums[:, None] * self.filters
        vectors[:, 2] = unit(vectors[:, 2]) * self.filters[2]
        return vectors  # type: ignore[no-any-return]

    def features(self, vectors: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = dots(vectors, self.rows, owners, rows)
        found[:2] = np.arcsinh(10 * self.scales[rows] * found[:2])
        found[2] /= self.lengths[rows]
        return found  # type: ignore[no-any-return]

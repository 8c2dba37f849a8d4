"""A low-rank picture of the edges: the leading right singular vectors of D^-½ A D^-¼.

Short paths know a node's surroundings, and these know its part of the graph. A node's own vector
is a sum over its edges, so new nodes and fresh edges need no training.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bigs2v.answers.links.products import dots, unit

FEATURES = "low pass", "low rank", "low rank cosine"


@dataclass(frozen=True)
class Factors:
    # A row for each target: its singular vectors, times d^¼ to undo the scaling.
    rows: np.ndarray
    # The weight of each direction, for each of FEATURES.
    filters: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, basis: np.ndarray, strengths: np.ndarray, degrees: np.ndarray) -> "Factors":
        rows, strengths = basis * degrees[:, None] ** np.float32(0.25), strengths / strengths[0]
        sharp = strengths.astype(np.float64) ** 4
        low_pass = sharp / (sharp + sharp[len(sharp) // 4] + 1e-30)
        lengths = np.sqrt(np.einsum("ij,ij,j->i", rows, rows, strengths**2)) + np.float32(1e-12)
        return cls(rows, np.stack([low_pass, strengths, strengths]).astype(np.float32), lengths)

    def fold_in(self, edges: sp.csr_array) -> np.ndarray:
        """Each query's vector for each feature, from its edges to targets, weighted by d^-½."""
        vectors = (edges @ self.rows)[:, None] * self.filters
        vectors[:, 2] = unit(vectors[:, 2]) * self.filters[2]
        return vectors  # type: ignore[no-any-return]

    def features(self, vectors: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = dots(vectors, self.rows, owners, rows)
        found[:2] = np.arcsinh(10 * found[:2])
        found[2] /= self.lengths[rows]
        return found  # type: ignore[no-any-return]

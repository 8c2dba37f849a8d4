"""Attributes as the link model compares them: scaled rows of length 1, and a short sketch of each.

Rare words in common say much, and a sketch loses them, so sparse rows are kept too.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bigs2v.answers.links.directions import leading_directions
from bigs2v.answers.links.products import unit
from bigs2v.answers.links.queries import Described
from bigs2v.model.constants import Constants
from bigs2v.model.scaling import CHUNK_ROWS, fit_scaling, scale
from bigs2v.store.reader import Store
from bigs2v.support.ranges import blocks

SKETCH_WIDTH = 64
# What centring leaves of attributes that all nodes share is rounding noise.
NOISE = 1e-3


@dataclass(frozen=True)
class Describer:
    scaling: dict[str, np.ndarray]
    is_dense: np.ndarray
    axes: np.ndarray
    # The mean sketch of the nodes that are no targets, and of those that are.
    centres: np.ndarray

    @classmethod
    def fit(cls, store: Store, is_target: np.ndarray, width: int) -> "Describer":
        scaling, count = fit_scaling(store, True, Constants()), min(store.nodes, CHUNK_ROWS)
        scaled = scale(store.attribute_rows(0, count), scaling, Constants.largest_value)
        is_dense = isinstance(scaled, np.ndarray)
        sample = sp.csr_array(unit(scaled) if is_dense else scaled)
        width = min(width, SKETCH_WIDTH, store.attributes)
        axes, _ = leading_directions(sample, sample.T.tocsr(), width)
        sketches, has_some = sample @ axes, np.diff(sample.indptr) > 0
        sides = (sketches[has_some & (is_target[:count] == side)] for side in (False, True))
        centres = np.stack([side.sum(0) / max(len(side), 1) for side in sides])
        return cls(scaling, np.array(is_dense), axes, centres)

    def describe(self, raw: sp.csr_array | np.ndarray, is_target: np.ndarray) -> Described:
        if self.is_dense and not isinstance(raw, np.ndarray):
            raw = raw.astype(np.float32).toarray()
        rows = scale(raw, self.scaling, Constants.largest_value)
        sketches = (unit(rows) if self.is_dense else rows) @ self.axes
        has_some = sketches.any(1, keepdims=True)
        sketches = unit(sketches - self.centres[is_target.astype(int)], NOISE) * has_some
        return Described.of(sp.csr_array(rows.shape) if self.is_dense else rows, sketches)

    def describe_store(self, store: Store, is_target: np.ndarray) -> Described:
        return Described.joined(
            *(
                self.describe(store.attribute_rows(rows.start, rows.stop), is_target[rows])
                for rows in blocks(store.nodes, CHUNK_ROWS)
            )
        )

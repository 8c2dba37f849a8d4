"""The few edges that a run keeps from its start and its training, to check itself by."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from bigs2v.model.constants import Constants
from bigs2v.store.reader import Store
from bigs2v.support.seeds import generator


@dataclass(frozen=True)
class HeldOut:
    pairs: np.ndarray
    """Store rows, of shape (count, 2). They are ordered by kind, and in relations by degree."""
    entries: sp.coo_array
    """What they hold of M, and less than nothing on the diagonal."""
    by_relation: list[np.ndarray] = field(default_factory=list)
    """For each relation, the places of the pairs that it joins."""

    @classmethod
    def draw(cls, store: Store, share: float, seed: int, constants: Constants) -> "HeldOut":
        """That share of the edges of the first rows, which are a fair sample. No node's last."""
        entries = max(1, store.nonzeros - store.nodes)
        rows = round(store.nodes * 2 * constants.most_held_out / (share * entries)) if share else 0
        sample = sp.triu(store.structure_rows(0, min(rows, store.nodes)), 1, format="coo")
        pairs, counts = np.c_[sample.coords].astype(np.int64), store.edge_counts()
        drawn = generator(seed, "edges to choose by").permutation(len(pairs))
        drawn = drawn[(counts[pairs[drawn]] > 1).all(1)]
        wanted = max(share * len(pairs), min(constants.wanted_held_out, len(pairs) // 6))
        drawn = drawn[: min(int(wanted), constants.most_held_out)]
        left = counts - np.bincount(pairs[drawn].ravel(), minlength=store.nodes)
        drawn = drawn[(left[pairs[drawn]] > 0).all(1)]
        if len(drawn) < constants.fewest_held_out:
            drawn = drawn[:0]
        pairs, values = pairs[drawn], np.tile(sample.data[drawn], 2)
        own, other = np.r_[pairs, pairs[:, ::-1]].T
        degrees = store.degrees()
        looped = -values * np.sqrt(degrees[other] / degrees[own])
        held = np.r_[values, looped], (np.r_[own, own], np.r_[other, own])
        matrix = sp.coo_array(held, (store.nodes, store.nodes), np.float32)
        matrix.sum_duplicates()
        by_relation = _by_relation(store, pairs) if store.relations else []
        # A matched pair must have ends like a true one's, although the kinds may have no names.
        types = store.node_types()
        for order in [counts] * bool(store.relations) + ([types[0]] if types else []):
            pairs = np.take_along_axis(pairs, order[pairs].argsort(1, stable=True), 1)
        return cls(pairs, matrix, by_relation)

    def in_rows(self, rows: slice) -> sp.csr_array:
        entries = self.entries
        at = slice(*entries.row.searchsorted([rows.start, rows.stop]))
        own = entries.data[at], (entries.row[at] - rows.start, entries.col[at])
        return sp.csr_array(own, (rows.stop - rows.start, entries.shape[1]))

    def remove(self, structure: sp.csr_array, rows: slice) -> sp.csr_array:
        """From those rows of M, in place. Their weight goes to the loops, so degrees stay."""
        held = self.in_rows(rows).tocoo()
        if held.nnz:
            loops = held.row + rows.start == held.col
            structure[held.coords] = loops * (structure[held.coords] - held.data)
            structure.eliminate_zeros()
        return structure


def _by_relation(store: Store, pairs: np.ndarray) -> list[np.ndarray]:
    edges = store.term_rows(0, int(pairs[:, 0].max(initial=0)) + 1)
    shape = len(edges.indptr) - 1, store.nodes
    numbers = sp.csr_array((np.arange(1, len(pairs) + 1), tuple(pairs.T)), shape)
    found = numbers[np.repeat(np.arange(shape[0]), np.diff(edges.indptr)), edges.neighbours]
    found = found.toarray() if sp.issparse(found) else found  # as it is without any edge
    at = np.flatnonzero(found)
    relations = np.array([term.relation for term in store.terms])[edges.terms[at]]
    return [np.unique(found[at[relations == each]]) - 1 for each in range(len(store.relations))]

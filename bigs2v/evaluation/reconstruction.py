"""Network reconstruction: are the pairs with the largest dot products edges?"""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.kernels import kernels_for
from bigs2v.store.pairs import by_kinds, kinds_of, pair_blocks, row_blocks
from bigs2v.store.reader import Store
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks

CUTOFFS = 100, 1000, 3000, 5000, 10_000
BLOCK_ROWS = 1024
# Where there are more pairs or nodes than these, a sample of the pairs is ranked.
EXACT_PAIRS, MOST_NODES = 10**9, 1 << 18


class Pairs:
    """The pairs that could be edges, or one in 10, 100... of them: those among the first rows.

    A store's first rows are a fair sample. With kinds, a pair has two that are `joined`.
    """

    def __init__(
        self,
        kinds: np.ndarray,
        joined: Collection[tuple[int, int]] = ((0, 0),),
        exact: bool = False,
    ) -> None:
        members = {kind: np.flatnonzero(kinds == kind) for both in joined for kind in both}
        sides = [sorted((members[kind] for kind in set(both)), key=len) for both in joined]
        self.across, self.one_in = any(len(own) > 1 for own in sides), 1
        self.total = sum(map(_count, sides))
        while True:
            sampled = [_sampled(own, self.one_in) for own in sides]
            self.rows = np.unique(np.concatenate([rows for own in sampled for rows in own]))
            """The store's rows that are in a pair."""
            if exact or (self.total <= self.one_in * EXACT_PAIRS and len(self.rows) <= MOST_NODES):
                break
            self.one_in *= 10
        self.groups = [[self.rows.searchsorted(rows) for rows in own] for own in sampled]
        """Places in `rows`: one list, for the pairs within it, or two."""

    @classmethod
    def of(cls, store: Store, exact: bool = False) -> "Pairs":
        if (kinds := kinds_of(store)) is None:
            return cls(np.zeros(store.nodes, np.int8), exact=exact)
        found = {both for a, b, _ in pair_blocks(store) for both in by_kinds(np.c_[a, b], kinds)}
        return cls(kinds, sorted(found) or [(0, 0)], exact)


def _count(sides: list[np.ndarray]) -> int:
    size = len(sides[0])
    return size * len(sides[1]) if len(sides) > 1 else size * (size - 1) // 2


def _sampled(sides: list[np.ndarray], one_in: int) -> list[np.ndarray]:
    """The fewest first rows that have that share of the pairs. The smaller side comes first."""
    if len(sides) == 1:
        return [sides[0][: round(len(sides[0]) / one_in**0.5)]]
    wanted = _count(sides) / one_in
    fewer = sides[0][: max(1, round(wanted**0.5))]
    return [fewer, sides[1][: round(wanted / len(fewer))]]


def score_reconstruction(
    methods: Mapping[str, Tensor], store: Store, pairs: Pairs
) -> dict[str, Any]:
    """The report's part on reconstruction. The vectors are those of `pairs.rows`."""
    with progress("Reconstructing the network", len(methods)) as work:
        ranked = {}
        for name, vectors in methods.items():
            ranked[name] = pairs.rows[best_pairs(vectors, max(CUTOFFS), pairs)]
            work.advance()
        is_edge = _are_edges(store, np.stack(list(ranked.values())))
    # The k best of one pair in n stand for the k · n best of all.
    scores = {
        name: {str(k * pairs.one_in): 100 * float(own[:k].mean()) for k in CUTOFFS if k <= len(own)}
        for name, own in zip(ranked, is_edge, strict=True)
    }
    edges = (store.nonzeros - store.nodes) // 2
    return {
        "reconstruction": scores,
        "reconstruction_pairs": {
            "one_in": pairs.one_in,
            "across_kinds": pairs.across,
            "percent_linked": 100 * edges / max(1, pairs.total),
        },
    }


def _are_edges(store: Store, pairs: np.ndarray) -> np.ndarray:
    first, second, found = pairs.min(-1), pairs.max(-1), np.zeros(pairs.shape[:-1], bool)
    for rows in row_blocks(store):
        if (own := (first >= rows.start) & (first < rows.stop)).any():
            matrix = store.structure_rows(rows.start, rows.stop)
            found[own] = matrix[first[own] - rows.start, second[own]] != 0
    return found


def best_pairs(vectors: Tensor, count: int, among: Pairs) -> np.ndarray:
    """Block by block. Nearly every block is dismissed by its largest product alone."""
    scores, pairs, bar = torch.empty(0), torch.empty(0, 2, dtype=torch.int64), -torch.inf
    for sides in among.groups:
        places = torch.from_numpy(sides[0]), torch.from_numpy(sides[-1])
        firsts, seconds, within = vectors[places[0]], vectors[places[1]], len(sides) == 1
        for rows, columns in product(*(blocks(len(own), BLOCK_ROWS) for own in places)):
            if within and columns.start < rows.start:
                continue
            products = kernels_for(vectors.device).matmul(firsts[rows], seconds[columns].T)
            if within and columns.start == rows.start:
                repeated = torch.ones_like(products, dtype=torch.bool).tril()
                products.masked_fill_(repeated, -torch.inf)
            promising = (products.amax(1) > bar).nonzero()[:, 0]
            if not len(promising):
                continue
            row, column = (products[promising] > bar).nonzero().T
            row = promising[row]
            found = torch.stack([places[0][rows][row], places[1][columns][column]], 1)
            scores, pairs = torch.cat([scores, products[row, column]]), torch.cat([pairs, found])
            if len(scores) >= 2 * count:
                scores, best = scores.topk(count)
                pairs, bar = pairs[best], float(scores[-1])
    return pairs[scores.topk(min(count, len(scores))).indices].numpy()

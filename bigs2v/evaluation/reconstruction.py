"""Network reconstruction: are the pairs with the largest dot products edges?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.model.kernels import kernels_for
from bigs2v.store.holdout import kinds_of
from bigs2v.store.reader import Store
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks

CUTOFFS = 100, 1000, 3000, 5000, 10_000
BLOCK_ROWS = 1024
# Where there are more pairs than both of these, a sample of them is ranked.
EXACT_PAIRS, PAIRS_PER_NODE = 10**9, 8192


def score_reconstruction(
    methods: Mapping[str, Tensor], store: Store, exact: bool
) -> dict[str, Any]:
    """The report's part on reconstruction."""
    scores = {}
    with progress("Reconstructing the network", len(methods)) as work:
        structure = store.structure_rows(0, store.nodes)
        kinds = kinds_of(store, structure)
        pairs = Pairs(store.nodes, kinds, exact)
        for name, vectors in methods.items():
            scores[name] = reconstruct(vectors, structure, pairs)
            work.advance()
    edges = (store.nonzeros - store.nodes) // 2
    return {
        "reconstruction": scores,
        "reconstruction_pairs": {
            "one_in": pairs.one_in,
            "across_kinds": kinds is not None,
            "percent_linked": 100 * edges / max(1, pairs.total),
        },
    }


class Pairs:
    """The pairs that could be edges, or one in 10, 100... of them: those of the first few rows.

    A store's first rows are a fair sample. With two kinds, a pair has a node of each.
    """

    def __init__(self, nodes: int, kinds: np.ndarray | None = None, exact: bool = False) -> None:
        self.across = kinds is not None
        self.firsts = self.seconds = np.arange(nodes)
        partners = nodes - 1 - self.firsts
        if kinds is not None:
            ends = (np.flatnonzero(kinds == kind) for kind in (0, 1))
            self.seconds, self.firsts = sorted(ends, key=len)
            partners = np.full(len(self.firsts), len(self.seconds))
        self.total, self.one_in = int(partners.sum()), 1
        while not exact and self.total > self.one_in * max(EXACT_PAIRS, PAIRS_PER_NODE * nodes):
            self.one_in *= 10
        self.firsts = self.firsts[: partners.cumsum().searchsorted(self.total / self.one_in) + 1]


def reconstruct(vectors: Tensor, structure: sp.csr_array, pairs: Pairs) -> dict[str, float]:
    """Precision@K in percent. The k best of one pair in n stand for the k · n best of all."""
    best = best_pairs(vectors, max(CUTOFFS), pairs)
    linked = structure[best[:, 0], best[:, 1]] != 0 if len(best) else np.empty(0)
    return {
        str(k * pairs.one_in): 100 * float(linked[:k].mean()) for k in CUTOFFS if k <= len(best)
    }


def best_pairs(vectors: Tensor, count: int, among: Pairs) -> np.ndarray:
    """Block by block. Nearly every block is dismissed by its largest product alone."""
    firsts, seconds = vectors[among.firsts], vectors[among.seconds] if among.across else vectors
    scores, pairs, bar = torch.empty(0), torch.empty(0, 2, dtype=torch.int64), -torch.inf
    for rows in blocks(len(firsts), BLOCK_ROWS):
        for columns in blocks(len(seconds), BLOCK_ROWS):
            if not among.across and columns.start < rows.start:
                continue
            products = kernels_for(vectors.device).matmul(firsts[rows], seconds[columns].T)
            if not among.across and columns.start == rows.start:
                repeated = torch.ones_like(products, dtype=torch.bool).tril()
                products.masked_fill_(repeated, -torch.inf)
            promising = (products.amax(1) > bar).nonzero()[:, 0]
            if not len(promising):
                continue
            row, column = (products[promising] > bar).nonzero().T
            row = promising[row]
            scores = torch.cat([scores, products[row, column]])
            pairs = torch.cat([pairs, torch.stack([row + rows.start, column + columns.start], 1)])
            if len(scores) >= 2 * count:
                scores, best = scores.topk(count)
                pairs, bar = pairs[best], float(scores[-1])
    first, second = pairs[scores.topk(min(count, len(scores))).indices].numpy().T
    return np.column_stack([among.firsts[first], among.seconds[second]])

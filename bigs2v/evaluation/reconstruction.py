"""Network reconstruction: are the pairs with the largest dot products edges?"""

from itertools import combinations_with_replacement

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.model.kernels import kernels_for
from bigs2v.support.ranges import blocks

CUTOFFS = 100, 1000, 3000, 5000, 10_000
BLOCK_ROWS = 1024


def reconstruct(vectors: Tensor, structure: sp.csr_array) -> dict[str, float]:
    """Precision@K in percent. A pair counts once, and no node is paired with itself."""
    pairs = best_pairs(vectors, max(CUTOFFS)).numpy()
    linked = structure[pairs[:, 0], pairs[:, 1]] != 0 if len(pairs) else np.empty(0)
    return {str(k): 100 * float(linked[:k].mean()) for k in CUTOFFS if k <= len(pairs)}


def best_pairs(vectors: Tensor, count: int) -> Tensor:
    """Exact, block by block. Nearly every block is dismissed by its largest product alone."""
    scores, pairs, bar = torch.empty(0), torch.empty(0, 2, dtype=torch.int64), -torch.inf
    for rows, columns in combinations_with_replacement(blocks(len(vectors), BLOCK_ROWS), 2):
        products = kernels_for(vectors.device).matmul(vectors[rows], vectors[columns].T)
        if rows == columns:
            products.masked_fill_(torch.ones_like(products, dtype=torch.bool).tril(), -torch.inf)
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
    return pairs[scores.topk(min(count, len(scores))).indices]

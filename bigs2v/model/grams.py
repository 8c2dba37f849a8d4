"""The two Gram matrices of the loss, HᵀH and WᵀW: exact, sampled, or cut in rank."""

from itertools import combinations_with_replacement

import torch
from torch import Tensor

from bigs2v.model.kernels import kernels_for
from bigs2v.model.weights import Weights
from bigs2v.support.ranges import blocks, cut, in_turn

GRAM_BLOCK_ROWS = 1 << 15
# A wide Gram matrix is made of panels, and each pair of them is multiplied once.
PANEL_COLUMNS = 250


def add(matrix: Tensor, gram: Tensor, times: int) -> None:
    """gram += times · matrixᵀ matrix."""
    matmul = kernels_for(matrix.device).matmul
    for rows in blocks(len(matrix), GRAM_BLOCK_ROWS):
        panels = cut(len(gram), max(1, len(gram) // PANEL_COLUMNS))
        parts = [matrix[rows, columns].contiguous() for columns in panels]
        for one, other in combinations_with_replacement(range(len(panels)), 2):
            product = matmul(parts[one].T, parts[other])
            gram[panels[one], panels[other]].add_(product, alpha=times)
            if one != other:
                gram[panels[other], panels[one]].add_(product.T, alpha=times)


def turns(rows: int, sampled: int | None, most: int | None = None) -> int:
    """In how many steps so many rows are gone through, at about `sampled` a step."""
    return min(-(-rows // (sampled or rows)), most or rows)


def of_table(table: Weights, sampled: int | None, step: int) -> Tensor:
    """This shard's part of WᵀW: exact, or from every k-th column of a large table in turn."""
    width, stride = table.layout.width, turns(table.layout.height, sampled)
    exact = torch.promote_types(table.precision, torch.float32)
    gram = torch.zeros(width, width, dtype=exact, device=table.device)
    add(table.working[in_turn(table.layout.rows.start, step, stride)], gram, stride)
    return gram


def factors(gram: Tensor, rank: int | None) -> list[Tensor]:
    """Matrices whose product is `gram`, or nearly.

    A wide hidden layer that is fed by a narrow code varies in few directions. Two thin factors
    then stand for its Gram matrix, and a table times those costs a fraction.
    """
    if rank is None or 3 * rank > len(gram):
        return [gram]
    basis = torch.linalg.qr(gram.double() @ gram[:, :rank].double()).Q.to(gram.dtype)
    return [basis.contiguous(), basis.T @ gram]

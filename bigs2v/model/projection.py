"""Low-rank projections, computed so that they repeat: fixed start, float64, and fixed signs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from bigs2v.model.kernels import kernels_for
from bigs2v.support.ranges import blocks

# Directions with less of the largest one's variance than this are rounding noise.
NEGLIGIBLE = 1e-6
BLOCK_ROWS = 1 << 13
# A small graph's vectors have directions so faint that rounding in float32 would turn them.
EXACT_ROWS = 1 << 10


def principal_projection(
    covariance: Tensor,
    part_width: int,
    count: int,
    power: float = 0.0,
    floor: float = 0.0,
    overlap: Tensor | None = None,
) -> Tensor:
    """From parts side by side to their `count` principal components, whitened to that `power`.

    Rounding can swap or flip axes. Turned towards fixed vectors, only their span matters. Those
    are the sum of the parts, unless the parts' `overlap` with others is given.
    """
    variances, axes = principal_axes(covariance, count)
    scaled = axes * (variances / variances[0].clamp_min(1e-30) + floor) ** (-power / 2)
    if overlap is None:
        overlap = covariance.unflatten(1, (-1, part_width)).sum(1)
    return scaled @ nearest_rotation(scaled.T.double() @ overlap[:, :count])


def principal_axes(covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest eigenvalues and their vectors, with zeros in place of negligible ones."""
    variances, axes = (part.flip(-1)[..., :count] for part in torch.linalg.eigh(covariance.cpu()))
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    axes = axes * signs * (variances > NEGLIGIBLE * variances[0])
    missing = 0, count - len(variances)
    return (
        pad(variances.clamp_min(0), missing).float().to(covariance.device),
        pad(axes, missing).float().to(covariance.device),
    )


def matrix_power(products: Tensor, exponent: float) -> Tensor:
    """Directions that are next to nothing are not blown up, as they would be rounding noise."""
    squares, axes = torch.linalg.eigh(products.cpu())
    floor = 10 * NEGLIGIBLE * squares[-1].clamp_min(1e-30)
    return (axes * (squares.clamp_min(0) + floor) ** exponent @ axes.T).float().to(products.device)


def nearest_rotation(matrix: Tensor) -> Tensor:
    """The orthogonal R that maximises ⟨R, matrix⟩. For matrix = AᵀB, it takes A nearest to B."""
    left, _, right = torch.linalg.svd(matrix.double().cpu())
    return (left @ right).float().to(matrix.device)


def gram(*parts: Tensor) -> Tensor:
    """XᵀX, summed in float64, where X is the parts side by side."""
    width = sum(part.shape[1] for part in parts)
    total = parts[0].new_zeros(width, width, dtype=torch.float64)
    for rows in blocks(len(parts[0]), BLOCK_ROWS):
        block = _side_by_side(parts, rows)
        block = block.double() if len(block) <= EXACT_ROWS else block
        total += kernels_for(block.device).matmul(block.T, block)
    return total


def project(parts: Sequence[Tensor], matrix: Tensor) -> Tensor:
    """X @ matrix, where X is the parts side by side."""
    out = matrix.new_empty(len(parts[0]), matrix.shape[1])
    for rows in blocks(len(out), BLOCK_ROWS):
        out[rows] = kernels_for(out.device).matmul(_side_by_side(parts, rows), matrix)
    return out


def _side_by_side(parts: Sequence[Tensor], rows: slice) -> Tensor:
    return torch.cat([part[rows] for part in parts], 1) if len(parts) > 1 else parts[0][rows]


def unit_(vectors: Tensor) -> Tensor:
    return normalize(vectors, dim=1, out=vectors)

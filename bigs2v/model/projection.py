"""Low-rank projections, computed so that they repeat: fixed start, float64, and fixed signs."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from bigs2v.model.kernels import kernels_for
from bigs2v.support.ranges import blocks

# Directions with less of the largest one's variance than this are rounding noise.
NEGLIGIBLE = 1e-6
# So many rows stay in a CPU's cache. A GPU takes that many times more, to be worth a launch.
WORKING_ROWS, GPU_FACTOR = 1 << 13, 32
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
    for rows in row_blocks(parts[0]):
        block = side_by_side([part[rows].float() for part in parts])
        block = block.double() if len(block) <= EXACT_ROWS else block
        total += product(block.T, block)
    return total


def project(parts: Sequence[Tensor], matrix: Tensor) -> Tensor:
    """X @ matrix, where X is the parts side by side."""
    return rowwise(lambda *block: product(side_by_side(block), matrix), *parts)


def rowwise(
    function: Callable[..., Tensor],
    *matrices: Tensor,
    out: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The function of each block of the matrices' rows, which it gets as float32 copies.

    So nothing large exists but the result, which has the first one's type unless `dtype` is given.
    """
    first = matrices[0]
    for rows in row_blocks(first):
        block = function(*(matrix[rows].to(torch.float32, copy=True) for matrix in matrices))
        if out is None:
            out = first.new_empty(len(first), block.shape[1], dtype=dtype)
        out[rows] = block
    assert out is not None
    return out


def row_blocks(matrix: Tensor) -> list[slice]:
    return blocks(len(matrix), WORKING_ROWS * GPU_FACTOR**matrix.is_cuda) or [slice(0, 0)]


def product(left: Tensor, right: Tensor) -> Tensor:
    return kernels_for(left.device).matmul(left, right)


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts), 1) if len(parts) > 1 else parts[0].contiguous()


def present(vectors: Tensor) -> Tensor:
    """A column that says whether each row is more than zeros."""
    return torch.linalg.vector_norm(vectors, dim=1, keepdim=True) != 0  # type: ignore[no-any-return]


def unit_(vectors: Tensor) -> Tensor:
    return normalize(vectors, dim=1, out=vectors)

"""Low-rank projections, computed so that they repeat: fixed start, float64, and fixed signs."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from bigs2v.model.inputs import StreamedMatrix
from bigs2v.model.kernels import kernels_for
from bigs2v.support.ranges import blocks
from bigs2v.support.seeds import generator

# Directions with less of the largest one's variance than this are rounding noise.
NEGLIGIBLE = 1e-6


def principal_directions(matrix: StreamedMatrix, count: int, seed: int) -> Tensor:
    """The `count` directions in which the matrix's rows vary most.

    Where the rows span fewer, the rest are zero.
    """
    constants = matrix.inputs.constants
    if matrix.dense and matrix.width <= constants.exact_width:
        # Dense attributes are centred already. One pass gives their exact covariance.
        return principal_axes(sum(map(gram, matrix.dense_chunks())), count)[1]  # type: ignore[arg-type]
    # Subspace iteration.
    shape = matrix.width, min(matrix.width, count + constants.spare_directions)
    drawn = generator(seed, "projection").standard_normal(shape, np.float32)
    basis = torch.from_numpy(drawn).to(matrix.device)
    for _ in range(getattr(constants, f"{matrix.term}_iterations")):
        basis = _orthonormal(matrix.transposed_times(centre_(matrix.times(basis))))
    _, axes = principal_axes(gram(centre_(matrix.times(basis))), count)
    return basis @ axes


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


def nearest_rotation(matrix: Tensor) -> Tensor:
    """The orthogonal R that maximises ⟨R, matrix⟩. For matrix = AᵀB, it takes A nearest to B."""
    left, _, right = torch.linalg.svd(matrix.double().cpu())
    return (left @ right).float().to(matrix.device)


def gram(matrix: Tensor) -> Tensor:
    """matrixᵀ matrix, summed in float64."""
    total = matrix.new_zeros(matrix.shape[1], matrix.shape[1], dtype=torch.float64)
    for rows in blocks(len(matrix), 1 << 13):
        total += kernels_for(matrix.device).matmul(matrix[rows].T, matrix[rows])
    return total


def centre_(vectors: Tensor) -> Tensor:
    return vectors.sub_(vectors.mean(0))


def unit_(vectors: Tensor) -> Tensor:
    return normalize(vectors, dim=1, out=vectors)


def _orthonormal(basis: Tensor) -> Tensor:
    return torch.linalg.qr(basis).Q.contiguous()

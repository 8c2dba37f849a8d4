"""A sparse matrix's leading singular vectors, by subspace iteration."""

import numpy as np
import scipy.sparse as sp
import torch

from bigs2v.model.kernels import kernels_for
from bigs2v.model.projection import gram, principal_axes
from bigs2v.model.sparse import Csr
from bigs2v.support.seeds import generator

CPU = torch.device("cpu")
ITERATIONS = 3


def times(matrix: sp.csr_array, vectors: np.ndarray) -> np.ndarray:
    """On all threads, unlike SciPy's product."""
    out = torch.zeros(matrix.shape[0], vectors.shape[1])
    kernels_for(CPU).spmm(Csr.from_scipy(matrix, CPU), torch.from_numpy(vectors), out)
    return out.numpy()


def leading_directions(
    matrix: sp.csr_array, transposed: sp.csr_array, start: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Right singular vectors and squared values: so many, or those of a like matrix, refined."""
    if isinstance(start, int):
        shape, iterations = (matrix.shape[1], start), ITERATIONS
        basis = generator(0, "link directions").standard_normal(shape, np.float32)
    else:
        basis, iterations = start, 1
    for _ in range(iterations):
        # In one name, so that no more than two tables are held.
        basis = times(matrix, basis)
        grown = torch.from_numpy(basis := times(transposed, basis))
        squares, axes = principal_axes(gram(grown), basis.shape[1])
        strengths = squares.sqrt().clamp_min(1e-12)
        basis = kernels_for(CPU).matmul(grown, axes / strengths).numpy()
        del grown
    return basis, strengths.numpy()

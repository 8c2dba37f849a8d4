"""Each kernel against its slow twin, at widths that exercise vector tails and several tiles."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from bigs2v.model.kernels import Rates
from bigs2v.model.sparse import Csr
from tests.oracle import relative_error

pytestmark = [
    pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16]),
    pytest.mark.parametrize("width", [5, 247, 1100]),
]


def draw(*shape, device):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(device)


def rows_of_every_length():
    """Row i has i entries, some of them stored zeros."""
    matrix = sp.csr_array(np.tril(draw(23, 31, device="cpu").numpy(), -1))
    matrix.data[::5] = 0
    return matrix


def test_spmm_adds_to_its_output(kernels, device, precision, width):
    matrix, dense = rows_of_every_length(), draw(31, width, device=device).to(precision)
    out = draw(20, width, device=device)
    expected = out.cpu().numpy() + matrix[3:].toarray() @ dense.double().cpu().numpy()
    sparse = Csr.from_scipy(matrix, out.device).rows(slice(3, 23))
    kernels.spmm(sparse, dense, out)
    assert relative_error(out, expected) < 1e-6


def test_diffuse_steps_in_a_band_of_columns_and_in_place(kernels, device, precision, width):
    matrix, dense = rows_of_every_length(), draw(31, width, device=device).to(precision)
    source, out = draw(2, 20, width + 7, device=device).to(precision)
    expected, pulled = out.double().cpu().numpy(), source.double().cpu().numpy()[:, 3:-4]
    pulled += matrix[3:].toarray() @ dense.double().cpu().numpy()
    expected[:, 3:-4] = 1.5 * pulled - 0.5 * expected[:, 3:-4]
    sparse = Csr.from_scipy(matrix, out.device).rows(slice(3, 23))
    kernels.diffuse(sparse, dense, source, out, 1.5, out, 3)
    assert relative_error(out.double(), expected) < torch.finfo(precision).eps * 2


def test_sddmm_gives_every_entry_and_adds_the_residuals_product(kernels, device, precision, width):
    matrix = rows_of_every_length()
    left, right = (draw(height, width, device=device).to(precision) for height in matrix.shape)
    out, products = draw(23, width, device=device), (left.double() @ right.double().T).cpu()
    residuals = matrix.astype(np.float64)
    residuals.data = 0.3 * products[matrix.tocoo().coords].numpy() - 2 * matrix.data
    expected = out.cpu().numpy() + residuals @ right.double().cpu().numpy()
    targets = Csr.from_scipy(matrix, out.device)
    found = torch.empty_like(targets.values)
    kernels.sddmm(targets, left, right, 0.3, 2, found, out)
    assert relative_error(found, products[matrix.tocoo().coords]) < 1e-6
    assert relative_error(out, expected) < 1e-6


@pytest.mark.parametrize("onednn", sorted({False, torch.backends.mkldnn.is_available()}))
def test_matmul_takes_strided_operands(kernels, device, precision, width, onednn, monkeypatch):
    monkeypatch.setattr("bigs2v.model.kernels.cpu._PREFERS_ONEDNN", onednn)
    matrix = draw(300, width, device=device).to(precision)[1::3]
    found = kernels.matmul(matrix.T, matrix)
    tolerance = 1e-6 if precision == torch.float32 else 4e-3
    assert relative_error(found, matrix.double().T @ matrix.double()) < tolerance


def test_adam_spares_the_bias_and_refreshes_the_copy(kernels, device, precision, width):
    value, first_moment, root, gradient = draw(4, 9, width, device=device)
    second_moment, working, norms = root**2, value.to(precision), torch.empty(9, device=device)
    decayed = value.double() * (torch.arange(width, device=device) < width - 2)
    total = gradient + 0.7 * decayed
    means, squares = 0.9 * first_moment + 0.1 * total, 0.75 * second_moment + 0.25 * total**2
    values = value - 0.02 * decayed - 0.05 * means / (squares.sqrt() + 1e-3)
    rates = Rates(0.05, 0.1, 0.25, 1e-3, 0.7, 0.02)
    kernels.adam(value, working, first_moment, second_moment, gradient, width - 2, rates, norms)
    pairs = (
        (value, values),
        (first_moment, means),
        (second_moment, squares),
        (norms, (decayed**2).sum(1)),
    )
    assert all(relative_error(*pair) < 1e-6 for pair in pairs)
    assert torch.equal(working, value.to(precision))


@pytest.mark.parametrize(("adds", "first", "turns"), [(False, 0, 1), (True, 0, 1), (True, 2, 3)])
def test_rmsprop_scales_each_row_by_its_own_size(
    kernels, device, precision, width, adds, first, turns
):
    turn = slice(first, None, turns)
    matrix, dense = rows_of_every_length(), draw(31, width, device=device).to(precision)
    value, addend = draw(2, 20, width, device=device).to(precision)
    scales, second_moment = draw(width, device=device).abs(), draw(20, device=device) ** 2
    decayed = value.double() * (torch.arange(width, device=device) < width - 2)
    product = torch.from_numpy(matrix[3:].toarray()).to(device).double() @ dense.double()
    product[turn] += adds * addend[turn].double()
    total = (product + 0.7 * decayed) * scales
    squares = 0.75 * second_moment + 0.25 * total.square().mean(1)
    values = value - 0.02 * decayed - 0.5 * total / (squares.sqrt() + 1e-3)[:, None]
    sparse, norms = (
        Csr.from_scipy(matrix, value.device).rows(slice(3, 23)),
        value.new_empty(20).float(),
    )
    gradient, rates = (
        (sparse, dense, addend[turn].contiguous() if adds else None, turn),
        Rates(0.5, 1, 0.25, 1e-3, 0.7, 0.02),
    )
    kernels.rmsprop(value, second_moment, *gradient, scales, width - 2, rates, 5, norms)
    assert relative_error(second_moment, squares) < 1e-6
    assert relative_error(norms, decayed.square().sum(1)) < 1e-6
    # Either neighbour in bf16, and no other number.
    assert ((value - values).abs() <= torch.finfo(precision).eps * values.abs() + 1e-5).all()


@pytest.mark.parametrize("counts", [[1, 1, 0, 1], [0, 3, 5], [700]])
def test_hadamard_adds_the_products_of_pairs_of_rows(kernels, device, precision, width, counts):
    left, right = draw(31, width, device=device).to(precision), draw(7, width, device=device)
    out = draw(len(counts), width, device=device).to(
        precision if max(counts) == 1 else torch.float32
    )
    entries, counts = torch.arange(sum(counts), device=device), torch.tensor(counts, device=device)
    indptr = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    pairs = Csr(indptr, (entries * 5 % 31).int(), (entries % 7).int())
    products = left[pairs.indices].double() * right[pairs.values]
    expected = out.double().index_add(0, torch.repeat_interleave(counts), products)
    kernels.hadamard(pairs, left, right, out)
    assert relative_error(out, expected) < (4e-3 if out.dtype == torch.bfloat16 else 2e-6)

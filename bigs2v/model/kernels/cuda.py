"""The kernels for NVIDIA GPUs, in Triton. No atomics are used, so results repeat."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from bigs2v.model.kernels import AdamRates
from bigs2v.model.sparse import Csr

BLOCK_WEIGHTS = 1 << 27


def spmm(sparse: Csr, dense: Tensor, out: Tensor) -> None:
    width = out.shape[1]
    span = _span(width)
    # Rows of a transposed batch hold a few entries each; a deeper tile would be mostly padding.
    _spmm[sparse.height, triton.cdiv(width, span)](
        sparse.indptr, sparse.indices, sparse.values, dense, out, width, span, 4, **_warps(span)
    )


def sddmm(targets: Csr, left: Tensor, right: Tensor, a: float, b: float, out: Tensor) -> Tensor:
    found, width = torch.empty_like(targets.values), left.shape[1]
    span, pattern = triton.next_power_of_2(width), (targets.indptr, targets.indices, targets.values)
    _sddmm[(targets.height,)](
        *pattern, left, right, float(a), float(b), found, out, width, span, 4, **_warps(span)
    )
    return found


def matmul(left: Tensor, right: Tensor) -> Tensor:
    return torch.mm(left, right)


def adam(
    value: Tensor,
    working: Tensor,
    first_moment: Tensor,
    second_moment: Tensor,
    gradient: Tensor,
    penalised: int,
    rates: AdamRates,
    norms: Tensor,
) -> None:
    height, width = value.shape
    span, copy = _span(width), working.dtype != value.dtype
    tensors = value, working, first_moment, second_moment, gradient, norms
    _adam[(height,)](*tensors, penalised, *rates, width, span, copy, **_warps(span))


def _span(width: int) -> int:
    return min(triton.next_power_of_2(width), 1024)


def _warps(span: int) -> dict[str, int]:
    return {"num_warps": min(max(1, span // 256), 16)}


@triton.jit
def _spmm(
    indptr: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    dense: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    SPAN: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * SPAN + tl.arange(0, SPAN)
    inside = columns < WIDTH
    start, stop = tl.load(indptr + row), tl.load(indptr + row + 1)
    total = tl.zeros((DEPTH, SPAN), out.dtype.element_ty)
    for first in range(start, stop, DEPTH):
        places = first + tl.arange(0, DEPTH)
        factors = tl.load(values + places, places < stop, 0)
        sources = tl.load(indices + places, places < stop, 0).to(tl.int64)
        wanted = (factors != 0)[:, None] & inside[None, :]
        tile = tl.load(dense + sources[:, None] * WIDTH + columns[None, :], wanted, 0)
        total += factors[:, None] * tile.to(total.dtype)
    target = out + row * WIDTH + columns
    tl.store(target, tl.load(target, inside) + tl.sum(total, 0), inside)


@triton.jit
def _sddmm(
    indptr: tl.tensor,
    indices: tl.tensor,
    targets: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    found: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    SPAN: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, SPAN)
    inside = columns < WIDTH
    start, stop = tl.load(indptr + row), tl.load(indptr + row + 1)
    total = tl.zeros((DEPTH, SPAN), out.dtype.element_ty)
    own = tl.load(left + row * WIDTH + columns, inside, 0).to(total.dtype)
    for first in range(start, stop, DEPTH):
        places = first + tl.arange(0, DEPTH)
        sources = tl.load(indices + places, places < stop, 0).to(tl.int64)
        wanted = (places < stop)[:, None] & inside[None, :]
        tile = tl.load(right + sources[:, None] * WIDTH + columns[None, :], wanted, 0)
        rows = tile.to(total.dtype)
        s = tl.sum(own[None, :] * rows, 1)
        tl.store(found + places, s, places < stop)
        r = a * s - b * tl.load(targets + places, places < stop, 0)
        total += r[:, None] * rows
    target = out + row * WIDTH + columns
    tl.store(target, tl.load(target, inside) + tl.sum(total, 0), inside)


@triton.jit
def _adam(
    value: tl.tensor,
    working: tl.tensor,
    first_moment: tl.tensor,
    second_moment: tl.tensor,
    gradient: tl.tensor,
    norms: tl.tensor,
    penalised: tl.tensor,
    step_size: tl.tensor,
    first_gain: tl.tensor,
    second_gain: tl.tensor,
    epsilon: tl.tensor,
    l2_penalty: tl.tensor,
    weight_decay: tl.tensor,
    WIDTH: tl.constexpr,
    SPAN: tl.constexpr,
    COPY: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    norm = tl.zeros((SPAN,), value.dtype.element_ty)
    for offset in tl.static_range(0, WIDTH, SPAN):
        columns = offset + tl.arange(0, SPAN)
        inside, at = columns < WIDTH, row * WIDTH + columns
        w = tl.load(value + at, inside, 0)
        m, v = tl.load(first_moment + at, inside, 0), tl.load(second_moment + at, inside, 0)
        decayed = tl.where(columns < penalised, w, 0)
        norm += decayed * decayed
        total = tl.load(gradient + at, inside, 0) + l2_penalty * decayed
        m += first_gain * (total - m)
        v += second_gain * (total * total - v)
        w -= weight_decay * decayed + step_size * m / (tl.sqrt(v) + epsilon)
        tl.store(first_moment + at, m, inside)
        tl.store(second_moment + at, v, inside)
        tl.store(value + at, w, inside)
        if COPY:
            tl.store(working + at, w.to(working.dtype.element_ty), inside)
    tl.store(norms + row, tl.sum(norm, 0))

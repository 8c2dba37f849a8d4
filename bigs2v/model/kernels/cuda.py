"""The kernels for NVIDIA GPUs, in Triton. No atomics are used, so results repeat."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from bigs2v.model.kernels import Rates
from bigs2v.model.sparse import Csr

BLOCK_WEIGHTS = 1 << 27


def spmm(sparse: Csr, dense: Tensor, out: Tensor) -> None:
    width = out.shape[1]
    span = _span(width)
    # Rows of a transposed batch hold a few entries each; a deeper tile would be mostly padding.
    _spmm[sparse.height, triton.cdiv(width, span)](
        sparse.indptr, sparse.indices, sparse.values, dense, out, width, span, 4, **_warps(span)
    )


def diffuse(
    sparse: Csr, dense: Tensor, source: Tensor, before: Tensor, gain: float, out: Tensor, first: int
) -> None:
    columns = slice(first, first + dense.shape[1])
    spmm(sparse, dense, sums := source[:, columns].to(torch.float32, copy=True).contiguous())
    out[:, columns] = sums.lerp_(before[:, columns].float(), 1 - gain)


def sddmm(
    targets: Csr, left: Tensor, right: Tensor, a: float, b: float, found: Tensor, out: Tensor
) -> None:
    width = left.shape[1]
    span, pattern = triton.next_power_of_2(width), (targets.indptr, targets.indices, targets.values)
    _sddmm[(targets.height,)](
        *pattern, left, right, float(a), float(b), found, out, width, span, 4, **_warps(span)
    )


def hadamard(pairs: Csr, left: Tensor, right: Tensor, out: Tensor) -> None:
    width = out.shape[1]
    # A term's row has an entry for most nodes of a block, and needs a deep tile.
    span, depth = (32, 256) if len(pairs.indices) > 256 * pairs.height else (_span(width), 2)
    _hadamard[pairs.height, triton.cdiv(width, span)](
        pairs.indptr, pairs.indices, pairs.values, left, right, out, width, span, depth
    )


def matmul(left: Tensor, right: Tensor) -> Tensor:
    return torch.mm(left, right)


def adam(
    value: Tensor,
    working: Tensor,
    first_moment: Tensor,
    second_moment: Tensor,
    gradient: Tensor,
    penalised: int,
    rates: Rates,
    norms: Tensor,
) -> None:
    height, width = value.shape
    span, copy = _span(width), working.dtype != value.dtype
    tensors = value, working, first_moment, second_moment, gradient, norms
    _adam[(height,)](*tensors, penalised, *rates, width, span, copy, **_warps(span))


def rmsprop(
    value: Tensor,
    second_moment: Tensor,
    sparse: Csr,
    dense: Tensor,
    addend: Tensor | None,
    turn: slice,
    scales: Tensor,
    penalised: int,
    rates: Rates,
    key: int,
    norms: Tensor,
) -> None:
    height, width = value.shape
    span, adds = triton.next_power_of_2(width), addend is not None
    gradient = sparse.indptr, sparse.indices, sparse.values, dense, addend if adds else value
    # Triton types an integer by its size, and would compile again for a larger one.
    scalars = turn.start, turn.step, penalised, *rates, (key + 2**31) % 2**32 - 2**31
    _rmsprop[(height,)](
        value,
        second_moment,
        *gradient,
        scales,
        norms,
        *scalars,
        width,
        span,
        4,
        adds,
        **_warps(span),
    )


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
    total = _row_product(indptr, indices, values, dense, row, columns, WIDTH, SPAN, DEPTH)
    target = out + row * WIDTH + columns
    tl.store(target, tl.load(target, inside) + total, inside)


@triton.jit
def _row_product(
    indptr: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    dense: tl.tensor,
    row: tl.tensor,
    columns: tl.tensor,
    WIDTH: tl.constexpr,
    SPAN: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    start, stop = tl.load(indptr + row), tl.load(indptr + row + 1)
    total = tl.zeros((DEPTH, SPAN), values.dtype.element_ty)
    for first in range(start, stop, DEPTH):
        places = first + tl.arange(0, DEPTH)
        factors = tl.load(values + places, places < stop, 0)
        sources = tl.load(indices + places, places < stop, 0).to(tl.int64)
        wanted = (factors != 0)[:, None] & (columns < WIDTH)[None, :]
        tile = tl.load(dense + sources[:, None] * WIDTH + columns[None, :], wanted, 0)
        total += factors[:, None] * tile.to(total.dtype)
    return tl.sum(total, 0)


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
def _narrow(number: tl.tensor, carry: tl.tensor) -> tl.tensor:
    """A float32 as bf16, with `carry` added to the 16 bits that go."""
    bits = (number.to(tl.uint32, bitcast=True) + carry) >> 16
    # A GPU's NaN has every bit of its fraction set, and would wrap around to zero.
    bits = tl.where(number == number, bits, 0x7FC0)
    return bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)


@triton.jit
def _hadamard(
    indptr: tl.tensor,
    lefts: tl.tensor,
    rights: tl.tensor,
    left: tl.tensor,
    right: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    SPAN: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * SPAN + tl.arange(0, SPAN)
    inside, target = columns < WIDTH, out + row * WIDTH + columns
    start, stop = tl.load(indptr + row), tl.load(indptr + row + 1)
    total = tl.zeros((DEPTH, SPAN), tl.float32)
    for first in range(start, stop, DEPTH):
        places = first + tl.arange(0, DEPTH)
        wanted = (places < stop)[:, None] & inside[None, :]
        ones = tl.load(lefts + places, places < stop, 0).to(tl.int64)[:, None]
        others = tl.load(rights + places, places < stop, 0).to(tl.int64)[:, None]
        tile = tl.load(left + ones * WIDTH + columns[None, :], wanted, 0).to(tl.float32)
        total += tile * tl.load(right + others * WIDTH + columns[None, :], wanted, 0).to(tl.float32)
    result = tl.load(target, inside, 0).to(tl.float32) + tl.sum(total, 0)
    if out.dtype.element_ty == tl.bfloat16:
        tl.store(target, _narrow(result, 0x8000), inside)
    else:
        tl.store(target, result, inside)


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
            odd = (w.to(tl.uint32, bitcast=True) >> 16) & 1
            tl.store(working + at, _narrow(w, odd + 0x7FFF), inside)
    tl.store(norms + row, tl.sum(norm, 0))


@triton.jit
def _mixed(number: tl.tensor) -> tl.tensor:
    """MurmurHash3's finaliser."""
    number = (number ^ (number >> 16)) * 0x85EBCA6B
    number = (number ^ (number >> 13)) * 0xC2B2AE35
    return number ^ (number >> 16)


@triton.jit(do_not_specialize=["first", "turns", "key"])
def _rmsprop(
    value: tl.tensor,
    second_moment: tl.tensor,
    indptr: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    dense: tl.tensor,
    addend: tl.tensor,
    scales: tl.tensor,
    norms: tl.tensor,
    first: tl.tensor,
    turns: tl.tensor,
    penalised: tl.tensor,
    step_size: tl.tensor,
    first_gain: tl.tensor,
    second_gain: tl.tensor,
    epsilon: tl.tensor,
    l2_penalty: tl.tensor,
    weight_decay: tl.tensor,
    key: tl.tensor,
    WIDTH: tl.constexpr,
    SPAN: tl.constexpr,
    DEPTH: tl.constexpr,
    ADDS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, SPAN)
    inside, at = columns < WIDTH, row * WIDTH + columns
    total = _row_product(indptr, indices, values, dense, row, columns, WIDTH, SPAN, DEPTH)
    if ADDS:
        due = columns < tl.where(row % turns == first, WIDTH, 0)
        total += tl.load(addend + row // turns * WIDTH + columns, due, 0).to(total.dtype)
    w = tl.load(value + at, inside, 0).to(total.dtype)
    decayed = tl.where(columns < penalised, w, 0)
    total = (total + l2_penalty * decayed) * tl.load(scales + columns, inside, 0)
    v = tl.load(second_moment + row)
    v += second_gain * (tl.sum(total * total, 0) / WIDTH - v)
    # Every warp must have read the second moment before one of them writes it.
    tl.debug_barrier()
    tl.store(second_moment + row, v)
    tl.store(norms + row, tl.sum(decayed * decayed, 0))
    w -= weight_decay * decayed + step_size / (tl.sqrt(v) + epsilon) * total
    if value.dtype.element_ty == tl.bfloat16:
        noise = _mixed((key + row).to(tl.uint32))
        noise += columns.to(tl.uint32) * _mixed(noise + 1)
        tl.store(value + at, _narrow(w, noise >> 16), inside)
    else:
        tl.store(value + at, w, inside)

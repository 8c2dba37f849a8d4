"""The kernels for CPUs, in numba. NumPy has no bf16, so it travels as uint16.

Each output row has one writer, so the thread count never changes a result.
"""

import os
from collections.abc import Callable
from functools import cache, partial, reduce
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from bigs2v.distributed.hardware import multiplies_bf16
from bigs2v.model.kernels import Rates
from bigs2v.model.kernels.intrinsics import AHEAD, narrow, prefetch, rounded, widen
from bigs2v.model.kernels.strips import add_row
from bigs2v.model.sparse import Csr
from bigs2v.support.compiling import compiled
from bigs2v.support.ranges import blocks

BLOCK_WEIGHTS, WIDENED_NUMBERS = 1 << 20, 1 << 21
# The hardware follows a row beyond so many bytes by itself.
FETCHED_BYTES = 640
# So much of a gradient stays in the first-level cache.
BUFFERED_WEIGHTS = 1 << 12
# An unsigned index spares the check for a negative one.
_at = np.uintp
_parallel = partial(compiled, parallel=True)
_HAS_BF16 = multiplies_bf16(torch.device("cpu"))
# torch gives fp32 to MKL, which leaves AMD's AVX-512 unused. With AVX2 alone, MKL is the faster.
_PREFERS_ONEDNN = (
    torch.backends.mkl.is_available()
    and torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
)

# numba's first launch resets the OpenMP thread count, which torch shares.
_PROCESS, _threads = os.getpid(), torch.get_num_threads()
numba.get_num_threads()
torch.set_num_threads(_threads)


def spmm(sparse: Csr, dense: Tensor, out: Tensor) -> None:
    _launch(_spmm, sparse.indptr, sparse.indices, sparse.values, dense, out)


def diffuse(
    sparse: Csr, dense: Tensor, source: Tensor, before: Tensor, gain: float, out: Tensor, first: int
) -> None:
    scalars = torch.tensor([gain, 1 - gain]), torch.tensor([first])
    _launch(
        _diffuse, sparse.indptr, sparse.indices, sparse.values, dense, source, before, *scalars, out
    )


def sddmm(
    targets: Csr, left: Tensor, right: Tensor, a: float, b: float, found: Tensor, out: Tensor
) -> None:
    pattern = targets.indptr, targets.indices, targets.values
    _launch(_sddmm, *pattern, left, right, torch.tensor([a, b], dtype=out.dtype), found, out)


def hadamard(pairs: Csr, left: Tensor, right: Tensor, out: Tensor) -> None:
    _launch(_hadamard, pairs.indptr, pairs.indices, pairs.values, left, right, out)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    if left.dtype == torch.bfloat16 and not _HAS_BF16:  # torch's emulation is many times slower
        return _widened_matmul(left, right)
    if _PREFERS_ONEDNN and left.dtype == torch.float32 and min(*left.shape, right.shape[1]) >= 32:
        # On weights with gaps between their rows, oneDNN is a thousand times slower.
        weights = right.T if right.T.is_contiguous() else right.contiguous().T
        return torch.ops.mkldnn._linear_pointwise(left, weights, None, "none", [], "")  # type: ignore[no-any-return]
    return left @ right


def _widened_matmul(left: Tensor, right: Tensor) -> Tensor:
    """In pieces along the longer side of `left`, so that the float32 copies stay small."""
    (height, depth), width = left.shape, right.shape[1]
    piece = max(1, WIDENED_NUMBERS // max(1, min(height, depth), width))
    if max(height, depth) <= piece:
        return matmul(left.float(), right.float()).bfloat16()
    if height >= depth:
        out, right = left.new_empty(height, width), right.float()
        for rows in blocks(height, piece):
            out[rows] = matmul(left[rows].float(), right)
        return out
    parts = (matmul(left[:, at].float(), right[at].float()) for at in blocks(depth, piece))
    return reduce(Tensor.add_, parts).bfloat16()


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
    copy = working if working.dtype != value.dtype else torch.empty(0, 0, dtype=torch.bfloat16)
    decayed = (torch.arange(value.shape[1]) < penalised).to(value.dtype)
    scalars = torch.tensor(rates, dtype=value.dtype)
    _launch(_adam, value, copy, first_moment, second_moment, gradient, decayed, scalars, norms)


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
    gradient = sparse.indptr, sparse.indices, sparse.values, dense
    decayed = (torch.arange(value.shape[1]) < penalised).to(scales.dtype)
    scalars = torch.tensor(rates, dtype=scales.dtype), torch.tensor([key])
    added = value[:0] if addend is None else addend, torch.tensor([turn.start, turn.step])
    _launch(_rmsprop, value, second_moment, *gradient, *added, scales, decayed, *scalars, norms)


def _launch(kernel: Any, *tensors: Tensor) -> None:
    arrays = [(t.view(torch.uint16) if t.dtype == torch.bfloat16 else t).numpy() for t in tensors]
    if os.getpid() != _PROCESS:  # after a fork, numba's OpenMP layer would end the process
        _serial(kernel.py_func)(*arrays)
        return
    before = numba.get_num_threads()
    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    kernel(*arrays)
    numba.set_num_threads(before)


@cache
def _serial(function: Any) -> Callable[..., None]:
    # numba's cache goes by a function's name, and not by its options.
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_serial"
    return compiled(twin)


@_parallel
def _spmm(indptr: Any, indices: Any, values: Any, dense: Any, out: Any) -> None:
    for row in prange(len(indptr) - 1):
        add_row(indptr, indices, values, dense, np.intp(row), out, np.intp(row))


@_parallel
def _diffuse(
    indptr: Any,
    indices: Any,
    values: Any,
    dense: Any,
    source: Any,
    before: Any,
    gains: Any,
    first: Any,
    out: Any,
) -> None:
    height, width, skip = len(indptr) - 1, dense.shape[1], _at(first[0])
    tall, half = max(1, BUFFERED_WEIGHTS // width), np.uint32(1 << 31)
    for group in prange((height + tall - 1) // tall):
        top = np.intp(group) * tall
        sums = np.zeros((min(tall, height - top), width), np.float32)
        for signed in range(len(sums)):
            row, at = _at(signed), _at(top + signed)
            add_row(indptr, indices, values, dense, top + signed, sums, signed)
            for k in range(width):
                column = skip + _at(k)
                pulled = gains[0] * (sums[row, k] + widen(source[at, column]))
                sums[row, k] = pulled + gains[1] * widen(before[at, column])
            for k in range(width):
                out[at, skip + _at(k)] = rounded(out[at, skip], sums[row, k], half)


@_parallel
def _sddmm(
    indptr: Any,
    indices: Any,
    targets: Any,
    left: Any,
    right: Any,
    factors: Any,
    found: Any,
    out: Any,
) -> None:
    zero, end = out.dtype.type(0), indptr[-1] - 1
    size = min(right.strides[0], FETCHED_BYTES)
    for row in prange(len(indptr) - 1):
        last = indptr[row + 1] - 1
        for a in range(indptr[row], last + 1, 4):
            for ahead in range(a + AHEAD, a + AHEAD + 4):
                prefetch(right, indices[min(ahead, end)], size)
            # Past the row's end, its last entry stands in with a weight of zero.
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            ja, jb, jc, jd = _at(indices[a]), _at(indices[b]), _at(indices[c]), _at(indices[d])
            sa = sb = sc = sd = zero
            for k in range(out.shape[1]):
                factor = widen(left[row, k])
                sa += factor * widen(right[ja, k])
                sb += factor * widen(right[jb, k])
                sc += factor * widen(right[jc, k])
                sd += factor * widen(right[jd, k])
            ra = factors[0] * sa - factors[1] * targets[a]
            rb = factors[0] * sb - factors[1] * targets[b]
            rc = factors[0] * sc - factors[1] * targets[c]
            rd = factors[0] * sd - factors[1] * targets[d]
            found[a], found[b], found[c], found[d] = sa, sb, sc, sd
            rb, rc, rd = rb if b > a else zero, rc if c > b else zero, rd if d > c else zero
            for k in range(out.shape[1]):
                out[row, k] += (
                    ra * widen(right[ja, k])
                    + rb * widen(right[jb, k])
                    + rc * widen(right[jc, k])
                    + rd * widen(right[jd, k])
                )


@_parallel
def _hadamard(indptr: Any, lefts: Any, rights: Any, left: Any, right: Any, out: Any) -> None:
    half = np.uint32(1 << 31)
    for row in prange(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            one, other = _at(lefts[entry]), _at(rights[entry])
            for k in range(out.shape[1]):
                total = widen(out[row, k]) + widen(left[one, k]) * widen(right[other, k])
                out[row, k] = rounded(out[row, k], total, half)


@_parallel
def _adam(
    value: Any,
    working: Any,
    first_moment: Any,
    second_moment: Any,
    gradient: Any,
    decayed: Any,
    rates: Any,
    norms: Any,
) -> None:
    step_size, first_gain, second_gain = rates[0], rates[1], rates[2]
    epsilon, l2_penalty, weight_decay, zero = rates[3], rates[4], rates[5], value.dtype.type(0)
    for row in prange(len(value)):
        w, m, v, g = value[row], first_moment[row], second_moment[row], gradient[row]
        norm = zero
        for k in range(len(w)):
            norm += decayed[k] * w[k] * w[k]
            total = g[k] + l2_penalty * decayed[k] * w[k]
            m_next = m[k] + first_gain * (total - m[k])
            v_next = v[k] + second_gain * (total * total - v[k])
            m[k], v[k] = m_next, v_next
            w[k] -= weight_decay * decayed[k] * w[k] + step_size * m_next / (
                np.sqrt(v_next) + epsilon
            )
        norms[row] = norm
        if len(working):
            copy = working[row]
            for k in range(len(w)):
                copy[k] = narrow(np.float32(w[k]))


@compiled
def _mixed(number: Any) -> Any:
    """MurmurHash3's finaliser."""
    number = np.uint32(number)
    number = np.uint32((number ^ (number >> 16)) * 0x85EBCA6B)
    number = np.uint32((number ^ (number >> 13)) * 0xC2B2AE35)
    return np.uint32(number ^ (number >> 16))


@_parallel
def _rmsprop(
    value: Any,
    second_moment: Any,
    indptr: Any,
    indices: Any,
    values: Any,
    dense: Any,
    addend: Any,
    turn: Any,
    scales: Any,
    decayed: Any,
    rates: Any,
    key: Any,
    norms: Any,
) -> None:
    step_size, second_gain, epsilon, l2_penalty = rates[0], rates[2], rates[3], rates[4]
    (height, width), zero = value.shape, rates.dtype.type(0)
    weight_decay, per_column = rates[5], rates.dtype.type(1 / width)
    tall = max(1, BUFFERED_WEIGHTS // width)
    # Each pass takes several rows, so that none waits for the last row's sum and square root.
    for group in prange((height + tall - 1) // tall):
        first = np.intp(group) * tall
        g = np.zeros((min(tall, height - first), width), rates.dtype)
        for signed in range((turn[0] - first) % turn[1], len(g) if len(addend) else 0, turn[1]):
            row, at = _at(signed), _at((first + signed) // turn[1])
            for k in range(width):
                g[row, k] = widen(addend[at, k])
        for signed in range(len(g)):
            add_row(indptr, indices, values, dense, first + signed, g, signed)
        for signed in range(len(g)):
            row, at = _at(signed), _at(first + signed)
            norm = squares = zero
            if l2_penalty:
                for k in range(width):
                    w = decayed[k] * widen(value[at, k])
                    g[row, k] += l2_penalty * w
                    norm += w * w
            else:
                prefetch(value, at, value.strides[0])
            for k in range(width):
                scaled = g[row, k] * scales[k]
                squares += scaled * scaled
            second_moment[at] += second_gain * (squares * per_column - second_moment[at])
            norms[at] = norm
        for signed in range(len(g)):
            row, at = _at(signed), _at(first + signed)
            rate = step_size / (np.sqrt(second_moment[at]) + epsilon)
            noise = _mixed(key[0] + first + signed)
            stride = _mixed(noise + 1)
            for k in range(width):
                w = widen(value[at, k])
                w -= weight_decay * decayed[k] * w + rate * scales[k] * g[row, k]
                value[at, k] = rounded(value[at, k], w, np.uint32(noise + k * stride))

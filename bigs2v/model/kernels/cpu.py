"""The kernels for CPUs, in numba. NumPy has no bf16, so it travels as uint16.

Each output row has one writer, so the thread count never changes a result.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import extending, prange, types
from torch import Tensor

from bigs2v.model.kernels import AdamRates
from bigs2v.model.sparse import Csr

BLOCK_WEIGHTS = 1 << 21

# Compiled code calls an intrinsic without its first parameter, which mypy cannot know.
intrinsic: Any = extending.intrinsic

# numba's first launch resets the OpenMP thread count, which torch shares.
_threads = torch.get_num_threads()
numba.get_num_threads()
torch.set_num_threads(_threads)


def spmm(sparse: Csr, dense: Tensor, out: Tensor) -> None:
    _launch(_spmm, sparse.indptr, sparse.indices, sparse.values, dense, out)


def sddmm(pattern: Csr, left: Tensor, right: Tensor, out: Tensor) -> None:
    _launch(_sddmm, pattern.indptr, pattern.indices, left, right, out)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    return left @ right


def adam(
    value: Tensor,
    working: Tensor,
    mean: Tensor,
    square: Tensor,
    gradient: Tensor,
    penalised: int,
    rates: AdamRates,
    norms: Tensor,
) -> None:
    copy = working if working.dtype != value.dtype else torch.empty(0, 0, dtype=torch.bfloat16)
    decayed = (torch.arange(value.shape[1]) < penalised).to(value.dtype)
    scalars = torch.tensor(rates, dtype=value.dtype)
    _launch(_adam, value, copy, mean, square, gradient, decayed, scalars, norms)


def _launch(kernel: Callable[..., None], *tensors: Tensor) -> None:
    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    kernel(*((t.view(torch.uint16) if t.dtype == torch.bfloat16 else t).numpy() for t in tensors))


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    # Not all of fastmath: NaN and infinity must reach the loss, where they stop the run.
    options: dict[str, Any] = {
        "parallel": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)


@intrinsic
def _widen(context: Any, number: Any) -> Any:
    """bf16 bits as a float32; any other number as it is."""
    if number != types.uint16:
        return number(number), lambda _context, _builder, _signature, arguments: arguments[0]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.zext(arguments[0], ir.IntType(32))
        return builder.bitcast(builder.shl(bits, bits.type(16)), ir.FloatType())

    return types.float32(number), generate


@intrinsic
def _narrow(context: Any, number: Any) -> Any:
    """A float32 as bf16 bits, rounded to nearest even as torch does."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        bits = builder.bitcast(arguments[0], word)
        odd = builder.and_(builder.lshr(bits, word(16)), word(1))
        rounded = builder.add(bits, builder.add(odd, word(0x7FFF)))
        return builder.trunc(builder.lshr(rounded, word(16)), ir.IntType(16))

    return types.uint16(types.float32), generate


@_compiled
def _spmm(indptr: Any, indices: Any, values: Any, dense: Any, out: Any) -> None:
    for row in prange(len(indptr) - 1):
        total = out[row]
        # Four rows at a time keep four memory streams in flight. Dropped entries are skipped.
        a = b = c = indptr[row]
        waiting = 0
        for d in range(indptr[row], indptr[row + 1]):
            if values[d] == 0:
                continue
            if waiting < 3:
                a, b, c = d, a, b
                waiting += 1
                continue
            waiting = 0
            va, vb, vc, vd = values[a], values[b], values[c], values[d]
            ra, rb = dense[indices[a]], dense[indices[b]]
            rc, rd = dense[indices[c]], dense[indices[d]]
            for k in range(len(total)):
                total[k] += (
                    va * _widen(ra[k])
                    + vb * _widen(rb[k])
                    + vc * _widen(rc[k])
                    + vd * _widen(rd[k])
                )
        for _ in range(waiting):
            va, ra = values[a], dense[indices[a]]
            for k in range(len(total)):
                total[k] += va * _widen(ra[k])
            a, b = b, c


@_compiled
def _sddmm(indptr: Any, indices: Any, left: Any, right: Any, out: Any) -> None:
    zero = out.dtype.type(0)
    for row in prange(len(indptr) - 1):
        own, last = left[row], indptr[row + 1] - 1
        for a in range(indptr[row], last + 1, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            ra, rb = right[indices[a]], right[indices[b]]
            rc, rd = right[indices[c]], right[indices[d]]
            sa = sb = sc = sd = zero
            for k in range(len(own)):
                factor = _widen(own[k])
                sa += factor * _widen(ra[k])
                sb += factor * _widen(rb[k])
                sc += factor * _widen(rc[k])
                sd += factor * _widen(rd[k])
            out[a], out[b], out[c], out[d] = sa, sb, sc, sd


@_compiled
def _adam(
    value: Any,
    working: Any,
    mean: Any,
    square: Any,
    gradient: Any,
    decayed: Any,
    rates: Any,
    norms: Any,
) -> None:
    step_size, mean_gain, square_gain = rates[0], rates[1], rates[2]
    epsilon, decay, zero = rates[3], rates[4], value.dtype.type(0)
    for row in prange(len(value)):
        w, m, v, g = value[row], mean[row], square[row], gradient[row]
        norm = zero
        for k in range(len(w)):
            norm += decayed[k] * w[k] * w[k]
            slope = g[k] + decay * decayed[k] * w[k]
            m_next = m[k] + mean_gain * (slope - m[k])
            v_next = v[k] + square_gain * (slope * slope - v[k])
            m[k], v[k] = m_next, v_next
            w[k] -= step_size * m_next / (np.sqrt(v_next) + epsilon)
        norms[row] = norm
        if len(working):
            copy = working[row]
            for k in range(len(w)):
                copy[k] = _narrow(np.float32(w[k]))

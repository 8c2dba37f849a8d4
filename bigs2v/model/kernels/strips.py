"""The inner loop of the CPU's sparse products, in LLVM.

numba would keep a row's sums in memory. Here the row is cut into strips of fixed widths, and a
strip's sums stay in registers over all of the row's entries.

numba's cache does not notice a change here until `cpu.py` is touched.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bigs2v.model.kernels.intrinsics import AHEAD, LINE_BYTES, fetch, intrinsic

WIDTHS = 128, 64, 32, 16, 4, 1
_WORD, _INDEX = ir.IntType(32), ir.IntType(64)


@intrinsic
def add_row(
    context: Any, indptr: Any, indices: Any, values: Any, dense: Any, row: Any, out: Any, to: Any
) -> Any:
    """out[to] += sparse[row] @ dense. Dropped entries, whose value is zero, are skipped."""
    if dense.layout != "C" or out.layout != "C":
        return None

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = (
            target.make_array(kind)(target, builder, each) if kind != types.intp else each
            for kind, each in zip(signature.args, arguments, strict=True)
        )
        code = _RowProduct(builder, dense.dtype.bitwidth // 8, *operands)
        start, columns = _INDEX(0), builder.extract_value(code.dense.shape, 1)
        for width in WIDTHS:
            stop = builder.sub(columns, builder.urem(builder.sub(columns, start), _INDEX(width)))
            with cgutils.for_range_slice(builder, start, stop, _INDEX(width)) as (first, _):
                code.add_strip(first, width)
            start = stop

    return types.void(indptr, indices, values, dense, types.intp, out, types.intp), generate


@dataclass
class _RowProduct:
    builder: Any
    itemsize: int
    indptr: Any
    indices: Any
    values: Any
    dense: Any
    row: Any
    out: Any
    to: Any

    def add_strip(self, first: Any, width: int) -> None:
        builder, halves = self.builder, 2 if self.itemsize == 2 and width > 1 else 1
        vector = ir.VectorType(self.out.data.type.pointee, lanes := width // halves)
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(halves)]
        start, stop = (self._index(self.indptr, builder.add(self.row, _INDEX(k))) for k in (0, 1))
        with cgutils.for_range_slice(builder, start, stop, _INDEX(1)) as (entry, _):
            self._fetch_ahead(entry, first, width)
            with builder.if_then(self._is_kept(entry)):
                value = builder.fpext(self._item(self.values, entry), vector.element)
                one = builder.insert_element(vector(ir.Undefined), value, _WORD(0))
                spread = self._shuffled(one, one, [0] * lanes)
                strip = self._strip(self.dense, self._index(self.indices, entry), first, width)
                for total, half in zip(sums, self._halves(strip, lanes), strict=False):
                    term = builder.fmul(spread, builder.fpext(half, vector), flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
        order = [k // halves + k % halves * lanes for k in range(width)]
        whole = self._shuffled(builder.load(sums[0]), builder.load(sums[-1]), order)
        out = self._strip(self.out, self.to, first, width)
        builder.store(builder.fadd(builder.load(out, align=1), whole), out, align=1)

    def _halves(self, strip: Any, lanes: int) -> list[Any]:
        """In bf16, the even columns and the odd: two share a word, so neither needs a shuffle."""
        builder, words = self.builder, ir.VectorType(_WORD, lanes)
        whole = builder.load(strip, align=1)
        if self.itemsize > 2:
            return [whole]
        bits = (builder.bitcast if whole.type.count > 1 else builder.zext)(whole, words)
        halves = builder.shl(bits, words([16] * lanes)), builder.and_(bits, words([-65536] * lanes))
        return [builder.bitcast(half, ir.VectorType(ir.FloatType(), lanes)) for half in halves]

    def _fetch_ahead(self, entry: Any, first: Any, width: int) -> None:
        builder, size = self.builder, width * self.itemsize
        ahead = builder.add(entry, _INDEX(AHEAD))
        ahead = builder.select(builder.icmp_signed("<", ahead, self.indices.nitems), ahead, entry)
        row = builder.select(self._is_kept(ahead), self._index(self.indices, ahead), _INDEX(0))
        start = builder.ptrtoint(self._strip(self.dense, row, first, width), _INDEX)
        # The last byte too, as a row need not begin where a cache line does.
        for offset in (*range(0, size, LINE_BYTES), size - 1):
            fetch(builder, builder.add(start, _INDEX(offset)))

    def _strip(self, matrix: Any, row: Any, first: Any, width: int) -> Any:
        builder = self.builder
        place = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), first)
        vector = ir.VectorType(matrix.data.type.pointee, width)
        return builder.bitcast(builder.gep(matrix.data, [place]), vector.as_pointer())

    def _is_kept(self, entry: Any) -> Any:
        value = self._item(self.values, entry)
        return self.builder.fcmp_unordered("!=", value, value.type(0))

    def _index(self, vector: Any, at: Any) -> Any:
        return self.builder.sext(self._item(vector, at), _INDEX)

    def _item(self, vector: Any, at: Any) -> Any:
        return self.builder.load(self.builder.gep(vector.data, [at]))

    def _shuffled(self, one: Any, other: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(one, other, ir.VectorType(_WORD, len(order))(order))

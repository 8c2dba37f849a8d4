"""What the CPU's kernels need and numba lacks, in LLVM: bf16 as uint16, and prefetching.

numba's cache does not notice a change here until `cpu.py` is touched.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Compiled code calls an intrinsic without its first parameter, which mypy cannot know.
intrinsic: Any = extending.intrinsic
# How many entries ahead a sparse product asks for its rows, which come in lines of so many bytes.
AHEAD, LINE_BYTES = 24, 64


@intrinsic
def widen(context: Any, number: Any) -> Any:
    """bf16 bits as a float32; any other number as it is."""
    if number != types.uint16:
        return number(number), lambda _context, _builder, _signature, arguments: arguments[0]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.zext(arguments[0], ir.IntType(32))
        return builder.bitcast(builder.shl(bits, bits.type(16)), ir.FloatType())

    return types.float32(number), generate


@intrinsic
def narrow(context: Any, number: Any) -> Any:
    """A float32 as bf16 bits, rounded to nearest even as torch does."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        bits = builder.bitcast(arguments[0], word)
        odd = builder.and_(builder.lshr(bits, word(16)), word(1))
        rounded = builder.add(bits, builder.add(odd, word(0x7FFF)))
        return builder.trunc(builder.lshr(rounded, word(16)), ir.IntType(16))

    return types.uint16(types.float32), generate


@intrinsic
def rounded(context: Any, like: Any, number: Any, noise: Any) -> Any:
    """`number` in the type of `like`. To bf16 it goes up or down, by the top bits of `noise`."""
    if like != types.uint16:
        return like(like, like, types.uint32), lambda _c, _b, _s, arguments: arguments[1]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        bits = builder.add(
            builder.bitcast(arguments[1], word), builder.lshr(arguments[2], word(16))
        )
        return builder.trunc(builder.lshr(bits, word(16)), ir.IntType(16))

    return like(like, types.float32, types.uint32), generate


@intrinsic
def prefetch(context: Any, matrix: Any, row: Any, size: Any) -> Any:
    """Start fetching so many bytes of a row."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = target.make_array(signature.args[0])(target, builder, arguments[0])
        stride = builder.extract_value(array.strides, 0)
        start = builder.mul(target.cast(builder, arguments[1], row, types.intp), stride)
        start = builder.add(builder.ptrtoint(array.data, stride.type), start)
        first, stop = (
            builder.and_(start, stride.type(-LINE_BYTES)),
            builder.add(start, arguments[2]),
        )
        with cgutils.for_range_slice(builder, first, stop, stride.type(LINE_BYTES)) as (line, _):
            fetch(builder, line)

    return types.void(matrix, row, types.intp), generate


def fetch(builder: Any, address: Any) -> None:
    word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    builder.call(function, [builder.inttoptr(address, pointer), word(0), word(3), word(1)])

"""Arrays of texts, such as all ids, which may take more than the 2 GiB of Arrow's `string`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_TEXT_BYTES = 2**31 - 1


def _offsets(texts: pa.Array) -> np.ndarray:
    dtype = np.dtype(np.int64 if texts.type == pa.large_string() else np.int32)
    if not len(texts):
        return np.zeros(1, dtype)
    return np.frombuffer(texts.buffers()[1], dtype, len(texts) + 1, dtype.itemsize * texts.offset)


def buffers_of(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets, from 0, and the bytes of a string array."""
    offsets = _offsets(texts)
    utf8 = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, utf8


def from_buffers(offsets: np.ndarray, utf8: np.ndarray) -> pa.Array:
    """Of the type `string` if they fit it, and else `large_string`."""
    fits = offsets[-1] <= MAX_TEXT_BYTES
    buffers = offsets.astype(np.int32 if fits else np.int64, copy=False), utf8
    kind = pa.StringArray if fits else pa.LargeStringArray
    return kind.from_buffers(len(offsets) - 1, *map(pa.py_buffer, buffers))


def as_texts(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Whatever Arrow can write as text, in one array of the narrower type that fits."""
    if isinstance(values, pa.ChunkedArray) and values.num_chunks == 1:
        values = values.chunk(0)
    if isinstance(values, pa.StringArray):
        return values
    wide = values.cast(pa.large_string())
    wide = wide.combine_chunks() if isinstance(wide, pa.ChunkedArray) else wide
    return wide.cast(pa.string()) if wide.null_count else from_buffers(*buffers_of(wide))


def text_columns(table: pa.Table) -> pa.Table:
    """Arrow takes rows only from a column that it can put in one piece."""
    return pa.table(list(map(as_texts, table.columns)), table.column_names)


def prefixed(prefixes: pa.Array | pa.ChunkedArray | str, texts: pa.Array) -> pa.Array:
    """With a colon in between."""
    first = pa.scalar(prefixes) if isinstance(prefixes, str) else prefixes
    parts = (part.cast(pa.large_string()) for part in (first, texts, pa.scalar(":")))
    return as_texts(pc.binary_join_element_wise(*parts))


def concatenated(texts: list[pa.Array]) -> pa.Array:
    return as_texts(pa.concat_arrays([part.cast(pa.large_string()) for part in texts]))

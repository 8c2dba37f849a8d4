"""Writing checksummed Zarr arrays, a run of whole chunks to a task."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec

from bigs2v.dataflow.workspace import Workspace
from bigs2v.store.format import CHECKSUM_BYTES, chunk_file, sealed
from bigs2v.support.checksums import checksum
from bigs2v.support.ranges import blocks

# Small enough that a rank reads little beyond its rows, and large enough to read at full speed.
CHUNK_BYTES = 1 << 20
CHUNKS_PER_TASK = 8

Rows: TypeAlias = Callable[[slice], np.ndarray]


def rows_per_chunk(shape: tuple[int, ...], dtype: str) -> int:
    row_bytes = np.dtype(dtype).itemsize * math.prod(shape[1:])
    return max(1, min(shape[0], CHUNK_BYTES // row_bytes))


class ArrayWriter:
    """Fills a new Zarr group, and lists its arrays for the manifest."""

    def __init__(self, folder: Path, work: Workspace) -> None:
        self._root = zarr.open_group(folder.absolute(), mode="w-", zarr_format=3)
        self._folder, self.work = folder.absolute(), work
        self._layouts: dict[str, dict[str, Any]] = {}

    def computed(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: str,
        rows: Rows,
        step: int = 0,
        measure: Callable[[np.ndarray], int] = len,
    ) -> list[int]:
        """Write an array that never exists whole: `rows` gives any range of it.

        A task writes `step` rows, which must be whole chunks, and returns their `measure`.
        """
        chunk_rows = rows_per_chunk(shape, dtype)
        self._root.create_array(
            name,
            shape=shape,
            dtype=dtype,
            chunks=(chunk_rows, *shape[1:]),
            chunk_key_encoding={"name": "default", "separator": "."},
            serializer=BytesCodec(endian="little"),
            compressors=[Crc32cCodec()],
        )
        self._layouts[name] = {"shape": list(shape), "dtype": dtype, "chunk_rows": chunk_rows}
        write = partial(_write_chunks, self._folder, name, dtype, chunk_rows, rows, measure)
        spans = blocks(shape[0], step or chunk_rows * CHUNKS_PER_TASK)
        return self.work.map(write, spans, f"Writing {name}")

    def array(self, name: str, values: np.ndarray, dtype: str) -> None:
        self.computed(name, values.shape, dtype, self.work.spill(values).__getitem__)

    def texts(self, name: str, values: pa.Array | list[str]) -> None:
        # Concatenating packs the buffers, so that they start at the first value.
        texts = pa.concat_arrays([pa.array(values, pa.large_string())])
        _, offsets, utf8 = texts.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(texts) + 1)
        self.array(f"{name}/offsets", offsets, "<i8")
        self.array(f"{name}/utf8", np.frombuffer(utf8, np.uint8, offsets[-1]), "|u1")

    def csr(
        self, name: str, indptr: np.ndarray, width: int, indices: Rows, data: Rows, dtype: str
    ) -> None:
        """In the layout that anndata reads."""
        shape = [len(indptr) - 1, width]
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape}
        self._root.create_group(name, attributes=encoding)
        self.array(f"{name}/indptr", indptr, "<i8")
        self.computed(f"{name}/indices", (int(indptr[-1]),), "<i4", indices)
        self.computed(f"{name}/data", (int(indptr[-1]),), dtype, data)

    def sparse(self, name: str, matrix: sp.csr_array, dtype: str) -> None:
        indices, data = (self.work.spill(own).__getitem__ for own in (matrix.indices, matrix.data))
        self.csr(name, matrix.indptr, matrix.shape[1], indices, data, dtype)

    def finish(self, manifest: dict[str, Any]) -> None:
        self._root.update_attributes(sealed({**manifest, "arrays": self._layouts}))


def _write_chunks(
    store: Path,
    name: str,
    dtype: str,
    chunk_rows: int,
    rows: Rows,
    measure: Callable[[np.ndarray], int],
    span: slice,
) -> int:
    # Zarr's own writer runs every chunk through one event loop, and skips those of zeros.
    values = np.ascontiguousarray(rows(span), dtype)
    for start in range(0, len(values), chunk_rows):
        chunk = values[start : start + chunk_rows]
        if len(chunk) < chunk_rows:
            chunk = np.pad(chunk, [(0, chunk_rows - len(chunk))] + [(0, 0)] * (chunk.ndim - 1))
        stored = chunk.reshape(-1).view(np.uint8)
        number = (span.start + start) // chunk_rows
        with chunk_file(store, name, number, chunk.ndim).open("wb") as file:
            file.write(stored.data)
            file.write(checksum(stored).to_bytes(CHECKSUM_BYTES, "little"))
    return measure(values)

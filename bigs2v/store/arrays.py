"""Writing checksummed Zarr arrays, a run of whole chunks to a task."""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.texts import buffers_of
from bigs2v.dataflow.workspace import IN_MEMORY, Workspace
from bigs2v.store.format import CHECKSUM_BYTES, chunk_file, sealed
from bigs2v.support.checksums import checksum
from bigs2v.support.ranges import blocks

# Small enough that a rank reads little beyond its rows, and large enough to read at full speed.
CHUNK_BYTES = 1 << 20
# Rows of a matrix are read by the thousand, and each chunk is a request to object storage.
MATRIX_FACTOR = 4
CHUNKS_PER_TASK = 4

type Rows = Callable[[slice], np.ndarray]


def rows_per_chunk(shape: tuple[int, ...], dtype: str) -> int:
    row_bytes = np.dtype(dtype).itemsize * math.prod(shape[1:])
    return max(1, min(shape[0], CHUNK_BYTES * MATRIX_FACTOR ** (len(shape) - 1) // row_bytes))


class ArrayWriter:
    """Fills a new Zarr group, and lists its arrays for the manifest.

    It writes Zarr's metadata itself, as importing Zarr takes longer than building a small store.
    """

    def __init__(self, folder: Path, work: Workspace) -> None:
        self._folder, self.work = folder.absolute(), work
        self._layouts: dict[str, dict[str, Any]] = {}
        self._groups: dict[str, dict[str, Any]] = {}

    def computed(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: str,
        rows: Rows,
        step: int = 0,
        measure: Callable[[np.ndarray], int] = len,
        work: Workspace | None = None,
    ) -> list[int]:
        """Write an array that never exists whole: `rows` gives any range of it.

        A task writes `step` rows, which must be whole chunks, and returns their `measure`.
        """
        chunk_rows = rows_per_chunk(shape, dtype)
        self._describe(name, _array_metadata(shape, np.dtype(dtype), chunk_rows))
        self._groups.setdefault(name.rpartition("/")[0], {})
        self._layouts[name] = {"shape": list(shape), "dtype": dtype, "chunk_rows": chunk_rows}
        write = partial(_write_chunks, self._folder, name, dtype, chunk_rows, rows, measure)
        spans = blocks(shape[0], step or chunk_rows * CHUNKS_PER_TASK)
        return (work or self.work).map(write, spans, f"Writing {name}")

    def array(self, name: str, values: np.ndarray, dtype: str) -> None:
        """One that this process has, and so writes itself."""
        self.computed(name, values.shape, dtype, values.__getitem__, work=IN_MEMORY)

    def texts(self, name: str, values: pa.Array | list[str]) -> None:
        texts = pa.array(values, pa.large_string()) if isinstance(values, list) else values
        offsets, utf8 = buffers_of(texts.cast(pa.large_string()))
        self.array(f"{name}/offsets", offsets, "<i8")
        self.array(f"{name}/utf8", utf8, "|u1")

    def csr(
        self,
        name: str,
        indptr: np.ndarray,
        width: int,
        indices: Rows,
        data: Rows,
        dtype: str,
        work: Workspace | None = None,
    ) -> None:
        """In the layout that anndata reads."""
        shape, entries = [len(indptr) - 1, width], (int(indptr[-1]),)
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape}
        self._groups[name] = encoding
        self.array(f"{name}/indptr", indptr, "<i8")
        self.computed(f"{name}/indices", entries, "<i4", indices, work=work)
        self.computed(f"{name}/data", entries, dtype, data, work=work)

    def sparse(self, name: str, matrix: sp.csr_array, dtype: str) -> None:
        parts = matrix.indices.__getitem__, matrix.data.__getitem__
        self.csr(name, matrix.indptr, matrix.shape[1], *parts, dtype, IN_MEMORY)

    def finish(self, manifest: dict[str, Any]) -> None:
        """The manifest comes last, as it says that the store is whole."""
        self._groups.pop("", None)
        root = sealed({**manifest, "arrays": self._layouts})
        for name, attributes in (*self._groups.items(), ("", root)):
            self._describe(name, {"attributes": attributes, "zarr_format": 3, "node_type": "group"})

    def _describe(self, name: str, metadata: dict[str, Any]) -> None:
        folder = self._folder / name if name else self._folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "zarr.json").write_bytes(json.dumps(metadata, indent=2).encode())


def _array_metadata(shape: tuple[int, ...], dtype: np.dtype, chunk_rows: int) -> dict[str, Any]:
    endian = {"configuration": {"endian": "little"}} if dtype.itemsize > 1 else {}
    chunk_shape = [chunk_rows, *shape[1:]]
    return {
        "shape": list(shape),
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": dtype.type(0).item(),
        "codecs": [{"name": "bytes", **endian}, {"name": "crc32c"}],
        "attributes": {},
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


def _start_flushing(file: IO[bytes]) -> None:
    """Linux starts to write on this advice, and keeps pages that are not on disk yet."""
    with suppress(AttributeError, OSError):
        file.flush()
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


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
            _start_flushing(file)
    return measure(values)

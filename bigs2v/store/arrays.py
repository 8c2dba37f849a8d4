"""Writing checksummed Zarr arrays, a run of whole chunks to a task."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec

from bigs2v.store.format import sealed
from bigs2v.store.tasks import map_tasks, ranges

# Small enough that a rank reads little beyond its rows, and large enough to read at full speed.
CHUNK_BYTES = 1 << 20
CHUNKS_PER_TASK = 8


class ArrayWriter:
    """Fills a new Zarr group, and lists its arrays for the manifest."""

    def __init__(self, folder: Path) -> None:
        self._root = zarr.open_group(folder, mode="w-", zarr_format=3)
        self._layouts: dict[str, dict[str, Any]] = {}

    def computed(
        self, name: str, shape: tuple[int, ...], dtype: str, rows: Callable[[slice], np.ndarray]
    ) -> None:
        """Write an array that never exists whole: `rows` gives any range of it."""
        row_bytes = np.dtype(dtype).itemsize * math.prod(shape[1:])
        chunk_rows = max(1, min(shape[0], CHUNK_BYTES // row_bytes))
        array = self._root.create_array(
            name,
            shape=shape,
            dtype=dtype,
            chunks=(chunk_rows, *shape[1:]),
            chunk_key_encoding={"name": "default", "separator": "."},
            serializer=BytesCodec(endian="little"),
            compressors=[Crc32cCodec()],
            # Otherwise a lost chunk could not be told from a chunk of zeros.
            config={"write_empty_chunks": True},
        )

        def write(span: slice) -> None:
            array[span] = rows(span).astype(dtype, copy=False)

        map_tasks(write, ranges(shape[0], chunk_rows * CHUNKS_PER_TASK))
        self._layouts[name] = {"shape": list(shape), "dtype": dtype, "chunk_rows": chunk_rows}

    def array(self, name: str, values: np.ndarray, dtype: str) -> None:
        self.computed(name, values.shape, dtype, values.__getitem__)

    def texts(self, name: str, values: pa.Array | list[str]) -> None:
        # Concatenating packs the buffers, so that they start at the first value.
        texts = pa.concat_arrays([pa.array(values, pa.large_string())])
        _, offsets, utf8 = texts.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(texts) + 1)
        self.array(f"{name}/offsets", offsets, "<i8")
        self.array(f"{name}/utf8", np.frombuffer(utf8, np.uint8, offsets[-1]), "|u1")

    def pattern(self, name: str, indptr: np.ndarray, indices: np.ndarray, width: int) -> None:
        """All of a CSR matrix but its `data`, in the layout that anndata reads."""
        shape = [len(indptr) - 1, width]
        encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape}
        self._root.create_group(name, attributes=encoding)
        self.array(f"{name}/indptr", indptr, "<i8")
        self.array(f"{name}/indices", indices, "<i4")

    def sparse(self, name: str, matrix: sp.csr_array, dtype: str) -> None:
        self.pattern(name, matrix.indptr, matrix.indices, matrix.shape[1])
        self.array(f"{name}/data", matrix.data, dtype)

    def finish(self, manifest: dict[str, Any]) -> None:
        self._root.update_attributes(sealed({**manifest, "arrays": self._layouts}))

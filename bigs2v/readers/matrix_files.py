"""Files that hold one matrix: NumPy's .npy, SciPy's .npz and Matrix Market's .mtx."""

import math
import os
import shutil
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.spill import Array, DiskArray
from bigs2v.dataflow.workspace import IN_MEMORY, SPILL_FROM_BYTES, Workspace
from bigs2v.readers.graph import StoredMatrix
from bigs2v.support.errors import UserError
from bigs2v.tables.arrow_table import open_frame
from bigs2v.tables.failures import reading
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import (
    Member,
    check_nodes,
    check_unpacked,
    only_member,
    open_archive,
    open_bytes,
    plain_suffix,
)
from bigs2v.tables.table import Table

CSR_PARTS = ("data", "indices", "indptr")


def is_matrix_file(source: Input) -> bool:
    return source.suffix in (".npy", ".npz", ".mtx")


def load_array(work: Workspace, file: Member) -> Array:
    """A large array stays on disk, or goes there from its archive."""
    if isinstance(file, os.PathLike) and file.suffix.lower() == ".npy":
        return _array_at(file.absolute(), file)
    if copy := _copied(work, file):
        return _array_at(copy, file)
    with open_bytes(file) as stream:
        return np.lib.format.read_array(stream)


def _array_at(path: Path, origin: object, start: int = 0, size: int | None = None) -> Array:
    """From the .npy that takes `size` bytes of a file, or all."""
    with reading(origin), path.open("rb") as file:
        file.seek(start)
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        shape, is_by_column, dtype = read(file)
        offset, count = file.tell(), math.prod(shape) * dtype.itemsize
        stop = file.seek(0, os.SEEK_END) if size is None else start + size
        if not dtype.hasobject and not 0 <= count <= stop - offset:
            raise ValueError("it is shorter than its header says")
        if count < SPILL_FROM_BYTES or not shape or dtype.hasobject:
            file.seek(start)
            return np.lib.format.read_array(file)
        # A row of a Fortran array is spread over the whole file.
        if is_by_column and len(shape) > 1:
            return np.memmap(path, dtype, "r", offset, shape, "F")
    return DiskArray(path, dtype, shape, offset)


def _member_place(work: Workspace, file: Path, name: str) -> tuple[Path, int, int]:
    """The file that has a member of an archive without compression, where, and its size."""
    with open_archive(file) as archive:
        member = archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            return _copied(work, zipfile.Path(archive, name)) or file, 0, member.file_size
        with archive.open(name) as stream:
            while stream.read(1 << 20):  # which checks it
                pass
    with file.open("rb") as raw:
        # The lengths of a name and of extras end the member's own header, and those two follow.
        raw.seek(member.header_offset + 26)
        skipped = sum(struct.unpack("<HH", raw.read(4)))
        return file, raw.tell() + skipped, member.file_size


class Arrays:
    """The arrays of a .npz file, each read when it is asked for."""

    def __init__(self, work: Workspace, archive: zipfile.ZipFile, file: Member) -> None:
        self._work, self._archive, self._file = work, archive, file
        self.names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]

    def __getitem__(self, key: str) -> Array:
        if key not in self.names:
            raise KeyError(key)
        work, member = self._work, zipfile.Path(self._archive, name := f"{key}.npy")
        if self._archive.getinfo(name).file_size < SPILL_FROM_BYTES:
            work = IN_MEMORY
        if work.scratch is None or isinstance(self._file, zipfile.Path):
            return load_array(work, member)
        find = partial(_member_place, work, self._file.absolute())
        ((path, start, size),) = work.map(find, [name], f"Reading {self._file.name}")
        return _array_at(path, member, start, size)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def whole(self, key: str) -> np.ndarray:
        array = self[key]
        return array[:] if isinstance(array, DiskArray) else array

    def sparse(self, prefix: str = "") -> StoredMatrix:
        """As scipy.sparse.save_npz writes it, or a CSR matrix whose keys have a prefix."""
        shape = tuple(self.whole(f"{prefix}shape").tolist())
        layout = "csr" if prefix else self.whole("format").astype(str).item()
        values = self[f"{prefix}data"]
        if layout == "csr":
            rows, columns = self[f"{prefix}indptr"], self[f"{prefix}indices"]
            return StoredMatrix(shape, rows, columns, values, compressed=True)
        if layout == "coo":
            rows, columns = self.whole("coords") if "coords" in self else (self["row"], self["col"])
            return StoredMatrix(shape, rows, columns, values)
        if layout != "csc":
            raise ValueError(f"save its matrix as CSR, CSC or COO, not as {layout}")
        check_nodes(max(shape), "the matrix")
        matrix = sp.csc_array(tuple(self.whole(part) for part in CSR_PARTS), shape)
        matrix.check_format(full_check=True)
        entries = matrix.tocoo()
        return StoredMatrix(shape, entries.row, entries.col, entries.data)


@contextmanager
def open_arrays(work: Workspace, file: Member) -> Iterator[Arrays]:
    # An archive is read out of order, and each step back in a member of another inflates it again.
    copy = None if isinstance(file, os.PathLike) else _copied(work, file)
    with open_archive(file, copy) as archive:
        yield Arrays(work, archive, file)
    if copy:
        copy.unlink()


def _copied(work: Workspace, file: Member) -> Path | None:
    if copy := work.scratch_file():
        with open_bytes(file) as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target, 1 << 20)
    return copy


def pairs_table(source: Input, array: Any, layout: str | None) -> Table | None:
    """An array with an edge in each row or in each column, unless it is an adjacency."""
    if isinstance(array, StoredMatrix) or len(array.shape) != 2 or layout == "matrix":
        return None
    if layout is None and array.shape == (2, 2):
        raise UserError(
            f"{source} could be two edges, one a row, or an adjacency; pass "
            "dataset.edges_layout=pairs or dataset.edges_layout=matrix"
        )
    if layout is None and (array.shape[0] == array.shape[1] or min(array.shape) > 3):
        return None
    is_wide = 2 <= array.shape[0] < array.shape[1] or array.shape[1] == 1
    if array.dtype.kind not in "iufUS":
        raise UserError(f"{source} must hold numbers or text, not {array.dtype}")
    values = array[:].astype(array.dtype.newbyteorder("="), copy=False)
    columns = list(map(pa.array, values if is_wide else values.T))
    table = open_frame(source, pa.table(columns, [""] * len(columns)))
    table.names = None
    return table


def load_adjacency(work: Workspace, file: Member) -> Any:
    """A matrix as it is stored: a sparse one may not fit in memory."""
    suffix = plain_suffix(file)
    if suffix != ".npy" and only_member(file):
        raise UserError(f"{file} must be read out of order, so unpack it first")
    if suffix == ".mtx":
        return _matrix_market(file)
    if suffix == ".npy":
        return load_array(work, file)
    with open_arrays(work, file) as arrays:
        if "format" in arrays:
            return arrays.sparse()
        if len(arrays.names) != 1:
            raise UserError(
                f"{file} must hold one array or one SciPy matrix, not {', '.join(arrays)}; "
                "a whole graph goes in dataset.path"
            )
        return arrays[arrays.names[0]]


def load_matrix(source: Input) -> Any:
    return in_memory(load_adjacency(source.work, source.one_file()), source)


def in_memory(matrix: Any, origin: object) -> Any:
    """A SciPy matrix for a stored one. Any other stays as it is."""
    if not isinstance(matrix, StoredMatrix):
        return matrix
    shape, rows, columns, values, compressed = matrix
    check_nodes(shape[0], origin)
    with reading(origin):
        if compressed:
            return sp.csr_array((values[:], columns[:], rows[:]), shape)
        return sp.coo_array((values[:], (rows[:], columns[:])), shape)


def _matrix_market(file: Member) -> Any:
    import scipy.io

    assert isinstance(file, os.PathLike)
    with reading(file):
        try:
            entries = scipy.io.mminfo(file)[2]
            # SciPy sets memory aside for as many entries as the header promises.
            check_unpacked(entries, file.stat().st_size, file)
            matrix = scipy.io.mmread(file, spmatrix=False)
        except (OverflowError, RuntimeError, ValueError) as error:
            raise ValueError(
                f"{str(error).rstrip('.')}; if it is an edge list without the line of sizes, give "
                "it as dataset.edges with dataset.edges_layout=pairs"
            ) from error
    if isinstance(matrix, np.ndarray):
        return matrix
    return StoredMatrix(matrix.shape, matrix.row, matrix.col, matrix.data)

"""A table on disk as pieces of consecutive rows, so that any number of ranks can write or read it.

The list of pieces has the checksum of each file's header, and the header one for each block of
rows, so a few rows are verified without reading the rest. docs/run-format.md specifies the files.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from torch import Tensor

from bigs2v.run.kept import views
from bigs2v.support.checksums import checksum
from bigs2v.support.errors import UserError
from bigs2v.support.files import forget, is_remote, mapped, with_version, write_new
from bigs2v.support.ranges import blocks, length, within

PIECE_WEIGHTS = 1 << 22
CHECKED_BYTES = 1 << 15
# Enough to checksum one piece while others wait for the disk.
THREADS = 4

Entry = dict[str, Any]
"""A piece in a list: `file`, `crc32c`, `matrix`, `part`, and the rows `start` to `stop`."""


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def in_pieces(rows: Tensor, first: int) -> Iterator[tuple[Tensor, slice]]:
    """Some rows of a table, from its row `first`: each piece, and its place in the table."""
    for own in blocks(len(rows), max(1, PIECE_WEIGHTS // max(1, rows.shape[1:].numel()))):
        yield rows[own], slice(first + own.start, first + own.stop)


def is_finite(values: Tensor) -> bool:
    return not values.numel() or all(end.isfinite() for end in torch.aminmax(values))


def write_piece(folder: Path, matrix: str, part: str, values: Tensor, rows: slice) -> Entry:
    values = values.cpu().contiguous()
    raw = values.reshape(len(values), -1).view(torch.uint8).numpy()
    checks = "".join(f"{checksum(raw[own]):08x}" for own in blocks(len(raw), _block_rows(raw)))
    content = safetensors.torch.save({"rows": values}, {"crc32c": checks})
    write_new(folder / (name := f"{matrix}.{part}.{rows.start}.safetensors"), content)
    place = {"matrix": matrix, "part": part, "start": rows.start, "stop": rows.stop}
    return {"file": name, "crc32c": checksum(_header(content))} | place


class Piece:
    """One file, mapped. Each block is verified at its first use."""

    def __init__(self, folder: Path, entry: Entry, damaged: Callable[[str], UserError]) -> None:
        self.path, self.entry, self._damaged = folder / entry["file"], entry, damaged
        self.rows = slice(entry["start"], entry["stop"])
        self._file, self.is_held = with_version(self.path, str(entry["crc32c"])), False

    @cached_property
    def content(self) -> pa.Buffer:
        try:
            if is_remote(self.path) and not self.is_held:
                return pa.py_buffer(self.path.read_bytes())
            return mapped(self._file)
        except FileNotFoundError:
            raise self._damaged(f"{self.path} is missing") from None

    def take(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        """A copy of some of its rows, counted from its first."""
        taken = self.verified(rows)[rows]
        tensor = torch.from_numpy(taken.copy() if isinstance(rows, slice) else taken)
        return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor

    def passing(self, rows: np.ndarray | slice) -> Tensor:
        """As `take`, but the file is mapped only for this, unless it is held."""
        return (self if self.is_held else copy(self)).take(rows)

    def verified(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        values, unchecked = self._opened
        step = _block_rows(values)
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(values))
            needed: Iterable[int] = range(start // step, -(-stop // step))
        else:
            needed = np.unique(rows // step).tolist()
        for block in needed:
            if (expected := unchecked.get(block)) is not None:
                self._require(checksum(values[block * step : (block + 1) * step]) == expected)
                unchecked.pop(block, None)
        return values

    @cached_property
    def _opened(self) -> tuple[np.ndarray, dict[int, int]]:
        """Format 1 has one checksum, of the whole file."""
        content, expected = self.content, self.entry["crc32c"]
        self._require(
            checksum(content if self.entry.get("whole") else _header(content)) == expected
        )
        try:
            arrays, metadata = views(content)
        except ValueError:  # cut short
            self._require(False)
        checks = np.frombuffer(bytes.fromhex(metadata.get("crc32c", "")), ">u4")
        return arrays["rows"], dict(enumerate(checks.tolist()))

    def _require(self, whole: bool) -> None:
        if not whole:
            forget(self._file)
            raise self._damaged(f"{self.path} is damaged")


class Table:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.pieces = sorted(pieces, key=lambda piece: piece.rows.start)

    def hold(self) -> None:
        """Map the pieces, which then outlive their folder. Remote ones come when first needed."""
        for piece in self.pieces:
            piece.is_held = True
            if not is_remote(piece.path):
                with suppress(UserError):  # a missing one is named if it is ever needed
                    _ = piece.content

    def verify(self) -> None:
        in_threads(Piece.verified, self.pieces)

    def whole(self) -> Tensor:
        return self._filled(
            self.pieces[-1].rows.stop, [(p, p.rows, slice(None)) for p in self.pieces]
        )

    def take(self, rows: np.ndarray) -> Tensor:
        """Zeros stand for a row of -1."""
        return self._filled(len(rows), self.locate(rows))

    def locate(self, rows: np.ndarray | slice) -> list[tuple[Piece, Any, Any]]:
        """The pieces that have any of these rows, with their places in `rows` and in the piece."""
        if isinstance(rows, slice):
            return [
                (piece, within(rows, piece.rows), within(piece.rows, rows))
                for piece in self.pieces
                if length(within(rows, piece.rows))
            ]
        order = np.argsort(rows)
        ends = rows[order].searchsorted([(p.rows.start, p.rows.stop) for p in self.pieces])
        return [
            (piece, order[first:last], rows[order[first:last]] - piece.rows.start)
            for piece, (first, last) in zip(self.pieces, ends.tolist(), strict=True)
            if first < last
        ]

    def _filled(self, count: int, found: list[tuple[Piece, Any, Any]]) -> Tensor:
        sample = (found[0][0] if found else self.pieces[0]).take(slice(0))
        rows = sample.new_zeros(count, *sample.shape[1:])
        for piece, places, own in found:
            rows[places] = piece.passing(own)
        return rows


def tables_of(
    folder: Path, entries: Iterable[Entry], damaged: Callable[[str], UserError]
) -> dict[tuple[str, str], Table]:
    """By matrix and part."""
    pieces = defaultdict(list)
    for entry in entries:
        pieces[entry["matrix"], entry["part"]].append(Piece(folder, entry, damaged))
    return {key: Table(pieces[key]) for key in pieces}


def _block_rows(values: np.ndarray) -> int:
    return max(1, CHECKED_BYTES // max(1, values[:1].nbytes))


def _header(content: bytes | pa.Buffer) -> np.ndarray:
    raw = np.frombuffer(content, np.uint8)
    return raw[: 8 + int.from_bytes(raw[:8].tobytes(), "little")]

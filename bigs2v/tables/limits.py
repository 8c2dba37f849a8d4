"""The limits on input that docs/data.md lists, and reading compressed files within them."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import psutil
import pyarrow as pa

from bigs2v.support.errors import UserError
from bigs2v.tables.failures import reading

MAX_NODES = 2**31 - 1
MAX_ATTRIBUTES = 100_000_000
MAX_ID_BYTES = 4096
MAX_LINE_CHARACTERS = 1 << 24
MAX_COLUMNS = 100_000
# Deflate reaches 1,032 on one repeated byte, and real tables of zeros about 100.
MAX_UNPACKED_RATIO = 500
UNPACKED_ALLOWANCE = 1 << 25
# A lower bound on what a build keeps in memory for each node.
BYTES_PER_NODE = 64
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}

type Member = Path | zipfile.Path
"""A file on disk or in an archive."""


def check_nodes(count: int, origin: object) -> None:
    if not 0 < count <= MAX_NODES:
        raise UserError(f"{origin} has {count:,} nodes; a graph needs 1 to {MAX_NODES:,}")
    if count * BYTES_PER_NODE > psutil.virtual_memory().total:
        raise UserError(f"{origin} has {count:,} nodes, whose ids exceed this machine's memory")


def check_attributes(count: int, origin: object) -> None:
    if count > MAX_ATTRIBUTES:
        raise UserError(f"{origin} has {count:,} attributes; the limit is {MAX_ATTRIBUTES:,}")


def check_columns(count: int, origin: object) -> None:
    if count > MAX_COLUMNS:
        raise UserError(
            f"{origin} has {count:,} columns, and the limit is {MAX_COLUMNS:,}; give more "
            "attributes than that as (node, attribute, value) rows or as a sparse .npz"
        )


def check_unpacked(unpacked: int, packed: int, origin: object) -> None:
    if unpacked > UNPACKED_ALLOWANCE + MAX_UNPACKED_RATIO * packed:
        raise UserError(
            f"{origin} unpacks to over {MAX_UNPACKED_RATIO} times its size, which is the limit; "
            "if you trust it, save it without compression"
        )


@contextmanager
def open_archive(file: Member, copy: Path | None = None) -> Iterator[zipfile.ZipFile]:
    """Members are only ever read as streams, so their names cannot place a file anywhere."""
    with reading(file), (copy or file).open("rb") as stream, zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        if any(member.flag_bits & 1 for member in members):
            raise UserError(f"{file} is encrypted; unpack it first")
        # zipfile never gives more of a member than its declared size.
        unpacked = sum(member.file_size for member in members)
        check_unpacked(unpacked, archive.start_dir, file)
        yield archive


def only_member(file: Member) -> str | None:
    """The name of the file in a zip archive of one."""
    if not file.name.lower().endswith(".zip"):
        return None
    with open_archive(file) as archive:
        # macOS adds hidden files.
        found = [name for name in archive.namelist() if not re.search(r"(^|/)\.[^./]|/$", name)]
    return found[0] if len(found) == 1 else None


def plain_suffix(file: Member) -> str:
    """`.csv` for a.csv, a.CSV.gz, and a zip archive of either."""
    name = Path((only_member(file) or file.name).lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSIONS else name.suffix


def is_packed(file: Member) -> bool:
    return Path(file.name.lower()).suffix in (".zip", *COMPRESSIONS)


@contextmanager
def open_bytes(file: Member) -> Iterator[IO[bytes]]:
    """The contents of a file, which its name may say are compressed."""
    if member := only_member(file):
        with open_archive(file) as archive, open_bytes(zipfile.Path(archive, member)) as stream:
            yield stream
        return
    compression = COMPRESSIONS.get(Path(file.name.lower()).suffix)
    with reading(file), file.open("rb") as stream:
        yield io.BufferedReader(_Unpacking(file, stream, compression)) if compression else stream


@contextmanager
def open_text(file: Member, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(file) as stream, io.TextIOWrapper(stream, encoding) as text:
        yield text


class _Unpacking(io.RawIOBase):
    def __init__(self, file: Member, packed: IO[bytes], compression: str) -> None:
        self._file, self._packed, self._count = file, packed, 0
        self._unpacked = pa.CompressedInputStream(packed, compression)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        self._count += count
        check_unpacked(self._count, self._packed.tell(), self._file)
        return count

"""The vectors of embeddings.parquet, read where they lie in the file."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigs2v.support.ranges import blocks

# So many numbers are copied at a time, which stay in the cache.
BLOCK_NUMBERS = 1 << 17
# Thrift for "a data page, with this many bytes", in either version.
DATA_PAGES = b"\x15\x00\x15", b"\x15\x06\x15"


@dataclass(frozen=True)
class Vectors:
    """float32 rows that start at any byte of some content. Indexing copies them out."""

    content: mmap.mmap | np.ndarray
    starts: np.ndarray
    width: int
    scales: np.ndarray | None = None

    @classmethod
    def of(cls, array: np.ndarray) -> "Vectors":
        return cls(array, np.arange(len(array)) * 4 * array.shape[1], array.shape[1])

    @classmethod
    def of_file(cls, file: pa.NativeFile) -> "Vectors":
        """Mapped where the file and its layout allow it, and else decoded into memory."""
        parquet = pq.ParquetFile(file)
        column, filled = parquet.schema_arrow.names.index("embedding"), 0
        with suppress(OSError):
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if starts := _starts(parquet, column, content):
                return cls(
                    content, np.concatenate(starts), parquet.schema_arrow.types[column].list_size
                )
        array = np.empty((0, 0), np.float32)
        for group in range(parquet.num_row_groups):
            lists = parquet.read_row_group(group, ["embedding"])["embedding"].combine_chunks()
            rows = lists.flatten().to_numpy().reshape(len(lists), -1)
            if not filled:
                array = np.empty((parquet.metadata.num_rows, rows.shape[1]), np.float32)
            array[filled : (filled := filled + len(rows))] = rows
        return cls.of(array)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        content, size = np.frombuffer(self.content, np.uint8), 4 * self.width
        windows = np.ndarray((len(content) - size + 1, size), np.uint8, content, strides=(1, 1))
        found = windows[self.starts[rows]].view(np.float32)
        return found if self.scales is None else np.multiply(found, self.scales[rows], out=found)

    def only(self, rows: np.ndarray) -> "Vectors":
        """Those rows, still uncopied."""
        scales = None if self.scales is None else self.scales[rows]
        return replace(self, starts=self.starts[rows], scales=scales)

    def parts(self, rows: slice | None = None) -> Iterator[np.ndarray]:
        first, stop = (rows.start, rows.stop) if rows else (0, len(self))
        for part in blocks(stop - first, max(1, BLOCK_NUMBERS // self.width)):
            yield self[first + part.start : first + part.stop]

    def release(self) -> None:
        """Give back the memory of the pages that have been read. They can be read again."""
        if isinstance(self.content, mmap.mmap):
            self.content.madvise(mmap.MADV_DONTNEED)


def _starts(parquet: pq.ParquetFile, column: int, content: mmap.mmap) -> list[np.ndarray] | None:
    """None unless each row group has its numbers as they are, at the end of a single page."""
    kind, starts = parquet.schema_arrow.types[column], []
    if not (pa.types.is_fixed_size_list(kind) and kind.value_type == pa.float32()):
        return None
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        chunk, size = group.column(column), 4 * kind.list_size * group.num_rows
        first = chunk.data_page_offset
        is_plain = chunk.compression == "UNCOMPRESSED" and set(chunk.encodings) <= {"PLAIN", "RLE"}
        if not is_plain or _page_bytes(content, first) < size:
            return None
        end = first + chunk.total_compressed_size
        starts.append(np.arange(end - size, end, 4 * kind.list_size))
    return starts


def _page_bytes(content: mmap.mmap, at: int) -> int:
    """The size in a data page's header, which is a zigzag varint. 0 for any other page."""
    header, size = content[at : at + 8], 0
    if header.startswith(DATA_PAGES):
        for place, byte in enumerate(header[3:]):
            size |= (byte & 127) << 7 * place
            if byte < 128:
                break
    return size // 2

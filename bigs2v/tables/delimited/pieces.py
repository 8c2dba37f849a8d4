"""Cutting text files into runs of whole records, which tasks read for themselves.

A task surveys each range of bytes. From the counts of lines and quotes alone follows where a record
ends in each range, and on which line. A file that can only be read from its start, as it is
compressed or not UTF-8, is first spilled as UTF-8 by one task.
"""

import codecs
import io
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from bigs2v.dataflow.spill import Array, DiskArray, view
from bigs2v.dataflow.workspace import Workspace
from bigs2v.support.ranges import blocks
from bigs2v.tables.delimited.records import MAX_LINES_IN_A_CELL, Piece, TextFile
from bigs2v.tables.failures import reading
from bigs2v.tables.limits import MAX_LINE_CHARACTERS, is_packed, open_bytes, open_text
from bigs2v.tables.table import Rows, Table

BLOCK_BYTES = 1 << 23
LINE_FEED, CARRIAGE_RETURN, QUOTE = b'\n\r"'
MAX_LINE_BYTES = 4 * MAX_LINE_CHARACTERS


class Block(NamedTuple):
    """Whole records, not yet read."""

    file: TextFile
    first_line: int
    ranges: list[Array]

    def read(self) -> Piece:
        with reading(self.file.path):
            text = b"".join(own[:].data for own in self.ranges).decode()
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if len(text) > MAX_LINE_CHARACTERS and _longest_line(text) > MAX_LINE_CHARACTERS:
            raise self.file.long_line()
        return Piece(self.file, self.first_line, self.file.ended(text))


def _longest_line(text: str) -> int:
    return max(map(len, text.split("\n")))


class LineEnd(NamedTuple):
    bytes_before: int
    lines_before: int


class Survey(NamedTuple):
    """Of one range of bytes."""

    lines: int
    has_odd_quotes: bool
    ends: dict[bool, LineEnd]
    """The first end of a line after an odd number of quotes, and the first after an even one."""


class LinedTable(Table):
    """A table in text files."""

    _starts: list[tuple[TextFile, int]]
    """Each file, and the line of its first row."""

    @abstractmethod
    def _parse(self, piece: Piece, numeric: Collection[int]) -> Rows: ...

    def _pieces(self) -> AbstractContextManager[Sequence[Block]]:
        return _text_blocks(self.work, self._starts)

    def _read(self, piece: Block, numeric: Collection[int]) -> Iterator[Rows]:
        yield self._parse(piece.read(), numeric)


@contextmanager
def _text_blocks(work: Workspace, starts: Sequence[tuple[TextFile, int]]) -> Iterator[list[Block]]:
    """The blocks of some files, each from a line on."""
    files = work.map(partial(_ranges, work, BLOCK_BYTES), starts, "Opening text")
    # A file of one range is one block, whatever it holds.
    pairs = [
        (own, following)
        for ranges in files
        for own, following in zip(ranges, [*ranges[1:], None], strict=False)
        if len(ranges) > 1
    ]
    surveys = iter(work.map(_survey, pairs, "Counting lines"))
    found: list[Block] = []
    for (file, line), ranges in zip(starts, files, strict=True):
        if len(ranges) > 1:
            found += _blocks(file, line, ranges, list(islice(surveys, len(ranges))))
        elif ranges:
            found.append(Block(file, line, ranges))
    yield found
    work.discard(*(own for ranges in files for own in ranges))


def _ranges(work: Workspace, step: int, start: tuple[TextFile, int]) -> list[Array]:
    file, line = start
    if is_packed(file.path) or codecs.lookup(file.encoding).name not in ("utf-8", "utf-8-sig"):
        with open_text(file.path, file.encoding) as text:
            for _ in range(line - 1):
                text.readline()
            parts = iter(partial(text.read, step), "")
            return [work.spill(np.frombuffer(part.encode(), np.uint8)) for part in parts]
    # Latin-1 has a character for each byte.
    with open_bytes(file.path) as stream, io.TextIOWrapper(stream, "latin-1", newline="") as text:
        skipped = sum(map(len, islice(text, line - 1)))
        size = file.path.stat().st_size - skipped
    whole = DiskArray(file.path, np.dtype(np.uint8), (size,), skipped)
    return [whole.view(span) for span in blocks(size, step)]


def _survey(pair: tuple[Array, Array | None]) -> Survey:
    own, following = pair
    with reading(getattr(own, "path", "")):
        data = own[:]
        is_end = data == LINE_FEED
        if (is_return := data == CARRIAGE_RETURN).any():
            is_return[:-1] &= ~is_end[1:]
            if is_return[-1] and following is not None:
                is_return[-1] = following[:1][0] != LINE_FEED
            is_end |= is_return
    lines, is_quote = int(np.count_nonzero(is_end)), data == QUOTE
    if not is_quote.any():
        return Survey(lines, False, {False: LineEnd(int(is_end.argmax()) + 1, 1)} if lines else {})
    ends, quotes = np.flatnonzero(is_end), np.flatnonzero(is_quote)
    kinds, firsts = np.unique(quotes.searchsorted(ends[:MAX_LINES_IN_A_CELL]) % 2, True)
    found = [LineEnd(int(ends[at]) + 1, int(at) + 1) for at in firsts]
    return Survey(lines, len(quotes) % 2 == 1, dict(zip(map(bool, kinds), found, strict=True)))


def _blocks(
    file: TextFile, line: int, ranges: list[Array], surveys: list[Survey]
) -> Iterator[Block]:
    """A block ends in the next range, on the first line where its quotes are closed."""
    first_line, parts, is_open = line, [ranges[0]], surveys[0].has_odd_quotes
    line += surveys[0].lines
    lines_beyond = bytes_beyond = 0
    for own, survey in zip(ranges[1:], surveys[1:], strict=True):
        lines_beyond, bytes_beyond = lines_beyond + survey.lines, bytes_beyond + len(own)
        # A quote that stays open for longer than a cell can be is a stray one, as in 5" disk.
        is_stray = lines_beyond > MAX_LINES_IN_A_CELL or bytes_beyond > MAX_LINE_BYTES
        if is_stray and not survey.ends:
            raise file.long_line()
        if is_stray and is_open not in survey.ends:
            is_open = not is_open
        if end := survey.ends.get(is_open):
            yield Block(file, first_line, [*parts, view(own, slice(end.bytes_before))])
            first_line, parts = line + end.lines_before, []
            own = view(own, slice(end.bytes_before, None))
            lines_beyond = bytes_beyond = 0
        parts.append(own)
        line, is_open = line + survey.lines, is_open != survey.has_odd_quotes
    if any(map(len, parts)):
        yield Block(file, first_line, parts)

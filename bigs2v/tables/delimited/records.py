"""From a text file to records of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bigs2v.dataflow.texts import buffers_of
from bigs2v.support.errors import UserError
from bigs2v.tables.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS, check_columns, open_text
from bigs2v.tables.options import DatasetOptions

WHITESPACE = " "
DELIMITERS = ("\t", ";", ",", "::", "|")
# Arrow takes a delimiter of one byte, so this one stands in for a longer one.
UNIT_SEPARATOR = "\x1f"
COMMENT_MARKS = ("#", "%")
BYTE_ORDER_MARK = "\ufeff"
ZERO, NINE = b"09"
HEAD_ROWS, HEAD_CHARACTERS, FEWEST_HEAD_ROWS = 1000, 1 << 18, 30
MOST_HEAD_LINES = 100_000
MAX_LINES_IN_A_CELL = 20_000

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


class Record(NamedTuple):
    line: int
    cells: list[str]
    comment: str = ""
    """The whole line if it is a comment, whose cells are then those after the mark."""
    is_quoted: bool = False


class Piece(NamedTuple):
    file: "TextFile"
    first_line: int
    text: str


class TextFile:
    """Delimited text, possibly compressed."""

    def __init__(self, path: Path, options: DatasetOptions, delimiter: str | None = None) -> None:
        self.path = path
        self.encoding = options.encoding
        self.is_short = False
        """Whether the head, once read, is the whole file."""
        self._marks = () if options.comments is False else COMMENT_MARKS
        named = {"tab": "\t", "space": WHITESPACE}.get(options.delimiter or "", options.delimiter)
        # On a tie the first wins: a comma inside a cell is likelier than a tab inside one.
        self.delimiter: str = delimiter or named or ""
        if not self.delimiter:
            score = partial(self._regular_rows, self.read_head())
            self.delimiter = max((*DELIMITERS, WHITESPACE), key=score)

    def head(self) -> list[Record]:
        return list(self.records(self.read_head()))

    def check_comment(self, record: Record, fields: int | None) -> None:
        """A row of hashtags looks like a comment, and must not vanish as one."""
        width, is_spaced = len(record.cells), self.delimiter == WHITESPACE
        could_be_row = width == fields if is_spaced and fields else width > 1
        if could_be_row and record.comment[1:2] != " ":
            raise UserError(
                f"{self.path}, line {record.line}: {record.comment[:40]!r} could be a comment or "
                "a row; pass dataset.comments=true or dataset.comments=false"
            )

    def records(self, text: str, first_line: int = 1, delimiter: str = "") -> Iterator[Record]:
        """Every line that is not blank. This defines the syntax; `plain_columns` is a shortcut."""
        delimiter = delimiter or self.delimiter
        lines = enumerate(io.StringIO(text), first_line)
        for number, line in lines:
            if (bare := line.strip()).startswith(self._marks):
                yield Record(number, _split(bare[1:], delimiter), comment=bare)
                continue
            try:
                cells = (
                    _split_quoted(chain([line], (more for _, more in lines)), delimiter)
                    if '"' in line and len(delimiter) == 1
                    else _split(line, delimiter)
                )
            except csv.Error as error:
                raise UserError(
                    f'{self.path}, line {number}: a quote (") is out of place ({error})'
                ) from None
            if any(cells):
                yield Record(number, cells, is_quoted=bare[0] == '"')

    def tidied(self, text: str, first_line: int) -> tuple[str, np.ndarray, list[Record]]:
        """A block without its blank lines, comments and runs of spaces.

        With it come the numbers of the lines that are left, and the comments.
        """
        lines = pc.split_pattern(pa.array([text]), "\n").flatten()
        bare = pc.utf8_trim_whitespace(lines)
        if self.delimiter == WHITESPACE:
            lines = pc.binary_join(pc.utf8_split_whitespace(bare), " ")
        blank = pc.equal(pc.utf8_ltrim(bare, f"{self.delimiter} "), "")
        marked = pc.is_in(pc.utf8_slice_codeunits(bare, 0, 1), pa.array(self._marks, pa.string()))
        comments = [
            record
            for at in np.flatnonzero(marked)
            for record in self.records(lines[at].as_py(), first_line + int(at))
        ]
        kept = np.flatnonzero(pc.invert(pc.or_(blank, marked)))
        ended = pc.binary_join_element_wise(lines.take(kept), "", "\n")
        return buffers_of(ended)[1].tobytes().decode(), first_line + kept, comments

    def plain_columns(
        self, text: str, fields: int, numeric: Collection[int]
    ) -> list[pa.Array] | None:
        """The columns of a block with one full record on every line, or else None.

        Columns are text, but for the `numeric` ones, which are float64 with null for a gap.
        """
        if self.delimiter == WHITESPACE:
            text = text.replace("\t", " ")
        delimiter = self.delimiter
        if len(delimiter.encode()) > 1:
            if '"' in text or UNIT_SEPARATOR in text:
                return None
            text, delimiter = text.replace(delimiter, UNIT_SEPARATOR), UNIT_SEPARATOR
        if '"' in text and (text.count('"') % 2 or re.search(r'\s"', text.replace('\n"', "\n"))):
            return None
        types = [pa.float64() if at in numeric else pa.string() for at in range(fields)]
        columns = _parsed(text.encode(), delimiter, types)
        # A quoted line break joins lines.
        if columns is None or ('"' in text and len(columns[0]) != text.count("\n")):
            return None
        if not text.isascii() or any(gap in text for gap in {" ", "\t"} - {self.delimiter}):
            columns = [
                column if at in numeric else pc.utf8_trim_whitespace(column)
                for at, column in enumerate(columns)
            ]
        # An empty cell may be a blank row or a run of spaces, and a marked one a comment.
        if any(map(_has_empty_cell, columns if self.delimiter == WHITESPACE else columns[:1])):
            return None
        marks = [mark for mark in self._marks if 0 not in numeric and mark in text]
        if any(pc.any(pc.starts_with(columns[0], mark)).as_py() for mark in marks):
            return None
        return columns

    def digit_columns(
        self, text: str, fields: int, numeric: Collection[int], whole: Collection[int]
    ) -> list[pa.Array] | None:
        """The same for a block of nothing but plain whole numbers. Those in `whole` are int32."""
        data = np.frombuffer(utf8 := text.encode(), np.uint8)
        if len(self.delimiter) > 1 or data.max() > NINE:
            return None
        is_mark = data < ZERO
        # As 007 is not 7, no cell may start with a 0 and go on.
        is_padded = data[:-1] == ZERO
        is_padded[1:] &= is_mark[:-2]
        if np.greater(is_padded, is_mark[1:], out=is_padded).any():
            return None
        types = [
            pa.int32() if at in whole else pa.float64() if at in numeric else pa.string()
            for at in range(fields)
        ]
        columns = _parsed(utf8, self.delimiter, types)
        if columns is None or any(map(_has_empty_cell, columns)):
            return None
        # Any further mark would be a sign, a space or a quote.
        return columns if np.count_nonzero(is_mark) == fields * len(columns[0]) else None

    def long_line(self) -> UserError:
        return UserError(
            f"{self.path} has a line of over {MAX_LINE_CHARACTERS:,} characters, which is the limit"
        )

    @staticmethod
    def ended(text: str) -> str:
        # Files joined with cat have byte-order marks in the middle too.
        text = text.replace(BYTE_ORDER_MARK, "")
        return text if text.endswith("\n") else text + "\n"

    def _read_line(self, file: IO[str]) -> str:
        line = file.readline(MAX_LINE_CHARACTERS + 1)
        if len(line) > MAX_LINE_CHARACTERS:
            raise self.long_line()
        return line

    def _to_end_of_record(self, text: str, file: IO[str]) -> str:
        """Read on until the quotes close, as a quoted cell may span lines."""
        parts, characters = [text], 0
        if '"' in text and text.count('"') % 2:
            for line in islice(iter(partial(self._read_line, file), ""), MAX_LINES_IN_A_CELL):
                parts.append(line)
                characters += len(line)
                if line.count('"') % 2 or characters > MAX_LINE_CHARACTERS:
                    break
        return self.ended("".join(parts))

    def read_head(self) -> str:
        lines, rows, characters = [], 0, 0
        with open_text(self.path, self.encoding) as file:
            while line := self._read_line(file):
                lines.append(line)
                characters += len(line)
                rows += not (line.isspace() or line.startswith(self._marks))
                if len(line) > MAX_COLUMNS:
                    bare = re.sub(r'"[^"]*("|$)', "", line)
                    check_columns(max(map(bare.count, DELIMITERS)) + 1, self.path)
                wanted = HEAD_ROWS if characters < HEAD_CHARACTERS else FEWEST_HEAD_ROWS
                if (
                    rows >= wanted
                    or len(lines) > MOST_HEAD_LINES
                    or characters > MAX_LINE_CHARACTERS
                ):
                    break
            head = self._to_end_of_record("".join(lines), file)
            self.is_short = not file.read(1)
            if "\0" in head:
                raise UnicodeError("it holds NUL bytes")
        return head

    def _regular_rows(self, head: str, delimiter: str) -> int:
        """How many lines of the head this delimiter cuts into one same number of cells."""
        rows = []
        try:
            for record in self.records(head, delimiter=delimiter):
                if not record.comment and not record.cells[0].endswith(DELIMITERS):
                    rows.append(record.cells)
        except UserError:
            pass  # Under the wrong delimiter, quotes are out of place.
        # In `a b 1,5` the comma belongs to a number.
        if delimiter == "," and all(re.fullmatch(r"(\S+ +){2,}\S*\d", row[0]) for row in rows):
            return 0
        lines = Counter[int]()
        for row in rows:
            # MovieLens has `::` after a number, and many ids have it after a word.
            if len(row) > 1 and (delimiter != "::" or row[0].isdecimal()):
                lines[len(row)] += 1 + sum(cell.count("\n") for cell in row)
        return max(lines.values(), default=0)


def _parsed(utf8: bytes, delimiter: str, types: list[pa.DataType]) -> list[pa.Array] | None:
    names = list(map(str, range(len(types))))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(utf8),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(utf8) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=["", "NA"],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [_one_array(column) for column in table.columns]


def _has_empty_cell(column: pa.Array) -> bool:
    if column.type == pa.string():
        return pc.min(pc.binary_length(column)).as_py() == 0
    return column.null_count > 0


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        return line.split()
    return [cell.strip() for cell in line.split(delimiter)]


def _split_quoted(lines: Iterator[str], delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:
        lines = (re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line) for line in lines)
    # Unless strict, a stray quote would swallow the following lines.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return [cell.strip() for cell in next(reader)]

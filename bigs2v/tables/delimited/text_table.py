"""Delimited text as a Table."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.support.errors import UserError
from bigs2v.tables.delimited.header import Role
from bigs2v.tables.delimited.pieces import LinedTable
from bigs2v.tables.delimited.records import WHITESPACE, Piece, Record, TextFile
from bigs2v.tables.delimited.top import Top
from bigs2v.tables.failures import NoRows, Uneven
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import check_columns
from bigs2v.tables.numbers import is_number
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import COMMENTS, HEADERS, Rows

DECIMAL_MARKS: dict[str | None, str] = {"point": ".", "comma": ","}


class TextTable(LinedTable):
    """The first part with rows sets the delimiter and the columns for all."""

    def __init__(self, source: Input, role: Role, options: DatasetOptions) -> None:
        top = _first_top(source, role, options)
        file = top.file
        check_columns(top.fields, file.path)
        self._fields = top.fields
        # Spreadsheets and trailing delimiters add columns that hold nothing at all.
        filled = top.body if top.header is None else [top.header, *top.body]
        is_complete = role.earlier is not None and role.earlier["width"] == top.fields
        self._used = [
            place
            for place in range(top.fields)
            if is_complete or any(place < len(row.cells) and row.cells[place] for row in filled)
        ]
        self._unused = sorted(set(range(top.fields)) - set(self._used))
        # Only a header says which cells a short row lacks, and spaces do not mark empty ones.
        self._may_pad = top.header is not None and file.delimiter != WHITESPACE
        self._pads = options.pad_rows
        self._header = None if top.header is None else self._cells(file, top.header)
        rows = [self._cells(file, record) for record in top.body]
        others = [cells for cells in rows if cells != self._header]
        # A row that equals the header repeats it, unless its names are ids too.
        is_row = not {*(self._header or ())[:2]}.isdisjoint(c for row in others for c in row[:2])
        self._repeat = None if is_row else self._header
        rows = rows if is_row else others
        if not rows:
            raise NoRows(f"{source} has a header but no rows")
        sample = [list(column) for column in zip(*rows, strict=True)]
        super().__init__(source, self._header, sample)

        self._asks, self._is_numbered = not options.comments, all(map(is_number, sample[0]))
        self.comments = [record.comment for record in top.comments]
        self.first_line, self.is_all_sampled = top.body[0].line, file.is_short
        self.decimal = DECIMAL_MARKS.get(options.decimal)
        self.usual_decimal = "?" if file.delimiter == ";" else None
        if role.earlier is not None:
            self.usual_decimal = role.earlier["decimal"]
            if self.names is None and role.earlier["width"] == len(sample):
                self.names = role.earlier["names"]

        self._starts = []
        self._add_part(top)
        header = top.header is not None or role.header
        further = replace(role, header=header, earlier=self.outline(), is_part=True, skip=None)
        for path in source.parts[source.parts.index(file.path) + 1 :]:
            with suppress(NoRows):
                self._add_part(Top(TextFile(path, options, file.delimiter), further))

    def _add_part(self, top: Top) -> None:
        if top.header is not None and self._cells(top.file, top.header) != self._header:
            raise UserError(
                f"{top.file.path}, line {top.header.line}: the header differs from that of "
                f"{self._starts[0][0].path.name}; all parts need the same columns in one order"
            )
        self._check_comments(top.file, top.comments)
        self.left_out += top.left_out
        self._starts.append((top.file, top.body[0].line))

    def _parse(self, piece: Piece, numeric: Collection[int]) -> Rows:
        places = {
            self._used[column]
            for column in numeric
            if self.decimal != "," and is_number(self.sample[column][0] or "0")
        }
        # From the fastest way to the most forgiving one.
        if rows := self._digit_rows(piece, places):
            return rows
        rows = self._plain_rows(piece, places) or self._tidied_rows(piece, places)
        rows = rows or self._rows(piece)
        return _without_header(rows, self._repeat) if self._repeat else rows

    def _digit_rows(self, piece: Piece, numeric: Collection[int]) -> Rows | None:
        own = [column for column in self.key_columns if column < self._fields]
        is_whole = all(cell.isdecimal() for column in own for cell in self.sample[column])
        # Such a block repeats no header, as one of numbers alone is never taken for a repeat.
        if not (own and is_whole) or self._unused:
            return None
        columns = piece.file.digit_columns(piece.text, self._fields, numeric, own)
        return None if columns is None else _on_every_line(piece, columns)

    def _plain_rows(self, piece: Piece, numeric: Collection[int]) -> Rows | None:
        columns = piece.file.plain_columns(piece.text, self._fields, numeric)
        if columns is None and numeric:
            columns = piece.file.plain_columns(piece.text, self._fields, ())
        if columns is None or any(pc.max(columns[place]).as_py() for place in self._unused):
            return None
        return _on_every_line(piece, [columns[place] for place in self._used])

    def _tidied_rows(self, piece: Piece, numeric: Collection[int]) -> Rows | None:
        if '"' in piece.text:  # A line may then be the inside of a cell.
            return None
        text, lines, comments = piece.file.tidied(piece.text, piece.first_line)
        rows = self._plain_rows(piece._replace(text=text), numeric)
        if rows is None:
            return None
        self._check_comments(piece.file, comments)
        return rows._replace(lines=lines, left_out={COMMENTS: len(comments)})

    def _rows(self, piece: Piece) -> Rows:
        cells, lines, counts = [], [], Counter[str]()
        for record in piece.file.records(piece.text, piece.first_line):
            if record.comment:
                self._check_comments(piece.file, [record])
                counts[COMMENTS] += 1
            else:
                cells.extend(self._cells(piece.file, record))
                lines.append(record.line)
        width = len(self._used)
        columns = [pa.array(cells[place::width], pa.string()) for place in range(width)]
        return Rows(columns, np.array(lines), str(piece.file.path), counts)

    def _cells(self, file: TextFile, record: Record) -> list[str]:
        cells = record.cells
        if len(cells) == self._fields and not self._unused:
            return cells
        # A lone cell may be a footer.
        is_short = self._may_pad and 1 < len(cells) <= self._used[-1]
        if is_short and self._pads:
            cells = cells + [""] * (self._fields - len(cells))
        if len(cells) > self._used[-1]:
            used = [cells[place] for place in self._used]
            if sum(map(bool, used)) == sum(map(bool, cells)):
                return used
        found = len(cells) if len(cells) != self._fields else sum(map(bool, cells))
        advice = "; if rows lack only their last cells, pass dataset.pad_rows=true" * is_short
        raise (UserError if is_short else Uneven)(
            f"{file.path}, line {record.line}: expected {len(self._used)} cells as on the "
            f"other rows, but found {found}{advice}"
        )

    def _check_comments(self, file: TextFile, records: list[Record]) -> None:
        for record in records if self._asks else ():
            # Among numbered nodes, these are a preamble and rows that were made comments.
            is_clear = record.line < self.first_line or any(map(is_number, record.cells[:1]))
            if not (self._is_numbered and is_clear):
                file.check_comment(record, self._fields if record.line < self.first_line else None)


def _on_every_line(piece: Piece, columns: list[pa.Array]) -> Rows:
    lines = np.arange(piece.first_line, piece.first_line + len(columns[0]))
    return Rows(columns, lines, str(piece.file.path))


def _first_top(source: Input, role: Role, options: DatasetOptions) -> Top:
    for path in source.parts:
        try:
            return Top(TextFile(path, options), role)
        except NoRows:
            if len(source.parts) == 1:
                raise
    raise NoRows(f"no part of {source} has rows")


def _without_header(rows: Rows, names: list[str]) -> Rows:
    """Files joined with cat repeat their header."""
    repeats = np.arange(len(rows.lines))
    for column, name in zip(rows.columns, names, strict=True):
        cells = column if len(repeats) == len(column) else column.take(repeats)
        repeats = repeats[pc.equal(cells.cast(pa.string()), name).to_numpy(zero_copy_only=False)]
        if not len(repeats) or all(map(is_number, names)):
            return rows
    kept = rows.take(np.delete(np.arange(len(rows.lines)), repeats))
    return kept._replace(left_out={**rows.left_out, HEADERS: len(repeats)})

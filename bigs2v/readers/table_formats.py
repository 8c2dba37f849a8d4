"""Opening a text or Parquet file as a Table."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bigs2v.errors import UserError
from bigs2v.readers.failures import reading
from bigs2v.readers.header import Role, Top, is_number, mostly
from bigs2v.readers.options import DatasetOptions
from bigs2v.readers.table import Rows, Table
from bigs2v.readers.text import HEAD_ROWS, Record, TextFile

# Some of these would pass for a table, and be misread.
OTHER_FORMATS = {
    *(".adjlist", ".gexf", ".gml", ".graphml", ".json", ".jsonl", ".mat", ".mtx", ".net", ".npy"),
    *(".npz", ".ods", ".pickle", ".pkl", ".pt", ".tar", ".tgz", ".xls", ".xlsx", ".xml", ".zip"),
}
DECIMAL_MARKS: dict[str | None, str] = {"point": ".", "comma": ","}
CELLS_PER_PARQUET_BLOCK = 1 << 22


def open_table(path: Path, role: Role, options: DatasetOptions) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with reading(path), path.open("rb") as file:
        start = file.read(16)
    if suffix in OTHER_FORMATS or start.startswith((b"%%MatrixMarket", b"PK\3\4")):
        raise UserError(
            f"dataset.{role.key}: the format of {path} is not supported; "
            "save it as CSV, TSV or Parquet"
        )
    if start.startswith(b"PAR1") and b"\x15" in start:
        return _open_parquet(path)
    return _TextTable(path, role, options).table


def _open_parquet(path: Path) -> Table:
    def blocks(rows_per_block: int = 0) -> Iterator[Rows]:
        with reading(path), pq.ParquetFile(path) as file:
            size = rows_per_block or max(1, CELLS_PER_PARQUET_BLOCK // len(file.schema))
            first = 1
            for batch in file.iter_batches(size):
                yield Rows(batch.columns, np.arange(first, first + len(batch)))
                first += len(batch)

    head = next(blocks(HEAD_ROWS), None)
    if head is None or len(head.columns) < 2:
        raise UserError(f"{path} needs at least one row and two columns")
    sample = [[_as_text(cell) for cell in column.to_pylist()] for column in head.columns]
    return Table(path, pq.read_schema(path).names, sample, lambda _: blocks(), unit="row")


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


class _TextTable:
    def __init__(self, path: Path, role: Role, options: DatasetOptions) -> None:
        self._file = TextFile(path, options)
        records = list(self._file.records(self._file.head))
        top = Top(path, records, role)
        self._first_line, self._fields = top.body[0].line, top.fields
        # Spreadsheets and trailing delimiters add columns that hold nothing at all.
        filled = top.body if top.header is None else [top.header, *top.body]
        self._used = [
            place
            for place in range(top.fields)
            if any(place < len(row.cells) and row.cells[place] for row in filled)
        ]
        self._unused = sorted(set(range(top.fields)) - set(self._used))
        if len(self._used) < 2:
            raise UserError(f"{path} has values in only one column; {role.key} need two or more")
        names = None if top.header is None else self._cells(top.header)
        rows = [cells for cells in map(self._cells, top.body) if cells != names]
        if not rows:
            raise UserError(f"{path} has a header but no rows")
        sample = [list(column) for column in zip(*rows, strict=True)]

        self._comments_are_clear = options.comments or mostly(is_number, sample[0])
        for record in records:
            if record.comment and record is not top.header:
                self._check_comment(record)
        self.table = Table(path, names, sample, self._blocks)
        self.table.decimal = DECIMAL_MARKS.get(options.decimal) or _proven_decimal_mark(sample)
        if top.titles:
            self.table.notes.append(f"{path.name}: title skipped, up to line {top.titles[-1].line}")

    def _blocks(self, numeric: Collection[int]) -> Iterator[Rows]:
        places = {
            self._used[column]
            for column in numeric
            if self.table.decimal != "," and is_number(self.table.sample[column][0] or "0")
        }
        for first_line, text in self._file.blocks(self._first_line):
            # From the fastest way to the most forgiving one.
            rows = (
                (self._plain_rows(text, first_line, places) if places else None)
                or self._plain_rows(text, first_line, ())
                or self._rows(text, first_line)
            )
            if self.table.names:
                rows = _without_header(rows, self.table.names)
            if len(rows.lines):
                yield rows

    def _plain_rows(self, text: str, first_line: int, numeric: Collection[int]) -> Rows | None:
        columns = self._file.plain_columns(text, self._fields, numeric)
        if columns is None or any(pc.max(columns[place]).as_py() for place in self._unused):
            return None
        lines = np.arange(first_line, first_line + len(columns[0]))
        return Rows([columns[place] for place in self._used], lines)

    def _rows(self, text: str, first_line: int) -> Rows:
        cells, lines = [], []
        for record in self._file.records(text, first_line):
            if record.comment:
                self._check_comment(record)
            else:
                cells.extend(self._cells(record))
                lines.append(record.line)
        width = len(self._used)
        columns = [pa.array(cells[place::width], pa.string()) for place in range(width)]
        return Rows(columns, np.array(lines))

    def _cells(self, record: Record) -> list[str]:
        cells = record.cells
        if len(cells) == self._fields and not self._unused:
            return cells
        if len(cells) > self._used[-1]:
            used = [cells[place] for place in self._used]
            if sum(map(bool, used)) == sum(map(bool, cells)):
                return used
        found = len(cells) if len(cells) != self._fields else sum(map(bool, cells))
        raise UserError(
            f"{self._file.path}, line {record.line}: expected {len(self._used)} cells as on the "
            f"other rows, but found {found}"
        )

    def _check_comment(self, record: Record) -> None:
        """A row of hashtags looks like a comment, and must not vanish as one."""
        could_be_row = len(record.cells) == self._fields and record.comment[1:2].isalnum()
        if could_be_row and not self._comments_are_clear:
            raise UserError(
                f"{self._file.path}, line {record.line}: {record.comment[:40]!r} could be a "
                "comment or a row; pass dataset.comments=true or dataset.comments=false"
            )


def _without_header(rows: Rows, names: list[str]) -> Rows:
    """Files joined with cat repeat their header."""
    repeats = np.arange(len(rows.lines))
    for column, name in zip(rows.columns, names, strict=True):
        cells = column if len(repeats) == len(column) else column.take(repeats)
        repeats = repeats[pc.equal(cells.cast(pa.string()), name).to_numpy(zero_copy_only=False)]
        if not len(repeats) or all(map(is_number, names)):
            return rows
    keep = np.delete(np.arange(len(rows.lines)), repeats)
    return Rows([column.take(keep) for column in rows.columns], rows.lines[keep])


def _proven_decimal_mark(sample: list[list[str]]) -> str | None:
    """1,5 and 0,125 and 1.000,125 prove a comma, while 1,250 could be thousands."""
    for mark, other in (".,", ",."):
        proof = re.compile(
            rf"[-+−]?((0|\d{{4,}}|\d+([\s{other}]\d\d\d)+)[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}))"
            r"([eE][-+]?\d+)?"
        )
        if any(proof.fullmatch(cell) for column in sample for cell in column if mark in cell):
            return mark
    return None

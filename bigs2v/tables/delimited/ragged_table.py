"""Text whose rows have an id and then any number of cells, as a Table of (id, cell) pairs."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.delimited.header import Role, doubt
from bigs2v.tables.delimited.pieces import LinedTable
from bigs2v.tables.delimited.records import COMMENT_MARKS, WHITESPACE, Piece, Record, TextFile
from bigs2v.tables.failures import NoRows
from bigs2v.tables.inputs import Input
from bigs2v.tables.numbers import is_number
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import COMMENTS, TITLES, Rows

OR_NEIGHBOURS = "; if a row lists a node and its neighbours, pass dataset.edges_layout=neighbours"


class RaggedTable(LinedTable):
    """An id that is alone on its row is paired with an empty cell."""

    has_lone_ids = True

    def __init__(self, source: Input, role: Role, options: DatasetOptions) -> None:
        file = _first_file(source, options)
        self._skip = role.skip or 0
        others = (TextFile(path, options, file.delimiter) for path in source.parts[1:])
        self._starts = [(file, 1 + self._skip), *((other, 1) for other in others)]
        head = [record for record in file.head() if record.line > self._skip]
        rows = [record for record in head if not record.comment]
        if not rows:
            raise NoRows(f"{source} has no rows")
        # NetworkX's format has no header, and its comments start with #.
        is_networkx = source.suffix == ".adjlist"
        self._header = rows[0].cells if not is_networkx and _has_header(file, rows, role) else None
        is_clear = options.comments or all(is_number(row.cells[0]) for row in rows)
        self._doubtful = () if is_clear else ("%",) if is_networkx else COMMENT_MARKS
        # `7: 8 9` is another common way to write such a row.
        self._has_colon = all(re.match(r"\d+:|[^:]+:( |$)", row.cells[0]) for row in rows)
        sample = [column.to_pylist() for column in self._pairs(file, rows).columns]
        if not sample[0]:
            raise NoRows(f"{source} has a header but no rows")
        super().__init__(source, self._header and [*self._header, ""][:2], sample)
        self.left_out[TITLES] = self._skip

    def lists_classes(self) -> bool:
        """Whether rows differ in their number of classes, and not by a name of several words."""
        rows = [record.cells for record in self._starts[0][0].head() if not record.comment]
        firsts = {cell for cells in rows for cell in cells[1:2]}
        more = [cell in firsts or cell.isdecimal() for cells in rows for cell in cells[2:] if cell]
        return len(self._header or ()) <= 2 and 2 * sum(more) >= len(more)

    def _parse(self, piece: Piece, numeric: Collection[int]) -> Rows:
        return self._pairs(piece.file, list(piece.file.records(piece.text, piece.first_line)))

    def _pairs(self, file: TextFile, records: list[Record]) -> Rows:
        ids, cells, lines, left_out = [], [], [], Counter[str]()
        for record in records:
            if record.comment:
                if record.comment.startswith(self._doubtful):
                    file.check_comment(record, None)
                left_out[COMMENTS] += 1
            elif record.cells != self._header:
                first = record.cells[0].split(":", 1) if self._has_colon else record.cells[:1]
                others = [*filter(None, map(str.strip, first[1:] + record.cells[1:]))] or [""]
                ids += [first[0].strip()] * len(others)
                lines += [record.line] * len(others)
                cells += others
        columns = [pa.array(column, pa.string()) for column in (ids, cells)]
        return Rows(columns, np.array(lines), str(file.path), left_out)


def _first_file(source: Input, options: DatasetOptions) -> TextFile:
    """Rows of one length cannot show the delimiter here, so it is the one that most rows have."""
    file = TextFile(source.parts[0], options)
    lines = [line.strip() for line in file.read_head().split("\n") if line[:1] not in "#%"]
    counts = {mark: sum(mark in line for line in lines) for mark in ("\t", ",", ";", WHITESPACE)}
    if not options.delimiter and any(counts.values()):
        is_spaced = source.suffix == ".adjlist" and counts[WHITESPACE]
        file.delimiter = WHITESPACE if is_spaced else max(counts, key=counts.__getitem__)
    return file


def _has_header(file: TextFile, rows: list[Record], role: Role) -> bool:
    if role.header is not None:
        return role.header
    first, below = rows[0].cells, {cell for row in rows[1:] for cell in row.cells}
    if not below or role.in_graph(first[0]) or any(c in below or is_number(c) for c in first if c):
        return False
    if names.is_known(first[0]) and len(first) > 1:
        return True
    raise doubt(file.path, rows[0], role)


def neighbours_advice(error: UserError, source: Input, options: DatasetOptions) -> UserError:
    """For edges in rows of uneven length. An adjacency list has one row for each node."""
    rows = [row.cells for row in _first_file(source, options).head() if not row.comment]
    widths = Counter(map(len, rows))
    is_last_short = len(set(map(len, rows[:-1]))) == 1 and len(rows[-1]) < len(rows[0])
    if len({cells[0] for cells in rows}) < len(rows) or len(widths) < 2 or is_last_short:
        return error
    if len(rows) - max(widths.values()) > 2:
        error = UserError(f"{source} has rows of {min(widths)} to {max(widths)} cells")
    return UserError(f"{error}{OR_NEIGHBOURS}")

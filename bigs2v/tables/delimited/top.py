"""Telling titles, the header and the first row apart at the top of a text table."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bigs2v.tables import names
from bigs2v.tables.delimited.header import Candidate, Doubt, Role, has_known_names
from bigs2v.tables.delimited.records import WHITESPACE, Record, TextFile
from bigs2v.tables.failures import NoRows, Uneven
from bigs2v.tables.numbers import is_number
from bigs2v.tables.table import COMMENTS, TITLES

MAX_TITLE_ROWS = 20
# What Markdown and the shells of databases draw below a header.
RULE = re.compile(r"[-+=:]{3,}|")


class Top:
    """The first records of a table, and what each of them is."""

    def __init__(self, file: TextFile, role: Role) -> None:
        self.file, self._role, self._stated = file, role, role.header
        self._records = file.head()
        self._rows = [r for r in self._records if not r.comment and r.line > (role.skip or 0)]
        is_marked = any(record.comment for record in self._records)
        advice = "; if ids start with # or %, pass dataset.comments=false" * is_marked
        if not self._rows:
            raise NoRows(f"{file.path} has no rows{advice}")
        self.fields = self._width()
        if self.fields == 1 and role.key != "attributes":
            raise Uneven(
                f"{file.path}, line {self._rows[0].line}: found one column, and {role.key} need "
                "two or more; if the delimiter is unusual, name it with dataset.delimiter"
            )
        # Spreadsheets may leave the first columns empty.
        first = min(next(at for at, cell in enumerate(row.cells) if cell) for row in self._rows)
        self._id_places = range(first, min(first + role.id_cells, self.fields))
        at, is_header = self._start() if role.earlier is None else self._continue(role.earlier)
        self.body = self._rows[at + is_header :]
        if is_header and self.body and all(map(RULE.fullmatch, self.body[0].cells)):
            del self.body[0]
        if not self.body:
            raise NoRows(f"{file.path} has a header but no rows{advice}")
        for row in reversed(self._rows[:at]):
            self._check_title(row, is_header)
        self.header = self._rows[at] if is_header else self._commented_header()
        others = [r for r in self._records if not self.header or r.line != self.header.line]
        self.comments = [record for record in others if record.comment]
        above = (record for record in others if record.line < self.body[0].line)
        self.left_out = Counter(COMMENTS if record.comment else TITLES for record in above)

    def _width(self) -> int:
        widths = Counter(len(row.cells) for row in self._rows if len(row.cells) > 1)
        usual, first = max(widths, key=widths.__getitem__, default=1), self._rows[0]
        if len(first.cells) + 1 == usual > 2 and len(widths) == 2 and self._has_row_names():
            self._rows[0] = first._replace(cells=["", *first.cells])
            self._stated = self._stated is not False
        # Most rows may end early, where their last cells are empty.
        is_widest = first.cells[-1] and len(first.cells) >= max(widths, default=2)
        is_usual = widths[len(first.cells)] > 1 or all(map(names.is_known, first.cells[:2]))
        is_spaced = self.file.delimiter == WHITESPACE
        return len(first.cells) if is_widest and is_usual and not is_spaced else usual

    def _has_row_names(self) -> bool:
        """R's write.table gives their column no name, so its header is one cell short."""
        header, *rows = (row.cells for row in self._rows)
        if all(row.is_quoted for row in self._rows):
            return True
        if any(map(is_number, header)) or not rows[0][-1] or len(set(map(len, rows))) > 1:
            return False
        if self._role.key == "edges":
            return names.are_paired(*header[:2]) and counts_rows([row[0] for row in rows])
        has_ids = self._role.in_graph(header[0]) or names.is_identifier(header[0])
        return self.file.delimiter == "\t" and not has_ids

    def _check_title(self, row: Record, has_header: bool) -> None:
        """A line is left out unasked only if it cannot be a row."""
        cells, role = [cell for cell in row.cells if cell], self._role
        if role.key == "edges":
            ids = [cell for own in self.body for cell in own.cells[: self._id_places.stop] if cell]
            is_unlike = all(map(is_number, ids)) and not is_number(cells[0]) and not role.is_part
            if is_unlike or (has_header and not self._fits(row)):
                return
        elif has_header or not (len(cells) > 1 or role.in_graph(cells[0]) or role.is_part):
            return
        elif cells[0].isdecimal() and cells[1:] == [str(self.fields - 1)] and self.fields > 4:
            return  # word2vec's files start with the number of vectors and their length.
        problem = f"expected {self.fields} cells as on the other rows, but found {len(cells)}"
        if self._fits(row):
            problem = f"{', '.join(cells)[:40]!r} is above the header, but could be an edge"
        if role.key == "edges" and role.earlier is None:
            problem += f"; if it is no edge, pass dataset.edges_skip={row.line}"
        raise Uneven(f"{self.file.path}, line {row.line}: {problem}")

    def _continue(self, earlier: Mapping[str, Any]) -> tuple[int, bool]:
        """The start of a further file, which may be too short to speak for itself."""
        known, stated = {name.lower() for name in earlier["names"] or ()} - {""}, self._stated
        for at, row in enumerate(self._rows[:MAX_TITLE_ROWS]):
            cells = {cell.lower() for cell in row.cells} - {""}
            if len(cells) > 1 and cells <= known and (stated or not all(map(is_number, cells))):
                return at, True
        if self._role.is_part and not known and stated is False:
            return 0, False
        self._stated = None
        try:
            return self._start()
        except Doubt:
            is_new = self._role.is_part and known.isdisjoint(map(str.lower, self._rows[0].cells))
            if stated is False or not known or len(self._rows) == 1 or is_new:
                return 0, False
            raise

    def _start(self) -> tuple[int, bool]:
        """The place of the first row that is not a title, and whether it is a header."""
        undecided: list[tuple[int, Candidate]] = []
        for at, row in enumerate(self._rows[:MAX_TITLE_ROWS]):
            if not self._fits(row):
                continue
            if self._stated is not None:
                return at, self._stated
            if self._role.columns and self._role.columns <= set(row.cells):
                return at, True
            own = Candidate(self.file.path, row, self._below(at), self._id_places, self._role)
            is_spaced, is_first = self.file.delimiter == WHITESPACE, row is self._records[0]
            if own.is_numbered(is_spaced, is_first) or own.is_named():
                return at, True
            if own.holds_ids:
                if not undecided:
                    own.check_like_edges()
                break
            undecided.append((at, own))
        return next(((at, own.is_header()) for at, own in undecided), (at, False))

    def _fits(self, row: Record) -> bool:
        """Spreadsheets pad a title with empty cells, and some programs end rows with one."""
        filled = [place for place, cell in enumerate(row.cells) if cell]
        if len(filled) < min(2, self.fields):
            return False
        usual = next(other for other in reversed(self._rows) if len(other.cells) == self.fields)
        return filled[-1] < self.fields <= len(row.cells) + (not usual.cells[-1])

    def _below(self, at: int) -> list[list[str]]:
        rows = (row.cells for row in self._rows[at + 1 :] if row.cells != self._rows[at].cells)
        return [row + [""] * (self.fields - len(row)) for row in rows if len(row) <= self.fields]

    def _commented_header(self) -> Record | None:
        above = [r for r in self._records if r.comment and r.line < self.body[0].line]
        if self._stated is False or not above or not self._fits(last := above[-1]):
            return None
        # `#Nodes 4039` is a count, and no header.
        is_words = has_known_names(last.cells, self._role) and not any(map(is_number, last.cells))
        return last if is_words else None


def counts_rows(cells: list[str]) -> bool:
    numbers = [str(number) for number in range(len(cells) + 1)]
    return len(cells) > 2 and cells in (numbers[:-1], numbers[1:])

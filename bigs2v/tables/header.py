"""Telling titles, the header and the first row apart at the top of a text table."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.text import WHITESPACE, Record, TextFile

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
MAX_TITLE_ROWS = 20


class NoRows(UserError):
    """A file without rows, which is a fault unless it is one part of several."""


class Doubt(UserError):
    """A first row that could be a header or not."""


class Uneven(UserError):
    """A row with another number of cells than the rest."""


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.replace(",", "."), re.ASCII) is not None


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(bool(test(cell)) for cell in filled) > 0.5 * len(filled)


@dataclass
class Role:
    """What a table is for."""

    key: str
    """edges, attributes or labels."""
    header: bool | None
    id_cells: int
    """How many cells at the start of a row are ids."""
    in_graph: Callable[[str], bool] = lambda cell: False
    earlier: Mapping[str, Any] | None = None
    """The `names`, `width` and `decimal` of the table that this one continues, if any."""
    is_part: bool = False
    """Whether that table is the first part of this one."""
    skip: int | None = None
    """How many lines the user leaves out."""


def header_doubt(path: Path, row: Record, role: Role) -> Doubt:
    key = f"dataset.{role.key}_header"
    return Doubt(
        f"{path}, line {row.line}: cannot tell whether {', '.join(row.cells[:4])[:80]!r} is a "
        f"header or a row; pass {key}=true or {key}=false"
    )


class Top:
    """The first records of a table, and what each of them is."""

    def __init__(self, file: TextFile, records: list[Record], role: Role) -> None:
        self._path, self._role, self._is_spaced = file.path, role, file.delimiter == WHITESPACE
        self._records, path = records, file.path
        self._rows = [row for row in records if not row.comment and row.line > (role.skip or 0)]
        is_marked = any(record.comment for record in records)
        advice = "; if ids start with # or %, pass dataset.comments=false" * is_marked
        if not self._rows:
            raise NoRows(f"{path} has no rows{advice}")
        self.fields = self._width()
        if self.fields == 1 and role.key != "attributes":
            raise Uneven(
                f"{path}, line {self._rows[0].line}: found one column, and {role.key} need two or "
                "more; if the delimiter is unusual, name it with dataset.delimiter"
            )
        at, is_header = self._find_start() if role.earlier is None else self._continue(role.earlier)
        self.body = self._rows[at + is_header :]
        if not self.body:
            raise NoRows(f"{path} has a header but no rows{advice}")
        for place in reversed(range(at)):
            self._check_title(place, is_header)
        self.header = self._rows[at] if is_header else self._commented_header(records)

    def left_out(self, titles: str, comments: str) -> Counter[str]:
        """The lines above the first row, but for the header."""
        above = (r for r in self._records if r.line < self.body[0].line and r is not self.header)
        return Counter(comments if record.comment else titles for record in above)

    def _width(self) -> int:
        widths = Counter(len(row.cells) for row in self._rows if len(row.cells) > 1)
        usual, first = max(widths, key=widths.__getitem__, default=1), self._rows[0]
        has_row_names = len(first.cells) + 1 == usual > 2 and len(widths) == 2
        # R's write.table quotes its names, and gives none to the column of row names.
        if has_row_names and all(row.is_quoted for row in self._rows):
            self._rows[0] = first._replace(cells=["", *first.cells])
            self._records[self._records.index(first)] = self._rows[0]
            self._role = replace(self._role, header=self._role.header is not False)
        # Most rows may end early, where their last cells are empty.
        is_widest = (
            not self._is_spaced and first.cells[-1] and len(first.cells) >= max(widths or [2])
        )
        if is_widest and (
            widths[len(first.cells)] > 1 or all(map(names.is_known, first.cells[:2]))
        ):
            return len(first.cells)
        return usual

    def _check_title(self, at: int, has_header: bool) -> None:
        """A line is left out unasked only if it cannot be a row."""
        row, role = self._rows[at], self._role
        cells = [cell for cell in row.cells if cell]
        if role.key == "edges":
            ids = [
                own.cells[p] for own in self.body for p in self._id_places() if p < len(own.cells)
            ]
            is_unlike = all(map(is_number, ids)) and not is_number(cells[0]) and not role.is_part
            if is_unlike or (has_header and not self._fits(row)):
                return
        elif has_header or not (len(cells) > 1 or role.in_graph(cells[0]) or role.is_part):
            return
        problem = f"expected {self.fields} cells as on the other rows, but found {len(cells)}"
        if self._fits(row):
            problem = f"{', '.join(cells)[:40]!r} is above the header, but could be an edge"
        if role.key == "edges" and role.earlier is None:
            problem += f"; if it is no edge, pass dataset.edges_skip={row.line}"
        raise Uneven(f"{self._path}, line {row.line}: {problem}")

    def _continue(self, earlier: Mapping[str, Any]) -> tuple[int, bool]:
        """The start of a further file, which may be too short to speak for itself."""
        known = {name.lower() for name in earlier["names"] or ()} - {""}
        for at, row in enumerate(self._rows[:MAX_TITLE_ROWS]):
            cells = {cell.lower() for cell in row.cells} - {""}
            is_numbers = all(map(is_number, cells))
            if len(cells) > 1 and cells <= known and (not is_numbers or self._role.header):
                return at, True
        if self._role.is_part and not known and self._role.header is False:
            return 0, False
        stated, self._role = self._role.header, replace(self._role, header=None)
        try:
            return self._find_start()
        except Doubt:
            if stated is False or not known or len(self._rows) == 1:
                return 0, False
            if self._role.is_part and known.isdisjoint(map(str.lower, self._rows[0].cells)):
                return 0, False
            raise

    def _find_start(self) -> tuple[int, bool]:
        """The place of the first row that is not a title, and whether it is a header."""
        undecided: list[int] = []
        for at, row in enumerate(self._rows[:MAX_TITLE_ROWS]):
            if not self._fits(row):
                continue
            if self._role.header is not None:
                return at, self._role.header
            if self._is_numbered_header(at) or self._is_named_header(at):
                return at, True
            if self._holds_ids(at):
                if not undecided and self._is_unlike_edges(at):
                    raise self._doubt(at)
                break
            undecided.append(at)
        if not undecided:
            return at, False
        return undecided[0], self._judge(undecided)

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

    def _id_places(self) -> range:
        # Spreadsheets may leave the first columns empty.
        first = min(next(at for at, cell in enumerate(row.cells) if cell) for row in self._rows)
        return range(first, min(first + self._role.id_cells, self.fields))

    def _ids(self, at: int) -> tuple[list[str], list[str]]:
        """The cells where ids belong, in one row and in the rows below it."""
        places = self._id_places()
        own = [cell for cell in self._rows[at].cells[places.start : places.stop] if cell]
        return own, [row[place] for row in self._below(at) for place in places]

    def _recurs(self, at: int) -> bool:
        own, below = self._ids(at)
        return any(cell in below or self._role.in_graph(cell) for cell in own)

    def _resembles_ids(self, at: int) -> bool:
        """Whether it has a number for an id, or `user7` above `user12`."""
        own, below = self._ids(at)
        shapes = {re.sub(r"\d+", "0", cell) for cell in below} | {"0"}
        return any(
            is_number(cell) or (re.search(r"\d", cell) and re.sub(r"\d+", "0", cell) in shapes)
            for cell in own
        )

    def _holds_ids(self, at: int) -> bool:
        return self._recurs(at) or self._resembles_ids(at)

    def _is_unlike_edges(self, at: int) -> bool:
        """Numbers above words, or words above numbers, though the row has what looks like an id."""
        own, ids = self._ids(at)
        if self._role.key != "edges" or not ids:
            return False
        if all(map(is_number, own)) and not any(map(is_number, ids)):
            return True
        details = list(zip(self._rows[at].cells, *self._below(at), strict=False))[2:]
        return not any(map(is_number, self._rows[at].cells)) and any(
            name and all(map(is_number, cells)) for name, *cells in details
        )

    def _is_named(self, cells: list[str]) -> bool:
        return sum(map(names.is_known, cells)) >= self._role.id_cells

    def _is_named_header(self, at: int) -> bool:
        if not self._is_named(self._rows[at].cells) or self._resembles_ids(at):
            return False
        if self._recurs(at) and not all(map(names.is_known, self._ids(at)[0])):
            return False
        if self._recurs(at):
            raise self._doubt(at)
        return True

    def _is_numbered_header(self, at: int) -> bool:
        """pandas heads unnamed columns 0, 1, 2…, after an empty cell for the row names."""
        cells = self._rows[at].cells
        is_edges = self._role.key == "edges"
        if is_edges and len(cells) > 2 and not cells[0] and self._id_places().start == 0:
            is_matrix = cells[1:4] == [row[0] for row in self._below(at)[:3]]
            return is_matrix or cells[1] == "0" or not any(map(is_number, cells))
        counting = [str(number) for number in range(len(cells))]
        if cells == counting:
            below = self._ids(at)[1]
            if not any(map(is_number, below)):
                return bool(below)
            if len(cells) > 3 or (is_edges and not self._is_edge_anyway(at)):
                raise self._doubt(at)
            return False
        if len(cells) < 3 or cells[1:] != counting[:-1]:
            return False
        return not cells[0] or not self._holds_ids(at)

    def _is_edge_anyway(self, at: int) -> bool:
        """Whether a first row of `0,1` is no header of pandas, or changes nothing if it is."""
        pairs = [row.cells[:2] for row in self._rows[at + 1 :]]
        if self.fields == 2 and (["0", "1"] in pairs or ["1", "0"] in pairs):
            return True
        # Most published edge lists are sorted, start with this edge, and have spaces or comments.
        is_sorted = self._is_spaced and pairs[0][0] in ("0", "1")
        return is_sorted or self._rows[at] is not self._records[0]

    def _judge(self, undecided: list[int]) -> bool:
        """Whether the first of some rows with unknown words is a header."""
        at = undecided[0]
        cells, below = self._rows[at].cells, self._below(at)
        own_ids, ids_below = self._ids(at)
        above_numbers = [
            place
            for place, cell in enumerate(cells[: self.fields])
            if cell and not is_number(cell) and self._are_numbers([row[place] for row in below])
        ]
        if above_numbers:
            # With a second row of words, either could be the header.
            if not any(map(is_number, cells)) and is_number(below[0][above_numbers[0]] or "0"):
                return True
        elif below and len(own_ids) == 2 and names.are_paired(*own_ids) and own_ids[0][0].isalpha():
            raise self._doubt(at)  # airport1, airport2, above ids of another shape.
        elif not below or all(mostly(_has_digit, ids) for ids in (own_ids, ids_below)):
            return False
        elif not any(map(is_number, cells)):
            # A first row of labels whose node is not in the graph would be left out anyway.
            if self._role.key == "labels" or not cells[0]:
                return True
            if self._role.key == "attributes" and (verdict := self._judge_words(at)) is not None:
                return verdict
        elif all(map(is_number, cells[self._role.id_cells :])) and self._role.id_cells == 2:
            return False
        raise self._doubt(at)

    def _are_numbers(self, cells: list[str]) -> bool:
        """A node table has gaps, but a word among an edge list's numbers is an id."""
        is_strict = self._role.key == "edges" and not all(map(is_number, filter(None, cells)))
        return mostly(is_number, cells) and not is_strict

    def _judge_words(self, at: int) -> bool | None:
        """Whether a row of words above categories is a header, or None if nothing tells."""
        cells, columns = self._rows[at].cells, list(zip(*self._below(at), strict=True))
        if any(cell and cell in column for cell, column in zip(cells, columns, strict=False)):
            return False
        # Where the categories below repeat, those of a real row would most likely be among them.
        repeats = any(len(set(column)) <= len(column) / 2 for column in columns if any(column))
        return repeats or mostly(_has_digit, self._ids(at)[1]) or None

    def _commented_header(self, records: list[Record]) -> Record | None:
        above = [record for record in records if record.comment and record.line < self.body[0].line]
        if self._role.header is False or not above:
            return None
        last = above[-1]
        # `#Nodes 4039` is a count, and no header.
        is_words = self._is_named(last.cells) and not any(map(is_number, last.cells))
        return last if self._fits(last) and is_words else None

    def _doubt(self, at: int) -> UserError:
        return header_doubt(self._path, self._rows[at], self._role)


def _has_digit(cell: str) -> bool:
    return any(character.isdigit() for character in cell)

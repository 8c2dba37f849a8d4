"""Whether a row at the top of a text table names its columns."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.delimited.records import Record
from bigs2v.tables.numbers import is_number, mostly


@dataclass
class Role:
    """What a table is for."""

    key: str
    """edges, attributes or labels."""
    header: bool | None
    in_graph: Callable[[str], bool] = lambda cell: False
    earlier: Mapping[str, Any] | None = None
    """The `names`, `width` and `decimal` of the table that this one continues, if any."""
    is_part: bool = False
    """Whether that table is the first part of this one."""
    skip: int | None = None
    """How many lines the user leaves out."""
    columns: Set[str] = frozenset()
    """The names that the user gave, so that a row with them all is the header."""

    @property
    def id_cells(self) -> int:
        return 2 if self.key == "edges" else 1


class Doubt(UserError):
    """A first row that could be a header or not."""


def doubt(path: Path, row: Record, role: Role) -> Doubt:
    key = f"dataset.{role.key}_header"
    return Doubt(
        f"{path}, line {row.line}: cannot tell whether {', '.join(row.cells[:4])[:80]!r} is a "
        f"header or a row; pass {key}=true or {key}=false"
    )


class Candidate:
    """A row, and those below it filled up to one width. `places` are where ids belong."""

    def __init__(
        self, path: Path, row: Record, below: list[list[str]], places: range, role: Role
    ) -> None:
        self._cells, self._below, self._role = row.cells, below, role
        self._is_edges, self._doubt = role.key == "edges", doubt(path, row, role)
        self._ids = [cell for cell in row.cells[places.start : places.stop] if cell]
        self._ids_below = [cells[place] for cells in below for place in places]
        self._recurs = any(cell in self._ids_below or role.in_graph(cell) for cell in self._ids)
        # A number, or `user7` above `user12`.
        shapes = {_shape(cell) for cell in self._ids_below if _has_digit(cell)}
        self._resembles_ids = any(is_number(cell) or _shape(cell) in shapes for cell in self._ids)
        self.holds_ids = self._recurs or self._resembles_ids

    def is_named(self) -> bool:
        """Whether it has the words that headers have."""
        if self._resembles_ids or not has_known_names(self._cells, self._role):
            return False
        if self._recurs and all(map(names.is_known, self._ids)):
            raise self._doubt
        return not self._recurs

    def is_numbered(self, is_spaced: bool, is_first_line: bool) -> bool:
        """pandas heads unnamed columns 0, 1, 2…, after an empty cell for the row names."""
        cells = self._cells
        if self._is_edges and len(cells) > 2 and not cells[0] and len(self._ids) == 1:
            is_matrix = cells[1:4] == [row[0] for row in self._below[:3]]
            return is_matrix or cells[1] == "0" or not any(map(is_number, cells))
        counting = [str(number) for number in range(len(cells))]
        if cells != counting:
            return len(cells) > 2 and cells[1:] == counting[:-1] and not self.holds_ids
        if not any(map(is_number, self._ids_below)):
            return bool(self._below)
        if len(cells) > 3 or (is_first_line and not self._starts_sorted_rows(is_spaced)):
            raise self._doubt
        return False

    def _starts_sorted_rows(self, is_spaced: bool) -> bool:
        """Whether `0 1` is what a file of nodes numbered from 0 would start with."""
        following = self._ids_below[0]
        if not self._is_edges:
            return following == "1" and "0" not in self._ids_below and self._recurs
        # If the edge is listed again, either reading gives the same graph.
        is_listed = ["0", "1"] in self._below or ["1", "0"] in self._below
        return is_listed or (is_spaced and following in ("0", "1") and "0" in self._ids_below)

    def check_like_edges(self) -> None:
        """Numbers above words, or words above numbers, make an odd edge."""
        if not (self._is_edges and self._below):
            return
        if all(map(is_number, self._ids)) and not any(map(is_number, self._ids_below)):
            raise self._doubt
        if self._is_words() and max(self._above_numbers(), default=0) >= 2:
            raise self._doubt

    def is_header(self) -> bool:
        """For a row with neither known words nor ids."""
        ids, below = self._ids, self._below
        if above_numbers := self._above_numbers():
            # With a second row of words, either could be the header.
            if self._is_words() and is_number(below[0][above_numbers[0]] or "0"):
                return True
        elif below and len(ids) == 2 and names.are_paired(*ids) and not ids[0][0].isdigit():
            pass  # airport1 and airport2, above ids of another shape.
        elif not below or (mostly(_has_digit, ids) and mostly(_has_digit, self._ids_below)):
            return False
        elif self._is_words():
            # A first row of labels whose node is not in the graph would be left out anyway.
            if self._role.key == "labels" or not self._cells[0]:
                return True
            if self._role.key == "attributes":
                return self._heads_categories()
        elif self._is_edges and all(map(is_number, self._cells[2:])):
            return False
        raise self._doubt

    def _is_words(self) -> bool:
        return not any(map(is_number, self._cells))

    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(self._cells, *self._below, strict=False))

    def _above_numbers(self) -> list[int]:
        """A node table has gaps, but a word among an edge list's numbers is an id."""
        return [
            place
            for place, (cell, *cells) in enumerate(self._columns())
            if cell and not is_number(cell) and mostly(is_number, cells)
            if not self._is_edges or all(map(is_number, filter(None, cells)))
        ]

    def _heads_categories(self) -> bool:
        columns = self._columns()
        if any(cell and cell in cells for cell, *cells in columns):
            return False
        # Where the categories below repeat, those of a real row would most likely be among them.
        repeats = any(len(set(cells)) <= len(cells) / 2 for _, *cells in columns if any(cells))
        if repeats or mostly(_has_digit, self._ids_below):
            return True
        raise self._doubt


def has_known_names(cells: list[str], role: Role) -> bool:
    return sum(map(names.is_known, cells)) >= role.id_cells


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None

"""A table of any format, read in blocks of rows whose cells become ids or numbers."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.errors import UserError
from bigs2v.readers.header import NUMBER

BOOLEANS = {"false": "0", "true": "1"}
NAMES_IN_A_MESSAGE = 8


class Rows(NamedTuple):
    columns: list[pa.Array]
    lines: np.ndarray
    """Where each row is in its file, from 1."""


@dataclass
class Table:
    path: Path
    names: list[str] | None
    """None without a header."""
    sample: list[list[str]]
    """The first cells of each column, as text."""
    blocks: Callable[[Collection[int]], Iterator[Rows]]
    """Takes the columns that will be read as numbers, which a format may parse on the way."""
    unit: str = "line"
    decimal: str | None = None
    """The decimal mark, if a key or the contents settle it."""
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> range:
        return range(len(self.sample))

    def name(self, column: int) -> str:
        """What a key would call the column."""
        return (self.names[column] if self.names else "") or str(column + 1)

    def listed(self, columns: list[int] | range) -> str:
        shown = ", ".join(self.name(column) for column in columns[:NAMES_IN_A_MESSAGE])
        more = len(columns) - NAMES_IN_A_MESSAGE
        return f"{shown} and {more:,} more" if more > 0 else shown

    def named(self, test: Callable[[str], bool]) -> list[int]:
        return [column for column, name in enumerate(self.names or []) if test(name)]

    def find(self, name: str) -> list[int]:
        """The columns with this name, or else the one with this number."""
        found = self.named(name.__eq__) or self.named(lambda own: own.lower() == name.lower())
        if not found and name.isdecimal() and int(name) - 1 in self.columns:
            return [int(name) - 1]
        return found

    def column(self, name: str, key: str) -> int:
        found = self.find(name)
        if len(found) != 1:
            raise UserError(
                f"dataset.{key}: {self.path} has {len(found) or 'no'} columns called {name!r}; "
                f"its columns are {self.listed(self.columns)}"
            )
        return found[0]

    def error(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.path}, {self.unit} {line}: {problem}")

    def texts(self, rows: Rows, column: int) -> pa.Array:
        """A column as text, with "" for an empty cell."""
        cells = rows.columns[column]
        try:
            # pandas turns whole numbers into floats when one is missing.
            cells = cells.cast(pa.int64()) if pa.types.is_floating(cells.type) else cells
            return cells.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            raise UserError(
                f"{self.path}: column {self.name(column)} holds {cells.type} values, "
                "where text or whole numbers belong"
            ) from None

    def ids(self, rows: Rows, column: int) -> pa.DictionaryArray:
        encoded = self.texts(rows, column).dictionary_encode()
        # No id is empty or has a line break, and `7 # note` is a number with a comment.
        suspect = pc.match_substring_regex(encoded.dictionary, r"^$|\n|^\d+\s+#")
        if pc.any(suspect).as_py():
            at = pc.index(suspect.take(encoded.indices), True).as_py()
            found = encoded[at].as_py()
            problem = f"holds {found[:40]!r}, which is not an id" if found else "has no id"
            raise self.error(rows.lines[at], f"column {self.name(column)} {problem}")
        return encoded

    def numbers(self, rows: Rows, column: int) -> np.ndarray:
        """A column as finite float64, with NaN for an empty cell."""
        cells = rows.columns[column]
        try:
            # Text with a decimal comma must not pass here: its 1.000 is a thousand.
            values = None if self.decimal == "," else cells.cast(pa.float64(), safe=False)
        except pa.ArrowException:
            values = None
        if values is None:
            values = self._parse_numbers(rows, column)
        numbers = values.to_numpy(zero_copy_only=False)
        if not np.isfinite(numbers).all():
            self.require(rows, column, pc.is_finite(values), "is not a finite number")
        return numbers

    def _parse_numbers(self, rows: Rows, column: int) -> pa.Array:
        cells = pc.replace_substring(pc.utf8_lower(self.texts(rows, column)), "−", "-")
        for word, digit in BOOLEANS.items():
            cells = pc.if_else(pc.equal(cells, word), digit, cells)
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        mark, other = (",", ".") if self.decimal == "," else (".", ",")
        gap = rf"[\p{{Zs}}'’{other if self.decimal else ''}]"
        grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d?\d?({gap}\d\d\d)+([{mark}]|$)")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, gap, ""), cells)
        self.require(
            rows,
            column,
            pc.invert(pc.match_substring_regex(cells, rf"^[-+]?\d+[{other}]\d+$")),
            f"does not fit the decimal mark {mark!r}"
            if self.decimal
            else "can be read in two ways; pass dataset.decimal=point or dataset.decimal=comma",
        )
        cells = pc.replace_substring(cells, mark, ".")
        is_number = pc.match_substring_regex(cells, f"^{NUMBER}$")
        self.require(rows, column, is_number, "is not a finite number")
        return pc.utf8_ltrim(cells, "+").cast(pa.float64())

    def require(self, rows: Rows, column: int, holds: pa.Array | np.ndarray, problem: str) -> None:
        """Name the first cell of a column for which `holds` is false."""
        at = pc.index(pa.array(holds), False).as_py()
        if at >= 0:
            cell = rows.columns[column][at].as_py()
            shown = repr(str(cell)[:40]) if cell not in ("", None) else "the empty cell"
            raise self.error(rows.lines[at], f"{shown} in column {self.name(column)} {problem}")

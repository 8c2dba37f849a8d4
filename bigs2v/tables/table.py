"""A table of any format, read in blocks of rows whose cells become ids or numbers."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.texts import buffers_of
from bigs2v.support.errors import UserError
from bigs2v.tables.failures import NoRows
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import MAX_ID_BYTES, check_columns
from bigs2v.tables.numbers import DECIMAL_QUESTION, NUMBER, is_number, plainly, proves

NAMES_IN_A_MESSAGE = 8
TITLES, COMMENTS, HEADERS = "above the table", "comments", "repeated headers"


class Rows(NamedTuple):
    columns: list[pa.Array]
    lines: np.ndarray
    """Where each row is in its file, from 1."""
    path: str
    left_out: Mapping[str, int] = {}
    """The lines of the block that gave no row, by reason."""

    def take(self, places: np.ndarray) -> "Rows":
        return Rows([column.take(places) for column in self.columns], self.lines[places], self.path)


class Table(ABC):
    unit = "line"
    first_line = 1
    is_all_sampled = False
    has_lone_ids = False
    """Whether a row with an empty second cell only names a node."""
    is_directed: bool | None = None
    """What the format says of its edges."""

    def __init__(self, source: Input, names: list[str] | None, sample: list[list[str]]) -> None:
        check_columns(len(sample), source)
        self.path, self.work = source.name, source.work
        self.names = names
        """None without a header."""
        self.typed_names: list[str] = []
        """The header as written, if types such as `:int` were taken off its names."""
        self.sample = sample
        """The first cells of each column, as text."""
        self.decimal: str | None = None
        """The decimal mark, if a key or the columns of numbers settle it."""
        self.usual_decimal: str | None = None
        """That of the table which this one continues, or `?` where semicolons hint at a comma."""
        self.declared: dict[int, str] = {}
        """Column types that the format itself records."""
        self.key_columns: Collection[int] = ()
        """Those read only by `id_keys`, which a format may parse as integers on the way."""
        self.notes: list[str] = []
        """Complete once `map` has run."""
        self.comments: list[str] = []
        """Those among the first lines."""
        self.left_out = Counter[str]()
        """Lines that come before any block."""
        self._folders: dict[str, list[str]] = {}
        self._own_width = len(sample)

    def add_folder_columns(self, source: Input) -> None:
        """Hive, Spark and pandas move a column's values into folder names, such as `day=3`."""
        keys = [key for key in next(iter(source.partitions), {}) if key not in (self.names or ())]
        if keys:
            values = [[own[key] for key in keys] for own in source.partitions]
            self._folders = dict(zip(map(str, source.parts), values, strict=True))
            rows = range(len(self.sample[0]))
            for own in zip(*values, strict=True):
                # A short sample must show words, if there are any.
                cells = sorted(set(own), key=lambda cell: (not cell, is_number(cell), cell))
                self.sample.append([cells[row % len(cells)] for row in rows])
            self.names = self.names and self.names + keys

    @abstractmethod
    def _pieces(self) -> AbstractContextManager[Sequence[Any]]:
        """The input in order, as the places of pieces that a task can read alone."""

    @abstractmethod
    def _read(self, piece: Any, numeric: Collection[int]) -> Iterator[Rows]: ...

    def map[Result](
        self, function: Callable[[Rows], Result], numeric: Collection[int] = ()
    ) -> list[Result]:
        """A task for each block of rows. A format may parse the `numeric` columns on the way."""
        self.decimal = self.decimal or self._decimal_mark(numeric)
        task = partial(self._apply, function, numeric)
        with self._pieces() as pieces:
            found = self.work.map(task, pieces, f"Reading {Path(self.path).name}")
        if not any(results for results, _ in found):
            raise NoRows(f"{self.path} has a header but no rows")
        counts, name = sum((Counter(own) for _, own in found), self.left_out), Path(self.path).name
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
        note = f"lines of {name} left out: {counts.total():,} ({reasons})"
        if counts and note not in self.notes:
            self.notes.append(note)
        return [result for results, _ in found for result in results]

    def _apply[Result](
        self, function: Callable[[Rows], Result], numeric: Collection[int], piece: Any
    ) -> tuple[list[Result], Mapping[str, int]]:
        results, left_out = [], Counter[str]()
        for rows in self._read(piece, [column for column in numeric if column < self._own_width]):
            left_out.update(rows.left_out)
            if count := len(rows.lines):
                more = [pa.repeat(value, count) for value in self._folders.get(rows.path, ())]
                results.append(function(rows._replace(columns=rows.columns + more)))
        return results, left_out

    @property
    def columns(self) -> range:
        return range(len(self.sample))

    def outline(self) -> dict[str, Any]:
        """What helps to read a further file of the same table."""
        names = self.typed_names or self.names
        return {"names": names, "width": len(self.sample), "decimal": self.decimal}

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
        """The columns with this name, or else the one with this number; -1 is the last."""
        found = self.named(name.__eq__) or self.named(lambda own: own.lower() == name.lower())
        found = found or [column for column, own in enumerate(self.typed_names) if own == name]
        if not found and name.isdecimal() and int(name) - 1 in self.columns:
            return [int(name) - 1]
        return [self.columns[-1]] if name == "-1" and not found else found

    def column(self, name: str, key: str) -> int:
        found = self.find(name)
        if len(found) != 1:
            raise UserError(
                f"dataset.{key}: {self.path} has {len(found) or 'no'} columns called {name!r}; "
                f"its columns are {self.listed(self.columns)}"
            )
        return found[0]

    def error(self, rows: Rows, at: int, problem: str) -> UserError:
        return UserError(f"{rows.path}, {self.unit} {rows.lines[at]}: {problem}")

    def texts(self, rows: Rows, column: int) -> pa.Array:
        """A column as text, with "" for an empty cell."""
        cells = rows.columns[column]
        try:
            # pandas turns whole numbers into floats when one is missing.
            cells = cells.cast(pa.int64()) if pa.types.is_floating(cells.type) else cells
            return cells.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            raise UserError(
                f"{rows.path}: column {self.name(column)} holds {cells.type} values, "
                "where text or whole numbers belong"
            ) from None

    def id_keys(self, rows: Rows, column: int) -> pa.Array:
        """The ids for `scatter`, which takes integers as they are."""
        cells = rows.columns[column]
        is_whole = pa.types.is_integer(cells.type) and not cells.null_count
        return cells if is_whole else self.ids(rows, column)

    def ids(self, rows: Rows, column: int) -> pa.Array:
        ids = self.texts(rows, column)
        offsets, utf8 = buffers_of(ids)
        lengths = np.diff(offsets)
        for at in np.flatnonzero((lengths == 0) | (lengths > MAX_ID_BYTES))[:1]:
            problem = f"has an id of over {MAX_ID_BYTES:,} bytes" if lengths[at] else "has no id"
            raise self.error(rows, at, f"column {self.name(column)} {problem}")
        # No id has a line break, and `7 # note` is a number with a comment.
        if utf8.min(initial=255) <= ord("#"):
            at = pc.index(pc.match_substring_regex(ids, r"\n|^\d+\s+#"), True).as_py()
            if at >= 0:
                problem = f"holds {ids[at].as_py()[:40]!r}, which is not an id"
                raise self.error(rows, at, f"column {self.name(column)} {problem}")
        return ids

    def numbers(
        self, rows: Rows, column: int, advice: str = "", mark: str | None = None
    ) -> np.ndarray:
        """A column as float64, with NaN for a gap. `advice` ends the message on other text."""
        cells, mark = rows.columns[column], mark or self.decimal
        try:
            # Text with a decimal comma must not pass here: its 1.000 is a thousand.
            is_plain = mark != "," or cells.type not in (pa.string(), pa.large_string())
            values = cells.cast(pa.float64(), safe=False) if is_plain else None
        except pa.ArrowException:
            values = None
        if values is None:
            cells, other = plainly(self.texts(rows, column), mark), "." if mark == "," else ","
            unfit = rf"^[-+]?\d+(([{other}]\d+)+|(\.\d\d\d){{2,}})$"
            fits = pc.invert(pc.match_substring_regex(cells, unfit))
            problem = f"does not fit the decimal mark {mark!r}" if mark else DECIMAL_QUESTION
            self.require(rows, column, fits, problem + advice)
            cells = pc.replace_substring(cells, mark or ".", ".")
            is_number = pc.match_substring_regex(cells, f"^{NUMBER}$")
            self.require(rows, column, is_number, f"is not a finite number{advice}")
            values = pc.utf8_ltrim(cells, "+").cast(pa.float64())
        numbers = values.to_numpy(zero_copy_only=False)
        if (infinite := np.isinf(numbers)).any():
            self.require(rows, column, ~infinite, "is not a finite number")
        return numbers

    def _decimal_mark(self, columns: Collection[int]) -> str | None:
        """Only the columns that are read as numbers have a say."""
        if any(proves(".", self.sample[column]) for column in columns):
            return "."
        unproven = [column for column in columns if not proves(",", self.sample[column])]
        mark = "," if len(unproven) < len(columns) else self.usual_decimal
        # The `1,2` that proves a comma may be a list, so it cannot make 1.250 a thousand elsewhere.
        for column in unproven if mark in (",", "?") and self.usual_decimal != "," else ():
            for cell in filter(re.compile(r"[-+−]?\d+\.\d{3}").fullmatch, self.sample[column]):
                raise UserError(
                    f"{self.path}: {cell!r} in column {self.name(column)} {DECIMAL_QUESTION}"
                )
        return None if mark == "?" else mark

    def require(self, rows: Rows, column: int, holds: pa.Array | np.ndarray, problem: str) -> None:
        """Name the first cell of a column for which `holds` is false."""
        at = pc.index(pa.array(holds), False).as_py()
        if at >= 0:
            cell = rows.columns[column][at].as_py()
            shown = repr(str(cell)[:40]) if cell not in ("", None) else "the empty cell"
            raise self.error(rows, at, f"{shown} in column {self.name(column)} {problem}")

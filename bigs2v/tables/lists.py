"""Cells that hold a list: of names, such as genres, or of numbers that make a vector."""

import ast
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.support.errors import UserError
from bigs2v.tables.numbers import NUMBER, ONE_NUMBER, is_number, mostly
from bigs2v.tables.table import Rows, Table

BRACKETED = r"(?s)^(\[.*\]|\{.*\}|\(('.*'|[-+\d.e]+(, [-+\d.e]+)+),?\))$"
# How NumPy, PyTorch and R print a list or an item: `np.float64(0.5)`, `tensor([1.], device='cpu')`.
PRINTED = (
    (r",\s*(dtype|device|requires_grad|grad_fn)=[^,)]*", ""),
    (r"\b(?:np\.\w+|Decimal)\(('[^']*'|[^()\[]*)\)", r"\1"),
    (r"(?s)^(?:np\.)?(?:array|tensor)\((\[.*\])\)$", r"\1"),
    (r"(?s)^c\((.*)\)$", r"[\1]"),
)
NOT_NAMES = ("True", "False", "nan", "None", "null", "inf", "-inf", "...")
SEPARATOR = r"\s*[,;|]\s*"
# Several numbers, which are not one with a decimal comma or in groups of thousands.
BARE_NUMBERS = rf"(?!{ONE_NUMBER}$){NUMBER}([,;|\s]\s*{NUMBER})+"


class Items(NamedTuple):
    owners: np.ndarray
    """The row of each item."""
    texts: pa.Array


def holds_bracketed_lists(cells: list[str]) -> bool:
    plain = _unwrapped(pa.array(cells, pa.string())).to_pylist()
    return mostly(re.compile(BRACKETED).fullmatch, plain)


def holds_lists(cells: list[str]) -> bool:
    if holds_bracketed_lists(cells) or mostly(re.compile(BARE_NUMBERS).fullmatch, cells):
        return True
    distinct = set(cells)
    for parts in (re.split(SEPARATOR, cell) for cell in distinct):
        # `Action, Comedy` is a list beside `Action` and `Comedy`, unlike `Paris, France`.
        if len(parts) > 1 and distinct.issuperset(parts) and not any(map(is_number, parts)):
            return True
    # In a sentence, a bar has spaces around it.
    return any(re.search(r"\S\|\S", cell) for cell in cells) and mostly(_is_short_list, cells)


def _is_short_list(cell: str) -> bool:
    return all(len(item.split()) < 4 for item in cell.split("|"))


def sample_items(table: Table, column: int) -> list[list[str]]:
    """The lists in the sample that are not empty."""
    cells = pa.array(table.sample[column], pa.string())
    lists = (list(filter(None, items)) for items in _split(cells).to_pylist())
    return [items for items in lists if items]


def list_type(table: Table, column: int) -> str:
    """`list` or `vector`."""
    lists = sample_items(table, column)
    items = [item for items in lists for item in items]
    if not items or not mostly(lambda item: is_number(item) or item in NOT_NAMES, items):
        return "list"
    if not all(item.isdecimal() for item in items):
        return "vector"
    if len(lists[0]) == 1 or len({len(items) for items in lists}) > 1:
        return "list"
    if any(len(set(items)) < len(items) for items in lists):
        return "vector"
    name = table.name(column)
    raise UserError(
        f"{table.path}: every list in column {name} has {len(lists[0])} whole numbers, which "
        f"could name attributes or be their values; pass dataset.column_types=[{name}:list] "
        f"or dataset.column_types=[{name}:vector]"
    )


def records_error(table: Table, column: int) -> UserError:
    return UserError(
        f"{table.path}: column {table.name(column)} holds records or lists of lists; give each "
        f"field a column of its own, or pass dataset.ignore_columns=[{table.name(column)}]"
    )


def items_of(table: Table, rows: Rows, column: int, keep_numbers: bool = False) -> Items:
    cells = rows.columns[column]
    if table.declared.get(column) == "records":
        raise records_error(table, column)
    if not pa.types.is_nested(cells.type):
        cells = _split(table.texts(rows, column))
    lengths, items = pc.list_value_length(cells).fill_null(0).to_numpy(), cells.flatten()
    owners = np.repeat(np.arange(len(cells)), lengths)
    if keep_numbers and items.type != pa.string():
        return Items(owners, items)
    items = pc.utf8_trim_whitespace(table.texts(_as_rows(rows, column, owners, items), column))
    filled = np.flatnonzero(pc.binary_length(items))
    return Items(owners[filled], items.take(filled))


def vectors_of(table: Table, rows: Rows, column: int, width: int) -> np.ndarray:
    """A row of float64 for each cell, with NaN for an empty one."""
    owners, items = items_of(table, rows, column, keep_numbers=True)
    lengths = np.bincount(owners, minlength=len(rows.lines))
    table.require(rows, column, np.isin(lengths, (0, width)), f"is not a list of {width} numbers")
    vectors = np.full((len(lengths), width), np.nan)
    numbers = table.numbers(_as_rows(rows, column, owners, items), column, mark=".")
    vectors[lengths > 0] = numbers.reshape(-1, width)
    return vectors


def _as_rows(rows: Rows, column: int, owners: np.ndarray, items: pa.Array) -> Rows:
    """One row an item, so that a bad item is reported with its line."""
    return Rows([items] * (column + 1), rows.lines[owners], rows.path)


def _unwrapped(cells: pa.Array) -> pa.Array:
    for pattern, plain in PRINTED if pc.any(pc.match_substring(cells, "(")).as_py() else ():
        cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells


def _split(cells: pa.Array) -> pa.Array:
    """`[1, 2]`, `[1 2]`, `a|b` and `['a', 'b']` as lists of text."""
    cells = _unwrapped(cells)
    bracketed = pc.match_substring_regex(cells, BRACKETED)
    bare = pc.if_else(
        bracketed, pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(cells, 1, -1)), cells
    )
    only_numbers = pc.match_substring_regex(bare, r"^([-+\d.\s]|[\d.][eE]|nan|inf|True|False)+$")
    bare = pc.if_else(only_numbers, pc.replace_substring_regex(bare, r"\s+", ","), bare)
    lists = pc.split_pattern_regex(bare, SEPARATOR)
    quoted = np.flatnonzero(pc.and_(bracketed, pc.match_substring_regex(cells, "['\"]")))
    if not len(quoted):
        return lists
    found = lists.to_pylist()
    for at in quoted:
        try:
            # NumPy prints no commas, and Python would join the strings.
            items = ast.literal_eval(re.sub(r"(?<=[^\s,\[]')\s+(?=')", ",", cells[at].as_py()))
            items = [items] if isinstance(items, str) else items
            found[at] = [str(item) for item in items if item is not None]
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue  # The quote is an apostrophe, as in [rock'n'roll, pop].
    return pa.array(found, lists.type)

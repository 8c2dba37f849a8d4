"""Deciding what each column of an attribute table holds."""

import re
from collections.abc import Collection, Mapping

from bigs2v.readers.attributes.schema import CATEGORY_OR_IDENTIFIER
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.header import is_number, mostly
from bigs2v.tables.lists import holds_lists, list_type
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import BOOLEANS, GAPS, Table

DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d{4}-\d\d"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d\d(\d\d)?|[^\W\d]{3,9}\.? \d\d?, \d{4})([T ]\d\d?:\d\d.*)?"
    r"|\d\d?:\d\d(:\d\d)?"
)
# With a currency or a unit it is still meant as a number, and must not become a category.
AMOUNT = re.compile(
    r"\(?[-+−$€£¥\s]*[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?([%$€£\s]*| [a-z]{1,2})\)?|[-+]?inf(inity)?"
)
WORDS_IN_A_SENTENCE = 4
# With fewer cells, all values differing says nothing.
CELLS_TO_JUDGE_VARIETY = 20


def chosen_types(table: Table, options: DatasetOptions) -> dict[int, str]:
    """The types that dataset.ignore_columns and dataset.column_types give to this table."""
    stated = options.stated_types()
    return {column: kind for name, kind in stated.items() for column in table.find(name)}


def column_types(table: Table, columns: Collection[int], stated: dict[int, str]) -> dict[int, str]:
    """For each column, one of USED_TYPES or the reason to leave it out."""
    labels = table.named(names.is_label)
    if not table.named(lambda name: name.lower() == "x"):
        labels += table.named(lambda name: name.lower() == "y")
    settled = {
        **table.declared,
        **dict.fromkeys(table.named(names.is_identifier), "identifier"),
        **dict.fromkeys(table.named(names.is_unnamed), "identifier"),
        **dict.fromkeys(table.named(names.is_time), "date"),
        **dict.fromkeys(labels, "label"),
    }
    # A JSON object's values have no name, and are no row numbers.
    if len(table.columns) == 2 and table.names and not table.names[1]:
        settled.pop(1)
    settled |= stated
    types = {column: settled.get(column) or _inferred(table, column) for column in columns}
    _check_last_column(table, types, stated)
    guessed = [c for c, kind in types.items() if kind == "category" and c not in settled]
    return types | dict.fromkeys(guessed, CATEGORY_OR_IDENTIFIER)


def _inferred(table: Table, column: int) -> str:
    cells = [cell for cell in table.sample[column] if cell.lower() not in GAPS]
    distinct = list(dict.fromkeys(cells))
    if all(cell.lower() in BOOLEANS for cell in distinct):
        return "number"
    if mostly(DATE.fullmatch, cells):
        return "date"
    if all(map(is_number, distinct)):
        # Postcodes and the like: no measurement is written 007.
        is_code = all(map(str.isdecimal, distinct)) and any(re.match(r"0\d", c) for c in distinct)
        return "category" if is_code else "number"
    if holds_lists(cells):
        return list_type(table, column)
    if mostly(lambda cell: AMOUNT.fullmatch(cell.lower()) or cell.lower() in BOOLEANS, cells):
        return "number"
    if sum(AMOUNT.fullmatch(cell) is not None for cell in cells) * 2 == len(cells):
        return "number"  # On a tie, the error on the first word asks.
    mean_words = sum(len(cell.split()) for cell in distinct) / len(distinct)
    is_varied = len(cells) >= CELLS_TO_JUDGE_VARIETY and len(distinct) > len(cells) / 2
    return "text" if mean_words >= (1.5 if is_varied else WORDS_IN_A_SENTENCE) else "category"


def _check_last_column(table: Table, types: Mapping[int, str], stated: Mapping[int, str]) -> None:
    """Published tables without a header end with the class, which must not become an attribute."""
    *others, last = types
    if table.names or last in stated or types[last] != "category" or "label" in types.values():
        return
    if len(others) > 1 and all(types[column] == "number" for column in others):
        raise UserError(
            f"{table.path}: the last column ({table.sample[last][0]!r}, …) could be the class; "
            f"pass dataset.label_column={last + 1}, or dataset.column_types=[{last + 1}:category] "
            "to make it an attribute"
        )


def column_names(
    table: Table, id_column: int, known: Collection[str], by_position: bool
) -> dict[int, str]:
    """What attributes are named after. Without a header, the columns but the ids count from 0."""
    others = [column for column in table.columns if column != id_column]
    if table.names is None or by_position:
        return {column: str(place) for place, column in enumerate(others)}
    respelled = {name.casefold(): name for name in set(known) - set(table.names)}
    own = {column: table.names[column] for column in others}
    return {c: n if n in known else respelled.pop(n.casefold(), n) for c, n in own.items()}

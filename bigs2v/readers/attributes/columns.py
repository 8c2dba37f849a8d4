"""Deciding what each column of an attribute table holds."""

import re
from collections.abc import Collection, Mapping

from bigs2v.readers.attributes.schema import CATEGORY_OR_IDENTIFIER
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.lists import holds_lists, list_type, records_error
from bigs2v.tables.numbers import BOOLEANS, GAPS, WRAPPED, is_number, mostly
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table

DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d{4}-\d\d"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d\d(\d\d)?|[^\W\d]{3,9}\.? \d\d?, \d{4})([T ]\d\d?:\d\d.*)?"
    r"|\d\d?:\d\d(:\d\d)?"
)
# With a currency or a unit it is still meant as a number, and must not become a category.
AMOUNT = re.compile(
    r"\(?[-+−$€£¥\s]*[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?([%$€£\s]*| [a-z]{1,2})\)?|[-+]?inf(inity)?"
    r"|([a-z]{1,3} |\W)?[\d.,'’\s]*\d[.,]\d+ ?\D{0,4}|\d+-|\d+(_\d{3})+|-?\d\.\d+d[-+]\d+"
)
FRACTION = re.compile(r"(?<![\d.])\d+\.\d+(?![\d.])")
# {'a': 1}, [[1, 2], [3, 4]] and Spark's (5,[0],[1.0]) are no flat lists. 0,5;1,5 has two readings.
RECORD = re.compile(
    r"""(?s)\[?\{\s*(["'][^"']*["']|\d+)\s*:.*|\[\s*[\[(].*[\])]\s*\]|\(\d+,\[.*\]\)"""
)
DECIMAL_COMMAS = re.compile(r"[\[{(]?(-?\d+(,\d+)?[;|\s]\s*)+-?\d+,\d+[-\d,;|\s]*[\]})]?")
SPLITS = re.compile(
    r"((is|in|mask)[ _]?)?(train|val|valid|validation|dev|test)(ing)?([ _]?(mask|set|idx)\w*)?"
)
FLAGS = {*BOOLEANS, "0", "1", "0.0", "1.0"}
CODES = {"zip", "zipcode", "postcode", "postal", "fips"}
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
        **{column: "date" for column, kind in table.declared.items() if kind == "date"},
        **{column: "split" for column in columns if is_split(table, column)},
        **dict.fromkeys(table.named(names.is_identifier), "identifier"),
        **dict.fromkeys(table.named(names.is_unnamed), "identifier"),
        **dict.fromkeys(table.named(names.is_time), "date"),
        **dict.fromkeys(labels, "label"),
    }
    # A JSON object's values have no name, and are no row numbers.
    if table.unit == "entry" and table.names and not table.names[1]:
        settled.pop(1)
    settled |= stated
    types = {column: settled.get(column) or _type_of(table, column) for column in columns}
    _check_last_column(table, types, stated)
    settled |= {column: kind for column, kind in table.declared.items() if kind == "category"}
    guessed = [c for c, kind in types.items() if kind == "category" and c not in settled]
    return types | dict.fromkeys(guessed, CATEGORY_OR_IDENTIFIER)


def is_split(table: Table, column: int) -> bool:
    """Whether it says which nodes to train or test on: `train_mask`, or cells such as `train`."""
    name = table.name(column).lower()
    cells = {cell.lower() for cell in set(table.sample[column])} - set(GAPS)
    if SPLITS.fullmatch(name):
        return "mask" in name or cells <= FLAGS
    is_named = re.fullmatch(r"(split|fold)_?\d*", name) is not None
    return (is_named and all(map(is_number, cells))) or (
        not cells.isdisjoint(("train", "training", "test")) and all(map(SPLITS.fullmatch, cells))
    )


def _type_of(table: Table, column: int) -> str:
    """What the format declares holds, and the first rows tell the rest."""
    declared, name = table.declared.get(column), table.name(column)
    if declared not in (None, "string", "records"):
        return declared
    cells = [cell for cell in table.sample[column] if cell.lower() not in GAPS]
    distinct = list(dict.fromkeys(cells))
    if declared == "records" or mostly(RECORD.fullmatch, distinct):
        raise records_error(table, column)
    if mostly(DECIMAL_COMMAS.fullmatch, distinct) and holds_lists(cells):
        raise _unclear_numbers(table, column, cells)
    kind = _inferred(table, column, cells)
    if kind == "number" and declared == "string":
        are_amounts = mostly(lambda cell: AMOUNT.fullmatch(cell) and not cell.isdecimal(), cells)
        if table.unit == "row" and are_amounts:
            raise UserError(
                f"{table.path}: column {name} holds strings that look like numbers, such as "
                f"{cells[0]!r}; pass dataset.column_types=[{name}:number] or "
                f"dataset.column_types=[{name}:category]"
            )
        return "category"
    if kind in ("category", "text", "list") and mostly(_is_mostly_fractions, cells):
        raise _unclear_numbers(table, column, cells)
    return kind


def _is_mostly_fractions(cell: str) -> bool:
    found = FRACTION.findall(cell)
    return len(found) > 1 and sum(map(len, found)) > len(cell) / 5


def _unclear_numbers(table: Table, column: int, cells: list[str]) -> UserError:
    name = table.name(column)
    return UserError(
        f"{table.path}: column {name} seems to hold several numbers in a cell, such as "
        f"{cells[0][:40]!r}; write them as [0.5, 2], or pass dataset.ignore_columns=[{name}], or "
        f"dataset.column_types=[{name}:text] to count them as words"
    )


def _inferred(table: Table, column: int, cells: list[str]) -> str:
    distinct = list(dict.fromkeys(cells))
    is_code = not CODES.isdisjoint(names.words(table.name(column)))
    if all(cell.lower() in BOOLEANS or re.match(WRAPPED, cell) for cell in distinct):
        return "number"
    if all(map(is_number, distinct)):
        # Postcodes and the like: no measurement is written 007.
        is_code = is_code or any(re.match(r"0\d", cell) for cell in distinct)
        return "category" if is_code and all(map(str.isdecimal, distinct)) else "number"
    if mostly(DATE.fullmatch, cells):
        return "date"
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
    *others, last = types or [0]
    if table.names or len(others) < 2 or last in stated or types[last] != "category":
        return
    if all(types[column] == "number" for column in others):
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
    own |= {c: name for c, name in enumerate(table.typed_names) if name in known and c in own}
    return {c: n if n in known else respelled.pop(n.casefold(), n) for c, n in own.items()}

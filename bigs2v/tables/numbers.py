"""How numbers are written in cells: signs, groups of thousands, decimal marks and gaps."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

BOOLEANS = {"false": "0", "true": "1"}
# How R, Stata, spreadsheets and databases write a missing number.
GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", ".", "..")
# These stand between thousands, whatever the decimal mark.
SPACES = " \u00a0\u202f\u2009'’"
EXPONENT = r"([eE][-+]?\d+)?"
NUMBER = rf"[-+]?(\d+\.?\d*|\.\d+){EXPONENT}"
# How NumPy and PyTorch print one number.
WRAPPED = r"^(?:np\.(?:float|u?int)\d*|tensor)\(([-+\w.]+)(?:, \w+=[^()]*)?\)$"
DECIMAL_QUESTION = "can be read in two ways; pass dataset.decimal=point or dataset.decimal=comma"


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.replace(",", "."), re.ASCII) is not None


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(bool(test(cell)) for cell in filled) > 0.5 * len(filled)


def _grouped(between: str) -> str:
    """In India, the groups before the last have two digits."""
    return rf"[1-9]\d?\d?([{between}]\d\d)*([{between}]\d\d\d)+"


ONE_NUMBER = rf"[-+−]?({_grouped(SPACES + '.,')}|\d+)([.,]\d+)?{EXPONENT}"


def proves(mark: str, cells: list[str]) -> bool:
    """1,5 and 0,125 and 1.000,125 prove a comma, while 1,250 could be thousands."""
    whole = rf"0?|\d{{4,}}|{_grouped(SPACES + ',.'.replace(mark, ''))}"
    proof = re.compile(rf"[-+−]?(({whole})[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})){EXPONENT}")
    return any(proof.fullmatch(cell) for cell in cells if mark in cell)


def plainly(cells: pa.Array, mark: str | None) -> pa.Array:
    """Without groups of thousands, with digits for true and false, and with null for a gap."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "−", "-")
    cells = pc.replace_substring_regex(cells, WRAPPED, r"\1")
    for word, digit in BOOLEANS.items():
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(GAPS)), None, cells)
    between = SPACES + (",.".replace(mark, "") if mark else "")
    grouped = pc.match_substring_regex(cells, rf"^[-+]?{_grouped(between)}([{mark or '.'}]|$)")
    return pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{between}]", ""), cells)

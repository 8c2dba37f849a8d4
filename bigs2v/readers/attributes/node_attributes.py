"""The attributes of one kind of node, as every attribute reader returns them."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.readers.attributes.schema import TableSchema
from bigs2v.readers.graph import find, row_numbers
from bigs2v.readers.matrices import PartedMatrix


@dataclass
class NodeAttributes:
    ids: pa.Array
    """The node of each row."""
    matrix: PartedMatrix
    names: list[str] | None
    """None where the input has only an order."""
    symbolic: np.ndarray
    """Which attributes mark a category or count a word, and so measure nothing."""
    schema: TableSchema
    notes: list[str] = field(default_factory=list)
    spans: dict[str, range] = field(default_factory=dict)
    """The attributes that each column of a wide table gave."""
    gaps: bool = False
    """Whether the matrix has NaN for empty cells."""
    stated: set[str] = field(default_factory=set)
    """The names in dataset.ignore_columns and dataset.column_types that the table has."""


def vocabulary_of(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The attributes for some distinct names in natural order, and the place of each name.

    Numbers from 0 keep their own place, as in the matrix that they were written from.
    """
    names = texts.filter(pc.not_equal(texts, ""))
    if len(names) and names[0].as_py() == "0":
        is_number = pc.match_substring_regex(names, r"^(0|[1-9]\d{0,8})$")
        if pc.all(is_number).as_py() and int(names[-1].as_py()) < 2 * len(names):
            names = row_numbers(int(names[-1].as_py()) + 1)
    return names, find(texts, names)

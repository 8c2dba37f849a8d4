"""Vectors as a text table: a row for each node, with its id and then its numbers."""

import csv
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bigs2v.dataflow.texts import as_texts
from bigs2v.readers.nodes import table_of_nodes

ID_NAME = re.compile(r"(.*[_ .-])?(id|node|name)", re.I)
# What pandas and R write over row numbers.
UNNAMED = re.compile(r"(Unnamed: \d+)?")
LABEL_NAME = re.compile(r"label|class|target|y_true", re.I)
NUMBER = r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)\s*"


def read_vector_table(path: Path, delimiter: str) -> tuple[pa.Table, np.ndarray] | None:
    """None if `delimiter` does not cut the first line."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        first = next(filter(None, csv.reader(file, delimiter=delimiter)), [])
    if len(first) < 2:
        return None
    header = first if _is_header(first) else []
    if labels := list(filter(LABEL_NAME.fullmatch, header[1:])):
        raise ValueError(f"its column {labels[0]} is not part of a vector: remove it")
    named = [place for place, name in enumerate(header) if ID_NAME.fullmatch(name)]
    if len(named) > 1:
        raise ValueError(
            f"{' and '.join(header[p] for p in named)} could each be the ids: keep one"
        )
    id_place = named[0] if named else 0
    unnamed = {place for place, name in enumerate(header) if UNNAMED.fullmatch(name)}
    numbers = [str(place) for place in range(len(first)) if place not in {id_place, *unnamed}]
    table = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(
            column_names=list(map(str, range(len(first)))), skip_rows_after_names=bool(header)
        ),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types={str(id_place): pa.string()} | dict.fromkeys(numbers, pa.float32())
        ),
    )
    ids = as_texts(table[str(id_place)])
    fractions = pc.match_substring_regex(ids, r"^-?\d*\.\d+([eE][-+]?\d+)?$")
    if not named and 0 not in unnamed and 2 * fractions.true_count > len(ids):
        raise ValueError(
            "its first column looks like numbers of the vectors: put the ids in a column headed "
            "id, or save rows in the graph's order as .npy"
        )
    return table_of_nodes(ids), np.column_stack([table[name].to_numpy() for name in numbers])


def _is_header(cells: list[str]) -> bool:
    """It has names, or pandas' 0, 1, 2 for the dimensions."""
    names = [name for name in cells[1:] if not ID_NAME.fullmatch(name)]
    counted = any(names == list(map(str, range(start, start + len(names)))) for start in (0, 1))
    return counted or not all(re.fullmatch(NUMBER, name, re.I) for name in cells[1:])

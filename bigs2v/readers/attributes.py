"""Attribute tables: an id and numbers on each row."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigs2v.errors import UserError
from bigs2v.readers import names
from bigs2v.readers.graph import find
from bigs2v.readers.header import is_number
from bigs2v.readers.labels import LabelTable
from bigs2v.readers.node_table import check_overlap, open_node_table
from bigs2v.readers.options import DatasetOptions
from bigs2v.readers.table import BOOLEANS, Rows, Table

SUM_ROWS = {"total", "total:", "totals", "grand total", "sum"}
FLOAT32_MAX = float(np.finfo(np.float32).max)


class AttributeTable:
    """The distinct ids of a table in its order, and their values."""

    def __init__(
        self, path: Path, options: DatasetOptions, graph_ids: pa.Array, labels: LabelTable | None
    ) -> None:
        table, id_column = open_node_table(path, "attributes", options, graph_ids)
        left_out = _left_out(table, options, labels)
        left_out.pop(id_column, None)
        columns = [column for column in table.columns if column not in left_out]
        columns.remove(id_column)
        if not columns:
            raise UserError(f"{path} has no attribute columns, only {table.listed(table.columns)}")
        self._table, self._empty_cells = table, 0
        self.names = [table.name(column) for column in columns] if table.names else None

        # Ids first: with the wrong id column, complaints about the others would mislead.
        sampled = pa.array(table.sample[id_column]).unique()
        if _text_columns(table, columns):
            check_overlap(table, id_column, sampled, graph_ids)
            text = table.listed(_text_columns(table, columns))
            raise UserError(
                f"{path}: attributes must be numbers, and these columns are not: {text}; encode "
                "them as numbers, or list them in dataset.ignore_columns"
            )
        self._read(id_column, columns)
        check_overlap(table, id_column, self.ids, graph_ids)
        if self.ids[-1].as_py().lower() in SUM_ROWS and find(self.ids[-1:], graph_ids)[0] < 0:
            raise UserError(f"{path} ends with a row of sums, {self.ids[-1]}; remove that row")

        note = f"attribute columns used: {table.listed(columns)}, joined on {table.name(id_column)}"
        self.notes = [*table.notes, note]
        for reason in dict.fromkeys(left_out.values()):
            listed = table.listed([column for column in left_out if left_out[column] == reason])
            self.notes.append(f"attribute columns left out ({reason}): {listed}")
        if self._empty_cells:
            self.notes.append(f"empty attribute cells, read as 0: {self._empty_cells:,}")

    def _read(self, id_column: int, columns: list[int]) -> None:
        table = self._table
        id_blocks, line_blocks, value_blocks = [], [], []
        for rows in table.blocks(columns):
            id_blocks.append(table.ids(rows, id_column).cast(pa.string()))
            line_blocks.append(rows.lines)
            value_blocks.append(self._values(rows, columns))
        lines = np.concatenate(line_blocks)
        values = np.empty((len(lines), len(columns)), np.float32)
        # Letting go of each block as it is copied keeps one copy of the values in memory.
        stop = len(lines)
        while value_blocks:
            block = value_blocks.pop()
            values[stop - len(block) : stop] = block
            stop -= len(block)

        encoded = pa.concat_arrays(id_blocks).dictionary_encode()
        self.ids, codes = encoded.dictionary, encoded.indices.to_numpy()
        first_row = np.unique(codes, return_index=True)[1]
        for row in np.flatnonzero(first_row[codes] != np.arange(len(codes))):
            earlier = first_row[codes[row]]
            if (values[row] != values[earlier]).any():
                raise table.error(
                    lines[row],
                    f"id {encoded[row].as_py()!r} (column {table.name(id_column)}) has other "
                    f"attributes on {table.unit} {lines[earlier]}; give each node one row, "
                    "or name the column of ids with dataset.id_column",
                )
        self.values = values if len(first_row) == len(values) else values[first_row]

    def _values(self, rows: Rows, columns: list[int]) -> np.ndarray:
        values = np.stack([self._table.numbers(rows, column) for column in columns])
        for place in np.flatnonzero((np.abs(values) > FLOAT32_MAX).any(axis=1)):
            fits = ~(np.abs(values[place]) > FLOAT32_MAX)
            self._table.require(rows, columns[place], fits, "is too large for float32")
        empty = np.isnan(values)
        self._empty_cells += int(empty.sum())
        values[empty] = 0
        return values.T.astype(np.float32, order="C")


def _left_out(table: Table, options: DatasetOptions, labels: LabelTable | None) -> dict[int, str]:
    """Columns that are not attributes, each with the reason."""
    label_columns = table.named(names.is_label)
    if not table.named(lambda name: name.lower() == "x"):
        label_columns += table.named(lambda name: name.lower() == "y")
    if labels is not None:
        if labels.table.path.samefile(table.path):
            label_columns.append(labels.label_column)
        elif labels.table.names:
            name = labels.table.names[labels.label_column]
            label_columns += [] if is_number(name) else table.find(name)
    if options.label_column is not None and not options.label_column.isdecimal():
        label_columns += table.find(options.label_column)
    reasons = {
        "identifier": table.named(lambda name: names.is_identifier(name) or names.is_unnamed(name)),
        "date": table.named(names.is_time),
        "ignored": [table.column(name, "ignore_columns") for name in options.ignore_columns],
        "label": label_columns,
    }
    return {column: reason for reason, columns in reasons.items() for column in columns}


def _text_columns(table: Table, columns: list[int]) -> list[int]:
    """Columns without a single number. A stray word among numbers is named with its line."""

    def is_text(cells: list[str]) -> bool:
        filled = (cell for cell in cells if cell)
        return any(cells) and not any(
            is_number(re.sub(r"[\s.,'’−]", "", cell)) or cell.lower() in BOOLEANS for cell in filled
        )

    return [column for column in columns if is_text(table.sample[column])]

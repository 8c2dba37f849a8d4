"""Label tables: one class on each row, and several rows for a node with several."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.errors import UserError
from bigs2v.readers import names
from bigs2v.readers.graph import Graph, find, labels_from_pairs, natural_order
from bigs2v.readers.header import is_number
from bigs2v.readers.node_table import check_overlap, open_node_table
from bigs2v.readers.options import DatasetOptions
from bigs2v.readers.table import Table

MISSING_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-"}


@dataclass
class LabelTable:
    table: Table
    id_column: int
    label_column: int


def open_labels(path: Path, options: DatasetOptions, graph_ids: pa.Array) -> LabelTable:
    table, id_column = open_node_table(path, "labels", options, graph_ids)
    others = [column for column in table.columns if column != id_column]
    # The key may be there only to keep a column of the attribute table out.
    name = options.label_column
    if name is not None and (table.find(name) or len(others) > 1 or not options.attributes):
        found = [table.column(name, "label_column")]
    else:
        unnamed = table.named(names.is_unnamed)
        found = table.named(names.is_label) or [other for other in others if other not in unnamed]
        found = found or others
    if len(found) != 1 or found == [id_column]:
        raise UserError(
            f"{path}: cannot tell which of the columns {table.listed(others)} is the label; "
            "name it with dataset.label_column"
        )
    return LabelTable(table, id_column, found[0])


def add_labels(graph: Graph, labels: LabelTable) -> None:
    table = labels.table
    blocks = [
        (
            table.ids(rows, labels.id_column).cast(pa.string()),
            table.texts(rows, labels.label_column),
        )
        for rows in table.blocks([])
    ]
    ids, values = (pa.concat_arrays(column) for column in zip(*blocks, strict=True))
    check_overlap(table, labels.id_column, ids.unique(), graph.ids)

    nodes = find(ids, graph.ids)
    classes = _classes(table, values.filter(nodes >= 0).unique().to_pylist())
    codes = find(values, classes)
    kept = (nodes >= 0) & (codes >= 0)
    graph.labels = labels_from_pairs(nodes[kept], codes[kept], len(graph.ids), classes.to_pylist())

    note = f"label columns used: {table.listed([labels.id_column, labels.label_column])}"
    if strangers := pc.count_distinct(ids.take(np.flatnonzero(nodes < 0))).as_py():
        note += f"; {strangers:,} ids are not in the graph and were left out"
    graph.notes += [*table.notes, note]


def _classes(table: Table, values: list[str]) -> pa.Array:
    classes = set(values) - {""}
    # Among numbers NA is a gap, but among words it may be North America.
    present = {value for value in classes if value.lower() not in MISSING_NUMBER}
    if all(map(is_number, present)):
        classes = present
    if not classes:
        raise UserError(f"{table.path} has no label for any node of the graph")
    for value in sorted(classes):
        parts = [part.strip() for part in re.split("[|;,]", value)]
        is_list = re.fullmatch(r"\[.*,.*\]|\d+( \d+)+", value)
        if is_list or (len(parts) > 1 and classes.issuperset(parts)):
            raise UserError(
                f"{table.path}: {value[:40]!r} looks like several labels in one cell; "
                "write one row for each label of a node"
            )
    return natural_order(pa.array(classes, pa.string()))

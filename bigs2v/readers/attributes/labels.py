"""Label tables: a class or a list of classes on each row, and any number of rows a node."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.attributes.columns import chosen_types, is_split
from bigs2v.readers.attributes.node_table import check_overlap, open_node_table
from bigs2v.readers.graph import Labels, find, labels_from_pairs, natural_order
from bigs2v.readers.nodes import twin_spellings
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.inputs import Input
from bigs2v.tables.lists import holds_bracketed_lists, items_of, sample_items, vectors_of
from bigs2v.tables.numbers import GAPS, is_number
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Rows, Table

# With more classes than this for each label, a column holds names or measurements.
CLASSES_PER_LABEL = 0.9


@dataclass
class LabelTable:
    source: Input
    table: Table
    id_column: int
    label_column: int
    kind: str
    """category (guessed, unless a key says so), list, or vector for 0 or 1 for each class."""
    is_named: bool
    """Whether dataset.label_column chose the column."""


def open_labels(
    source: Input, options: DatasetOptions, graph_ids: pa.Array, optional: bool = False
) -> LabelTable | None:
    """An `optional` table is one of attributes, which may lack dataset.label_column."""
    table, id_column = open_node_table(
        source, "attributes" if optional else "labels", options, graph_ids
    )
    others = [column for column in table.columns if column != id_column]
    name = options.label_column
    if optional and options.has_many_tables and not table.find(name or ""):
        return None
    # The key may be there only to keep a column of the attribute table out.
    is_meant = optional or len(others) > 1 or not options.attributes
    if is_named := name is not None and bool(table.find(name) or is_meant):
        found = [table.column(str(name), "label_column")]
    else:
        unnamed = table.named(names.is_unnamed) + [c for c in others if is_split(table, c)]
        found = table.named(names.is_label) or [other for other in others if other not in unnamed]
        found = found or others
    if len(found) != 1 or found == [id_column]:
        raise UserError(
            f"{source}: cannot tell which of the columns {table.listed(others)} is the label; "
            "name it with dataset.label_column"
        )
    # Without a header, a column's number may be meant for the attribute table.
    is_own = table.names or optional or not options.attributes
    kind = chosen_types(table, options).get(found[0]) if is_own else None
    kind = kind or _cell_kind(table, found[0])
    return LabelTable(source, table, id_column, found[0], kind, is_named)


def _cell_kind(table: Table, column: int) -> str:
    if not holds_bracketed_lists(table.sample[column]):
        return "guessed"
    lists = sample_items(table, column)
    is_flags = all(item in ("0", "1", "0.0", "1.0") for items in lists for item in items)
    lengths = {len(items) for items in lists}
    return "vector" if is_flags and len(lengths) == 1 and lengths != {1} else "list"


def read_labels(labels: LabelTable, graph_ids: pa.Array) -> tuple[Labels, list[str], pa.Array]:
    """The labels, notes for the summary, and the id of each row."""
    table = labels.table
    blocks = table.map(partial(_read_block, labels))
    listed, ids, values = (concatenated([*column]) for column in zip(*blocks, strict=True))
    check_overlap(table, labels.id_column, listed.unique(), graph_ids)

    nodes, values = find(ids, graph_ids), pc.utf8_normalize(values, "NFC")
    given = values.filter((nodes >= 0) & (find(pc.utf8_lower(values), pa.array(GAPS)) < 0))
    _check_variety(labels, pc.count_distinct(given).as_py(), len(given))
    classes = _classes(labels, values.filter(nodes >= 0).unique().to_pylist())
    codes = find(values, classes)
    kept = (nodes >= 0) & (codes >= 0)
    found = labels_from_pairs(nodes[kept], codes[kept], len(graph_ids), classes.to_pylist())

    note = f"label columns used: {table.listed([labels.id_column, labels.label_column])}"
    if unused := [c for c in table.columns if c not in (labels.id_column, labels.label_column)]:
        note += f"; not used as labels: {table.listed(unused)}"
    if empty := np.count_nonzero((nodes >= 0) & (codes < 0)):
        note += f"; {empty:,} rows have no label"
    if strangers := pc.count_distinct(ids.take(np.flatnonzero(nodes < 0))).as_py():
        note += f"; {strangers:,} ids are not in the graph and were left out"
    return found, [*table.notes, note], listed


def _check_variety(labels: LabelTable, classes: int, nodes: int) -> None:
    """Gephi's `Label` is the name that a node is drawn with."""
    table = labels.table
    others = [c for c in table.columns if c not in (labels.id_column, labels.label_column)]
    if labels.kind != "guessed" or labels.is_named or nodes < (4 if others else 10):
        return
    if classes > CLASSES_PER_LABEL * nodes:
        repeating = min(
            others, key=lambda c: len(set(table.sample[c])), default=labels.label_column
        )
        raise UserError(
            f"{table.path}: column {table.name(labels.label_column)} has {classes:,} different "
            f"values for {nodes:,} nodes, so it may hold names; say which column has the classes, "
            f"as in dataset.label_column={table.name(repeating)}"
        )


def _read_block(labels: LabelTable, rows: Rows) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The id of each row, and then the id and the class of each label."""
    table, column = labels.table, labels.label_column
    ids = table.ids(rows, labels.id_column)
    if labels.kind == "list":
        owners, classes = items_of(table, rows, column)
    elif labels.kind == "vector":
        flags = np.nan_to_num(vectors_of(table, rows, column, len(sample_items(table, column)[0])))
        table.require(rows, column, np.isin(flags, (0, 1)).all(axis=1), "is not a list of 0 and 1")
        owners, places = flags.nonzero()
        classes = pa.array(places).cast(pa.string())
    else:
        return ids, ids, table.texts(rows, column)
    return ids, ids.take(owners), classes


def _classes(labels: LabelTable, values: list[str]) -> pa.Array:
    table, column = labels.table, labels.table.name(labels.label_column)
    classes = {value for value in values if value.lower() not in GAPS}
    if not all(map(is_number, classes)):
        # Among words `none` is a class, and so is NA beside EU.
        is_code = any(re.fullmatch("[A-Z]{2,5}", value) for value in classes)
        classes |= {value for value in values if value.lower() in ("none", "-", *["na"] * is_code)}
    if not classes:
        raise UserError(
            f"{table.path} has no label for any node of the graph in column {column}; "
            "dataset.label_column can name another"
        )
    for value in sorted(classes) if labels.kind == "guessed" else ():
        parts = [part.strip() for part in re.split("[|;,]", value)]
        is_list = re.fullmatch(r"\[.*,.*\]|\d+( \d+)+", value)
        if is_list or (len(parts) > 1 and classes.issuperset(parts)):
            raise UserError(
                f"{table.path}: {value[:40]!r} looks like several labels in one cell; pass "
                f"dataset.column_types=[{column}:list], or [{column}:category] if it is one"
            )
    ordered = natural_order(pa.array(classes, pa.string()))
    if labels.kind == "guessed" and (pair := twin_spellings(ordered)[1]):
        raise UserError(
            f"{table.path} has the classes {pair}; spell them alike, or "
            f"pass dataset.column_types=[{column}:category] if they are two"
        )
    return ordered

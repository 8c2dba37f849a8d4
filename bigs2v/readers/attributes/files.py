"""Reading an attribute file in whichever layout it has."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from bigs2v.readers.attributes.columns import chosen_types, column_names, column_types, is_used
from bigs2v.readers.attributes.labels import LabelTable
from bigs2v.readers.attributes.long_table import looks_long, read_long_table
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.attributes.node_table import check_overlap, numbered_nodes, open_node_table
from bigs2v.readers.attributes.wide_table import Cells, WideTable
from bigs2v.readers.graph import as_attributes, find
from bigs2v.readers.matrices import PartedMatrix
from bigs2v.readers.matrix_files import is_matrix_file, load_matrix
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.header import is_number
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import check_attributes
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table

SUM_ROWS = {"total", "total:", "totals", "grand total", "sum"}


def read_attributes(
    source: Input, options: DatasetOptions, graph_ids: pa.Array, labels: LabelTable | None
) -> NodeAttributes:
    if is_matrix_file(source):
        matrix = PartedMatrix.of(source.work, as_attributes(load_matrix(source), source.name))
        ids = numbered_nodes(source, matrix.shape[0], graph_ids)
        symbolic = np.zeros(matrix.shape[1], bool)
        return NodeAttributes(ids, matrix, None, symbolic, {"layout": "matrix"})

    table, id_column = open_node_table(source, "attributes", options, graph_ids)
    label_columns = _label_columns(source, table, options, labels)
    others = entry_candidates(table, id_column, options, label_columns)
    layout = options.attributes_layout or ("long" if looks_long(table, id_column, others) else "")
    if layout == "long":
        found = read_long_table(table, id_column, others)
        check_overlap(table, id_column, found.ids, graph_ids)
    else:
        found = _read_wide(table, id_column, label_columns, options, graph_ids)
    check_attributes(found.matrix.shape[1], source)
    found.reading |= {"table": table.outline(), "id_column": id_column}
    found.notes[:0] = table.notes
    found.stated = {name for name in options.stated_types() if table.find(name)}
    return found


def entry_candidates(
    table: Table, id_column: int, options: DatasetOptions, label_columns: list[int]
) -> list[int]:
    """The columns that could hold the attribute and the value of a long table."""
    ignored = [column for column, kind in chosen_types(table, options).items() if not is_used(kind)]
    skipped = {id_column, *ignored, *label_columns}
    skipped.update(table.named(names.is_unnamed), table.named(names.is_label))
    return [column for column in table.columns if column not in skipped]


def _read_wide(
    table: Table,
    id_column: int,
    label_columns: list[int],
    options: DatasetOptions,
    graph_ids: pa.Array,
) -> NodeAttributes:
    types = column_types(table, id_column, label_columns, options)
    try:
        wide = open_wide(table, id_column, types, column_names(table, id_column), {})
    except UserError:
        # With the wrong id column, complaints about the others would mislead.
        check_overlap(table, id_column, pa.array(table.sample[id_column]).unique(), graph_ids)
        raise
    check_overlap(table, id_column, wide.ids, graph_ids)
    if wide.ids[-1].as_py().lower() in SUM_ROWS and find(wide.ids[-1:], graph_ids)[0] < 0:
        raise UserError(f"{table.path} ends with a row of sums, {wide.ids[-1]}; remove that row")
    guessed = set(types) - set(chosen_types(table, options)) - set(table.declared)
    found = wide.attributes({column for column in guessed if types[column] == "category"})
    if not found.names:
        reasons = "; ".join(found.notes[1:]) or "all cells are empty"
        raise UserError(f"{table.path} has no attribute columns ({reasons})")
    if len(set(found.names)) < len(found.names):
        name = Counter(found.names).most_common(1)[0][0]
        raise UserError(f"{table.path} has two attributes called {name!r}; rename a column")
    return found


def open_wide(
    table: Table,
    id_column: int,
    types: Mapping[int, str],
    named: Mapping[int, str],
    vector_widths: Mapping[str, Any],
) -> WideTable:
    used = Counter(named[column] for column, kind in types.items() if is_used(kind))
    for name, count in used.most_common(1):
        if count > 1:
            raise UserError(
                f"{table.path} has {count} columns called {name!r}; rename them, or give the "
                "numbers of those to leave out in dataset.ignore_columns"
            )
    widths = {column: vector_widths.get(name, 0) for column, name in named.items()}
    return WideTable(Cells(table, id_column, types, widths), named)


def _label_columns(
    source: Input, table: Table, options: DatasetOptions, labels: LabelTable | None
) -> list[int]:
    found = []
    if labels is not None:
        if labels.source.same_as(source):
            found.append(labels.label_column)
        elif labels.table.names and (name := labels.table.names[labels.label_column]):
            found += [] if is_number(name) else table.find(name)
    if options.label_column is not None and not is_number(options.label_column):
        found += table.find(options.label_column)
    return found

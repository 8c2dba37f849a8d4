"""Settling an attribute file's schema, and reading the file by it."""

from collections import Counter

import numpy as np
import pyarrow as pa

from bigs2v.readers.attributes.columns import chosen_types, column_names, column_types, is_split
from bigs2v.readers.attributes.gaps import fill_gaps
from bigs2v.readers.attributes.labels import LabelTable
from bigs2v.readers.attributes.long_table import entry_columns, looks_long, read_long_table
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.attributes.node_table import check_overlap, numbered_nodes, open_node_table
from bigs2v.readers.attributes.schema import USED_TYPES, TableSchema
from bigs2v.readers.attributes.wide_table import read_wide_table
from bigs2v.readers.graph import as_attributes, find
from bigs2v.readers.matrices import PartedMatrix
from bigs2v.readers.matrix_files import is_matrix_file, load_matrix
from bigs2v.readers.nodes import twin_spellings
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import check_attributes
from bigs2v.tables.numbers import is_number
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table


def read_attributes(
    source: Input,
    options: DatasetOptions,
    graph_ids: pa.Array,
    labels: LabelTable | None,
    earlier: TableSchema | None,
) -> NodeAttributes:
    """`earlier` is the schema of the file that this one replaces."""
    if is_matrix_file(source):
        matrix = PartedMatrix.of(source.work, as_attributes(load_matrix(source), source.name))
        ids = numbered_nodes(source, matrix.shape[0], graph_ids)
        symbolic = np.zeros(matrix.shape[1], bool)
        return NodeAttributes(ids, matrix, None, symbolic, TableSchema("matrix"))

    earlier = earlier if earlier and earlier.table else None
    table, id_column = open_node_table(source, "attributes", options, graph_ids, earlier)
    label_columns = _label_columns(source, table, options, labels)
    schema = resolve(table, id_column, options, label_columns, earlier)
    try:
        found = read_table(table, schema)
    except UserError:
        # With the wrong id column, complaints about the others would mislead.
        check_overlap(table, id_column, pa.array(table.sample[id_column]).unique(), graph_ids)
        raise
    check_overlap(table, id_column, found.ids, graph_ids)
    if found.ids[-1].as_py().lower() in names.SUMS and find(found.ids[-1:], graph_ids)[0] < 0:
        raise UserError(f"{table.path} ends with a row of sums, {found.ids[-1]}; remove that row")
    if not found.names:
        found.notes.append(f"check: {source} has no attribute columns, so it only lists nodes")
    if found.names and len(set(found.names)) < len(found.names):
        name = Counter(found.names).most_common(1)[0][0]
        raise UserError(f"{table.path} has two attributes called {name!r}; rename a column")
    if pair := twin_spellings(pa.array(found.names, pa.string()))[1]:
        found.notes.append(f"check: {pair} are two attributes")
    check_attributes(found.matrix.shape[1], source)
    fill_gaps(found, options.empty_numbers, source.name)
    found.notes[:0] = table.notes
    found.stated = {name for name in options.stated_types() if table.find(name)}
    return found


def resolve(
    table: Table,
    id_column: int,
    options: DatasetOptions,
    label_columns: list[int],
    earlier: TableSchema | None,
    closed: bool = False,
) -> TableSchema:
    """Keys decide first, then the earlier schema, and then the table's own first rows.

    A `closed` schema takes no new columns, and no key changes its types.
    """
    earlier = earlier or TableSchema("")
    known = earlier.columns if earlier.layout == "wide" else {}
    named = column_names(table, id_column, known, closed and bool(known) and not earlier.header)
    schema = TableSchema("wide", id_column=id_column, vectors=dict(earlier.vectors))

    stated = chosen_types(table, options) | dict.fromkeys(label_columns, "label")
    skipped = {column for column, kind in stated.items() if kind not in USED_TYPES}
    skipped.update(table.named(names.is_unnamed), table.named(names.is_label))
    others = [column for column in named if column not in skipped]
    if len(others) <= 4:  # A long table may have a split beside its entries.
        others = [column for column in others if column in stated or not is_split(table, column)]
    if options.attributes_layout and not closed:
        is_long = options.attributes_layout == "long"
    elif earlier.layout == "long" and table.unit != "entry":
        is_long = True
    elif earlier.layout == "matrix" and not table.names and len(others) <= 2:
        is_long = len(table.columns) < (earlier.table or {})["width"] > 3
    else:
        is_new = not (known and any(map(earlier.uses, named.values())))
        is_long = is_new and looks_long(table, id_column, others)

    if is_long:
        entries = dict(zip(entry_columns(table, others), ("attribute", "value"), strict=False))
        schema.layout, schema.values = "long", len(entries) == 2
        types = dict.fromkeys(named, "ignored") | entries
    elif closed and known:
        types = {column: known.get(name, "unknown") for column, name in named.items()}
    else:
        kept = {column: known[name] for column, name in named.items() if name in known}
        types = column_types(table, named, kept | stated)

    used = Counter(named[column] for column, kind in types.items() if kind in USED_TYPES)
    for column, name in named.items():
        if used[name] > 1:
            raise UserError(
                f"{table.path} has {used[name]} columns called {name!r}; rename them, or give the "
                "numbers of those to leave out in dataset.ignore_columns"
            )
        is_taken = name in schema.columns or (name in used and types[column] not in USED_TYPES)
        schema.columns[f"{name} ({column + 1})" if is_taken else name] = types[column]
    return schema


def read_table(table: Table, schema: TableSchema) -> NodeAttributes:
    found = (read_long_table if schema.layout == "long" else read_wide_table)(table, schema)
    schema.table = table.outline()  # Reading settles the decimal mark.
    return found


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

"""A table of pairs of nodes to ask about, in its own order and with its repeats."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.edge_columns import edge_columns
from bigs2v.readers.new_nodes import as_input
from bigs2v.support.errors import UserError
from bigs2v.tables.delimited.header import Doubt, Role
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table_formats import open_table


def read_pairs(given: Any, key: str, trained: DatasetOptions) -> tuple[pa.Array, pa.Array]:
    """The two ends, in the order of dataset.node_types. Columns may have the edge list's names."""
    source = as_input(given, key)
    options = DatasetOptions(
        name="files", edges=source.name, node_types=trained.node_types, weight_column="none"
    )
    try:
        table = open_table(source, Role("edges", None), options)
    except Doubt as doubt:
        raise UserError(
            f"{source.name}: cannot tell whether its first row is a header: "
            "let it begin with the line source,target"
        ) from doubt
    if {trained.source_column, trained.target_column} <= set(table.names or ()):
        ends = {"source_column": trained.source_column, "target_column": trained.target_column}
        options = replace(options, **ends)  # type: ignore[arg-type]
    if table.names is None and len(table.columns) > 2:
        raise _unclear(source.name, len(table.columns))
    try:
        (first, second), *_ = edge_columns(table, options)
    except UserError as error:
        if "dataset." not in str(error):  # those keys are not this command's
            raise
        raise _unclear(source.name, len(table.columns)) from error
    found = table.map(lambda rows: (table.ids(rows, first), table.ids(rows, second)))
    sources, targets = (concatenated(list(end)) for end in zip(*found, strict=True))
    return sources, targets


def _unclear(name: str, width: int) -> UserError:
    return UserError(
        f"{name}: cannot tell which of its {width} columns hold the pairs: "
        "name them source and target"
    )

"""Opening text, Parquet, JSON or a table in memory as a Table."""

from contextlib import suppress
from dataclasses import replace

from bigs2v.support.errors import UserError
from bigs2v.tables.arrow_table import open_frame, open_json, open_parquet
from bigs2v.tables.delimited.edge_lines import EdgeLines
from bigs2v.tables.delimited.header import Doubt, Role
from bigs2v.tables.delimited.ragged_table import RaggedTable, neighbours_advice
from bigs2v.tables.delimited.text_table import TextTable
from bigs2v.tables.failures import Uneven
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import open_bytes
from bigs2v.tables.networkx_files import GRAPH_FORMATS, open_graph_file
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table

# Some of these would pass for a table, and be misread.
OTHER_FORMATS = {
    *(".dl", ".dot", ".gdf", ".gv", ".lgl", ".metis", ".tgf", ".json", ".jsonl", ".xml"),
    *(".arrow", ".avro", ".feather", ".h5", ".npy", ".npz", ".orc", ".rdata", ".rds"),
    *(".ods", ".xls", ".xlsx", ".tar", ".tgz", ".xz"),
}


def open_table(source: Input, role: Role, options: DatasetOptions) -> Table:
    if not source.work.is_local:  # Workers are in folders of their own.
        source = replace(source, parts=[part.absolute() for part in source.parts])
    table = _open(source, role, options)
    table.add_folder_columns(source)
    if len(table.columns) < 2 and role.key != "attributes":
        raise UserError(f"{source} has one column, and {role.key} need two or more")
    return table


def _open(source: Input, role: Role, options: DatasetOptions) -> Table:
    if source.frame is not None:
        return open_frame(source, source.frame)
    suffix, given = source.suffix, f"dataset.{role.key}: {source}"
    if suffix == ".json" and role.key != "edges":
        return open_json(source, options.encoding)
    if suffix in GRAPH_FORMATS:
        return open_graph_file(source, role.key, options.encoding)
    with open_bytes(source.parts[0]) as file:
        start = file.read(16)
    if suffix == ".zip":
        raise UserError(
            f"{given} holds several files; unpack it, or pass a published graph as dataset.path"
        )
    if suffix == ".mat":
        raise UserError(f"{given} is not a table; a whole graph goes in dataset.path")
    if start.startswith(b"%%MatrixMarket") and options.edges_layout != "pairs":
        raise UserError(f"{given} is a Matrix Market file, which needs a name that ends in .mtx")
    if start.lower().startswith((b"*vertices", b"*network")):
        raise UserError(f"{given} is a Pajek file, which needs a name that ends in .net")
    if suffix in OTHER_FORMATS or start.startswith(b"PK\3\4"):
        raise UserError(f"{given} has a format that is not read; save it as CSV, TSV or Parquet")
    if start.startswith(b"PAR1") and b"\x15" in start:
        return open_parquet(source)
    return (_edge_text if role.key == "edges" else _node_text)(source, role, options)


def _edge_text(source: Input, role: Role, options: DatasetOptions) -> Table:
    if table := EdgeLines.of(source, options):
        return table
    if options.edges_layout == "neighbours" or source.suffix == ".adjlist":
        return RaggedTable(source, role, options)
    try:
        return TextTable(source, role, options)
    except (Uneven, Doubt) as error:
        raise neighbours_advice(error, source, options) from None


def _node_text(source: Input, role: Role, options: DatasetOptions) -> Table:
    try:
        return TextTable(source, role, options)
    except Uneven:
        if role.key == "labels":
            with suppress(UserError):
                if (table := RaggedTable(source, role, options)).lists_classes():
                    return table
        raise

"""The edges that a hold-out keeps, as an edge list for another tool to train on."""

from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.nodes import node_names
from bigs2v.run.vectors.exports import FORMULA
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation, TypedEdges
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing

# Bare, such an id could be taken for a comment, be cut at a delimiter, or lose its spaces.
NEEDS_QUOTES = r'^[#%]|[",;|\s\p{Z}]'


def write_residual(holdout: Holdout, path: Path) -> None:
    """Parquet by that suffix, or else CSV. Edges keep their direction, and name their relation."""
    names = node_names(holdout.store.node_table())
    tables = (_table(edges, names, holdout.store) for edges in holdout.kept_edges())
    first = next(tables)
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            writer = pq.ParquetWriter(file, first.schema)
        else:
            relations = pa.array([own.name for own in holdout.store.relations], names.type)
            writer = _csv_writer(file, first.schema, concatenated([names, relations]))
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)


def _table(edges: TypedEdges, names: pa.Array, store: Store) -> pa.Table:
    relations = edges.relations or [Relation("", False)]
    columns = {"source": names.take(edges.sources), "target": names.take(edges.targets)}
    if len(relations) > 1:
        columns["relation"] = pa.array([own.name for own in relations]).take(edges.codes)
    if edges.weights is not None:
        units = [own.weight_unit or store.weight_unit for own in relations]
        columns["weight"] = edges.weights * np.array(units)[edges.codes]
    return pa.table(columns)


def _csv_writer(file: BinaryIO, schema: pa.Schema, names: pa.Array) -> pyarrow.csv.CSVWriter:
    # Quotes do not stop a spreadsheet, and an escape would make it another id.
    pattern, reason = FORMULA
    if len(barred := names.filter(pc.match_substring_regex(names, pattern))):
        raise UserError(
            f"a CSV file cannot hold the id {barred[0].as_py()!r}, which {reason}: "
            "give residual= a name that ends in .parquet"
        )
    # Many tools would take needless quotes for a part of the id.
    quoted = pc.any(pc.match_substring_regex(names, NEEDS_QUOTES)).as_py()
    style = "needed" if quoted else "none"
    file.write(f"{','.join(schema.names)}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
    return pyarrow.csv.CSVWriter(file, schema, write_options=options)

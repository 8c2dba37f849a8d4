"""The edges that a hold-out keeps, as an edge list for another tool to train on."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from bigs2v.readers.nodes import node_names
from bigs2v.run.vectors.exports import FORMULA
from bigs2v.store.holdout import Holdout
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing

# Bare, such an id could be taken for a comment, be cut at a delimiter, or lose its spaces.
NEEDS_QUOTES = r'^[#%]|[",;|\s\p{Z}]'


def write_residual(holdout: Holdout, path: Path) -> None:
    """Parquet by that suffix, or else CSV. With two kinds of node, each has its own column."""
    store, kept = holdout.store, holdout.kept
    names, sources, targets = node_names(store.node_table()), kept.row, kept.col
    if types := store.node_types():
        sources, targets = np.where(types[0][sources], kept.coords[::-1], kept.coords)
    columns = {"source": names.take(sources), "target": names.take(targets)}
    if store.weight_unit is not None:
        columns["weight"] = kept.data * store.weight_unit
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            pq.write_table(pa.table(columns), draft)
        else:
            _write_csv(pa.table(columns), names, draft)


def _write_csv(edges: pa.Table, names: pa.Array, path: Path) -> None:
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
    with path.open("wb") as file:
        file.write(f"{','.join(edges.column_names)}\n".encode())
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
        pyarrow.csv.write_csv(edges, file, options)

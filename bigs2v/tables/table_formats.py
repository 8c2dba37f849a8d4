"""Opening text, Parquet, JSON or a table in memory as a Table."""

from bigs2v.support.errors import UserError
from bigs2v.tables.arrow_table import open_frame, open_json, open_parquet
from bigs2v.tables.failures import reading
from bigs2v.tables.header import Role
from bigs2v.tables.inputs import Input
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table
from bigs2v.tables.text_table import TextTable

# Some of these would pass for a table, and be misread.
OTHER_FORMATS = {
    *(".adjlist", ".gexf", ".gml", ".graphml", ".json", ".jsonl", ".net", ".npy", ".npz", ".ods"),
    *(".tar", ".tgz", ".xls", ".xlsx", ".xml", ".xz"),
}


def open_table(source: Input, role: Role, options: DatasetOptions) -> Table:
    if source.frame is not None:
        return open_frame(source, source.frame)
    if source.suffix == ".json" and role.key != "edges":
        return open_json(source, options.encoding)
    with reading(source.parts[0]), source.parts[0].open("rb") as file:
        start = file.read(16)
    if source.suffix in (".mat", ".mtx", ".zip") or start.startswith(b"%%MatrixMarket"):
        raise UserError(
            f"dataset.{role.key}: {source} is not a table; a whole graph goes in dataset.path, "
            "and a Matrix Market file needs a name that ends in .mtx"
        )
    if source.suffix in OTHER_FORMATS or start.startswith(b"PK\3\4"):
        raise UserError(
            f"dataset.{role.key}: the format of {source} is not supported; "
            "save it as CSV, TSV or Parquet"
        )
    if start.startswith(b"PAR1") and b"\x15" in start:
        return open_parquet(source)
    return TextTable(source, role, options)

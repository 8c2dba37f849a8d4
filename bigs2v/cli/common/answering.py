"""What the commands that answer questions share: whom they are asked about, and the output."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bigs2v.evaluation.tables import Table
from bigs2v.run.vectors.files import read_ids
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, replacing

log = logging.getLogger("bigs2v")


def wanted_ids(one: str | None, file: str | None) -> list[str] | None:
    """From the keys id= and ids=."""
    if file is None:
        return None if one is None else [one]
    if one is not None:
        raise UserError("give id= or ids=, not both")
    try:
        ids = read_ids(expanded(file))
    except UnicodeError as error:
        raise UserError(f"{file} is not UTF-8 text: {error}") from error
    if ids:
        return ids
    raise UserError(f"{file} has no ids")


def write_or_show(found: pa.Table, out: Path | None, title: str) -> None:
    if out:
        with replacing(out) as draft:
            pq.write_table(found, draft)
        log.info(f"Wrote {out}")
    else:
        rows = [[_shown(cell) for cell in row.values()] for row in found.to_pylist()]
        print(Table(title, found.column_names, rows))


def _shown(cell: object) -> str:
    """An id must not steer the terminal."""
    text = f"{cell:.4f}" if isinstance(cell, float) else str(cell)
    return text if text.isprintable() else repr(text)

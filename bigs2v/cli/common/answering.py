"""What the commands that answer questions share: whom they are asked about, and the output."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bigs2v.answers.served import Served
from bigs2v.evaluation.tables import Table
from bigs2v.readers.graph import Graph
from bigs2v.readers.new_edges import named_files
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.run.vectors.files import read_ids
from bigs2v.support.errors import UserError, require
from bigs2v.support.files import expanded, replacing

log = logging.getLogger("bigs2v")


@dataclass
class AskingOptions:
    """The keys that `infer`, `similar`, `recommend` and `score` share."""

    run: str | None
    threads: int | None
    out: str | None = None
    edges: str | None = None
    attributes: str | None = None
    second_attributes: str | None = None

    def __post_init__(self) -> None:
        require(bool(self.run), "run", self.run, "a run folder")
        require(not self.out or self.out.endswith(".parquet"), "out", self.out, "a .parquet file")
        require(self.threads is None or self.threads > 0, "threads", self.threads, "above 0")

    @property
    def new_files(self) -> tuple[str | None, str | None, str | None]:
        return self.edges, self.attributes, self.second_attributes

    @property
    def new_paths(self) -> list[str]:
        return [path for given in self.new_files for _, path in named_files(given)]

    def opened(self, *other_inputs: str | None) -> tuple[Served, Graph | None, Path | None]:
        """The run, its new nodes, and where to write."""
        generation, new = Generation(str(self.run), model=any(self.new_files)), None
        outputs = Outputs(generation, *other_inputs, *self.new_paths)
        out = outputs.named("out", self.out) if self.out else None
        served = Served(generation)
        if any(self.new_files):
            from bigs2v.answers.inference import read_new

            new = read_new(generation.encoder, *self.new_files, trained=served.nodes)
        return served, new, out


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


def write_or_show(found: pa.Table | Iterator[pa.Table], out: Path | None, title: str) -> None:
    """A long table may come in parts."""
    parts = iter([found]) if isinstance(found, pa.Table) else found
    if out:
        first = next(parts)
        with replacing(out) as draft, pq.ParquetWriter(draft, first.schema) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
        log.info(f"Wrote {out}")
    else:
        table = pa.concat_tables(parts)
        rows = [[_shown(cell) for cell in row.values()] for row in table.to_pylist()]
        print(Table(title, table.column_names, rows))


def _shown(cell: object) -> str:
    """An id must not steer the terminal."""
    text = f"{cell:.4f}" if isinstance(cell, float) else str(cell)
    return text if text.isprintable() else repr(text)

"""usage: bigs2v similar [key=value ...]

Find the nodes whose vectors are nearest by cosine: for one id, a file of ids, or all nodes.

  bigs2v similar run=runs/mine id=35 k=10
  bigs2v similar run=runs/mine out=neighbours.parquet
  bigs2v similar run=runs/shop type=user id=17 among=item exclude_edges=true

  run=                 a finished run
  id=                  one node; or
  ids=                 a text file with an id on each line; with neither, all nodes
  k=                   neighbours for each (10)
  out=                 a .parquet file, in place of the terminal; all nodes need it
  exclude_edges=true   leave out the nodes that it is linked to already
  type= among=         with two kinds of node: the kind of the ids, and of their neighbours
  exact=true           never search approximately, however long it takes
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from bigs2v.answers.neighbours import Search
from bigs2v.answers.served import Served
from bigs2v.cli.command import command
from bigs2v.evaluation.tables import Table
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.run.vector_files import read_ids
from bigs2v.support.errors import UserError, require
from bigs2v.support.files import replacing

log = logging.getLogger("bigs2v")


@dataclass
class SimilarOptions:
    run: str | None
    id: str | None = None
    ids: str | None = None
    k: int = 10
    out: str | None = None
    exclude_edges: bool = False
    type: str | None = None
    among: str | None = None
    exact: bool = False

    def __post_init__(self) -> None:
        require(bool(self.run), "run", self.run, "a run folder")
        require(not self.out or self.out.endswith(".parquet"), "out", self.out, "a .parquet file")
        if self.id is not None and self.ids is not None:
            raise UserError("give id= or ids=, not both")
        if self.id is None and self.ids is None and not self.out:
            raise UserError("pass id= or ids=, or out= for the neighbours of all nodes")

    def wanted(self) -> list[str] | None:
        if self.ids is None:
            return None if self.id is None else [self.id]
        try:
            ids = read_ids(Path(self.ids).expanduser())
        except UnicodeError as error:
            raise UserError(f"{self.ids} is not UTF-8 text: {error}") from error
        if ids:
            return ids
        raise UserError(f"{self.ids} has no ids")


def execute(options: SimilarOptions) -> None:
    generation = Generation(str(options.run))
    out = Outputs(generation, options.ids).named("out", options.out) if options.out else None
    served = Served(generation)
    search = Search(served, options.k, options.among, options.exclude_edges, options.exact)
    found = search.for_ids(options.wanted(), options.type).table()
    if out:
        with replacing(out) as draft:
            pq.write_table(found, draft)
        log.info(f"Wrote {out}")
    else:
        rows = [[_shown(cell) for cell in row.values()] for row in found.to_pylist()]
        print(Table("Nearest by cosine", found.column_names, rows))


def _shown(cell: object) -> str:
    """An id must not steer the terminal."""
    text = f"{cell:.4f}" if isinstance(cell, float) else str(cell)
    return text if text.isprintable() else repr(text)


def main(arguments: Sequence[str] | None = None) -> None:
    command(execute, SimilarOptions, __doc__, arguments)

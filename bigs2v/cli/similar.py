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

from collections.abc import Sequence
from dataclasses import dataclass

from bigs2v.answers.neighbours import Search
from bigs2v.answers.served import Served
from bigs2v.cli.answering import wanted_ids, write_or_show
from bigs2v.cli.command import command
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.support.errors import UserError, require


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
        if self.id is None and self.ids is None and not self.out:
            raise UserError("pass id= or ids=, or out= for the neighbours of all nodes")


def execute(options: SimilarOptions) -> None:
    generation = Generation(str(options.run))
    out = Outputs(generation, options.ids).named("out", options.out) if options.out else None
    served = Served(generation)
    search = Search(served, options.k, options.among, options.exclude_edges, options.exact)
    found = search.for_ids(wanted_ids(options.id, options.ids), options.type).table()
    write_or_show(found, out, "Nearest by cosine")


def main(arguments: Sequence[str] | None = None) -> None:
    command(execute, SimilarOptions, __doc__, arguments)

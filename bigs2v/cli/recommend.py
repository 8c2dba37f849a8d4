"""usage: bigs2v recommend [key=value ...]

List the likeliest links that a node does not have yet: for one id, a file of ids, or all nodes.

  bigs2v recommend run=runs/mine id=35
  bigs2v recommend run=runs/shop type=user k=20 out=top.parquet
  bigs2v recommend run=runs/shop type=user edges=today.csv out=top.parquet

  run=                 a finished run; the first use fits its link model
  id=                  one node; or
  ids=                 a text file with an id on each line; with neither, all nodes
  k=                   links for each (10)
  out=                 a .parquet file, in place of the terminal; all of the run's nodes need it
  type= among=         with kinds of node: the kind of the ids, and of their links
  relation=            the relation of the links; without it, any that fits type= and among=
  direction=           out for likely targets, or in for likely sources (out)
  edges=               edges since training, of new nodes or known ones; "all" is then their ends
  attributes=          likewise, in the form that the run was trained on
  second_attributes=   the same for the second of two kinds of node
"""

from dataclasses import dataclass

from bigs2v.cli.common.answering import AskingOptions, wanted_ids, write_or_show
from bigs2v.cli.common.command import command
from bigs2v.distributed.limits import rank_threads
from bigs2v.support.errors import UserError


@dataclass
class RecommendOptions(AskingOptions):
    id: str | None = None
    ids: str | None = None
    k: int = 10
    type: str | None = None
    among: str | None = None
    relation: str | None = None
    direction: str = "out"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.id is None and self.ids is None and not (self.out or any(self.new_files)):
            raise UserError("pass id= or ids=, or out= for the links of all nodes")


def execute(options: RecommendOptions) -> None:
    served, new, out = options.opened(options.ids)
    ids, threads = wanted_ids(options.id, options.ids), rank_threads(options.threads)
    kinds, arrows = (options.type, options.among), (options.relation, options.direction)
    groups = served.links.recommend(
        ids, options.k, *kinds, new, threads, *arrows, options.ids or "id"
    )
    write_or_show((found.table() for found in groups), out, "Likeliest links")


main = command(execute, RecommendOptions, __doc__)

"""usage: bigs2v score [key=value ...]

Score given pairs as `recommend` would: the higher, the likelier a link. They keep their order.

  bigs2v score run=runs/mine pairs=pairs.csv out=scores.parquet

  run=                 a finished run; the first use fits its link model
  pairs=               a table with the columns source and target, or those of the edge list
  relation=            the pairs' relation, unless a column of that name has each one's; else any
  out=                 a .parquet file, in place of the terminal
  edges=               edges since training, of new nodes or known ones
  attributes=          likewise, in the form that the run was trained on
  second_attributes=   the same for the second of two kinds of node
"""

from dataclasses import dataclass

import pyarrow as pa

from bigs2v.cli.common.answering import AskingOptions, write_or_show
from bigs2v.cli.common.command import command
from bigs2v.distributed.limits import rank_threads
from bigs2v.readers.pairs import read_typed_pairs
from bigs2v.support.errors import require


@dataclass
class ScoreOptions(AskingOptions):
    pairs: str | None = None
    relation: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.pairs), "pairs", self.pairs, "a table of sources and targets")


def execute(options: ScoreOptions) -> None:
    served, new, out = options.opened(options.pairs)
    dataset, relations = served.generation.config.dataset, served.edges.relations
    pairs = read_typed_pairs(options.pairs, "pairs", dataset, relations, options.relation)
    found = {"source": pairs.sources, "target": pairs.targets}
    if (pairs.relations >= 0).any():
        found["relation"] = pa.array([each.name for each in relations]).take(pairs.relations)
    found["score"] = served.links.score(pairs, new, rank_threads(options.threads))
    write_or_show(pa.table(found), out, "Scores")


main = command(execute, ScoreOptions, __doc__)

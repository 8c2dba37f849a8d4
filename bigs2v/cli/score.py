"""usage: bigs2v score [key=value ...]

Score given pairs as `recommend` would: the higher, the likelier a link. They keep their order.

  bigs2v score run=runs/mine pairs=pairs.csv out=scores.parquet

  run=                 a finished run; the first use fits its link model
  pairs=               a table with the columns source and target, or those of the edge list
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
from bigs2v.readers.pairs import read_pairs
from bigs2v.support.errors import require


@dataclass
class ScoreOptions(AskingOptions):
    pairs: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.pairs), "pairs", self.pairs, "a table of sources and targets")


def execute(options: ScoreOptions) -> None:
    served, new, out = options.opened(options.pairs)
    sources, targets = read_pairs(options.pairs, "pairs", served.generation.config.dataset)
    scores = served.links.score(sources, targets, new, rank_threads(options.threads))
    write_or_show(pa.table({"source": sources, "target": targets, "score": scores}), out, "Scores")


main = command(execute, ScoreOptions, __doc__)

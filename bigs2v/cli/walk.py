"""usage: bigs2v walk [-m] [key=value ...]

Embed a graph's structure with DeepWalk, node2vec or NBNE, into a run folder.

  bigs2v walk dataset=files dataset.edges=edges.csv method=node2vec q=0.5 run=runs/walked

  dataset=             files, demo, or a named graph such as cora
  dataset.edges=       an edge list; or dataset.path= for a whole graph
  run=                 the run folder (runs/<dataset>-<hash>)
  method=              deepwalk (the default), node2vec or nbne
  walks= length=       walks from each node (10), and nodes in each (40); also window= (5)
  p= q=                node2vec: a step back weighs 1/p, and a step away 1/q (1 and 1)
  permutations= k=     nbne: shuffles of each node's neighbours (10+), and how many a sentence (5)
  skipgram=            shared (the default), or gensim, which is several times slower
  alpha=               the first learning rate (higher for a smaller corpus)
  dimensions= negatives= seed= threads=
  on_change=           error or restart, when the run folder holds other walks
  -m                   a sweep: q=0.5,1,2 makes three runs
"""

import os

from bigs2v.cli.common.command import command
from bigs2v.support.errors import UserError
from bigs2v.walks.settings import WalkSettings


def execute(settings: WalkSettings) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("walk is one process with many threads: start it without torchrun")
    from bigs2v.walks.job import walk

    walk(settings)


main = command(execute, WalkSettings, __doc__)

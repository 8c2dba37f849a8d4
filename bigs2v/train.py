"""usage: bigs2v train [-m] [key=value ...]

Train a graph's embeddings. The same command, run again, continues its run.

  bigs2v train dataset=files dataset.edges=edges.csv dataset.attributes=nodes.csv run=runs/mine
  torchrun --nproc_per_node 8 -m bigs2v.train dataset=reddit

  dataset=             files, demo, reddit or reddit_like
  dataset.edges=       an edge list; also dataset.attributes= and dataset.labels=
  dataset.path=        or one file or folder that holds a whole graph
  run=                 the run folder (runs/<dataset>-<hash>)
  topology=            shallow or deep; topology.hidden=[512,256] sets any layers
  recipe=              default or paper
  dimensions= epochs= batch_size= learning_rate= beta= gamma= seed=
  device=              auto, cpu or cuda
  precision=           auto, fp32 or bf16
  on_change=           error or restart, when the run folder holds something else
  -m                   a sweep: seed=1,2,3 trains three runs
"""

from collections.abc import Sequence
from itertools import groupby

from bigs2v.cli import command
from bigs2v.errors import UserError
from bigs2v.training.settings import Settings


def train_all(sweep: list[Settings]) -> None:
    named = [settings.run for settings in sweep if settings.run]
    if len(set(named)) < len(named):
        raise UserError("the runs of a sweep cannot share a folder: leave out run=")
    # torch takes a second to import, which a mistyped key should not wait for.
    from bigs2v.training.job import joined, train

    for hardware, group in groupby(sweep, lambda each: (each.device, each.threads)):
        with joined(*hardware) as world:
            for settings in group:
                train(settings, world)


def main(arguments: Sequence[str] | None = None) -> None:
    command(train_all, Settings, __doc__, arguments)


if __name__ == "__main__":
    main()

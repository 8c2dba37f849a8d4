"""usage: bigs2v train [-m] [key=value ...]

Train a graph's embeddings. The same command, run again, continues its run.

  bigs2v train dataset=files dataset.edges=edges.csv dataset.attributes=nodes.csv run=runs/mine
  torchrun --nproc_per_node 8 -m bigs2v.train dataset=reddit
  bigs2v train run=runs/mine epochs=10

  dataset=             files, demo, or a named graph such as cora or reddit
  dataset.edges=       an edge list; also dataset.attributes= and dataset.labels=
  dataset.path=        or one file or folder that holds a whole graph
  run=                 the run folder (runs/<dataset>-<hash>)
  topology=            shallow or deep; topology.hidden=[512,256] sets any layers
  recipe=              default or paper
  dimensions= epochs= batch_size= learning_rate= beta= gamma= seed=
  device=              auto, cpu or cuda
  precision=           auto, fp32 or bf16
  on_change=           error, update or restart, when the run folder holds something else
  tensorboard=true     also log the losses for TensorBoard
  -m                   a sweep: seed=1,2,3 trains three runs, which go under run=
"""

from bigs2v.cli.common.command import command
from bigs2v.training.settings import Settings


def execute(settings: Settings) -> None:
    # torch takes a second to import, which a mistyped key should not wait for.
    from bigs2v.training.job import joined, train

    with joined(settings.device, settings.threads, settings.timeout_minutes) as world:
        train(settings, world)


main = command(execute, Settings, __doc__)

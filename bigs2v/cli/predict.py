"""usage: bigs2v predict [key=value ...]

Give every node a class and its probability, from some nodes' labels. Prints the accuracy to expect.

  bigs2v predict run=runs/mine labels=some.csv out=all.parquet

  run=                    a finished run
  labels=                 a table with an id and a class on each row; a node may have several
  out=                    the .parquet file to write
  k=                      each node's k likeliest classes, in place of those that it is given
  type=                   with kinds of node, the kind that the labels are for
  dataset.label_column=   and the other keys that say how to read a table of labels
"""

import logging
from dataclasses import dataclass

from bigs2v.answers.served import Served
from bigs2v.cli.common.answering import write_or_show
from bigs2v.cli.common.command import command
from bigs2v.distributed.limits import rank_threads
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.support.errors import UserError, require
from bigs2v.tables.options import DatasetOptions

log = logging.getLogger("bigs2v")


@dataclass
class PredictOptions:
    dataset: DatasetOptions
    run: str | None
    threads: int | None
    labels: str | None = None
    out: str | None = None
    k: int | None = None
    type: str | None = None

    def __post_init__(self) -> None:
        require(bool(self.run), "run", self.run, "a run folder")
        if given := list(self.dataset.paths()):
            raise UserError(f"predict reads the run and labels=, and not dataset.{given[0]}")
        require(bool(self.labels), "labels", self.labels, "a table of ids and classes")
        require(str(self.out).endswith(".parquet"), "out", self.out, "a .parquet file")
        require(self.k is None or self.k > 0, "k", self.k, "above 0")
        require(self.threads is None or self.threads > 0, "threads", self.threads, "above 0")


def execute(options: PredictOptions) -> None:
    from bigs2v.answers.prediction import predict
    from bigs2v.distributed.hardware import using_threads

    generation = Generation(str(options.run))
    out = Outputs(generation, options.labels).named("out", str(options.out))
    with using_threads(rank_threads(options.threads)):
        found = predict(Served(generation), options.labels, options.dataset, options.type, log.info)
    write_or_show(found.tables(options.k), out, "Classes")
    print(found)


main = command(execute, PredictOptions, __doc__)

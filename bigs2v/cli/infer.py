"""usage: bigs2v infer [key=value ...]

Embed new nodes in a run's space, from their edges, their attributes or both. The run is unchanged.

  bigs2v infer run=runs/mine edges=new_edges.csv attributes=new_nodes.csv out=new.parquet

  run=                 a finished run
  edges=               edges of the new nodes, to old ones or to each other
  attributes=          their attributes, in the form that the run was trained on
  second_attributes=   the same for the second of two kinds of node
                       with named relations and kinds: edges=bought:a.csv,follows:b.csv
                       and attributes=user:c.csv,item:d.csv
  out=                 the .parquet file to write
  again=[35,36]        also embed these trained nodes from the given rows, as if they were new
"""

import logging
from dataclasses import dataclass, field

from bigs2v.answers.served import Served
from bigs2v.cli.common.answering import AskingOptions
from bigs2v.cli.common.command import command
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.support.errors import require
from bigs2v.support.files import replacing

log = logging.getLogger("bigs2v")


@dataclass
class InferOptions(AskingOptions):
    again: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.out), "out", self.out, "a .parquet file")


def execute(options: InferOptions) -> None:
    from bigs2v.answers.inference import infer, read_new
    from bigs2v.distributed.hardware import using_threads
    from bigs2v.distributed.limits import rank_threads

    generation = Generation(str(options.run), model=True)
    out = Outputs(generation, *options.new_paths).named("out", str(options.out))
    with using_threads(rank_threads(options.threads)):
        served = Served(generation)
        new = read_new(generation.encoder, *options.new_files, trained=served.nodes)
        found = infer(served, new, options.again)
    found = found.known(log.warning)
    with replacing(out) as draft:
        write_embeddings(draft, found.nodes, found.vectors)
    log.info(f"Wrote {out}, with {len(found.nodes):,} nodes")


main = command(execute, InferOptions, __doc__)

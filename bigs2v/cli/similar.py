"""usage: bigs2v similar [key=value ...]

Find the nodes whose vectors are nearest by cosine: for ids, all nodes, new nodes or vectors.

  bigs2v similar run=runs/mine id=35 k=10
  bigs2v similar run=runs/mine out=neighbours.parquet
  bigs2v similar run=runs/mine attributes=words.csv
  bigs2v similar run=runs/shop type=user id=17 among=item exclude_edges=true

  run=                 a finished run
  id=                  one node; or
  ids=                 a text file with an id on each line; or
  edges= attributes=   new nodes, as for bigs2v infer (also second_attributes=); or
  vectors=             a file of vectors in the run's space; with none of these, all nodes
  k=                   neighbours for each (10)
  out=                 a .parquet file, in place of the terminal; all nodes need it
  exclude_edges=true   leave out the nodes that it is linked to already
  type= among=         with two kinds of node: the kind of the ids, and of their neighbours
  exact=true           never search approximately, however long it takes
"""

import logging
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from bigs2v.answers.neighbours import Neighbours, Search
from bigs2v.answers.served import Served
from bigs2v.cli.common.answering import wanted_ids, write_or_show
from bigs2v.cli.common.command import command
from bigs2v.distributed.limits import rank_threads
from bigs2v.run.generation import Generation
from bigs2v.run.outputs import Outputs
from bigs2v.run.vectors.files import read_embeddings
from bigs2v.support.errors import UserError, require
from bigs2v.support.files import expanded

log = logging.getLogger("bigs2v")


@dataclass
class SimilarOptions:
    run: str | None
    threads: int | None = None
    id: str | None = None
    ids: str | None = None
    k: int = 10
    out: str | None = None
    exclude_edges: bool = False
    type: str | None = None
    among: str | None = None
    exact: bool = False
    vectors: str | None = None
    edges: str | None = None
    attributes: str | None = None
    second_attributes: str | None = None

    def __post_init__(self) -> None:
        require(bool(self.run), "run", self.run, "a run folder")
        require(not self.out or self.out.endswith(".parquet"), "out", self.out, "a .parquet file")
        require(self.threads is None or self.threads > 0, "threads", self.threads, "above 0")
        asked = {"id": self.id is not None, "ids": self.ids, "vectors": self.vectors}
        asked["edges" if self.edges else "attributes"] = any(self.new_nodes)
        keys = [f"{key}=" for key, given in asked.items() if given]
        if len(keys) > 1:
            raise UserError(f"give {keys[0]} or {keys[1]}, not both")
        if not keys and not self.out:
            raise UserError("pass id= or ids=, or out= for the neighbours of all nodes")
        if self.type and self.vectors:
            raise UserError("type= is the kind of the ids: among= chooses the neighbours' kind")

    @property
    def new_nodes(self) -> tuple[str | None, ...]:
        return self.edges, self.attributes, self.second_attributes


def execute(options: SimilarOptions) -> None:
    generation = Generation(str(options.run), model=any(options.new_nodes))
    outputs = Outputs(generation, options.ids, options.vectors, *options.new_nodes)
    out = outputs.named("out", options.out) if options.out else None
    served = Served(generation)
    search = Search(served, options.k, options.among, options.exclude_edges, options.exact)
    with threadpool_limits(options.threads):
        if options.vectors:
            nodes, vectors = read_embeddings(expanded(options.vectors))
            found = search.for_vectors(vectors, nodes)
        elif any(options.new_nodes):
            found = _for_new_nodes(search, options)
        else:
            found = search.for_ids(wanted_ids(options.id, options.ids), options.type)
    write_or_show(found.table(), out, "Nearest by cosine")


def _for_new_nodes(search: Search, options: SimilarOptions) -> Neighbours:
    from bigs2v.answers.inference import infer, read_new
    from bigs2v.distributed.hardware import using_threads

    with using_threads(rank_threads(options.threads)):
        graph = read_new(search.served.generation.encoder, *options.new_nodes)
        found = infer(search.served, graph)
    found = found.known(log.warning)
    return search.for_new(found.nodes, found.vectors, graph, options.type)


main = command(execute, SimilarOptions, __doc__)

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
  type= among=         with kinds of node: that of the ids, and of their neighbours
  exact=true           never search approximately, however long it takes
"""

import logging
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from bigs2v.answers.neighbours import Neighbours, Search
from bigs2v.cli.common.answering import AskingOptions, wanted_ids, write_or_show
from bigs2v.cli.common.command import command
from bigs2v.distributed.limits import rank_threads
from bigs2v.readers.graph import Graph
from bigs2v.run.vectors.files import read_embeddings
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded

log = logging.getLogger("bigs2v")


@dataclass
class SimilarOptions(AskingOptions):
    id: str | None = None
    ids: str | None = None
    k: int = 10
    exclude_edges: bool = False
    type: str | None = None
    among: str | None = None
    exact: bool = False
    vectors: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        asked = {"id": self.id is not None, "ids": self.ids, "vectors": self.vectors}
        asked["edges" if self.edges else "attributes"] = any(self.new_files)
        keys = [f"{key}=" for key, given in asked.items() if given]
        if len(keys) > 1:
            raise UserError(f"give {keys[0]} or {keys[1]}, not both")
        if not keys and not self.out:
            raise UserError("pass id= or ids=, or out= for the neighbours of all nodes")
        if self.type and self.vectors:
            raise UserError("type= is the kind of the ids: among= chooses the neighbours' kind")


def execute(options: SimilarOptions) -> None:
    served, new, out = options.opened(options.ids, options.vectors)
    search = Search(served, options.k, options.among, options.exclude_edges, options.exact)
    with threadpool_limits(options.threads):
        if options.vectors:
            nodes, vectors = read_embeddings(expanded(options.vectors))
            found = search.for_vectors(vectors, nodes)
        elif new is not None:
            found = _for_new_nodes(search, new, options)
        else:
            found = search.for_ids(wanted_ids(options.id, options.ids), options.type)
    write_or_show(found.tables(), out, "Nearest by cosine")


def _for_new_nodes(search: Search, graph: Graph, options: SimilarOptions) -> Neighbours:
    from bigs2v.answers.inference import infer
    from bigs2v.distributed.hardware import using_threads

    with using_threads(rank_threads(options.threads)):
        found = infer(search.served, graph)
    found = found.known(log.warning)
    return search.for_new(found.nodes, found.vectors, graph, options.type)


main = command(execute, SimilarOptions, __doc__)

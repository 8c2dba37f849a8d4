"""usage: bigs2v preprocess [key=value ...]

Read a graph into a store, and print the store's path. `train` does this itself when it must.

  bigs2v preprocess dataset=files dataset.edges=edges.csv dataset.attributes=nodes.csv
  bigs2v preprocess dataset=reddit

  dataset=             files; the generated demo or reddit_like; or a download: cora, citeseer,
                       pubmed, wiki, reddit, reddit_full, ogbn-arxiv or ogbn-products
  dataset.edges=       an edge list, or a folder or pattern of its parts
  dataset.attributes=  a table, JSON lists or a matrix; also dataset.labels=
  dataset.path=        or one file or folder that holds a whole graph
  dataset.scheduler=   tcp://host:8786, to run on a Dask cluster that sees the files
  stores=              the folder for stores (stores)

docs/data.md has the formats, and the keys that settle how a table is read.
"""

from bigs2v.cli.common.command import command
from bigs2v.support.files import expanded
from bigs2v.training.settings import Settings


def execute(settings: Settings) -> None:
    from bigs2v.store.build import ensure_store

    print(ensure_store(settings.dataset, expanded(settings.stores)))


# It takes train's keys, so that one list of overrides serves both.
main = command(execute, Settings, __doc__)

"""The full Reddit graph in DGL's layout."""

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import Graph, graph_from_arrays
from bigs2v.readers.matrix_files import load_adjacency, open_arrays
from bigs2v.tables.limits import Member

GRAPH, DATA = MEMBERS = "reddit_graph.npz", "reddit_data.npz"


def read_dgl(folder: Member, work: Workspace) -> Graph:
    adjacency = load_adjacency(work, folder / GRAPH)
    with open_arrays(work, folder / DATA) as arrays:
        # DGL's `node_types` are the splits, and its `node_ids` the row numbers.
        labels, splits = arrays.whole("label"), arrays.whole("node_types")
        return graph_from_arrays(
            str(folder), adjacency, arrays["feature"], labels=labels, splits=splits, work=work
        )

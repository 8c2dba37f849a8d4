"""A random graph in any form comes back as it was, or gets a question. It is never another."""

import csv
import gzip
import io
import random
import re
import uuid
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

from bigs2v.support.errors import UserError
from tests.readers.listing import contents, write

GRAPHS_PER_FORM = 25
ODD = ["NA", "null", "007", "7", "1e5", "7.0", "-3", "true", "Zoë", "東京", "=1+1", "a.b", "x:y"]
ODD += ["#tag", "#🙂", "%20", "it's", "a::b", "2020-01-31", "0", "1", "12345678901234567890"]
ODD += ["New York", "Doe, J", 'say "hi"', "a;b", "a|b", "[1]", "source", "id", "{x}"]
IDS = {
    "from 0": lambda rng, count: [str(number) for number in range(count)],
    "from 1": lambda rng, count: [str(number + 1) for number in range(count)],
    "with gaps": lambda rng, count: [str(number) for number in rng.sample(range(300), count)],
    "prefixed": lambda rng, count: [f"user{number}" for number in range(count)],
    "words": lambda rng, count: ["".join(rng.choices("abcdefgh", k=6)) for _ in range(count)],
    "hashes": lambda rng, count: [f"{rng.getrandbits(28):07x}" for _ in range(count)],
    "odd": lambda rng, count: rng.sample(ODD, count),
}


def random_graph(rng, kinds, forbidden):
    ids = IDS[rng.choice(kinds)](rng, rng.randint(3, 14))
    ids = [node for node in ids if not re.search(forbidden, node)] or ["a"]
    graph, is_weighted = nx.Graph(), rng.random() < 0.4
    graph.add_edge(ids[0], "z9" if len(ids) == 1 else ids[1])
    graph.add_edges_from(rng.sample(ids, 2) for _ in range(rng.randint(0, 25) * (len(ids) > 1)))
    for _, _, data in graph.edges(data=True) if is_weighted else ():
        data["weight"] = rng.choice([1, 2, 7, 0.5, 12.25])
    return graph


def frame_of(graph, rng):
    rows = [(*rng.sample([a, b], 2), *data.values()) for a, b, data in graph.edges(data=True)]
    rng.shuffle(rows)
    return pd.DataFrame(rows, columns=["source", "target", "weight"][: len(rows[0])])


def text_of(frame, rng, header=True):
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    return frame.to_csv(
        sep=rng.choice(",;\t |"),
        header=header,
        index=False,
        quoting=quoting,
        lineterminator=rng.choice(["\n", "\r\n"]),
    )


def with_header(graph, rng):
    frame = frame_of(graph, rng)
    ends = rng.choice([("source", "target"), ("from", "to"), ("node_1", "node_2"), ("u", "v")])
    frame = frame.rename(columns=dict(zip(frame.columns, ends, strict=False)))
    for name in rng.sample(["type", "timestamp", "paper_id", "start", "end"], rng.randint(0, 3)):
        frame.insert(rng.randint(0, frame.shape[1]), name, 900 + np.arange(len(frame)))
    return write("e.csv", text_of(frame, rng))


def without_header(graph, rng):
    return write("e.txt.gz", gzip.compress(text_of(frame_of(graph, rng), rng, False).encode()))


def under_counts(graph, rng):
    if len(graph.edges) < 3:
        return without_header(graph, rng)
    rows = frame_of(graph, rng).to_csv(sep=" ", header=False, index=False)
    return write("e.txt", f"{len(graph)} {len(graph.edges)}\n{rows}")


def from_pandas(graph, rng):
    frame = pd.DataFrame(frame_of(graph, rng).to_numpy())
    return write("e.csv", frame.to_csv(sep=rng.choice(",\t"), index=rng.random() < 0.5))


def from_r(graph, rng):
    frame = frame_of(graph, rng).rename(columns={"source": "V1", "target": "V2"})
    frame.index = [str(row + 1) for row in frame.index]
    return write("e.txt", frame.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC))


def triples(graph, rng):
    frame = frame_of(graph, rng)
    frame.insert(1, "predicate", rng.choices(["is_a", "part_of"], k=len(frame)))
    frame = frame.rename(columns={"source": "subject", "target": "object"})
    return write("e.tsv", text_of(frame, rng, rng.random() < 0.7))


def zipped(graph, rng):
    return write("e.zip", {"e.csv": text_of(frame_of(graph, rng), rng), "__MACOSX/._e.csv": "\0"})


def partitioned(graph, rng):
    frame = frame_of(graph, rng)
    folder = Path(f"parts{rng.getrandbits(40)}")
    frame.to_parquet(folder, partition_cols=[frame.columns[-1]], index=False)
    return folder


def uuids(graph, rng):
    nx.relabel_nodes(graph, {n: str(uuid.UUID(int=rng.getrandbits(128))) for n in graph}, False)
    columns = frame_of(graph, rng).to_dict("list")
    for end in ("source", "target"):
        columns[end] = pa.array([uuid.UUID(node).bytes for node in columns[end]], pa.uuid())
    return write("e.parquet", lambda path: pq.write_table(pa.table(columns), path))


def unweighted(graph):
    for _, _, data in graph.edges(data=True):
        data.clear()
    return graph


def adjacency_list(graph, rng):
    unweighted(graph).add_node("404")
    return write("e.adjlist", lambda path: nx.write_adjlist(graph, path))


def edge_list_with_data(graph, rng):
    delimiter = rng.choice(" ,\t")
    return write("e.edgelist", lambda path: nx.write_edgelist(graph, path, delimiter=delimiter))


def graph_file(graph, rng):
    graph.add_node("alone")
    suffix = rng.choice(["graphml", "gexf", "gml", "net"])
    save = getattr(nx, f"write_{suffix.replace('net', 'pajek')}")
    return write(f"g.{suffix}", lambda path: save(graph, path))


def pairs_in_an_array(graph, rng):
    pairs = frame_of(unweighted(graph), rng).to_numpy().astype(str)
    return write("e.npy", rng.choice([pairs, pairs.T]))


def matrix(graph, rng):
    graph.add_nodes_from(map(str, range(1 + max(map(int, graph)))))
    values = nx.to_numpy_array(graph, sorted(graph, key=int))
    form = rng.choice(["npy", "npz", "mtx", "txt"] if len(values) > 2 else ["npz"])
    if form == "txt":
        np.savetxt(text := io.StringIO(), values, "%g")
    sparse = sp.coo_array(values).asformat(rng.choice(["coo", "csr", "csc"]))
    save = {"npz": sp.save_npz, "mtx": scipy.io.mmwrite}.get(form)
    content = text.getvalue() if form == "txt" else values
    return write(f"a.{form}", (lambda path: save(path, sparse)) if save else content)


# With the ids that a form cannot hold, and the share of graphs that must be read unasked.
FORMS = {
    with_header: ("^$", 0.4),
    without_header: ("^$", 0.3),
    under_counts: ("^$", 0),
    from_pandas: ("^$", 0.2),
    from_r: ("^$", 0.8),
    triples: ("^$", 0.4),
    zipped: ("^$", 0.7),
    partitioned: ("^$", 0.9),
    uuids: ("^$", 1),
    adjacency_list: ("[ #%]", 0.7),
    edge_list_with_data: ("[ ,]", 0.9),
    graph_file: ("[\"'%]", 0.9),
    pairs_in_an_array: ("^$", 0.8),
    matrix: ("^$", 0.5),
}


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
def test_a_graph_comes_back_or_gets_a_question(read, form):
    (forbidden, least), questions = FORMS[form], 0
    for seed in range(GRAPHS_PER_FORM):
        rng = random.Random(seed)
        graph = random_graph(rng, ["from 0"] if form is matrix else list(IDS), forbidden)
        path = form(graph, rng)
        edges = {(*sorted((a, b)), w) for a, b, w in graph.edges(data="weight", default=1)}
        try:
            assert contents(read(edges=path)) == (set(graph), edges), f"seed {seed}"
        except UserError as error:
            assert "dataset." in str(error), f"seed {seed}"
            questions += 1
    assert questions <= (1 - least) * GRAPHS_PER_FORM

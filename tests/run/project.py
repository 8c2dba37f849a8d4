"""A small project of tables, and the commands on it, in this process."""

from importlib import import_module
from pathlib import Path

import numpy as np

from tests.graphs import train_here

GRAPH = "dataset.edges=edges.csv", "dataset.attributes=nodes.csv"


def write_graph(nodes=60, links=(1, 2, 5), columns="age,city", described=None):
    edges = (f"n{n},n{(n + step) % nodes}\n" for step in links for n in range(nodes))
    Path("edges.csv").write_text("source,target\n" + "".join(edges))
    ages = np.random.default_rng(0).uniform(20, 60, nodes)
    rows = (f"n{n},{ages[n]:.1f},{'ABC'[n // 5 % 3]}\n" for n in range(described or nodes))
    Path("nodes.csv").write_text(f"id,{columns}\n" + "".join(rows))
    Path("new.csv").write_text("source,target\nx,n1\nx,n2\n")


def train(*keys):
    return train_here(*GRAPH, "dimensions=8", "batch_size=30", "epochs=2", "run=mine", *keys)


def update(nodes, *keys):
    write_graph(nodes)
    return train("on_change=update", *keys)


def bigs2v(line):
    name, *words = line.split()
    import_module(f"bigs2v.cli.{name}").main(words)


def files_of(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}

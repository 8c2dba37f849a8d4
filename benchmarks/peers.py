"""usage: python benchmarks/peers.py METHOD EDGES.csv OUT.npy [ATTRIBUTES.npz] [key=value ...]

Another tool's way from an edge list to vectors, as its own docs show it. This runs in the peers'
environment, so it imports nothing of bigs2v. The ids go to OUT.ids.txt.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

DIMENSIONS = 128
LADDER = 2, 3, 4, 6, 8, 12, 16, 24, 32, 40


def _cleora_graph(edges: str):
    import pycleora

    with Path(edges).open() as lines:
        next(lines)
        pairs = (line.rstrip().replace(",", " ") for line in lines)
        return pycleora.SparseMatrix.from_iterator(pairs, "complex::reflexive::node")


def cleora_ladder(edges: str, probed: str):
    """Save some nodes' vectors at each setting, up to its default of 40 iterations."""
    import pycleora

    graph, rungs = _cleora_graph(edges), []
    ids, places = Path(probed).read_text().splitlines(), dict(zip(graph.entity_ids, count()))
    rows = [places[name] for name in ids]

    def keep(done: int, vectors: np.ndarray) -> None:
        if done + 1 in LADDER:
            rungs.append(((whiten, done + 1), time.perf_counter() - began, vectors[rows]))

    for whiten in (0, 1):
        began = time.perf_counter()
        pycleora.embed(graph, DIMENSIONS, LADDER[-1], whiten=bool(whiten), callback=keep)
    settings, seconds, vectors = zip(*rungs, strict=True)
    np.savez("ladder.npz", settings=settings, seconds=seconds, vectors=vectors)
    return ids, vectors[-1]


def cleora(edges: str, iterations: int | None = None, whiten: int = 1):
    import pycleora

    graph = _cleora_graph(edges)
    more = {"num_iterations": iterations} if iterations else {}
    return graph.entity_ids, pycleora.embed(graph, DIMENSIONS, whiten=bool(whiten), **more)


def pecanpy(edges: str, p: float = 1, q: float = 1, walks: int = 10, length: int = 80):
    from pecanpy import pecanpy

    plain = Path(edges).with_suffix(".edg")  # it takes no header
    plain.write_bytes(Path(edges).read_bytes().partition(b"\n")[2])
    mode = pecanpy.FirstOrderUnweighted if p == q == 1 else pecanpy.SparseOTF
    graph = mode(p=p, q=q, workers=os.cpu_count())
    graph.read_edg(str(plain), weighted=False, directed=False, delimiter=",")
    return graph.nodes, graph.embed(dim=DIMENSIONS, num_walks=walks, walk_length=length)


def _tensors(edges: str, attributes: str):
    import scipy.sparse as sp
    import torch
    from torch_geometric.utils import to_undirected

    pairs = torch.from_numpy(np.loadtxt(edges, np.int64, delimiter=",", skiprows=1).T)
    return torch.from_numpy(sp.load_npz(attributes).toarray()).float(), to_undirected(pairs)


def _fit(model, loss, rate: float, epochs: int) -> None:
    import torch

    adam = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        adam.zero_grad()
        loss().backward()
        adam.step()


def gae(edges: str, attributes: str):
    """The layers, rate and 200 epochs of Kipf and Welling, at our width."""
    import torch
    from torch_geometric.nn import GAE, GCNConv, Sequential

    x, pairs = _tensors(edges, attributes)
    layers = [
        (GCNConv(x.shape[1], 2 * DIMENSIONS, cached=True), "x, e -> x"),
        torch.nn.ReLU(),
        (GCNConv(2 * DIMENSIONS, DIMENSIONS, cached=True), "x, e -> x"),
    ]
    model = GAE(Sequential("x, e", layers))
    _fit(model, lambda: model.recon_loss(model.encode(x, pairs), pairs), 0.01, 200)
    return range(len(x)), model.encode(x, pairs).detach().numpy()


def dgi(edges: str, attributes: str):
    """One layer and 300 epochs, as in PyTorch Geometric's example, at our width."""
    import torch
    from torch_geometric.nn import DeepGraphInfomax, GCNConv, Sequential

    x, pairs = _tensors(edges, attributes)
    layers = [
        (GCNConv(x.shape[1], DIMENSIONS, cached=True), "x, e -> x"),
        torch.nn.PReLU(DIMENSIONS),
    ]
    model = DeepGraphInfomax(
        DIMENSIONS,
        Sequential("x, e", layers),
        summary=lambda z, *_: z.mean(0).sigmoid(),
        corruption=lambda x, e: (x[torch.randperm(len(x))], e),
    )
    _fit(model, lambda: model.loss(*model(x, pairs)), 0.001, 300)
    return range(len(x)), model(x, pairs)[0].detach().numpy()


if __name__ == "__main__":
    method, edges, out, *rest = sys.argv[1:]
    keys = dict(word.split("=") for word in rest if "=" in word)
    keys = {key: float(text) if "." in text else int(text) for key, text in keys.items()}
    peer = {each.__name__: each for each in (cleora, cleora_ladder, pecanpy, gae, dgi)}[method]
    ids, vectors = peer(edges, *(word for word in rest if "=" not in word), **keys)
    np.save(out, vectors)
    Path(out).with_suffix(".ids.txt").write_text("".join(f"{name}\n" for name in ids))

"""usage: python -m benchmarks.speed [SECTION ...] [--reddit FOLDER] [--graphs PATH ...]

Time whole commands beside their peers, with peak memory over all processes and quality.

  small     start-up, and each of --graphs through each command, beside GAE, DGI, Cleora and PecanPy
  links     each of --edges, such as Gowalla: held-out recall, beside epochs=0 and Cleora
  walks     a fifth of Reddit's size, from an edge list and attributes, beside PecanPy
  deep      Reddit's size, from files: train, checkpoint and resume
  commands  every command and method, on each of --graphs and then at Reddit's size
  fp32      the deep model's first steps without bf16
  ranks     its first steps on 1, 2, 4 and 8 ranks
  paper     recipe=paper topology=deep, from a random start

The default is all of them. Without --reddit the graph is dataset=reddit_like, and without --graphs
the small one is dataset=demo. The peers are in .venv-peers, which `make bench` installs.
"""

import argparse
import os
import shutil
import statistics
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from benchmarks import scaling
from benchmarks.harness import micro_f1, ours, peer, row, scratch, store_of, timed, write_files
from bigs2v.evaluation.links import predict_links
from bigs2v.evaluation.residual import write_residual
from bigs2v.run.metrics import read_metrics
from bigs2v.run.vectors.exports import FORMATS
from bigs2v.run.vectors.files import aligned, read_embeddings
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store

STORES, PEER_OUT = Path("stores"), Path("peer.npy")


def learnt(run: str, store: Store) -> list[str]:
    steps, epochs = read_metrics(Path(run, "metrics.jsonl")), Counter()
    for step in steps:
        epochs[step["epoch"]] += step["seconds"]
    return [
        f"F1 {micro_f1(Path(run, 'embeddings.parquet'), store):.1f}",
        f"{len(epochs)} epochs of {statistics.median(epochs.values()):.2f} s",
        "ratios " + ", ".join(f"{ratio:.3f}" for ratio in steps[-1]["ratio"].values()),
    ]


def from_files(keys: list[str]) -> tuple[Store, Path, Path, float]:
    """Train on the graph as a user would have it, store and all. Returns the seconds last.

    The files name nodes by their row, so the graph's own ids must be row numbers too.
    """
    store = store_of(keys, STORES)
    edges, attributes = write_files(store, Path("files"))
    files = f"dataset.edges={edges}", f"dataset.attributes={attributes}"
    took = ours("train", *files, "stores=files/stores", "run=files/run")
    row("bigs2v, from files", took, *learnt("files/run", store))
    return store, edges, attributes, took.seconds


def rival(name: str, store: Store, seconds: float, method: str, edges: Path, *more: object) -> None:
    took = peer(method, edges, PEER_OUT, *more)
    score = micro_f1(PEER_OUT, store)
    row(name, took, f"F1 {score:.1f}", f"{took.seconds / seconds:.1f}× as long")


def small(arguments: argparse.Namespace) -> None:
    row("import bigs2v", timed(sys.executable, "-c", "import bigs2v"))
    row("train --help", ours("train", "--help"))
    for keys in [[f"dataset.path={path}"] for path in arguments.graphs] or [["dataset=demo"]]:
        print(f" {keys[0]}")
        store, edges, attributes, seconds = from_files(keys)
        fit = f"import bigs2v; bigs2v.BigS2V().fit('{edges}', '{attributes}')"
        row("the same in Python", timed(sys.executable, "-c", fit))
        row("the same command again", ours("train", "run=files/run"))
        row("evaluate", ours("evaluate", "run=files/run", *keys))
        rival("PyG's GAE", store, seconds, "gae", edges, attributes)
        rival("PyG's DGI", store, seconds, "dgi", edges, attributes)
        rival("pycleora", store, seconds, "cleora", edges)
        rival("PecanPy", store, seconds, "pecanpy", edges)
        shutil.rmtree("files")


def links(arguments: argparse.Namespace) -> None:
    for path in arguments.edges:
        print(f" {path}")
        store = store_of([f"dataset.edges={path}"], STORES)
        holdout, edges = Holdout.draw(store, 0), Path("residual.csv")
        write_residual(holdout, edges)

        def scores(vectors: Path, holdout: Holdout = holdout) -> list[str]:
            found = predict_links(aligned(vectors, holdout.store), holdout)
            return [f"{name} {value:.1f}" for name, value in found.items()]

        for keys in ([], ["epochs=0"]):
            took = ours("train", f"dataset.edges={edges}", "stores=own", "run=own/run", *keys)
            row(" ".join(["bigs2v", *keys]), took, *scores(Path("own/run/embeddings.parquet")))
            shutil.rmtree("own")
        row("pycleora", peer("cleora", edges, PEER_OUT), *scores(PEER_OUT))


def walks(arguments: argparse.Namespace) -> None:
    store, edges, _, seconds = from_files(["dataset=reddit_like", "dataset.scale=0.2"])
    rival("PecanPy", store, seconds, "pecanpy", edges)


def deep(arguments: argparse.Namespace) -> None:
    took = ours("train", *arguments.reddit, "run=deep")
    store = store_of(arguments.reddit, STORES)
    *_, last = sorted(Path("deep/checkpoints").iterdir())
    saving = (last / "manifest.json").stat().st_mtime - Path("deep/metrics.jsonl").stat().st_mtime
    row("files to embeddings", took, *learnt("deep", store), f"checkpoint {saving:.1f} s")
    Path("deep/embeddings.parquet").unlink()
    row("resume at the last step, and export", ours("train", "run=deep"))


def commands(arguments: argparse.Namespace) -> None:
    graphs = [[f"dataset.path={path}"] for path in arguments.graphs]
    for keys in *graphs, [*arguments.reddit, "topology=shallow", "dimensions=128", "epochs=3"]:
        print(f" {keys[0]}")
        row("train", ours("train", *keys, "run=run"))
        store = store_of(keys, STORES)
        _write_new_nodes(store, 1000)
        ids, classes = store.ids(), store.labels()[0].indices
        pq.write_table(pa.table({"id": ids, "label": classes})[: len(ids) // 10], "known.parquet")
        pq.write_table(pa.table({"source": ids, "target": ids[::-1]}), "pairs.parquet")
        new = "edges=new_edges.parquet attributes=new_nodes.parquet"
        for line in (
            f"infer {new} out=new.parquet",
            f"similar id={ids[0]}",
            "similar out=near.parquet",
            f"recommend id={ids[0]}",
            f"recommend id={ids[1]}",
            "recommend out=top.parquet",
            "score pairs=pairs.parquet out=scores.parquet",
            "predict labels=known.parquet out=classes.parquet",
            *(f"export format={name} out=exported" for name in FORMATS),
            "denoise out=clean.parquet",
        ):
            command, *words = line.split()
            took = ours(command, "run=run", *words)
            row(line[:44], took, *[_recall("run")] if "near" in line else [])
        for method in ("deepwalk", "node2vec p=4 q=0.5", "nbne"):
            graph = [key for key in keys if key.startswith("dataset")]
            took = ours("walk", *graph, *f"method={method}".split(), "run=walk")
            row(
                f"walk {method}", took, f"F1 {micro_f1(Path('walk/embeddings.parquet'), store):.1f}"
            )
            shutil.rmtree("walk")
        shutil.rmtree("run")


def _write_new_nodes(store: Store, count: int) -> None:
    """Copies of trained nodes, under new names."""
    ids, edges = pa.array([f"new{n}" for n in range(count)]), store.structure_rows(0, count).tocoo()
    ends = {"source": ids.take(edges.row), "target": store.ids().take(edges.col)}
    pq.write_table(pa.table(ends), "new_edges.parquet")
    rows = sp.csr_array(store.attribute_rows(0, count)).toarray()
    pq.write_table(pa.table({"id": ids, "features": list(rows)}), "new_nodes.parquet")


def _recall(run: str) -> str:
    """Against the exact top 10 of every 200th node."""
    _, vectors = read_embeddings(Path(run, "embeddings.parquet"))
    found = pq.read_table("near.parquet")["cosine"].to_numpy().reshape(-1, 10)[::200]
    tenth = np.array([np.partition(vectors @ query, -11)[-11] for query in vectors[::200]])
    return f"recall {(found >= tenth[:, None] - 1e-6).mean():.3f}"


def fp32(arguments: argparse.Namespace) -> None:
    scaling.few_steps([*arguments.reddit, "precision=fp32"], threads=os.cpu_count())


def ranks(arguments: argparse.Namespace) -> None:
    scaling.ranks(arguments.reddit)


def paper(arguments: argparse.Namespace) -> None:
    took = ours("train", *arguments.reddit, "recipe=paper", "run=paper")
    row("files to embeddings", took, *learnt("paper", store_of(arguments.reddit, STORES)))


def main() -> None:
    every = small, links, walks, deep, commands, fp32, ranks, paper
    sections = {section.__name__: section for section in every}
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--reddit", type=os.path.abspath)
    parser.add_argument("--graphs", nargs="*", type=os.path.abspath, default=[])
    parser.add_argument("--edges", nargs="*", type=os.path.abspath, default=[])
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown section {min(unknown)}")
    named = ["dataset=reddit", f"dataset.path={arguments.reddit}"]
    arguments.reddit = named if arguments.reddit else ["dataset=reddit_like"]
    for name in arguments.sections or sections:
        print(name, flush=True)
        with scratch():
            sections[name](arguments)


if __name__ == "__main__":
    main()

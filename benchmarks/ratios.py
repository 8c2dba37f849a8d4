"""usage: python -m benchmarks.ratios SECTION GRAPH ... [--release CHECKOUT] [--runs N]
                                  [--setting 'whiten=1 iterations=8']

Whole processes side by side, each as the median of three runs. A GRAPH is its keys in one word,
with absolute paths.

  cleora    from a CSV of edges to vectors, beside pycleora's quickest setting within a point of its
            best. The graph needs labels. With attributes, we also run with them
  train, fit, ranks, evaluate
            that command, `BigS2V.fit`, or training on eight ranks, beside the version in --release
"""

import argparse
import os
import shlex
import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Probe, Timed, ours, peer, row, scratch, store_of, timed, write_files
from bigs2v.run.metrics import read_metrics

EDGES, PEER_OUT = Path("files/edges.csv"), Path("peer.npy")


def side_by_side(jobs: dict[str, Callable[[], Timed]], runs: int) -> dict[str, Timed]:
    """They take turns, so that a slow minute of the machine's hits them alike."""
    times = [[job() for job in jobs.values()] for _ in range(runs)]
    return dict(zip(jobs, map(statistics.median_low, zip(*times, strict=True)), strict=True))


def afresh(name: str, *keys: object, **options) -> Timed:
    shutil.rmtree(name, ignore_errors=True)
    return ours("train", *keys, f"stores={name}/stores", f"run={name}/run", **options)


def best_setting(probe: Probe) -> list[str]:
    """pycleora's quickest setting within a point of its best score."""
    Path("probed.txt").write_text("".join(f"{name}\n" for name in probe.ids))
    peer("cleora_ladder", EDGES, PEER_OUT, "probed.txt")
    rungs = np.load(PEER_OUT.with_name("ladder.npz"))
    scores = [probe.score(vectors) for vectors in rungs["vectors"]]
    print("  pycleora by (whiten, iterations):", end=" ")
    print(
        *(f"{w},{k}: {s:.1f}" for (w, k), s in zip(rungs["settings"], scores, strict=True)),
        sep="; ",
    )
    seconds = np.where(np.array(scores) >= max(scores) - 1, rungs["seconds"], np.inf)
    whiten, iterations = rungs["settings"][seconds.argmin()]
    return [f"whiten={whiten}", f"iterations={iterations}"]


def cleora(keys: list[str], arguments: argparse.Namespace) -> None:
    store = store_of(keys, Path("stores"))
    files, ids = write_files(store, EDGES.parent), store.ids().take(np.argsort(store.positions()))
    if not store.attributes:  # a matrix names its nodes by row, but an edge list has its own ids
        ends = pyarrow.csv.read_csv(EDGES)
        named = pa.table({name: ids.take(ends[name]) for name in ends.column_names})
        pyarrow.csv.write_csv(named, EDGES, pyarrow.csv.WriteOptions(quoting_style="none"))
    labels, names = store.labels()[0], store.ids().to_numpy(zero_copy_only=False)
    known = np.flatnonzero((np.diff(labels.indptr) > 0) & (store.edge_counts() > 0))
    names = store.positions() if store.attributes else names
    probe = Probe.of(names[known], labels.indices[labels.indptr[known]])
    words = arguments.setting or best_setting(probe)
    ways = {"edges": [f"dataset.edges={EDGES}"]}
    if store.attributes:
        ways["attributes"] = [*ways["edges"], f"dataset.attributes={files[1]}"]
    jobs = {name: partial(afresh, name, *own) for name, own in ways.items()}
    found = side_by_side(
        jobs | {"": partial(peer, "cleora", EDGES, PEER_OUT, *words)}, arguments.runs
    )
    row(
        f"pycleora {' '.join(words)}",
        found[""],
        f"{probe.of_file(PEER_OUT):.1f}",
    )
    for name, own in ways.items():
        afresh("untrained", *own, "epochs=0")
        trained, start = (
            probe.of_file(Path(n, "run/embeddings.parquet")) for n in (name, "untrained")
        )
        ratio = f"{found[''].seconds / found[name].seconds:.2f}× as fast"
        row(f"bigs2v with {name}", found[name], f"{trained:.1f}, at epochs=0 {start:.1f}", ratio)


def against_release(job: Callable[..., Timed], arguments: argparse.Namespace) -> None:
    checkouts = {"release": arguments.release, "now": None}
    for checkout in checkouts.values():
        afresh("warm", "dataset=demo", "epochs=1", checkout=checkout)
    jobs = {name: partial(job, name, checkout=each) for name, each in checkouts.items()}
    before, now = side_by_side(jobs, arguments.runs).values()
    row("the release", before)
    row("this version", now, f"{before.seconds / now.seconds:.2f}× as fast")


def train(keys: list[str], arguments: argparse.Namespace, ranks: int | None = None) -> None:
    against_release(lambda name, **more: afresh(name, *keys, ranks=ranks, **more), arguments)
    for name in ("release", "now"):
        steps, epochs = read_metrics(Path(name, "run/metrics.jsonl")), Counter()
        for step in steps:
            epochs[step["epoch"]] += step["seconds"]
        print(
            f"  {name}: epochs of {statistics.median(epochs.values()):.2f} s, {steps[-1]['ratio']}"
        )


def fit(keys: list[str], arguments: argparse.Namespace) -> None:
    files = map(str, write_files(store_of(keys, Path("stores")), EDGES.parent))
    program = f"import bigs2v; bigs2v.BigS2V().fit(*{list(files)})"
    against_release(lambda _, **more: timed(sys.executable, "-c", program, **more), arguments)


def evaluate(keys: list[str], arguments: argparse.Namespace) -> None:
    def job(name: str, checkout: Path | None) -> Timed:
        if not Path(name).exists():
            afresh(name, *keys, checkout=checkout)
        return ours("evaluate", f"run={name}/run", f"stores={name}/stores", checkout=checkout)

    against_release(job, arguments)


def main() -> None:
    sections = {section.__name__: section for section in (cleora, train, fit, evaluate)}
    sections["ranks"] = partial(train, ranks=8)
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("section", choices=sections)
    parser.add_argument("graphs", nargs="+", type=shlex.split)
    parser.add_argument("--release", type=os.path.abspath)
    parser.add_argument("--setting", type=str.split, help="pycleora's, from an earlier search")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.section != "cleora" and not arguments.release:
        parser.error("this section needs --release")
    for keys in arguments.graphs:
        print(*keys, flush=True)
        with scratch():
            sections[arguments.section](keys, arguments)


if __name__ == "__main__":
    main()

"""usage: python -m benchmarks.large SECTION GRAPH ... [--release CHECKOUT] [--keep]

Time and memory on large graphs. A GRAPH is its keys in one word, with absolute paths.

  growth    each graph from files to vectors, and its time over the first one's. With labels.npy
            beside a folder of edges, whose ids are its rows, the accuracy too
  answers   the same, and then each command that reads the run
  ranks     the peak of each of four ranks, beside one process's
  eight     the peak of eight ranks together
  estimate  the memory that a run announces, beside its peak
  similar   one `similar id=`, beside that of the version in --release
  relations a graph that has them, beside the same edges as one relation
"""

import argparse
import os
import re
import shlex
import shutil
import statistics
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Probe, ours, row, scratch


def trained(keys: list[str], **options):
    shutil.rmtree("run", ignore_errors=True)
    return ours("train", *keys, "run=run", **options)


def gigabytes(folder: str) -> str:
    sizes = {each.stat().st_ino: each.stat().st_size for each in Path(folder).rglob("*")}
    return f"folder {sum(sizes.values()) / 1e9:.1f} GB"


def announced(took) -> str:
    estimate = float(re.search(r"up to ([\d.]+) GiB", took.output)[1])
    return (
        f"announced {estimate:.2f} GiB, {estimate / took.largest_gib:.2f}× {took.largest_gib:.2f}"
    )


def growth(graphs: list[list[str]], _: object) -> None:
    first = None
    for keys in graphs:
        shutil.rmtree("stores", ignore_errors=True)
        took = trained(keys)
        first = first or took
        notes = [
            f"{took.seconds / first.seconds:.1f}× the first",
            gigabytes("run"),
            announced(took),
        ]
        if (labels := Path(keys[0].partition("=")[2]).with_name("labels.npy")).exists():
            probe = Probe.of(np.arange(len(classes := np.load(labels))), classes)
            notes.append(f"accuracy {probe.of_file(Path('run/embeddings.parquet')):.1f}")
        row(" ".join(keys)[-44:], took, *notes)


def answers(graphs: list[list[str]], release: object) -> None:
    growth(graphs, release)
    ids = _some_ids()
    new = {"source": [f"new{place // 10}" for place in range(len(ids))], "target": ids}
    pq.write_table(pa.table(new), "new.parquet")
    for command, *keys in (
        ("similar", f"id={ids[0]}"),
        ("similar", f"id={ids[1]}"),
        ("infer", "edges=new.parquet", "out=inferred.parquet"),
        ("export", "format=npy", "out=exported.npy"),
        ("recommend", f"id={ids[0]}"),
        ("recommend", f"id={ids[1]}"),
        ("evaluate",),
    ):
        row(" ".join([command, *keys]), ours(command, "run=run", *keys), gigabytes("run"))
        Path("exported.npy").unlink(missing_ok=True)


def ranks(graphs: list[list[str]], _: object) -> None:
    for keys in graphs:
        ours("preprocess", *(key for key in keys if key.startswith("dataset")))
        one, before = trained(keys), _sent()
        four, nodes = trained(keys, ranks=4), pq.read_metadata("run/embeddings.parquet").num_rows
        print(f"  a rank sends {(_sent() - before) / 4 / nodes:,.0f} bytes for each node")
        row("one process", one, announced(one))
        row("four ranks", four, announced(four), f"40% + 0.3 GiB is {0.4 * one.peak_gib + 0.3:.2f}")


def eight(graphs: list[list[str]], _: object) -> None:
    for keys in graphs:
        row("eight ranks", took := trained(keys, ranks=8), announced(took))


def estimate(graphs: list[list[str]], _: object) -> None:
    for keys in graphs:
        ours("preprocess", *(key for key in keys if key.startswith("dataset")))
        row(" ".join(keys)[-44:], took := trained(keys), announced(took))


def similar(graphs: list[list[str]], release: Path) -> None:
    for keys in graphs:
        for name, checkout in {"this version": None, "the release": release}.items():
            trained([*keys, "epochs=0"], checkout=checkout)
            for place, node in enumerate(_some_ids()[:3]):
                took = ours("similar", "run=run", f"id={node}", checkout=checkout)
                row(f"{name}, call {place + 1}", took)


def relations(graphs: list[list[str]], _: object) -> None:
    for keys in graphs:
        plain = [key for key in keys if not re.match(r"dataset.(relation_column|directed)=", key)]
        found = {"as one": [], "apart": []}
        for _ in range(3):
            for times, own in zip(found.values(), (plain, keys), strict=True):
                shutil.rmtree("stores", ignore_errors=True)
                times.append(trained(own))
        one, apart = (statistics.median_low(times) for times in found.values())
        row("as one relation", one)
        ratios = (
            f"{apart.seconds / one.seconds:.2f}× the time",
            f"{apart.peak_gib / one.peak_gib:.2f}× the memory",
        )
        row("with its relations", apart, *ratios)


def _sent() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _some_ids() -> list[str]:
    batches = pq.ParquetFile("run/embeddings.parquet").iter_batches(10_000, columns=["id"])
    return np.random.default_rng(0).permutation(next(batches)["id"].to_pylist()).tolist()


def main() -> None:
    every = growth, answers, ranks, eight, estimate, similar, relations
    sections = {section.__name__: section for section in every}
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("section", choices=sections)
    parser.add_argument("graphs", nargs="+", type=shlex.split)
    parser.add_argument("--release", type=os.path.abspath)
    parser.add_argument("--keep", action="store_true", help="leave the run and its store")
    arguments = parser.parse_args()
    with scratch(arguments.keep):
        sections[arguments.section](arguments.graphs, arguments.release)


if __name__ == "__main__":
    main()

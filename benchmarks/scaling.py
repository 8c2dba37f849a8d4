"""The section of `make bench` on more ranks."""

import shutil
import statistics
from pathlib import Path

import psutil

from benchmarks.harness import ours, row
from bigs2v.run.metrics import read_metrics

# The first steps allocate. The rest stand for an epoch.
SKIPPED_STEPS, TIMED_STEPS, STEPS_PER_EPOCH = 2, 5, 16


def few_steps(
    graph: list[str], ranks: int | None = None, cores: str | None = None, threads: int = 1
) -> float:
    """Prints and returns an epoch's seconds. Bytes are those that crossed loopback."""
    run, sent = Path("steps"), {}

    def enough() -> bool:
        steps = len(read_metrics(run / "metrics.jsonl"))
        sent.setdefault(steps, psutil.net_io_counters(pernic=True)["lo"].bytes_sent)
        return steps >= SKIPPED_STEPS + TIMED_STEPS

    took = ours(
        "train", *graph, f"run={run}", f"threads={threads}", ranks=ranks, cores=cores, enough=enough
    )
    steps = read_metrics(run / "metrics.jsonl")[SKIPPED_STEPS:]
    shutil.rmtree(run)
    seconds = STEPS_PER_EPOCH * statistics.median(step["seconds"] for step in steps)
    first, *_, last = (step for step in sent if step >= SKIPPED_STEPS)
    each = (sent[last] - sent[first]) / (last - first) * STEPS_PER_EPOCH / (ranks or 1)
    row(
        f"{ranks or 1} rank(s) of {threads} thread(s), first steps",
        took,
        f"epoch {seconds:.1f} s",
        f"a rank holds {took.peak_gib / (ranks or 1):.2f} GiB",
        f"and sends {each / 1e9:.2f} GB an epoch",
    )
    return seconds


def ranks(graph: list[str]) -> None:
    one, two = few_steps(graph, cores="0"), few_steps(graph, 2, cores="0,1")
    print(f"  two ranks are {one / two:.2f}× as fast as one")
    for count in (4, 8):
        few_steps(graph, count)

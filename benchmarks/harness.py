"""Timing whole commands, with their peak memory over all processes, and scoring their vectors."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from bigs2v.cli.common.command import load
from bigs2v.evaluation.classification import classify
from bigs2v.run.vectors.files import aligned
from bigs2v.store.build import ensure_store
from bigs2v.store.pairs import edges_of
from bigs2v.store.reader import Store
from bigs2v.support.seeds import generator
from bigs2v.training.settings import Settings

CHECKOUT = Path(__file__).resolve().parent.parent
PEERS = CHECKOUT / ".venv-peers/bin/python"
SAMPLE_SECONDS = 0.05


@dataclass(frozen=True, order=True)
class Timed:
    seconds: float
    peak_gib: float
    largest_gib: float
    """The peak of the largest process."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.peak_gib:5.1f} GiB"


def timed(
    *command: object, enough: Callable[[], bool] = lambda: False, checkout: Path | None = None
) -> Timed:
    """Run to the end, or until `enough`. Memory counts shared libraries once.

    bigs2v is imported from any other `checkout`.
    """
    variables = os.environ | {"PYTHONPATH": str(checkout or CHECKOUT)}
    with tempfile.TemporaryFile("w+") as log:
        began, peak, largest, stopped = time.perf_counter(), 0, 0, False
        job = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=variables)
        while job.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(job.pid)
                used = [each.memory_info() for each in (top, *top.children(recursive=True))]
                shared = [getattr(each, "shared", 0) for each in used]
                peak = max(peak, sum(each.rss for each in used) - sum(shared) + max(shared))
                largest = max(largest, *(each.rss for each in used))
                if stopped := enough():
                    for each in (*top.children(recursive=True), top):
                        each.kill()
                    job.wait()
            with suppress(subprocess.TimeoutExpired):
                job.wait(SAMPLE_SECONDS)
        seconds = time.perf_counter() - began
        log.seek(0)
        if job.returncode and not stopped:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
        return Timed(seconds, peak / 2**30, largest / 2**30, log.read())


def ours(
    command: str, *keys: object, ranks: int | None = None, cores: str | None = None, **options
) -> Timed:
    pinned = ["taskset", "-c", cores] if cores else []
    launcher = ["torch.distributed.run", "--standalone", f"--nproc_per_node={ranks}", "-m"]
    module = *(launcher if ranks else []), f"bigs2v.{command}"
    return timed(*pinned, sys.executable, "-m", *module, *keys, **options)


def peer(method: str, edges: Path, out: Path, *more: object) -> Timed:
    return timed(PEERS, CHECKOUT / "benchmarks/peers.py", method, edges, out, *more)


@contextmanager
def scratch(keep: bool = False) -> Iterator[None]:
    """Work in a new folder here, since the system's temporary one may be in memory."""
    folder = tempfile.mkdtemp(prefix="benchmark-", dir=Path.cwd())
    try:
        with chdir(folder):
            ours("train", "dataset=demo", "epochs=1", "run=warm", "stores=warm")  # numba compiles
            yield
    finally:
        if not keep:
            shutil.rmtree(folder)


def row(name: str, took: Timed, *notes: str) -> None:
    print(f"  {name:<44}{took}   {'; '.join(notes)}", flush=True)


def store_of(keys: list[str], stores: Path) -> Store:
    return Store(ensure_store(load(Settings, keys).dataset, stores))


def write_files(store: Store, folder: Path) -> tuple[Path, Path]:
    """The graph as a user would have it: a CSV of edges by row number, and a matrix."""
    folder.mkdir()
    places, edges = store.positions(), edges_of(store)
    table = pa.table({"source": places[edges.row], "target": places[edges.col]})
    pyarrow.csv.write_csv(table, folder / "edges.csv")
    attributes = store.attribute_rows(0, store.nodes)[np.argsort(places)]
    if sp.issparse(attributes):
        sp.save_npz(folder / "attributes.npz", attributes)
        return folder / "edges.csv", folder / "attributes.npz"
    np.save(folder / "attributes.npy", attributes)
    return folder / "edges.csv", folder / "attributes.npy"


@dataclass(frozen=True)
class Probe:
    """Logistic regression that learns from up to 20,000 random nodes, and scores as many others."""

    ids: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, classes: np.ndarray) -> "Probe":
        asked = generator(0, "probed nodes").permutation(len(ids))[:40_000]
        return cls(ids[asked].astype(str), classes[asked])

    def score(self, vectors: np.ndarray) -> float:
        """Accuracy. Some tools' vectors differ only faintly, so each dimension is standardised."""
        x, y, half = scale(normalize(vectors.astype(float))), self.classes, len(vectors) // 2
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(alpha=10, max_iter=100).fit(x[:half], y[:half])
        return 100 * model.score(x[half:], y[half:])

    def of_file(self, path: Path) -> float:
        if path.suffix == ".npy":
            names = pa.array(path.with_suffix(".ids.txt").read_text().splitlines())
            batches = [(names, np.load(path, mmap_mode="r"))]
        else:
            batches = (
                (batch["id"], batch["embedding"].flatten().to_numpy().reshape(len(batch), -1))
                for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches()
            )
        found, wanted = {}, pa.array(self.ids)
        for ids, vectors in batches:
            own = np.flatnonzero(pc.is_in(ids, wanted))
            found |= zip(ids.take(own).to_pylist(), vectors[own], strict=True)
        return self.score(np.stack([found[name] for name in self.ids]))


def micro_f1(vectors: Path, store: Store) -> float:
    """On the graph's own test split, or else with half of the nodes labelled."""
    labels, splits = store.labels()[0], store.splits()
    percents = (50,) if splits is None else ()
    (scores,) = classify(aligned(vectors, store), labels, splits, 3, 0, percents).values()
    return scores["micro"]

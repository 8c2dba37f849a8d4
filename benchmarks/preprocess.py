"""usage: python -m benchmarks.preprocess [CASE ...] [--scale S] [--folder F]

Time `bigs2v preprocess` on generated graphs of Reddit's shape, each as a process of its own.

  graphsaint   GraphSAINT's layout, beside a SciPy script
  csv          a CSV edge list with text ids, beside a pandas + SciPy script
  csv_table    the same with the 602 attributes in a second CSV file
  graphsaint10, csv10, hub10
               ten times the size, under an 8 GiB cap on the address space, as a multiple of the
               time at Reddit's size; hub10 is csv10 with one node joined to all others
  numbers      the CSV edge list with row numbers as ids
  sparse, sparse10
               a million nodes with ten edges each in Parquet parts, and ten times that
  workers      csv10 on a cluster of one one-thread worker on this machine, and then of two
  dask         our steps beside Dask's own collections, in CPU seconds

The default is all of them, which takes about 25 GB in the folder for a while.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp

NODES, EDGES, ATTRIBUTES, CLASSES = 232_965, 11_606_919, 602, 41
CAP_BYTES = 8 << 30
EDGES_PER_BLOCK, ROWS_PER_BLOCK = 1 << 22, 1 << 14


class Case(NamedTuple):
    write: Callable[[Path, int, int], None]
    keys: dict[str, str]
    """The dataset keys, with file names."""
    smaller: str | None = None
    """The case that this one is ten times the size of."""
    size: tuple[int, int] = NODES, EDGES


def edge_blocks(nodes: int, edges: int) -> list[Callable[[], np.ndarray]]:
    """Degrees are skewed as Reddit's are, and the lines are in no order."""
    activity = np.minimum(np.random.default_rng(0).lognormal(0, 1.1, nodes), 70)

    def draw(start: int) -> np.ndarray:
        random = np.random.default_rng(start)
        ends = random.multinomial(
            2 * min(EDGES_PER_BLOCK, edges - start), activity / activity.sum()
        )
        return random.permutation(np.repeat(np.arange(nodes, dtype=np.int32), ends)).reshape(2, -1)

    return [partial(draw, start) for start in range(0, edges, EDGES_PER_BLOCK)]


def attribute_block(start: int, nodes: int) -> np.ndarray:
    shape = min(ROWS_PER_BLOCK, nodes - start), ATTRIBUTES
    return np.random.default_rng(start).random(shape, np.float32) - 0.5


def write_graphsaint(folder: Path, nodes: int, edges: int) -> None:
    ends = np.concatenate([draw() for draw in edge_blocks(nodes, edges)], axis=1)
    listed = sp.csr_array((np.ones(edges, bool), (ends[0], ends[1])), (nodes, nodes))
    sp.save_npz(folder / "adj_full.npz", listed + listed.T, compressed=False)
    values = np.lib.format.open_memmap(folder / "feats.npy", "w+", "<f4", (nodes, ATTRIBUTES))
    for start in range(0, nodes, ROWS_PER_BLOCK):
        values[start : start + ROWS_PER_BLOCK] = attribute_block(start, nodes)
    (folder / "class_map.json").write_text(json.dumps({n: n % CLASSES for n in range(nodes)}))
    roles = {key: list(range(at, nodes, 3)) for at, key in enumerate(("tr", "va", "te"))}
    (folder / "role.json").write_text(json.dumps(roles))


def write_csv(folder: Path, nodes: int, edges: int, table: bool = False, hub: bool = False) -> None:
    numbers = 36**5 + np.random.default_rng(1).choice(36**5, nodes, replace=False)
    ids = pa.array([np.base_repr(number, 36).lower() for number in numbers.tolist()])
    plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    star = [lambda: np.stack([np.zeros(nodes, np.int32), np.arange(nodes)])] if hub else []
    with (folder / "edges.csv").open("wb") as file:
        file.write(b"source,target\n")
        for draw in edge_blocks(nodes, edges) + star:
            pyarrow.csv.write_csv(pa.table([*map(ids.take, draw())], ["a", "b"]), file, plain)
    if table:
        names = ["id", *(f"f{number}" for number in range(ATTRIBUTES))]
        with (folder / "nodes.csv").open("wb") as file:
            file.write(f"{','.join(names)}\n".encode())
            for start in range(0, nodes, ROWS_PER_BLOCK):
                columns = attribute_block(start, nodes).T.astype(np.float64).round(4)
                rows = pa.table([ids[start : start + ROWS_PER_BLOCK], *columns], names)
                pyarrow.csv.write_csv(rows, file, plain)


def write_numbers(folder: Path, nodes: int, edges: int) -> None:
    ends = np.concatenate([draw() for draw in edge_blocks(nodes, edges)], axis=1)
    pyarrow.csv.write_csv(pa.table([*ends], ["source", "target"]), folder / "edges.csv")


def write_parts(folder: Path, nodes: int, edges: int) -> None:
    import pyarrow.parquet as pq

    (folder / "edges").mkdir()
    for number, draw in enumerate(edge_blocks(nodes, edges)):
        pq.write_table(
            pa.table([*draw()], ["source", "target"]), folder / f"edges/{number}.parquet"
        )


def write_both(folder: Path, nodes: int, edges: int) -> None:
    write_csv(folder, nodes, edges)
    starts = range(0, nodes, ROWS_PER_BLOCK)
    np.save(folder / "feats.npy", np.concatenate([attribute_block(at, nodes) for at in starts]))


SPARSE = 1_000_000, 10_000_000
SAINT, CSV = {"path": ""}, {"edges": "edges.csv"}
CASES = {
    "graphsaint": Case(write_graphsaint, SAINT),
    "graphsaint10": Case(write_graphsaint, SAINT, "graphsaint"),
    "csv": Case(write_csv, CSV),
    "csv10": Case(write_csv, CSV, "csv"),
    "hub10": Case(partial(write_csv, hub=True), CSV, "csv"),
    "csv_table": Case(partial(write_csv, table=True), {**CSV, "attributes": "nodes.csv"}),
    "numbers": Case(write_numbers, CSV),
    "sparse": Case(write_parts, {"edges": "edges"}, size=SPARSE),
    "sparse10": Case(write_parts, {"edges": "edges"}, "sparse", SPARSE),
    "workers": Case(write_csv, CSV, size=(10 * NODES, 10 * EDGES)),
    "dask": Case(write_both, CSV),
}


def script(folder: Path, out: Path) -> None:
    """What a careful user would write: M, Z and the ids, built in memory and put on disk."""
    out.mkdir()
    if (folder / "adj_full.npz").exists():
        adjacency = sp.csr_array(sp.load_npz(folder / "adj_full.npz"))
        np.save(out / "z.npy", np.load(folder / "feats.npy").astype(np.float32, copy=False))
        classes = json.loads((folder / "class_map.json").read_text())
        np.save(out / "labels.npy", [classes[str(row)] for row in range(len(classes))])
    else:
        import pandas as pd

        if (folder / "edges").exists():
            edges = pd.read_parquet(folder / "edges")
        else:
            is_numbered = pd.read_csv(folder / "edges.csv", nrows=9)["source"].dtype.kind == "i"
            kind = np.int32 if is_numbered else str
            edges = pd.read_csv(folder / "edges.csv", dtype=kind, keep_default_na=False)
        codes, ids = pd.factorize(pd.concat([edges["source"], edges["target"]]))
        ends = codes.astype(np.int32).reshape(2, -1)
        adjacency = sp.csr_array((np.ones(len(edges), bool), tuple(ends)), (len(ids), len(ids)))
        np.save(out / "ids.npy", np.array(ids, str))
        if (folder / "nodes.csv").exists():
            table = pd.read_csv(folder / "nodes.csv", dtype={"id": str}, keep_default_na=False)
            np.save(out / "z.npy", table.set_index("id").reindex(ids).to_numpy(np.float32))
    looped = adjacency + adjacency.T + sp.eye_array(adjacency.shape[0], dtype=bool, format="csr")
    lengths = np.diff(looped.indptr)
    scale = (lengths**-0.5).astype(np.float32)
    looped.data = np.repeat(scale, lengths) * scale[looped.indices]
    sp.save_npz(out / "m.npz", looped, compressed=False)
    for file in out.iterdir():
        with file.open("rb") as written:
            os.fsync(written.fileno())


def measure(arguments: list[str], out: Path, capped: bool = False) -> tuple[float, float]:
    """Seconds and peak GiB of a Python process, whose output folder is then removed."""
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        job = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            stdout=log,
            stderr=log,
            preexec_fn=cap if capped else None,
        )
        _, status, usage = os.wait4(job.pid, 0)
        seconds, job.returncode = time.perf_counter() - started, status
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{log.read()}")
    shutil.rmtree(out)
    return seconds, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


SERVE = """
import asyncio, sys, distributed

async def serve(role, **keys):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with role(scheduler_file="scheduler.json", **local, **keys) as server:
        await server.finished()

if sys.argv[1] == "scheduler":
    asyncio.run(serve(distributed.Scheduler, port=0, dashboard=False))
else:
    asyncio.run(serve(distributed.Worker, nthreads=1, local_directory="."))
"""


@contextmanager
def cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """A scheduler's address on loopback, and its process before those of its one-thread workers."""
    import distributed

    path = os.pathsep.join([str(Path(__file__).resolve().parent.parent), *sys.path])
    quiet = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}, "stderr": subprocess.DEVNULL}
    roles = ["scheduler", *["worker"] * workers]
    jobs = [subprocess.Popen([sys.executable, "-c", SERVE, role], **quiet) for role in roles]
    file = folder / "scheduler.json"
    try:
        with distributed.Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
            address = client.scheduler.address
        yield address, jobs
    finally:
        for job in jobs:
            job.kill()
            job.wait()
        file.unlink(missing_ok=True)


def on_workers(command: list[str], folder: Path, workers: int) -> float:
    """The whole command, on workers that have imported bigs2v for a small graph before."""
    with cluster(folder, workers) as (address, _):
        keys = [command[-1], f"dataset.scheduler={address}"]
        measure([command[0], "dataset=reddit_like", "dataset.scale=0.1", *keys], folder / "out")
        return measure([*command, keys[1]], folder / "out")[0]


def run_case(name: str, scale: float, folder: Path, earlier: dict[str, float]) -> float:
    case = CASES[name]
    nodes, edges = (round(count * scale * (10 if case.smaller else 1)) for count in case.size)
    # In a process of its own, as a child's peak memory starts at its parent's.
    writer = multiprocessing.Process(target=case.write, args=(folder, nodes, edges))
    writer.start()
    writer.join()
    os.sync()
    out = folder / "out"
    keys = [f"dataset.{key}={folder / file}" for key, file in case.keys.items()]
    command = ["bigs2v.preprocess", "dataset=files", *keys, f"stores={out}"]
    if name == "dask":
        from benchmarks.dask_steps import compare

        for step, own, others in compare(folder):
            ways = (f"{way} {other:.1f} s ({other / own:.1f}×)" for way, other in others.items())
            print(f"dask: {step}: ours {own:.1f} s; {', '.join(ways)}", flush=True)
        return 0
    if name == "workers":
        one, two = (on_workers(command, folder, workers) for workers in (1, 2))
        print(f"workers: {edges:,} edges: one {one:.1f} s, two {two:.1f} s; ratio {one / two:.2f}")
        return two
    seconds, peak = measure(command, out, capped=case.smaller is not None)
    line = f"{name}: {nodes:,} nodes, {edges:,} edges: {seconds:.1f} s, peak {peak:.2f} GiB; "
    if case.smaller:
        line += f"{seconds / earlier[case.smaller]:.1f}× the time of {case.smaller}"
    else:
        other, its_peak = measure(["benchmarks.preprocess", "--script", str(folder)], out)
        line += f"the script {other:.1f} s, peak {its_peak:.2f} GiB; ratio {seconds / other:.2f}"
    print(line, flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--scale", type=float, default=1, help="shrinks every case")
    parser.add_argument("--folder", type=Path, default=Path(), help="where to put the files")
    parser.add_argument("--script", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.script:
        return script(options.script, options.script / "out")
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    wanted = {own for name in options.cases or CASES for own in (name, CASES[name].smaller)}
    seconds: dict[str, float] = {}
    print(f"generated graphs, on {os.cpu_count()} cores, with the input in the page cache")
    for name in [name for name in CASES if name in wanted]:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            seconds[name] = run_case(name, options.scale, Path(folder), seconds)


if __name__ == "__main__":
    main()

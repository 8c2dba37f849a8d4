"""Building on a Dask scheduler and worker that run as processes of their own, on loopback."""

import json
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v.dataflow import cluster, numbering
from bigs2v.store import attributes, structure
from bigs2v.store.build import ensure_store
from bigs2v.support.errors import UserError
from bigs2v.tables.delimited import pieces
from bigs2v.tables.options import DatasetOptions
from tests.graphs import environment
from tests.processes import wait_until

SERVE = """
import asyncio, sys
from distributed import Scheduler, Worker

async def serve(role, **keys):
    async with role(host="127.0.0.1", dashboard_address="127.0.0.1:0", **keys) as server:
        await server.finished()

if sys.argv[1] == "scheduler":
    asyncio.run(serve(Scheduler, port=0, dashboard=False, scheduler_file="scheduler.json"))
else:
    asyncio.run(serve(Worker, nthreads=2, local_directory=".", scheduler_file="scheduler.json"))
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    quiet = {"cwd": folder, "env": environment(), "stderr": subprocess.DEVNULL}
    jobs = [
        subprocess.Popen([sys.executable, "-c", SERVE, role], **quiet)
        for role in ("scheduler", "worker")
    ]
    try:
        assert wait_until(lambda: file.exists() and file.read_text().endswith("}"), jobs[0])
        yield json.loads(file.read_text())["address"]
    finally:
        for job in jobs:
            job.kill()
            job.wait()


def files_of(store):
    return {
        path.relative_to(store): path.read_bytes() for path in store.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("table", ["nodes.csv", "long.parquet", "matrix.npy"])
def test_a_cluster_builds_the_same_store(address, monkeypatch, table):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 150_000)
    monkeypatch.setattr(numbering, "TEXTS_PER_TASK", 40_000)
    monkeypatch.setattr(structure, "ENTRIES_PER_BAND", 40_000)
    monkeypatch.setattr(attributes, "VALUES_PER_BAND", 20_000)
    edges = np.random.default_rng(0).integers(9000, size=(60_000, 3))
    np.savetxt("edges.csv", edges, "%d", ",", header="from,to,weight", comments="")
    rows = (f"{n},{n % 7}.5,t{n % 5},w{n % 11} w{n % 13} and some more\n" for n in range(9000))
    Path("nodes.csv").write_text("id,size,team,bio\n" + "".join(rows))
    pq.write_table(pa.table([edges[:, 0], edges[:, 1]], ["node", "attribute"]), "long.parquet")
    np.save("matrix.npy", edges.reshape(9000, 20))
    options = DatasetOptions(name="files", edges="edges.csv", attributes=table)

    here = ensure_store(options, Path("here"))
    there = ensure_store(replace(options, scheduler=address), Path("there"))
    assert here.name == there.name
    assert files_of(here) == files_of(there)
    with distributed.Client(address, set_as_default=False) as client:
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 15


def test_a_fault_found_by_a_worker_keeps_its_message(address):
    Path("edges.csv").write_text("from,to,weight\n1,2,3\n2,3,-1\n")
    with pytest.raises(UserError, match=r"edges\.csv, line 3"):
        ensure_store(DatasetOptions(name="files", edges="edges.csv", scheduler=address), Path("s"))


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize("private", ["edges.csv", "stores"])
def test_paths_that_a_worker_does_not_see_are_named(address, private):
    """/proc/self/cwd is another folder in each process, as a local disk is on each machine."""
    Path("edges.csv").write_text("1,2\n")
    edges, stores = (Path("/proc/self/cwd" * (n == private), n) for n in ("edges.csv", "stores"))
    with pytest.raises(UserError, match=f"does not see /proc/self/cwd/{private}"):
        ensure_store(DatasetOptions(name="files", edges=str(edges), scheduler=address), stores)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed, pytest.raises(UserError, match="cannot connect"):
        closed.bind(("127.0.0.1", 0))
        scheduler = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        ensure_store(DatasetOptions(scheduler=scheduler), Path("stores"))

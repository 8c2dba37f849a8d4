"""Building on a Dask scheduler and workers that run as processes of their own, on loopback."""

import gzip
import os
import socket
import time
from dataclasses import replace
from pathlib import Path

import cloudpickle
import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from benchmarks.preprocess import cluster as local_cluster
from bigs2v.dataflow import cluster, numbering, spill, workspace
from bigs2v.store import attributes, structure
from bigs2v.store.build import ensure_store
from bigs2v.support.errors import UserError
from bigs2v.tables import arrow_table
from bigs2v.tables.delimited import pieces
from bigs2v.tables.options import DatasetOptions


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster"), 2) as (found, _):
        yield found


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
    monkeypatch.setattr(workspace, "MOST_PIECES", 3)
    monkeypatch.setattr(cluster, "SENT_ONCE_FROM_BYTES", 50_000)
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


def write_edges(name):
    ends = np.random.default_rng(0).integers(500, size=(2, 200_000))
    if name == "edges.parquet":
        pq.write_table(pa.table([*ends], ["from", "to"]), name, row_group_size=50_000)
    elif name.endswith(".npz"):
        matrix = sp.coo_array((np.ones(ends.shape[1]), ends)).tocsr()
        sp.save_npz(name, matrix, compressed=name == "packed.npz")
    else:
        text = ("from,to\n" + "".join(f"n{a},n{b}\n" for a, b in ends.T.tolist())).encode()
        Path(name).write_bytes(gzip.compress(text, 1) if name.endswith(".gz") else text)
    return DatasetOptions(name="files", edges=name)


@pytest.mark.parametrize(
    "name", ["edges.csv", "edges.csv.gz", "edges.parquet", "plain.npz", "packed.npz"]
)
def test_no_edges_pass_through_the_client(address, monkeypatch, name):
    options, passed = write_edges(name), []
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 1 << 20)
    monkeypatch.setattr(arrow_table, "CELLS_PER_BLOCK", 100_000)
    run = cluster.Cluster.run

    def counted(self, task, items, done):
        results = run(self, task, items, done)
        passed.append(len(cloudpickle.dumps((task, items, results))))
        return results

    monkeypatch.setattr(cluster.Cluster, "run", counted)
    with monkeypatch.context() as patch:
        patch.setattr(spill.DiskArray, "__getitem__", None)  # in this process alone
        there = ensure_store(replace(options, scheduler=address), Path("there"))
    assert max(passed) < 200_000  # a byte for each edge
    assert files_of(there) == files_of(ensure_store(options, Path("here")))


def test_a_build_outlives_a_worker_but_not_all(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 200_000)
    monkeypatch.setattr(cluster, "SECONDS_FOR_A_WORKER", 1)
    options, run, marker = write_edges("edges.csv"), cluster.Cluster.run, tmp_path / "killed"

    def with_a_death(self, task, items, done):
        def dying(item):
            result = task(item)
            # In the midst of a step, and after the task has written its files.
            if item.first_line > 100_000 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), 9)
            return result

        return run(self, dying if isinstance(items[0], pieces.Block) else task, items, done)

    monkeypatch.setattr(cluster.Cluster, "run", with_a_death)
    with local_cluster(tmp_path, 2) as (address, jobs):
        there = ensure_store(replace(options, scheduler=address), Path("there"))
        assert sorted(job.poll() or 0 for job in jobs) == [-9, 0, 0]
        assert files_of(there) == files_of(ensure_store(options, Path("here")))

        marker.unlink()
        with pytest.raises(UserError, match="all workers are gone"):
            ensure_store(replace(options, scheduler=address), Path("nowhere"))
    assert not list(Path("nowhere").glob("*.zarr")) + list(Path("nowhere").glob(".*.partial"))


def test_a_lost_scheduler_ends_the_build(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 1)
    with local_cluster(tmp_path, 1) as (address, jobs):
        scheduler = jobs[0].pid

        def kill(_):
            os.kill(scheduler, 9)
            time.sleep(60)

        with (
            pytest.raises(UserError, match="the cluster failed"),
            cluster.attached(address, []) as runner,
        ):
            runner.run(kill, [0], lambda _: None)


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

"""Leases, outages, credentials and clusters."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Barrier
from unittest import mock

import distributed
import pytest

from bigs2v import BigS2V, StorageError, UserError
from bigs2v.dataflow import workspace
from bigs2v.run.checkpoints import Checkpoints
from bigs2v.run.folder import Run
from bigs2v.store.reader import Store
from bigs2v.support.files import expanded
from bigs2v.support.remote import lease
from tests.remote.hosts import Hosts, same_bits, train_until, train_whole
from tests.remote.test_commands import send, train_in
from tests.run.project import bigs2v, train, write_graph


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 1.0)


def error_of(line, capsys):
    with pytest.raises(SystemExit):
        bigs2v(line)
    out, error = capsys.readouterr()
    assert not out and error.startswith("error: ") and error.count("\n") == 1, error
    return error


def test_one_of_many_jobs_gets_a_run(s3, short_leases):
    everyone_tried = Barrier(8, timeout=60)

    def job(_):
        with ExitStack() as held:
            try:
                return bool(held.enter_context(Run(f"{s3}/mine").locked()))
            except UserError:
                return False
            finally:
                everyone_tried.wait()

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(job, range(8))) == 1


def test_a_run_in_use_is_refused_and_free_once_its_job_ends(bucket, short_leases):
    with Run(f"{bucket}/mine").locked(), pytest.raises(UserError, match="another job is using"):
        train_in(bucket)
    with mock.patch.object(lease.time, "sleep", side_effect=AssertionError("it waited")):
        assert train_in(bucket).is_finished()


def test_the_run_of_a_dead_job_is_taken_over(bucket, short_leases):
    folder = expanded(f"{bucket}/mine")
    dead = lease.take(folder, folder / ".lease")
    assert train_in(bucket).is_finished()
    with pytest.raises(StorageError, match="another job has taken"):
        dead.check()


def test_a_job_that_has_lost_its_lease_writes_nothing_more(bucket, short_leases):
    folder, save, before = expanded(f"{bucket}/mine"), Checkpoints.save, {}

    def contents():
        files = (file for file in folder.files() if file.parent.name != ".lease")
        return {file: file.read_bytes() for file in files}

    def save_after_a_stall(*arguments):
        with mock.patch.object(lease.OwnLease, "_renew"):
            time.sleep(0.3)
            assert lease.take(folder, folder / ".lease")
        before.update(contents())
        save(*arguments)

    with (
        mock.patch.object(Checkpoints, "save", save_after_a_stall),
        pytest.raises(StorageError, match="another job has taken"),
    ):
        train_in(bucket)
    assert before and contents() == before


def test_another_rank_stops_too(bucket):
    folder = expanded(f"{bucket}/mine")
    first = lease.take(folder, folder / ".lease")
    (folder / ".lease/00000001").write_text("the next job's")
    with lease.Lease(folder, first.file, first.token).guarding(), pytest.raises(StorageError):
        (folder / "piece").touch()
    assert not (folder / "piece").exists()


@pytest.mark.parametrize(
    "url",
    [
        "s3://tester:hun/ter2@bucket/a.csv",
        "https://ter2@127.0.0.1:1/a.csv",
        "https://127.0.0.1:1/a.csv?X-Amz-Credential=a&X-Amz-Signature=ter2",
        "https://127.0.0.1:1/a.csv?s=ter2",
    ],
)
def test_credentials_in_a_url_are_refused_and_never_shown(url, capsys):
    write_graph(), train()
    before = set(Path().rglob("*"))
    for line in (
        "train dataset.edges={}",
        "train dataset.store={}",
        "train -m dataset.edges={} seed=1,2 run=sweep",
        "train dataset.edges=edges.csv run={}",
        "train dataset.edges=edges.csv stores={}",
        "train dataset.edges={} dataset.scale=none",
        "similar run={} id=n1",
        "export run=mine out={}",
        "denoise run=mine out={}",
    ):
        assert "ter2" not in error_of(line.format(url), capsys), line
    with pytest.raises(UserError, match="give credentials in the environment") as refusal:
        BigS2V().fit(url)
    assert "ter2" not in str(refusal.value) and set(Path().rglob("*")) == before


def test_the_secret_is_in_no_object_and_no_message(s3, server, capsys, caplog):
    caplog.set_level("INFO")
    train_in(s3)
    said = [caplog.text, *capsys.readouterr()]
    objects = (file.read_bytes().decode("latin-1") for file in expanded(s3).files())
    assert not any(server.secret in text for text in (*said, *objects))


def test_a_missing_bucket_or_permission_is_one_line(s3, server, monkeypatch, capsys):
    write_graph()
    for line in ("train dataset.edges=edges.csv run={}/a", "similar id=1 run={}/a"):
        assert "no such bucket" in error_of(line.format("s3://no-such-bucket"), capsys)
    other = server.new_bucket()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    for line in ("train dataset.edges={}/e.csv", "train dataset.edges=edges.csv run={}/a"):
        error = error_of(line.format(other), capsys)
        assert "permission denied" in error and "wrong-secret" not in error


def test_a_missing_extra_is_named_and_local_paths_need_none():
    write_graph()
    hiding = "import sys; sys.modules['s3fs'] = None; from bigs2v.cli.preprocess import main"
    script = f"{hiding}; main(['dataset.edges=edges.csv']); assert 'fsspec' not in sys.modules; "
    words = [sys.executable, "-c", script + "main(['dataset.edges=s3://bucket/edges.csv'])"]
    said = subprocess.run(words, capture_output=True, text=True).stderr.splitlines()
    assert said[-1] == "error: s3:// needs another package: pip install 'bigs2v[s3]'"


def test_a_cluster_reads_spills_and_writes_in_the_bucket(bucket, monkeypatch, capsys):
    monkeypatch.setattr(workspace, "SPILL_FROM_BYTES", 1)
    write_graph()
    send(bucket, "edges.csv", "nodes.csv")
    graph = "preprocess dataset.edges={0}edges.csv dataset.attributes={0}nodes.csv"
    places = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, processes=False, **places) as cluster:
        keys = f"stores={bucket}/stores dataset.scheduler={cluster.scheduler_address}"
        bigs2v(f"{graph.format(f'{bucket}/in/')} {keys}")
    bigs2v(graph.format(""))
    there, here = map(Store, capsys.readouterr().out.split())
    assert there.contents == here.contents and there.ids() == here.ids()
    assert not list(expanded(f"{bucket}/stores").glob("*.scratch"))


def test_two_hosts_resume_to_the_same_bits_after_a_kill_and_an_outage(s3, server):
    write_graph()
    send(s3, "edges.csv")
    keys = f"dataset.edges={s3}/in/edges.csv", f"stores={s3}/stores", "batch_size=10", "epochs=30"
    train_whole(*keys, f"run={s3}/whole")
    train_until(Hosts.kill, f"{s3}/broken", *keys)
    try:
        said = train_until(lambda _: server.kill(), f"{s3}/broken", *keys)
    finally:
        server.kill(), server.start()
    assert "Resuming from step" in said and f"error: cannot reach {s3}/broken" in said
    assert "Resuming from step" in train_whole(*keys, f"run={s3}/broken")
    assert same_bits(f"{s3}/whole", f"{s3}/broken")

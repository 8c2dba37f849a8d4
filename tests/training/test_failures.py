"""Ranks that die or stall, disks that fill, and jobs that meet."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from tests.graphs import CHECKOUT, command, random_graph, run_command, train_here, vectors_of
from tests.processes import ranks_of, running, steps_taken, wait_until

JOB = "dataset.path=graph.npz", "dimensions=8", "batch_size=20", "precision=fp32", "run=mine"
ENDLESS = *JOB, "epochs=100000"
ONE_MACHINE = CHECKOUT / "launch/one-machine.sh"


@pytest.fixture(autouse=True)
def graph(in_own_folder):
    return random_graph(0).save("graph.npz")


def under_way(job, steps=3):
    assert wait_until(lambda: steps_taken("mine") >= steps, job), Path("job.log").read_text()
    return sorted(ranks_of(job), key=lambda rank: rank.environ()["RANK"])


def test_a_dead_rank_ends_the_job_and_ranks_listen_on_loopback_alone():
    with running(command(*ENDLESS, ranks=2)) as job:
        ranks = under_way(job)
        listening = [c for rank in ranks for c in rank.net_connections() if c.status == "LISTEN"]
        assert listening and all(ipaddress.ip_address(c.laddr.ip).is_loopback for c in listening)
        ranks[1].kill()
        assert job.wait(30) != 0
    assert "SIGKILL" in Path("job.log").read_text()


def test_a_stalled_rank_times_out_with_a_message():
    with running(command(*ENDLESS, "timeout_minutes=0.1", ranks=2)) as job:
        under_way(job)[1].suspend()
        message = "error: lost contact with a rank that stopped or stalled"
        assert wait_until(lambda: message in Path("job.log").read_text(), job, 30)


def test_ranks_outwait_their_timeout_while_another_job_builds_the_store():
    store = Path(run_command(JOB[0], module="bigs2v.preprocess").stdout.strip())
    shutil.rmtree(store)
    with running(command(*JOB, "timeout_minutes=0.05", ranks=2)) as job:
        with FileLock(store.with_name(f".{store.stem}.lock")):
            assert wait_until(lambda: "Waiting for" in Path("job.log").read_text(), job)
            with pytest.raises(subprocess.TimeoutExpired):
                job.wait(5)
        assert job.wait(60) == 0
    assert "leaked" not in Path("job.log").read_text()


def test_the_one_machine_recipe_restarts_after_a_death_and_saves_on_a_signal():
    with running([ONE_MACHINE, *ENDLESS, "checkpoint_minutes=0"], RANKS="2") as job:
        under_way(job, 5)[0].kill()
        assert wait_until(lambda: "Resuming from step" in Path("job.log").read_text(), job)
        under_way(job, steps_taken("mine") + 5)
        job.send_signal(signal.SIGUSR1)
        job.wait(30)
    (step,) = re.findall(r"^stopped and saved at step (\d+)", Path("job.log").read_text(), re.M)
    assert int(step) == steps_taken("mine")
    epochs = f"epochs={int(step) // 2 + 1}"
    with running([ONE_MACHINE, "run=mine", epochs], RANKS="2") as job:
        assert job.wait(60) == 0
    unbroken = train_here(*JOB, epochs, "run=unbroken")
    assert np.abs(vectors_of("mine") - vectors_of(unbroken)).max() < 1e-4


def test_a_second_job_is_refused_until_the_first_dies():
    with running(command(*ENDLESS)) as job:
        under_way(job)
        with pytest.raises(UserError, match="another job is using mine: wait"):
            train_here(*ENDLESS)
    assert len(vectors_of(train_here(*JOB, "epochs=1"))) == 40


def test_a_damaged_chunk_stops_all_ranks_and_is_named():
    store = Path(train_here(*JOB, "epochs=1").config.store.path)
    chunk = store / "structure/data/c.0"
    chunk.write_bytes(chunk.read_bytes()[:-1])
    result = run_command(*JOB, "epochs=2", ranks=2, check=False)
    assert result.returncode != 0
    assert re.search(r"^error: .*structure/data/c\.0", result.stderr, re.M)


@pytest.fixture
def small_disk():
    disk = Path("disk").absolute()
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("stage", ["store", "checkpoint", "export"])
def test_a_full_disk_leaves_what_was_there_whole(small_disk, stage):
    job = *JOB, "dimensions=256", "stores=disk/stores", "run=disk/run", "checkpoint_minutes=0"
    run = train_here(*job, "epochs=1")
    before = vectors_of(run)
    random_graph(1, 500).save("other.npz")
    more = ["dataset.path=other.npz", "on_change=restart"] if stage == "store" else ["epochs=2"]
    if stage == "export":  # a run that was stopped after its last checkpoint
        shutil.copy(run.embeddings, "earlier.parquet")
        shutil.copy("earlier.parquet", train_here(*job, *more).embeddings)
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 20_000))

    result = run_command(*job, *more, check=False)
    assert result.returncode == 1
    assert re.match("error: .*disk/.*No space left", result.stderr.splitlines()[-1])
    assert np.array_equal(vectors_of(run), before)

    (small_disk / "filler").unlink()
    said = run_command(*job, "epochs=2").stderr
    assert "Resuming" in said and "Building" not in said and "damaged" not in said
    unbroken = train_here(*job, "epochs=2", "run=unbroken")
    assert np.array_equal(vectors_of(run), vectors_of(unbroken))


def test_stores_that_no_run_needs_are_listed_and_removed():
    random_graph(1).save("other.npz")
    kept = Path(train_here(*JOB).config.store.path)
    shutil.rmtree(train_here("dataset.path=other.npz", "epochs=0").path)
    Path("stores/theirs.zarr").mkdir()
    listed = run_command("stores", module="bigs2v").stdout
    assert re.search(r"graph-.*used by\n  .*mine\n.*other-.*unused\n.*left alone", listed)
    run_command("stores", "remove_unused=true", module="bigs2v")
    assert {path.name for path in Path("stores").glob("*.zarr")} == {kept.name, "theirs.zarr"}
    assert Store(kept).structure_rows(0, 40).nnz


def test_a_run_alone_continues_with_its_saved_settings(monkeypatch):
    train_here(*JOB, "recipe=paper", "seed=3", "epochs=2")
    expected = vectors_of(train_here(*JOB, "recipe=paper", "seed=3", "epochs=4", "run=unbroken"))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "already finished" in run_command("run=../mine").stderr
    assert "seed was 3, is now 4" in run_command("run=../mine", "seed=4", check=False).stderr
    run_command("run=../mine", "epochs=4")
    assert np.array_equal(vectors_of("../mine"), expected)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_write_that_hangs_is_timed_out(ranks):
    keys = *JOB, "epochs=1", "timeout_minutes=0.05"
    result = run_command(*keys, ranks=ranks, module="tests.training.hung_disk", check=False)
    assert result.returncode != 0
    assert re.search(
        r"^error: a write to mine/checkpoints on rank \d has hung", result.stderr, re.M
    )


@pytest.mark.parametrize("stage", ["Building the store", "Training"])
def test_a_signal_before_the_first_step_gives_a_message_and_status_75(stage):
    keys = "dataset=reddit_like", "dataset.scale=0.05", "topology=shallow", "run=mine"
    with running(command(*keys)) as job:
        assert wait_until(lambda: stage in Path("job.log").read_text(), job)
        job.terminate()
        assert job.wait(60) == 75
    assert Path("job.log").read_text().endswith("stopped by SIGTERM: run again to continue\n")
    assert not list(Path("stores").glob(".*.partial"))

"""SIGKILL at seeded moments. `make chaos` runs all twenty, and `make test` one of each kind."""

import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

from bigs2v.run.metrics import read_metrics
from tests.graphs import command, train_here, vectors_of
from tests.processes import running, steps_taken, wait_until

STEPS = 32
JOB = "dataset=demo", "epochs=2", "recipe.steps_per_epoch=16", "checkpoint_minutes=0"
RUN = Path("killed")


def writing_a_checkpoint():
    return any(not (folder / "manifest.json").exists() for folder in RUN.glob("checkpoints/step-*"))


MOMENTS = {
    "step": lambda step: steps_taken(RUN) >= step and not writing_a_checkpoint(),
    "checkpoint": lambda step: steps_taken(RUN) >= step and writing_a_checkpoint(),
    "export": lambda _: any(RUN.glob(".embeddings.parquet.*.partial")),
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return train_here(*JOB, f"stores={folder}", f"run={folder / 'run'}")


def kill_at(moment, arguments):
    """Freeze the job to see that the moment has not passed, and only then kill it."""

    def caught():
        if not moment():
            return False
        job.send_signal(signal.SIGSTOP)
        while job.poll() is None and psutil.Process(job.pid).status() != psutil.STATUS_STOPPED:
            pass
        job.send_signal(signal.SIGKILL if (held := moment()) else signal.SIGCONT)
        return held

    with running(command(*arguments)) as job:
        return wait_until(caught, job, pause=0.0002)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.chaos] * (seed >= 3)) for seed in range(20)]
)
def test_a_killed_run_ends_bit_identical(seed, unbroken):
    moment = list(MOMENTS.values())[seed % 3]
    step = np.random.default_rng(seed).integers(1, STEPS - 4)
    arguments = *JOB, f"stores={unbroken.path.parent}", f"run={RUN}"
    for _ in range(5):  # an export is over in milliseconds, and may be missed
        if kill_at(lambda: moment(step), arguments):
            break
        (RUN / "embeddings.parquet").unlink()
    else:
        pytest.fail("the moment never came")
    assert not (RUN / "embeddings.parquet").exists()
    resumed = train_here(*arguments)
    assert np.array_equal(vectors_of(resumed), vectors_of(unbroken))
    losses = [[s["loss"] for s in read_metrics(run.metrics)] for run in (resumed, unbroken)]
    assert losses[0] == losses[1]

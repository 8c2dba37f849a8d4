"""Watching and disturbing real jobs."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from bigs2v.run.metrics import read_metrics
from tests.forking import kill_with_children
from tests.graphs import environment


def wait_until(condition, job, seconds=120, pause=0.01):
    """False if the job ends first."""
    deadline = time.monotonic() + seconds
    while not condition():
        if job.poll() is not None:
            return False
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(pause)
    return True


def steps_taken(run):
    return len(read_metrics(Path(run, "metrics.jsonl")))


def ranks_of(job):
    """Not their own children, such as the one that Python starts for numba's lock."""
    return [
        child
        for child in psutil.Process(job.pid).children(recursive=True)
        if "LOCAL_RANK" in child.environ() and "LOCAL_RANK" not in child.parent().environ()
    ]


@contextmanager
def running(arguments, log="job.log", **variables):
    """A job whose output goes to `log`, and of which nothing outlives the block."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with Path(log).open("w") as output:
        job = subprocess.Popen(
            list(map(str, arguments)),
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment(PATH=path, **variables),
        )
    try:
        yield job
    finally:
        if job.poll() is None:
            kill_with_children(job.pid)
        job.wait()

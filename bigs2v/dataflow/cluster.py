"""Running a build's tasks on an existing Dask cluster."""

import importlib.util
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import call
from pathlib import Path
from typing import Any

import distributed

from bigs2v.dataflow.workspace import Task
from bigs2v.support.errors import UserError

SECONDS_TO_CONNECT = 10
SECONDS_FOR_A_WORKER = 60
# The tasks of one wave carry their blocks of text through the scheduler's memory.
MOST_THREADS = 64


class Cluster:
    def __init__(self, client: distributed.Client) -> None:
        self._client = client

    def threads(self) -> int:
        return max(1, min(sum(self._client.nthreads().values()), MOST_THREADS))

    def run(self, tasks: list[Task], meanwhile: Task, done: Task) -> list[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._client.map(call, tasks, pure=False)
        last = meanwhile()
        for _ in distributed.as_completed(futures, loop=self._client.loop):
            done()
        return [*self._client.gather(futures), last]


@contextmanager
def attached(address: str, shared: Iterable[Path]) -> Iterator[Cluster]:
    """The cluster at `address`, once its workers are known to see the `shared` paths."""
    key = f"dataset.scheduler={address}"
    try:
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{key}: cannot connect to a Dask scheduler there ({error})") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise UserError(f"{key} has no workers; start one with `dask worker`") from None
        _check_workers(client, key, [str(path) for path in shared])
        try:
            yield Cluster(client)
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise UserError(f"{key}: the cluster failed during the build ({error})") from error


def _check_workers(client: distributed.Client, key: str, paths: list[str]) -> None:
    # A nested function travels by value, so it runs on a worker that lacks bigs2v.
    def look() -> tuple[bool, list[str]]:
        unseen = [path for path in paths if not os.access(path, os.R_OK)]
        return importlib.util.find_spec("bigs2v") is not None, unseen

    for worker, (is_installed, unseen) in client.run(look).items():
        if not is_installed:
            raise UserError(f"{key}: install bigs2v where the worker {worker} runs")
        if unseen:
            raise UserError(
                f"{key}: the worker {worker} does not see {unseen[0]}; the input and `stores` "
                "must be on a file system that all workers have at the same path"
            )

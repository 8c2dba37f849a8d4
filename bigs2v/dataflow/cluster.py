"""Running a build's tasks on an existing Dask cluster."""

import importlib.util
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import distributed
from distributed.comm import CommClosedError

from bigs2v.dataflow.spill import forget_shared
from bigs2v.support.errors import UserError

SECONDS_TO_CONNECT = 10
SECONDS_FOR_A_WORKER = 60
SECONDS_BETWEEN_LOOKS = 1
MOST_ITEMS_IN_A_TASK = 16
# What all tasks of a step have in common goes with each of them, or from this size to each worker.
SENT_ONCE_FROM_BYTES = 1 << 20


class Cluster:
    """Tasks pass their results through files, so Dask can give a lost worker's task to another."""

    is_local = False

    def __init__(self, client: distributed.Client, key: str) -> None:
        self._client, self._key = client, key

    def threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def run(
        self, task: Callable[[Any], Any], items: Sequence[Any], done: Callable[[int], None]
    ) -> list[Any]:
        common: Any = cloudpickle.dumps(task)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if len(common) >= SENT_ONCE_FROM_BYTES:
                common = self._client.submit(bytes, common, pure=False)
            # As bytes, the arguments are not searched for the keys of other tasks.
            packed = [cloudpickle.dumps(own) for own in _batches(items, self.threads())]
            futures = self._client.map(_call, packed, [common] * len(packed), pure=False)
        # A result is fetched as soon as it exists, as it would be lost with its worker.
        fetched: SimpleQueue[tuple[int, Any]] = SimpleQueue()

        async def fetch(number: int) -> None:
            try:
                fetched.put((number, await futures[number]))
            except BaseException as error:
                fetched.put((number, error))

        assert self._client.loop is not None
        for number in range(len(futures)):
            self._client.loop.add_callback(fetch, number)
        results: list[Sequence[Any]] = [()] * len(futures)
        for _ in futures:
            number, outcome = self._next(fetched)
            if isinstance(outcome, BaseException):
                raise outcome
            results[number] = pickle.loads(outcome)
            done(len(results[number]))
        return [result for own in results for result in own]

    def _next(self, fetched: SimpleQueue[tuple[int, Any]]) -> tuple[int, Any]:
        """Dask itself would wait for ever for a new worker."""
        last_seen = time.monotonic()
        while time.monotonic() - last_seen < SECONDS_FOR_A_WORKER:
            with suppress(Empty):
                return fetched.get(timeout=SECONDS_BETWEEN_LOOKS)
            if self._client.status != "running":
                raise CommClosedError("the scheduler is gone")
            if self._client.nthreads():
                last_seen = time.monotonic()
        raise UserError(
            f"{self._key}: all workers are gone, and none came in {SECONDS_FOR_A_WORKER:g} s; "
            "start one with `dask worker`, and run again"
        )


def _batches(items: Sequence[Any], threads: int) -> Iterator[Sequence[Any]]:
    """Each task costs the scheduler milliseconds. The last are short, so that all end together."""
    at = 0
    while at < len(items):
        size = min(max(1, (len(items) - at) // (4 * threads)), MOST_ITEMS_IN_A_TASK)
        yield items[at : at + size]
        at += size


_unpacked = lru_cache(maxsize=1)(pickle.loads)


def _call(items: bytes, task: bytes) -> bytes:
    return cloudpickle.dumps(list(map(_unpacked(task), pickle.loads(items))))


def _forget() -> None:
    _unpacked.cache_clear()
    forget_shared()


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
            yield Cluster(client, key)
        except distributed.KilledWorker as error:
            raise UserError(
                f"{key}: {error.allowed_failures + 1} workers died on one task, most likely for "
                "lack of memory; give them more, or fewer threads"
            ) from error
        except (distributed.CancelledError, CommClosedError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"{key}: the cluster failed during the build ({cause})") from error
        with suppress(OSError):
            client.run(_forget, on_error="ignore")


def _check_workers(client: distributed.Client, key: str, paths: list[str]) -> None:
    # A nested function travels by value, so it runs on a worker that lacks bigs2v.
    def look() -> tuple[bool, list[str]]:
        if importlib.util.find_spec("bigs2v") is None:
            return False, []
        from bigs2v.support.files import expanded, is_readable

        return True, [path for path in paths if not is_readable(expanded(path))]

    for worker, (is_installed, unseen) in client.run(look).items():
        if not is_installed:
            raise UserError(f"{key}: install bigs2v where the worker {worker} runs")
        if unseen:
            raise UserError(
                f"{key}: the worker {worker} does not see {unseen[0]}; the input and `stores` "
                "must be on a file system that all workers have at the same path, or be URLs that "
                "they have the packages and credentials for"
            )

"""Where a build's steps run as Dask tasks, and where their arrays spill to."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from bigs2v.dataflow.spill import Array, DiskArray, Partitioned, grouping
from bigs2v.support.errors import UserError
from bigs2v.support.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
Task: TypeAlias = Callable[[], Any]

# Each thread holds a few hundred MiB, and more than these wait for the disk or the GIL.
MOST_THREADS = 16
TASKS_PER_THREAD = 3
SPILL_FROM_BYTES = 1 << 16


class Runner(Protocol):
    def threads(self) -> int: ...

    def run(self, tasks: list[Task], meanwhile: Task, done: Task) -> list[Any]:
        """The results of `tasks`, then that of `meanwhile`, which runs in this process."""


class Threads:
    """Dask's threaded scheduler, which has nothing to start and opens no port."""

    def threads(self) -> int:
        import dask.system

        return dask.config.get("num_workers", None) or min(dask.system.CPU_COUNT, MOST_THREADS)

    def run(self, tasks: list[Task], meanwhile: Task, done: Task) -> list[Any]:
        import dask.threaded

        def counted(task: Task) -> Any:
            result = task()
            done()
            return result

        # Inside a partial, Dask does not search the large arguments for keys of other tasks.
        work = [*(partial(counted, task) for task in tasks), meanwhile]
        graph = {("task", number): (task,) for number, task in enumerate(work)}
        # Leaving the pool waits for its threads, so none writes after a failed build is removed.
        with ThreadPoolExecutor(self.threads()) as pool:
            return list(dask.threaded.get(graph, list(graph), pool=pool))


@dataclass(frozen=True)
class Workspace:
    scratch: Path | None = None
    """Without this folder, arrays stay in memory."""
    runner: Runner = field(default_factory=Threads)

    def __reduce__(self) -> tuple[Any, ...]:
        # A task takes its workspace to another machine, where the cluster's client is of no use.
        return Workspace, (self.scratch,)

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], title: str
    ) -> list[Result]:
        """The results in order. An iterator is drawn in waves, each while the last one runs."""
        total = len(items) if isinstance(items, Sequence) else None
        rest = iter(items)
        if len(wave := list(islice(rest, 2))) < 2:
            return [task(item) for item in wave]
        size = total or TASKS_PER_THREAD * self.runner.threads()
        next_wave = partial(_run, lambda: list(islice(rest, size)))
        results: list[Result] = []
        wave += islice(rest, max(size - 2, 0))
        with progress(title, total) as shown:
            while wave:
                tasks: list[Task] = [partial(_run, task, item) for item in wave]
                *finished, wave = outcomes = self.runner.run(tasks, next_wave, shown.advance)
                for outcome in outcomes:
                    if isinstance(outcome, UserError):
                        raise outcome
                results += finished
        return results

    def scratch_file(self) -> Path | None:
        return self.scratch and self.scratch / uuid.uuid4().hex

    def spill(self, values: Array) -> Array:
        """The same values, on disk if they are large."""
        is_small = isinstance(values, DiskArray) or values.nbytes < SPILL_FROM_BYTES
        if is_small or (path := self.scratch_file()) is None:
            return values
        path.write_bytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return DiskArray(path, values.dtype, values.shape)

    def discard(self, *arrays: Array) -> None:
        """Free the disk space of spilled arrays that no later step reads."""
        for array in arrays:
            if isinstance(array, DiskArray) and array.path.parent == self.scratch:
                array.path.unlink(missing_ok=True)

    def partition(self, groups: np.ndarray, count: int, *columns: np.ndarray) -> Partitioned:
        order, bounds = grouping(groups, count)
        return Partitioned(bounds, [self.spill(column.take(order, axis=0)) for column in columns])


IN_MEMORY = Workspace()


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except UserError as error:
        # Returned, so that the first fault of a file is reported whichever task ends first.
        return error

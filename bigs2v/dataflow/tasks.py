"""Running the steps of a build as Dask tasks, on this machine's cores or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

from bigs2v.support.errors import UserError
from bigs2v.support.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
Task: TypeAlias = Callable[[], Any]

# Each thread holds a few hundred MiB, and more than these wait for the disk or the GIL.
MOST_THREADS = 16
TASKS_PER_THREAD = 3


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


_THREADS = Threads()
_runner: ContextVar[Runner] = ContextVar("runner", default=_THREADS)
scratch_folder: ContextVar[Path | None] = ContextVar("scratch_folder", default=None)
"""Where arrays spill to. Outside a build there is none, and they stay in memory."""


@contextmanager
def workspace(scratch: Path, runner: Runner | None = None) -> Iterator[None]:
    outer = scratch_folder.set(scratch), _runner.set(runner or _THREADS)
    try:
        yield
    finally:
        scratch_folder.reset(outer[0])
        _runner.reset(outer[1])


def map_tasks(
    function: Callable[[Item], Result], items: Iterable[Item], title: str
) -> list[Result]:
    """One task an item, with the results in order.

    An iterator is drawn in waves, each while the one before it runs, so it may be of any length.
    """
    total = len(items) if isinstance(items, Sequence) else None
    runner, scratch = _runner.get(), scratch_folder.get()
    if isinstance(items, Sequence) and len(items) < 2:
        return [function(item) for item in items]
    size, rest = total or TASKS_PER_THREAD * runner.threads(), iter(items)

    def next_wave() -> list[Item]:
        return list(islice(rest, size))

    results: list[Result] = []
    wave = next_wave()
    with progress(title, total) as shown:
        while wave:
            tasks: list[Task] = [partial(_run, scratch, function, item) for item in wave]
            outcomes = runner.run(tasks, partial(_run, scratch, next_wave), shown.advance)
            for outcome in outcomes:
                if isinstance(outcome, UserError):
                    raise outcome
            *finished, wave = outcomes
            results += finished
    return results


def _run(scratch: Path | None, function: Callable[..., Any], *arguments: Any) -> Any:
    outer = scratch_folder.set(scratch)
    try:
        return function(*arguments)
    except UserError as error:
        # Returned, so that the first fault of a file is reported whichever task ends first.
        return error
    finally:
        scratch_folder.reset(outer)

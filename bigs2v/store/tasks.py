"""Running the steps of a build on Dask."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import dask.threaded

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_tasks(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """One Dask task an item, with the results in order."""
    # Inside a partial, Dask does not search the large arguments for keys of other tasks.
    tasks = {("task", number): (partial(function, item),) for number, item in enumerate(items)}
    return list(dask.threaded.get(tasks, list(tasks)))


def ranges(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]

"""Where a build's steps run as Dask tasks, and where their arrays spill to."""

import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any, Protocol

import numpy as np

from bigs2v.dataflow.spill import (
    Array,
    DiskArray,
    Exchange,
    Partitioned,
    SharedArray,
    Taken,
    grouping,
)
from bigs2v.support.errors import UserError
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks, cut

# Each thread holds a few hundred MiB, and more than these wait for the disk or the GIL.
MOST_THREADS = 16
SPILL_FROM_BYTES = 1 << 16
HELD_BYTES = 1 << 30
# Where both the blocks and the groups of an exchange are more, it takes a further pass.
MOST_PIECES = 128


class Runner(Protocol):
    is_local: bool
    """Whether the tasks share this process's memory."""

    def threads(self) -> int: ...

    def run[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], done: Callable[[int], None]
    ) -> list[Result]: ...


class Threads:
    """Dask's threaded scheduler, which has nothing to start and opens no port."""

    is_local = True

    def threads(self) -> int:
        import dask.system

        return dask.config.get("num_workers", None) or min(dask.system.CPU_COUNT, MOST_THREADS)

    def run[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], done: Callable[[int], None]
    ) -> list[Result]:
        if len(items) < 2:
            return list(map(task, items))
        import dask.threaded

        results: list[Any] = [None] * len(items)

        def counted(number: int) -> None:
            results[number] = task(items[number])
            done(1)

        graph = {("task", number): (counted, number) for number in range(len(items))}
        # Leaving the pool waits for its threads, so none writes after a failed build is removed.
        with ThreadPoolExecutor(self.threads()) as pool:
            dask.threaded.get(graph, list(graph), pool=pool)
        return results


class Allowance:
    """The memory in which arrays may wait for a later step. An array's share ends with it."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, RLock()

    def admits(self, values: np.ndarray) -> bool:
        with self._lock:
            if values.nbytes > self._left:
                return False
            self._left -= values.nbytes
        weakref.finalize(values, self._release, values.nbytes)
        return True

    def _release(self, size: int) -> None:
        with self._lock:
            self._left += size


@dataclass(frozen=True)
class Workspace:
    scratch: Path | None = None
    """Without this folder, arrays stay in memory."""
    runner: Runner = field(default_factory=Threads)
    _allowance: Allowance = field(default_factory=lambda: Allowance(HELD_BYTES), compare=False)
    _is_on_worker: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A task takes its workspace to another machine, where the cluster's client is of no use.
        return partial(Workspace, _is_on_worker=True), (self.scratch,)

    @property
    def is_local(self) -> bool:
        return self.runner.is_local and not self._is_on_worker

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], title: str
    ) -> list[Result]:
        """The results in order. A task may run twice, so it must leave its input as it is."""
        if not items:
            return []
        with progress(title, len(items)) as shown:
            outcomes: list[Any] = self.runner.run(partial(_outcome, task), items, shown.advance)
        for outcome in outcomes:
            if isinstance(outcome, UserError):
                raise outcome
        return outcomes

    def scratch_file(self) -> Path | None:
        return self.scratch and self.scratch / uuid.uuid4().hex

    def spill(self, values: Array) -> Array:
        """The same values where any task can read them: in memory if there is room, or on disk."""
        if isinstance(values, DiskArray) or values.nbytes < SPILL_FROM_BYTES:
            return values
        values = np.ascontiguousarray(values)
        if (path := self.scratch_file()) is None or self._holds(values):
            return values
        path.write_bytes(values.reshape(-1).view(np.uint8).data)
        return DiskArray(path, values.dtype, values.shape)

    def _holds(self, values: np.ndarray) -> bool:
        return self.is_local and self._allowance.admits(values)

    def shared(self, values: Array) -> Array:
        """For an array with a value for each node, which every task of a step reads whole."""
        if self.is_local or not isinstance(found := self.spill(values), DiskArray):
            return values[:]
        return SharedArray(found.path, found.dtype, found.shape, found.offset)

    def at_hand(self, array: Array) -> Array:
        """A file that fits the allowance as a memory map, whose rows can be taken in any order."""
        if not (isinstance(array, DiskArray) and self.is_local and all(array.shape)):
            return array
        mapped = np.asarray(np.memmap(array.path, array.dtype, "r", array.offset, array.shape))
        return mapped if self._allowance.admits(mapped) else array

    def discard(self, *arrays: Array | Taken) -> None:
        """Free the disk space of spilled arrays that no later step reads."""
        paths = {array.path for array in arrays if isinstance(array, DiskArray)}
        own = [path for path in paths if path.parent == self.scratch]
        self.map(_remove, [own[span] for span in blocks(len(own), 16)], "Freeing disk space")

    def partition(self, groups: np.ndarray, count: int, *columns: np.ndarray) -> Partitioned:
        order, bounds = grouping(groups, count)
        return self.partitioned(bounds, *(column.take(order, axis=0) for column in columns))

    def partitioned(self, bounds: np.ndarray, *columns: np.ndarray) -> Partitioned:
        """For columns that are in the order of their groups already."""
        return Partitioned(self.spill(bounds), [self.spill(column) for column in columns])

    def exchange(self, parts: Sequence[Partitioned]) -> Exchange:
        """Bring the groups of all blocks within reach of a task for each group.

        If every such task read from every block, the reads would grow with the square of the input.
        So a large exchange first merges batches of blocks, for ever narrower ranges of groups.
        """
        found = Exchange([0], [parts])
        while parts and min(len(parts), parts[0].groups) > MOST_PIECES:
            batches = blocks(len(parts), MOST_PIECES)
            spans = [
                (first + span.start, own, span)
                for first, own in zip(*found, strict=True)
                for span in cut(own[0].groups, min(own[0].groups, MOST_PIECES))
            ]
            items = [
                [block.narrowed(span) for block in own[batch]]
                for _, own, span in spans
                for batch in batches
            ]
            merged = self.map(self._merged, items, "Regrouping")
            self.discard(*found.arrays())
            regrouped = [merged[own] for own in blocks(len(merged), len(batches))]
            found = Exchange([first for first, _, _ in spans], [*regrouped])
            parts = found.blocks[0]
        return found

    def _merged(self, parts: list[Partitioned]) -> Partitioned:
        count = parts[0].groups
        numbers = np.arange(count, dtype=np.min_scalar_type(count))
        groups = np.concatenate([numbers.repeat(np.diff(part.bounds[:])) for part in parts])
        columns = zip(*(part.rows() for part in parts), strict=True)
        return self.partition(groups, count, *map(np.concatenate, columns))


IN_MEMORY = Workspace()


def _remove(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _outcome[Item, Result](task: Callable[[Item], Result], item: Item) -> Result | UserError:
    try:
        return task(item)
    except UserError as error:
        # Returned, so that the first fault of a file is reported whichever task ends first.
        return error

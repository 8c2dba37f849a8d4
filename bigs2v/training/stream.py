"""The batches of a run: which rows each step takes, and reading them ahead of time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import torch

from bigs2v.distributed.world import World
from bigs2v.model.batch import Batch
from bigs2v.model.inputs import Inputs
from bigs2v.support.background import in_background
from bigs2v.support.ranges import blocks
from bigs2v.support.seeds import generator


@dataclass(frozen=True)
class Schedule:
    """Batches are fixed ranges of the store's shuffled rows, taken in a new order each epoch."""

    nodes: int
    batch_size: int
    seed: int

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.nodes // self.batch_size)

    @property
    def batches(self) -> list[slice]:
        return blocks(self.nodes, self.batch_size)

    def rows(self, steps: range) -> Iterator[slice]:
        batches, order = self.batches, None
        for step in steps:
            epoch, place = divmod(step, self.steps_per_epoch)
            if order is None or place == 0:
                order = generator(self.seed, "batch order", epoch).permutation(len(batches))
            yield batches[order[place]]


class Stream:
    """Reads and routes the next batch while the model works on this one."""

    def __init__(
        self, inputs: Inputs, world: World, precision: torch.dtype, cached_rows: int
    ) -> None:
        self.inputs, self.world, self.precision = inputs, world, precision
        # Batches within these first rows stay in memory. All ranks must agree on the number.
        self.cached_rows = cached_rows
        self._cache: dict[int, Batch] = {}
        self._ahead: Future[Batch] | None = None

    def read(self, batches: Iterable[slice]) -> Iterator[Batch]:
        for rows in batches:
            current = self.settle()
            self._ahead = in_background(self._fetch, rows)
            if current is not None:
                yield current
        if (last := self.settle()) is not None:
            yield last

    def settle(self) -> Batch | None:
        """Wait for the batch that is being read, so that no exchange is left half done."""
        ahead, self._ahead = self._ahead, None
        return ahead.result() if ahead else None

    def _fetch(self, rows: slice) -> Batch:
        if rows.start in self._cache:
            return self._cache[rows.start]
        shares = self.inputs.read(self.world.share_of(rows))
        batch = Batch.route(rows, shares, self.world, self.precision)
        if rows.stop <= self.cached_rows:
            self._cache[rows.start] = batch
        return batch

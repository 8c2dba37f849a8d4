"""The graph with its rows shared out over the ranks, and the few operations on vectors of it.

A "share" is this rank's rows of a matrix that has one for each node. Sums over ranks are taken in
a fixed order, so every rank gets the same bits and comes to the same choices.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, repeat

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.projection import gram, matrix_power, project, unit_
from bigs2v.support.ranges import cut


class ShardedGraph:
    def __init__(self, inputs: Inputs, world: World, precision: torch.dtype) -> None:
        self.inputs, self.world, self.precision = inputs, world, precision
        self.nodes, self.rows = inputs.store.nodes, world.share(inputs.store.nodes)
        degrees = inputs.store.degrees()
        self.mean_degree = float(degrees.mean(dtype=float))
        self.degrees = torch.from_numpy(degrees[self.rows]).float().to(world.device)
        self.roots = self.degrees.sqrt()[:, None]
        self._structure = StreamedMatrix(inputs, STRUCTURE, world.device, self.rows)

    @cached_property
    def attributes(self) -> StreamedMatrix:
        return StreamedMatrix(self.inputs, ATTRIBUTES, self.world.device, self.rows)

    def times(self, share: Tensor) -> Tensor:
        """M times the vectors."""
        products = [self._structure.times(band) for band in self._bands(share.to(self.precision))]
        return torch.cat(products, 1) if len(products) > 1 else products[0]

    def diffusing(self, share: Tensor) -> Iterator[Tensor]:
        """The vectors' diffusion after each pass, times √d. What it yields is reused.

        Each round starts from the last one's result at unit length. The first have one pass, which
        weakens the nodes whose neighbours disagree. The long ones end in a little whitening, so
        that the strongest directions do not take over.
        """
        constants = self.inputs.constants
        for passes in chain([1] * constants.short_rounds, repeat(constants.round_passes)):
            for diffused in islice(self._round(share), passes):
                yield diffused
            share = self.settled(diffused)
            if passes > 1:
                whitening = matrix_power(self.gram(share), -constants.round_whitening / 2)
                share = unit_(project([share], whitening))

    def _round(self, share: Tensor) -> Iterator[Tensor]:
        """Towards Σ_k Pᵏ x, where P is a random walk's step, by the Gegenbauer recurrence.

        n passes reach as far as (n + 1) (n + 4) / 4 plain hops. Where the walk mixes sooner, they
        converge to the same sum.
        """
        source = share * self.roots
        # The walk's stationary part would grow without end, and drown the rest in rounding.
        stationary = self.mean(source * self.roots) / self.mean_degree
        source.addcmul_(self.roots, stationary, value=-1)
        before, now, passes = torch.zeros_like(source), source.clone(), 1
        while True:
            step = self.times(now).add_(source)
            before, now = now, before.lerp_(step, (2 * passes + 3) / (passes + 3))
            passes += 1
            yield now

    def settled(self, diffused: Tensor) -> Tensor:
        """A diffusion, as centred vectors of unit length."""
        vectors = diffused / self.roots
        return unit_(vectors.sub_(self.mean(vectors)))

    def sum(self, share: Tensor) -> Tensor:
        return column_sums(share, self.world)

    def mean(self, share: Tensor) -> Tensor:
        return self.sum(share) / self.nodes

    def gram(self, *shares: Tensor) -> Tensor:
        return self.world.sum(gram(*shares))

    def take(self, share: Tensor, rows: Tensor) -> Tensor:
        """Some nodes' vectors, on every rank."""
        own = (rows >= self.rows.start) & (rows < self.rows.stop)
        taken = share.new_zeros(len(rows), share.shape[1])
        taken[own] = share[rows[own] - self.rows.start]
        return self.world.sum(taken)

    def collect(self, share: Tensor) -> Tensor:
        """All nodes' vectors on rank 0's host, and none elsewhere."""
        kept = self.nodes if self.world.rank == 0 else 0
        bands = [band[:kept].to("cpu", copy=not kept) for band in self._bands(share)]
        return torch.cat(bands, 1) if len(bands) > 1 else bands[0]

    def _bands(self, share: Tensor) -> Iterator[Tensor]:
        """All rows of some columns at a time, so that a rank holds no more than its share."""
        for columns in cut(share.shape[1], min(self.world.size, share.shape[1])):
            yield self.world.gather(share[:, columns], self.nodes)


def column_sums(share: Tensor, world: World) -> Tensor:
    parts = [block.sum(0).double() for block in share.split(1 << 13)]
    return world.sum(torch.stack(parts).sum(0)).float()

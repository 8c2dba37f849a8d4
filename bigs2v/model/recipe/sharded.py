"""The graph with its rows shared out over the ranks, and the few operations on vectors of it.

A "share" is this rank's rows of a matrix that has one for each node. It is held in the run's
precision, and worked on in float32, a block at a time. Sums over ranks are taken in a fixed order,
so every rank gets the same bits and comes to the same choices.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.batch import STRUCTURE
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.kernels import kernels_for
from bigs2v.model.projection import gram, matrix_power, product, row_blocks, rowwise, unit_
from bigs2v.model.sparse import Csr
from bigs2v.support.ranges import cut, length

# A rank gathers so many bytes of all nodes' vectors at once, or so many for each of its own.
BAND_BYTES, BAND_ROW_BYTES = 32 << 20, 128

Place = tuple[slice, slice]


class ShardedGraph:
    def __init__(self, inputs: Inputs, world: World, precision: torch.dtype) -> None:
        self.inputs, self.world, self.precision = inputs, world, precision
        self.nodes, self.rows = inputs.store.nodes, world.share(inputs.store.nodes)
        self._stride = -(-self.nodes // (inputs.constants.measured_rows or self.nodes))
        self.sample = slice(-self.rows.start % self._stride, None, self._stride)
        """This rank's part of the rows by which means and covariances are measured."""
        self.degrees = torch.from_numpy(inputs.degrees(self.rows)).float().to(world.device)
        self.roots = self.degrees.sqrt()[:, None]
        self.mean_degree = float(self.sum(self.degrees[:, None])) / self.nodes
        self._structure = StreamedMatrix(inputs, STRUCTURE, world.device, self.rows)

    def empty(self, width: int) -> Tensor:
        return self.roots.new_empty(length(self.rows), width, dtype=self.precision)

    def times(
        self,
        share: Tensor,
        then: Callable[[Tensor, Place], Tensor] = lambda block, _: block,
        out: Tensor | None = None,
    ) -> Tensor:
        """M times the vectors. `then` changes each block of that while it is still in cache."""
        out = self.empty(share.shape[1]) if out is None else out
        for columns in self._bands(share):
            for rows, block in self._structure.products(self._gather(share, columns)):
                out[rows, columns] = then(block, (rows, columns))
        return out

    def _bands(self, share: Tensor) -> list[slice]:
        size = self.nodes * share.shape[1] * share.itemsize
        count = -(-size // band_bytes(self.nodes, self.world)) if self.world.distributed else 1
        return cut(share.shape[1], min(share.shape[1], count))

    def _gather(self, share: Tensor, columns: slice) -> Tensor:
        return self.world.gather(share[:, columns], self.nodes).contiguous()

    def averaged(self, share: Tensor) -> Tensor:
        """Each node's mean over itself and its neighbours, times √d."""
        return self.times(rowwise(torch.mul, share, self.roots))

    def diffused(self, share: Tensor, passes: int) -> Tensor:
        return next(islice(self.diffusing(share), passes - 1, None))

    def diffusing(self, share: Tensor) -> Iterator[Tensor]:
        """The vectors' diffusion after each pass, times √d. What it yields is reused.

        Each round starts from the last one's result at unit length. The first have one pass, which
        weakens the nodes whose neighbours disagree. The long ones end in a little whitening, so
        that the strongest directions do not take over.
        """
        constants, width = self.inputs.constants, share.shape[1]
        source = rowwise(torch.mul, share, self.roots, out=self.empty(width))
        spares = self.empty(width), self.empty(width)
        for passes in chain([1] * constants.short_rounds, repeat(constants.round_passes)):
            for diffused in self._round(source, passes, spares):
                yield diffused
            if passes == 1:
                self.settled(diffused, lambda x, roots: x.mul_(roots), out=source)
                continue
            covariance = self.gram(self.settled(diffused, out=diffused))
            white = matrix_power(covariance, -constants.round_whitening / 2)
            rowwise(
                lambda x, roots, by=white: unit_(product(x, by)).mul_(roots),
                diffused,
                self.roots,
                out=source,
            )

    def _round(self, source: Tensor, passes: int, spares: tuple[Tensor, ...]) -> Iterator[Tensor]:
        """Towards Σ_k Pᵏ x, where P is a random walk's step, by the Gegenbauer recurrence.

        n passes reach as far as (n + 1) (n + 4) / 4 plain hops. Where the walk mixes sooner, they
        converge to the same sum.
        """
        if passes > 1:
            # The walk's stationary part would grow without end, and drown the rest in rounding.
            part = self.sum(source, self.roots) / (self.nodes * self.mean_degree)
            rowwise(lambda x, r: x.addcmul_(r, part, value=-1), source, self.roots, out=source)

        before, now, diffuse = source, source, kernels_for(source.device).diffuse
        for done in range(1, passes + 1):
            gain, out = (2 * done + 3) / (done + 3), spares[done % 2]
            before = before if done > 1 else out.zero_()
            for columns in self._bands(now):
                band = self._gather(now, columns)
                for rows, chunk in self._structure.chunks(transposed=False):
                    assert isinstance(chunk, Csr)
                    diffuse(chunk, band, source[rows], before[rows], gain, out[rows], columns.start)
                del band
            before, now = now, out
            yield now

    def settled(
        self,
        diffused: Tensor,
        then: Callable[[Tensor, Tensor], Tensor] = lambda block, _: block,
        out: Tensor | None = None,
    ) -> Tensor:
        """A diffusion, as centred vectors of unit length. `then` gets their blocks, with √d."""
        sampled = diffused[self.sample], 1 / self.roots[self.sample]
        centre = self.sum(*sampled) / -(-self.nodes // self._stride)
        return rowwise(
            lambda x, roots: then(unit_(x.div_(roots).sub_(centre)), roots),
            diffused,
            self.roots,
            out=out,
        )

    def sum(self, share: Tensor, weights: Tensor | None = None) -> Tensor:
        return column_sums(share, self.world, weights)

    def gram(self, *shares: Tensor) -> Tensor:
        """XᵀX as the sample gives it, where X is the shares side by side."""
        return self._stride * self.world.sum(gram(*(share[self.sample] for share in shares)))

    def take(self, share: Tensor, rows: Tensor) -> Tensor:
        """Some nodes' vectors, on every rank."""
        own = (rows >= self.rows.start) & (rows < self.rows.stop)
        taken = share.new_zeros(len(rows), share.shape[1])
        taken[own] = share[rows[own] - self.rows.start]
        return self.world.sum(taken).float()


def band_bytes(nodes: int, world: World) -> int:
    return max(BAND_BYTES, BAND_ROW_BYTES * -(-nodes // world.size))


def column_sums(share: Tensor, world: World, weights: Tensor | None = None) -> Tensor:
    total = share.new_zeros(share.shape[1], dtype=torch.float64)
    for rows in row_blocks(share):
        block = share[rows].float()
        total += block.sum(0) if weights is None else weights[rows, 0] @ block
    return world.sum(total).float()

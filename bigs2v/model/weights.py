"""A matrix of weights with its Adam state: either a rank's shard of a table, or a replica."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bigs2v.model.kernels import AdamRates, kernels_for
from bigs2v.support.ranges import blocks, length

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class Update:
    """What every matrix needs to know about one optimiser step."""

    step: int  # from 0
    learning_rate: float
    gamma: float  # the part of γ that this batch carries
    shrink: float = 0.0  # the share that the first and last layers' weights lose

    def rates(self, pace: float, shrinks: bool) -> AdamRates:
        mean_bias = 1 - MEAN_DECAY ** (self.step + 1)
        root_bias = (1 - SQUARE_DECAY ** (self.step + 1)) ** 0.5
        return AdamRates(
            step_size=self.learning_rate * pace * root_bias / mean_bias,
            mean_gain=1 - MEAN_DECAY,
            square_gain=1 - SQUARE_DECAY,
            epsilon=EPSILON * root_bias,
            decay=2.0 * self.gamma,
            shrink=float(self.shrink * shrinks),
        )


@dataclass(frozen=True)
class Layout:
    """The shape of a matrix, and where it lives."""

    height: int  # over all ranks
    width: int
    # The leading columns that γ covers. The others are biases or padding.
    penalised: int
    # This rank's rows, or None where every rank has them all.
    shard: slice | None = None
    # The term whose columns run along `axis`, in the first and last layers.
    term: str | None = None
    axis: int = 0

    @property
    def rows(self) -> slice:
        return self.shard or slice(0, self.height)


class Weights:
    def __init__(self, layout: Layout, device: torch.device, precision: torch.dtype) -> None:
        self.layout = layout
        # This matrix's learning rate, as a multiple of the run's.
        self.pace = 1.0
        shape = length(layout.rows), layout.width
        exact = torch.promote_types(precision, torch.float32)
        self.value = torch.zeros(shape, dtype=exact, device=device)
        # What products read: a bf16 copy halves their memory traffic. In fp32 it is `value` itself.
        self.working = self.value.to(precision)
        self._kernels = kernels_for(device)

    # Adam's state comes on first use: embedding new nodes needs none, nor does the warm start.
    @cached_property
    def mean(self) -> Tensor:
        return torch.zeros_like(self.value)

    @cached_property
    def square(self) -> Tensor:
        return torch.zeros_like(self.value)

    def refresh(self) -> None:
        """Call after writing to `value`."""
        self.working.copy_(self.value)

    def descend(self, write_gradient: Callable[[slice, Tensor], object], update: Update) -> Tensor:
        """Take an Adam step, block by block, so that the whole gradient never exists.

        `write_gradient(rows, out)` gives the gradient of those rows without γ, which is added
        here. Returns γ‖W‖² as it was before the step.
        """
        height, width = self.value.shape
        block_rows = max(1, self._kernels.BLOCK_WEIGHTS // width)
        scratch = torch.empty_like(self.value[:block_rows])
        norms = self.value.new_empty(height)
        rates = update.rates(self.pace, shrinks=self.layout.term is not None)
        for rows in blocks(height, block_rows):
            gradient = scratch[: length(rows)]
            write_gradient(rows, gradient)
            state = self.value[rows], self.working[rows], self.mean[rows], self.square[rows]
            self._kernels.adam(*state, gradient, self.layout.penalised, rates, norms[rows])
        return update.gamma * norms.sum(dtype=torch.float64)

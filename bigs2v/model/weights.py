"""A matrix of weights with its Adam state: either a rank's shard of a table, or a replica."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from bigs2v.model.constants import Constants
from bigs2v.model.kernels import AdamRates, kernels_for
from bigs2v.support.ranges import blocks, length


@dataclass(frozen=True)
class Update:
    """What every matrix needs to know about one optimiser step."""

    step: int  # from 0
    learning_rate: float
    gamma: float  # the part of γ that this batch carries
    weight_decay: float = 0.0  # the share that the first and last layers' weights lose
    constants: Constants = field(default_factory=Constants)

    def rates(self, rate_multiplier: float, decays: float) -> AdamRates:
        first, second = self.constants.first_moment_decay, self.constants.second_moment_decay
        first_bias = 1 - first ** (self.step + 1)
        second_bias = (1 - second ** (self.step + 1)) ** 0.5
        return AdamRates(
            step_size=self.learning_rate * rate_multiplier * second_bias / first_bias,
            first_gain=1 - first,
            second_gain=1 - second,
            epsilon=self.constants.epsilon * second_bias,
            l2_penalty=2.0 * self.gamma,
            weight_decay=float(self.weight_decay * decays),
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
    is_input: bool = False

    @property
    def rows(self) -> slice:
        return self.shard or slice(0, self.height)


class Weights:
    def __init__(self, layout: Layout, device: torch.device, precision: torch.dtype) -> None:
        self.layout = layout
        # This matrix's learning rate, as a multiple of the run's.
        self.rate_multiplier = 1.0
        shape = length(layout.rows), layout.width
        exact = torch.promote_types(precision, torch.float32)
        self.value = torch.zeros(shape, dtype=exact, device=device)
        # What products read: a bf16 copy halves their memory traffic. In fp32 it is `value` itself.
        self.working = self.value.to(precision)
        self._kernels = kernels_for(device)

    # Adam's state comes on first use: embedding new nodes needs none, nor does the warm start.
    @cached_property
    def first_moment(self) -> Tensor:
        return torch.zeros_like(self.value)

    @cached_property
    def second_moment(self) -> Tensor:
        return torch.zeros_like(self.value)

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds, by each part's name on disk. All have this rank's rows."""
        return {"value": self.value, "mean": self.first_moment, "square": self.second_moment}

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
        decays = update.constants.input_decay if self.layout.is_input else bool(self.layout.term)
        rates = update.rates(self.rate_multiplier, decays)
        for rows in blocks(height, block_rows):
            gradient = scratch[: length(rows)]
            write_gradient(rows, gradient)
            state = (
                self.value[rows],
                self.working[rows],
                self.first_moment[rows],
                self.second_moment[rows],
            )
            self._kernels.adam(*state, gradient, self.layout.penalised, rates, norms[rows])
        return update.gamma * norms.sum(dtype=torch.float64)

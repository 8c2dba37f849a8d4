"""A matrix of weights with its optimiser's state: a rank's shard of a table, or a replica."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import torch
from torch import Tensor

from bigs2v.model.constants import Constants
from bigs2v.model.kernels import Rates, kernels_for
from bigs2v.model.sparse import Csr
from bigs2v.support.ranges import blocks, in_turn, length
from bigs2v.support.seeds import generator

# A column with under this share of the mean square is not scaled up any further.
FAINTEST_COLUMN = 1e-4


@dataclass(frozen=True)
class Update:
    """What every matrix needs to know about one optimiser step."""

    step: int  # from 0
    learning_rate: float
    gamma: float  # the part of γ that this batch carries
    weight_decay: float = 0.0  # the share that the first and last layers' weights lose
    constants: Constants = field(default_factory=Constants)
    seed: int = 0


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


@dataclass(frozen=True)
class TableGradient:
    """`sparse @ dense + W @ factors[0] @ factors[1] …`, which is never formed whole."""

    sparse: Csr
    dense: Tensor
    factors: Sequence[Tensor] = ()
    column_squares: Tensor | None = None
    """In proportion to the gradient's mean square in each column, where those differ."""
    turns: int = 1
    """Each row gets the product with the factors once in so many steps, and so many times over."""


class Weights:
    """Under Adam. Nothing is allocated before its first use, so the warm start has the room."""

    def __init__(self, layout: Layout, device: torch.device, precision: torch.dtype) -> None:
        self.layout, self.device, self.precision = layout, device, precision
        # This matrix's learning rate, as a multiple of the run's.
        self.rate_multiplier = 1.0
        self._exact = self._stored = torch.promote_types(precision, torch.float32)
        self._kernels = kernels_for(device)

    @cached_property
    def value(self) -> Tensor:
        return self._zeros(self.layout.width, self._stored)

    @cached_property
    def working(self) -> Tensor:
        """What products read: `value` itself, or a bf16 copy that halves their memory traffic."""
        return self.value.to(self.precision)

    @cached_property
    def first_moment(self) -> Tensor:
        return torch.zeros_like(self.value)

    @cached_property
    def second_moment(self) -> Tensor:
        return torch.zeros_like(self.value)

    @property
    def bytes_per_row(self) -> int:
        copy = self.precision.itemsize * (self.precision != self._stored)
        return self.layout.width * (3 * self._stored.itemsize + copy)

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds, by each part's name on disk. All have this rank's rows."""
        return {"value": self.value, "mean": self.first_moment, "square": self.second_moment}

    def refresh(self) -> None:
        """Call after writing to `value`."""
        if self.precision != self._stored:
            vars(self).pop("working", None)

    def descend(self, gradient: Tensor | TableGradient, update: Update) -> Tensor:
        """Take a step. The gradient lacks γ, which is added here. Returns γ‖W‖² as it was."""
        norms = self._zeros(1, self._exact)[:, 0]
        if isinstance(gradient, Tensor):
            self._adam(slice(None), gradient, self._rates(update), norms)
        else:
            self._descend_table(gradient, update, norms)
        return update.gamma * norms.sum(dtype=torch.float64)

    def _descend_table(self, gradient: TableGradient, update: Update, norms: Tensor) -> None:
        rates = self._rates(update)
        for rows, turn, product in self._products(gradient, update.step):
            whole = torch.zeros_like(self.value[rows])
            if product is not None:
                whole[turn] = product
            self._kernels.spmm(gradient.sparse.rows(rows), gradient.dense, whole)
            self._adam(rows, whole, rates, norms)

    def _adam(self, rows: slice, gradient: Tensor, rates: Rates, norms: Tensor) -> None:
        state = self.value, self.working, self.first_moment, self.second_moment
        value, working, first, second = (part[rows] for part in state)
        self._kernels.adam(
            value, working, first, second, gradient, self.layout.penalised, rates, norms[rows]
        )

    def _products(
        self, gradient: TableGradient, step: int
    ) -> Iterator[tuple[slice, slice, Tensor | None]]:
        """Blocks that stay in cache, their rows whose turn it is, and those times the factors."""
        factors = [factor.to(self.precision) for factor in gradient.factors]
        factors[-1:] = [gradient.turns * factor for factor in factors[-1:]]
        height = max(1, self._kernels.BLOCK_WEIGHTS // self.layout.width) * gradient.turns
        for rows in blocks(len(self.value), height):
            turn = in_turn(self.layout.rows.start + rows.start, step, gradient.turns)
            own = self.working[rows][turn]
            yield rows, turn, reduce(self._kernels.matmul, factors, own) if factors else None

    def _rates(self, update: Update, momentum: bool = True) -> Rates:
        constants, steps = update.constants, update.step + 1
        first, second = constants.first_moment_decay * momentum, constants.second_moment_decay
        first_bias, second_bias = 1 - first**steps, (1 - second**steps) ** 0.5
        decays = constants.input_decay if self.layout.is_input else bool(self.layout.term)
        return Rates(
            step_size=update.learning_rate * self.rate_multiplier * second_bias / first_bias,
            first_gain=1 - first,
            second_gain=1 - second,
            epsilon=constants.epsilon * second_bias,
            l2_penalty=2.0 * update.gamma,
            weight_decay=float(update.weight_decay * decays),
        )

    def _zeros(self, width: int, dtype: torch.dtype) -> Tensor:
        return torch.zeros(length(self.layout.rows), width, dtype=dtype, device=self.device)


class LightTable(Weights):
    """A table under row-wise RMSprop: no first moment, and one second moment for each row.

    The weights exist once, in the run's precision. In bf16 they are rounded stochastically, or
    else small steps and the weight decay would be lost.
    """

    def __init__(self, layout: Layout, device: torch.device, precision: torch.dtype) -> None:
        super().__init__(layout, device, precision)
        self._stored = precision

    @cached_property
    def second_moment(self) -> Tensor:
        return self._zeros(1, self._exact)

    @property
    def bytes_per_row(self) -> int:
        return self.layout.width * self._stored.itemsize + self._exact.itemsize

    def state(self) -> dict[str, Tensor]:
        return {"value": self.value, "square": self.second_moment}

    def _descend_table(self, gradient: TableGradient, update: Update, norms: Tensor) -> None:
        layout, rates, squares = self.layout, self._rates(update, False), gradient.column_squares
        scales = norms.new_ones(layout.width)
        if squares is not None:
            scales = (squares / squares.mean() + FAINTEST_COLUMN).rsqrt()
        purpose = f"rounding of {layout.term} {'input' if layout.is_input else 'output'}"
        key = int(generator(update.seed, purpose, update.step).integers(2**31))
        whole = [(slice(0, len(self.value)), slice(0, None, 1), None)]
        products = self._products(gradient, update.step) if gradient.factors else whole
        for rows, turn, product in products:
            self._kernels.rmsprop(
                self.value[rows],
                self.second_moment[rows, 0],
                gradient.sparse.rows(rows),
                gradient.dense,
                product,
                turn,
                scales,
                layout.penalised,
                rates,
                key + layout.rows.start + rows.start,
                norms[rows],
            )


def weights_of(
    layout: Layout, device: torch.device, precision: torch.dtype, optimiser: str
) -> Weights:
    """Replicated matrices are small, and always under Adam."""
    kind = LightTable if layout.shard and optimiser == "rmsprop" else Weights
    return kind(layout, device, precision)

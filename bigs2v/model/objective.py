"""How each part of [M, Z] counts, and its loss. `autoencoder.py` has the equations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

PENALTY = "penalty"


@dataclass(frozen=True)
class Term:
    """How one part of [M, Z] counts in the loss."""

    beta: float
    weight: float = 1.0

    @property
    def slopes(self) -> tuple[float, float]:
        """a and b in R = a·s − b·t."""
        return 2 * self.weight * (self.beta**2 - 1), 2 * self.weight * self.beta**2


@dataclass(frozen=True)
class Objective:
    terms: Mapping[str, Term]
    # None is exact. Otherwise WᵀW is estimated from at most this many output columns,
    gram_columns: int | None = None
    # and in ∂/∂W, a far wider HᵀH is cut to this many leading directions.
    gram_rank: int | None = None


@dataclass(frozen=True)
class Loss:
    """A term's value, beside what an all-zero output would have scored."""

    value: Tensor
    at_zero: Tensor

    def __add__(self, other: Loss) -> Loss:
        return Loss(self.value + other.value, self.at_zero + other.at_zero)


def sparse_loss(found: Tensor, targets: Tensor, term: Term) -> tuple[Loss, Tensor]:
    """The non-zeros' part of the loss, and R, which overwrites `found`."""
    a, b = term.slopes
    at_zero = b / 2 * dot(targets, targets)
    loss = Loss(a / 2 * dot(found, found) - b * dot(found, targets) + at_zero, at_zero)
    return loss, found.mul_(a).sub_(targets, alpha=b)


def dense_loss(rebuilt: Tensor, target: Tensor, term: Term) -> tuple[Loss, Tensor]:
    """The loss of dense attributes, and its gradient."""
    error, at_zero = rebuilt - target, term.weight * term.beta**2 * sum_of_squares(target)
    if term.beta == 1:
        return Loss(term.weight * sum_of_squares(error), at_zero), error.mul_(2 * term.weight)
    cost = torch.ones_like(error).masked_fill_(target != 0, term.beta)
    loss = Loss(term.weight * sum_of_squares(error.mul_(cost)), at_zero)
    return loss, error.mul_(cost).mul_(2 * term.weight)


def dot(left: Tensor, right: Tensor) -> Tensor:
    """In float64, since the loss's terms cancel near a good fit."""
    pieces = zip(*(each.flatten().split(1 << 20) for each in (left, right)), strict=True)
    return torch.stack([one.double() @ other.double() for one, other in pieces]).sum()


def sum_of_squares(matrix: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrix, dim=1).double().square().sum()

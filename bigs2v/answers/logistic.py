"""L2 logistic regression, one-vs-rest or multinomial, with all classes solved at once.

It finds scikit-learn's optimum, but reads the vectors once an iteration and not once a class.
"""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import softplus

from bigs2v.model.kernels import kernels_for
from bigs2v.model.projection import gram
from bigs2v.support.ranges import blocks

BLOCK_ROWS = 4096
TOLERANCE = 1e-6
# Many rows are first fitted roughly, on about so many.
ROUGH_ROWS, WIDEST_HESSIAN = 16_000, 300

Scaling = Callable[[Tensor], Tensor]


def log_loss(logits: Tensor, targets: Tensor, exclusive: bool) -> Tensor:
    """Summed. With `exclusive` a node has one class, and otherwise any number."""
    if exclusive:
        return -(logits.log_softmax(1) * targets).sum()
    return softplus(logits).sub(logits * targets).sum()


def probabilities(logits: Tensor, exclusive: bool) -> Tensor:
    return logits.softmax(1) if exclusive else logits.sigmoid()


def fit_logistic(
    vectors: Tensor, targets: Tensor, strength: float, exclusive: bool = False
) -> tuple[Tensor, Tensor]:
    """Weights and intercepts that minimise Σ log loss + ‖W‖² / (2 · strength)."""
    matmul = kernels_for(vectors.device).matmul
    # Centred and rotated to its principal axes, the problem has a nearly diagonal Hessian.
    mean = vectors.mean(0)
    variances, axes = (part.float() for part in torch.linalg.eigh(gram(vectors - mean)))
    inputs = torch.cat([matmul(vectors - mean, axes), torch.ones(len(vectors), 1)], 1)
    penalty = torch.cat([torch.full_like(variances, 1 / strength), torch.zeros(1)])[:, None]
    prior = (targets.sum(0) + 0.5) / (len(targets) + 1)
    spreads = torch.cat([variances.clamp_min(0), torch.tensor([len(vectors)])])
    unit = (spreads[:, None] * prior * (1 - prior) / 2 + penalty).rsqrt()

    def minimum(stride: int, first: Tensor, scaled: Scaling, unscaled: Scaling) -> Tensor:
        """On one row in `stride`, as `first` plus a `scaled` shift. `unscaled` is its transpose."""
        some, wanted = inputs[::stride].contiguous(), targets[::stride]

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = first + scaled(torch.from_numpy(flat).float().view_as(unit))
            gradient = penalty * weights
            loss = float((gradient * weights).sum()) / 2
            for rows in blocks(len(some), BLOCK_ROWS):
                logits = matmul(some[rows], weights)
                loss += float(log_loss(logits, wanted[rows], exclusive))
                gradient += matmul(
                    some[rows].T, probabilities(logits, exclusive).sub_(wanted[rows])
                )
            return stride * loss, unscaled(stride * gradient).flatten().double().numpy()

        options = {"ftol": TOLERANCE * stride**2, "maxiter": 300}
        origin = np.zeros(unit.numel())
        found = minimize(loss_and_gradient, origin, jac=True, method="L-BFGS-B", options=options)
        return first + scaled(torch.from_numpy(found.x).float().view_as(unit))

    first = torch.zeros_like(unit)
    first[-1] = prior.log() if exclusive else prior.logit()
    stride = len(inputs) // ROUGH_ROWS
    if exclusive or stride < 2 or len(unit) > WIDEST_HESSIAN:
        solution = minimum(1, first, unit.mul, unit.mul)
    else:
        # Near the optimum few nodes count, so a rough fit's Hessian saves most of the iterations.
        rough = minimum(stride, first, unit.mul, unit.mul)
        roots = _inverse_roots(inputs, rough, penalty)
        solution = minimum(
            1,
            rough,
            lambda shift: torch.einsum("cji,jc->ic", roots, shift),
            lambda gradient: torch.einsum("cij,jc->ic", roots, gradient),
        )
    weights = axes @ solution[:-1]
    return weights, solution[-1] - mean @ weights


def _inverse_roots(inputs: Tensor, weights: Tensor, penalty: Tensor) -> Tensor:
    """For each class L⁻¹, where L Lᵀ is its Hessian, from rows drawn by their curvature."""
    chances = kernels_for(inputs.device).matmul(inputs, weights).sigmoid_()
    totals = (chances * (1 - chances) + 1e-9).T.contiguous().cumsum(1)
    marks = (torch.arange(BLOCK_ROWS) + 0.5) / BLOCK_ROWS
    hessians = [
        gram(inputs[torch.searchsorted(own, marks * own[-1])]) * (own[-1] / BLOCK_ROWS)
        for own in totals
    ]
    lower = torch.linalg.cholesky(torch.stack(hessians) + torch.diag(penalty[:, 0] + 1e-2))
    return torch.linalg.inv(lower).float()  # type: ignore[no-any-return]

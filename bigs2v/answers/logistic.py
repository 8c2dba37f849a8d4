"""L2 logistic regression, one-vs-rest or multinomial, with all classes solved at once.

It finds scikit-learn's optimum, but reads the vectors once an iteration and not once a class.
"""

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

    def loss_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.from_numpy(flat).float().view_as(unit) * unit
        gradient = penalty * weights
        loss = float((gradient * weights).sum()) / 2
        for rows in blocks(len(inputs), BLOCK_ROWS):
            logits = matmul(inputs[rows], weights)
            loss += float(log_loss(logits, targets[rows], exclusive))
            gradient += matmul(inputs[rows].T, probabilities(logits, exclusive).sub_(targets[rows]))
        return loss, (gradient * unit).flatten().double().numpy()

    first = torch.zeros_like(unit)
    first[-1] = (prior.log() if exclusive else prior.logit()) / unit[-1]
    options = {"ftol": TOLERANCE, "maxiter": 300}
    found = minimize(loss_and_slope, first.flatten(), jac=True, method="L-BFGS-B", options=options)
    solution = torch.from_numpy(found.x).float().view_as(unit) * unit
    weights = axes @ solution[:-1]
    return weights, solution[-1] - mean @ weights

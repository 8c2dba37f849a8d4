"""One-vs-rest L2 logistic regression, with all classes solved at once.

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


def fit_logistic(vectors: Tensor, targets: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Weights and intercepts that minimise Σ log loss + ‖w‖² / (2 · strength) for each class."""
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
            loss += float(softplus(logits).sub_(logits * targets[rows]).sum())
            gradient += matmul(inputs[rows].T, logits.sigmoid_().sub_(targets[rows]))
        return loss, (gradient * unit).flatten().double().numpy()

    first = torch.zeros_like(unit)
    first[-1] = prior.logit() / unit[-1]
    options = {"ftol": TOLERANCE, "maxiter": 300}
    found = minimize(loss_and_slope, first.flatten(), jac=True, method="L-BFGS-B", options=options)
    solution = torch.from_numpy(found.x).float().view_as(unit) * unit
    weights = axes @ solution[:-1]
    return weights, solution[-1] - mean @ weights

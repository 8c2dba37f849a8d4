"""SAGE2VEC as the paper writes it: dense, in float64, with autograd. Slow and obvious."""

import numpy as np
import torch


def normalised(adjacency):
    looped = adjacency.toarray().astype(np.float64) + np.eye(adjacency.shape[0])
    root = looped.sum(1) ** -0.5
    return root[:, None] * looped * root


def losses_and_gradients(weights, targets, terms, gamma, inputs=None):
    """`targets` holds a batch's rows of M and Z by term, and `gamma` is the batch's part of γ.

    With relations, M is a stack of one matrix for each of its terms.
    """
    w = {name: value.detach().cpu().double().requires_grad_() for name, value in weights.items()}
    targets = {term: torch.as_tensor(rows).double() for term, rows in targets.items()}
    inputs = inputs or targets
    wide, penalised = w["bias_0"].shape[1], []

    first = w["bias_0"]
    for term in targets:
        if f"{term}_input" in w:
            product = inputs[term] @ w[f"{term}_input"]
            if product.ndim == 3:
                product = (product * w["term_input"][:, None]).sum(0)
            first = first + product
            penalised.append(w[f"{term}_input"])
    hidden = torch.tanh(first)
    for number in range(1, 1 + sum(name.startswith("layer_") for name in w)):
        hidden = torch.tanh(hidden @ w[f"layer_{number}"] + w[f"bias_{number}"])
        penalised.append(w[f"layer_{number}"])

    losses = {}
    for term, target in targets.items():
        table = w[f"{term}_output"]
        if f"{term}_bias" in w:
            matrix, bias = table, w[f"{term}_bias"]
        else:
            matrix, bias = table[:, :wide].T, table[:, wide]
        cost = torch.ones_like(target).masked_fill(target != 0, terms[term].beta)
        rebuilt = hidden @ matrix + bias
        if target.ndim == 3:
            gains = w["term_output"][:, None]
            rebuilt = (hidden * gains[..., :wide]) @ matrix + gains[..., wide, None] * bias
            cost = cost * target.any(2, keepdim=True)
        losses[term] = terms[term].weight * (((target - rebuilt) * cost) ** 2).sum()
        penalised.append(matrix)
    losses["penalty"] = gamma * sum((matrix**2).sum() for matrix in penalised)
    sum(losses.values()).backward()
    return {k: v.item() for k, v in losses.items()}, {k: v.grad for k, v in w.items()}


def relative_error(found, expected):
    found, expected = (torch.as_tensor(x).cpu().double() for x in (found, expected))
    return float((found - expected).norm() / expected.norm().clamp_min(1e-300))

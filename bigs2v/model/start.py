"""A model's first weights: random as in the paper, or a warm start."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.autoencoder import Autoencoder, Objective
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.calibration import Calibration
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.projection import centre_, principal_directions, unit_
from bigs2v.model.randomness import fill_uniform, generator
from bigs2v.model.recipe import Recipe
from bigs2v.model.world import cut


def start(
    model: Autoencoder,
    inputs: Inputs,
    calibration: Calibration,
    objective: Objective,
    recipe: Recipe,
    seed: int,
    alone: Callable[[Callable[[], Any]], Any],
) -> None:
    if recipe.warm_start:
        _warm(model, inputs, calibration, objective, recipe, seed, alone)
    else:
        _glorot(model, seed)
    for matrix in model.weights.values():
        matrix.refresh()


def _glorot(model: Autoencoder, seed: int) -> None:
    architecture = model.architecture
    for name, matrix in model.weights.items():
        layout = matrix.layout
        fans = layout.height + layout.penalised
        if name.endswith("_output"):  # the two terms' outputs are one layer
            fans = architecture.widths[0] + architecture.nodes + architecture.attributes
        weights = matrix.value[:, : layout.penalised]
        fill_uniform(weights, layout.rows.start, (6 / fans) ** 0.5, seed, name)


def _rms(x: Tensor) -> float:
    return (
        float(torch.linalg.vector_norm(x, dim=-1).double().square().sum() / x.numel()) ** 0.5 or 1.0
    )


def _warm(model, inputs, calibration, objective, recipe, seed, alone):  # type: ignore[no-untyped-def]
    world, widths = model.world, model.architecture.widths
    d, h = min(widths), widths[0]
    found: dict[str, Tensor] = {}

    def compute() -> dict[str, float]:
        m = StreamedMatrix(inputs, STRUCTURE, world.device)
        source = StreamedMatrix(inputs, ATTRIBUTES, world.device) if inputs.store.attributes else m
        v = principal_directions(source, d, seed)
        own = source.times(v)
        mean = own.mean(0, keepdim=True)
        k = 0.3 / _rms(centre_(own))
        found["bias_0"] = mean * 0
        if "attributes_input" in model.weights:
            found["attributes_input"], found["bias_0"] = v * k, -mean * k
        unit_(own)
        found["structure_input"] = own.mul_(0.3 / _rms(m.times(own)))
        return {name: _rms(x) for name, x in found.items()}

    scales = alone(compute)
    bases = [
        torch.linalg.qr(torch.from_numpy(generator(seed, "lift", n).standard_normal((w, d))))[0]
        .T.float()
        .to(world.device)
        * (w / d) ** 0.5
        * (0.5 if w > d else 1)
        for n, w in enumerate(widths)
    ]
    for name, scale in scales.items():
        matrix = model.weights[name]
        height = matrix.layout.height
        whole = found[name].cpu().numpy() if found else np.empty((0, d), np.float32)
        parts = cut(height, world.size) if matrix.layout.shard else [slice(None)] * world.size
        own = torch.from_numpy(world.exchange([whole[rows] for rows in parts])[0]).to(world.device)
        torch.mm(own.to(matrix.value.dtype), bases[0].to(matrix.value.dtype), out=matrix.value)
        matrix.pace = scale * _rms(bases[0]) * d**0.5
    chain = bases + [2 * b for b in bases[-2::-1]]
    for n in range(1, len(chain)):
        matrix = model.weights[f"layer_{n}"]
        matrix.value.copy_(torch.linalg.pinv(chain[n - 1]) @ chain[n])
        matrix.pace = _rms(matrix.value) / 3
    for name, matrix in model.weights.items():
        if name.startswith("bias"):
            matrix.pace = 0.05
    for term in inputs.terms:
        columns, beta = inputs.columns(term), objective.terms[term].beta
        density = calibration.row_nonzeros(term) / columns
        pace = (
            3
            * (calibration.row_squares(term) / columns * d) ** 0.5
            / h
            * beta
            / (1 + beta**2 * density) ** 0.5
        )
        model.weights[f"{term}_output"].pace = pace
        if term == ATTRIBUTES and "attributes_bias" in model.weights:
            model.weights["attributes_bias"].pace = pace

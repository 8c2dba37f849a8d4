"""A model's first weights: random as in the paper, or a warm start.

The warm start makes each code a low-rank projection of the node's attributes, plus the same for
its neighbours. Wider layers carry those few directions in a random basis. The output is zero.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.autoencoder import Autoencoder, Objective
from bigs2v.model.batch import STRUCTURE
from bigs2v.model.calibration import Calibration
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.projection import centre_, principal_directions, unit_
from bigs2v.model.randomness import fill_uniform
from bigs2v.support.ranges import cut
from bigs2v.support.seeds import generator

# Runs its argument on one rank, and gives all ranks the result.
Alone = Callable[[Callable[[], Any]], Any]


def start_at_random(model: Autoencoder, seed: int) -> None:
    """Glorot's uniform weights, and zero biases."""
    architecture = model.architecture
    for name, matrix in model.weights.items():
        layout = matrix.layout
        fans = layout.height + layout.penalised
        if name.endswith("_output"):  # the two terms' outputs are one layer
            fans = architecture.widths[0] + architecture.nodes + architecture.attributes
        weights = matrix.value[:, : layout.penalised]
        fill_uniform(weights, layout.rows.start, (6 / fans) ** 0.5, seed, name)
        matrix.refresh()


def start_warm(
    model: Autoencoder,
    inputs: Inputs,
    calibration: Calibration,
    objective: Objective,
    seed: int,
    alone: Alone,
) -> None:
    widths, world, constants = model.architecture.widths, model.world, inputs.constants
    rates = {
        "structure_input": constants.structure_rate,
        "attributes_input": constants.attributes_rate,
    }
    rank, first_layer = min(widths), {}

    def project() -> dict[str, float]:
        first_layer.update(_narrow_first_layer(model, inputs, rank, seed))
        return {name: _rms(matrix) for name, matrix in first_layer.items()}

    bases = [_basis(rank, width, seed, n).to(world.device) for n, width in enumerate(widths)]
    for name, size in alone(project).items():
        matrix = model.weights[name]
        whole = first_layer.pop(name, torch.empty(0, rank)).numpy()
        parts = cut(len(whole), world.size) if matrix.layout.shard else [slice(None)] * world.size
        own = torch.from_numpy(world.exchange([whole[rows] for rows in parts])[0])
        torch.mm(own.to(world.device), bases[0], out=matrix.value)
        matrix.rate_multiplier = size * rates.get(name, 1)
    for number, (before, after) in enumerate(pairwise(bases + bases[-2::-1]), 1):
        matrix = model.weights[f"layer_{number}"]
        matrix.value.copy_(before.T @ after * (rank / before.shape[1]))
        matrix.rate_multiplier = _rms(matrix.value) * constants.layer_rate

    for name, matrix in model.weights.items():
        if name.startswith("bias"):
            matrix.rate_multiplier = constants.bias_rate
        elif (term := matrix.layout.term) and not name.endswith("_input"):
            # What the best constant output is, per unit of target, follows from β and the density.
            beta, density = objective.terms[term].beta, calibration.density(term)
            target = (calibration.row_squares(term) / inputs.columns(term)) ** 0.5
            gain = beta / (1 + beta**2 * density) ** 0.5
            matrix.rate_multiplier = constants.output_rate * gain * target * rank**0.5 / widths[0]
        matrix.refresh()


def _narrow_first_layer(
    model: Autoencoder, inputs: Inputs, rank: int, seed: int
) -> dict[str, Tensor]:
    """The first layer's matrices, as if it had `rank` units."""
    # On the CPU for every device: where directions tie, rounding chooses among them.
    device, constants, matrices = torch.device("cpu"), inputs.constants, {}
    source = StreamedMatrix(inputs, inputs.terms[-1], device)
    directions = principal_directions(source, rank, seed)
    own = source.times(directions)
    mean = own.mean(0, keepdim=True)
    gain = constants.attributes_size / _rms(centre_(own))
    if model.architecture.reads_attributes:
        matrices = {"attributes_input": gain * directions, "bias_0": -gain * mean}
    sample = StreamedMatrix(inputs, STRUCTURE, device, constants.sample_rows).times(unit_(own))
    return matrices | {"structure_input": own.mul_(constants.structure_size / _rms(sample))}


def _basis(rank: int, width: int, seed: int, layer: int) -> Tensor:
    """`rank` orthogonal rows, of a length that keeps the size of an entry."""
    drawn = generator(seed, "basis", layer).standard_normal((width, rank))
    return torch.from_numpy(np.linalg.qr(drawn).Q.T * (width / rank) ** 0.5).float()


def _rms(matrix: Tensor) -> float:
    """1 for an all-zero matrix, since it is a divisor."""
    squares = torch.linalg.vector_norm(matrix, dim=1).double().square().sum()
    return float(squares / matrix.numel()) ** 0.5 or 1.0

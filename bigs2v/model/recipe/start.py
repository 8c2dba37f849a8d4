"""A model's first weights: random as in the paper, or a warm start.

The warm start takes the principal components of the two sketches. A code is the attributes' part
of a node's own, plus its neighbours'. Wider layers carry those few directions in a random basis.
The output is zero.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.architecture import TERM_OUTPUT
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.calibration import Calibration
from bigs2v.model.objective import Objective, sum_of_squares
from bigs2v.model.projection import principal_projection, product, rowwise, side_by_side, unit_
from bigs2v.model.randomness import fill_uniform
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import Sketch
from bigs2v.support.seeds import generator

# So many of the first codes' dimensions give their size.
MEASURED_COLUMNS = 32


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
    sketch: Sketch,
    recipe: Recipe,
    calibration: Calibration,
    objective: Objective,
    seed: int,
) -> None:
    graph = sketch.graph
    widths, inputs, constants = model.architecture.widths, graph.inputs, recipe.constants
    rank, device = min(widths), model.world.device
    bases = [_basis(rank, width, seed, n).to(device) for n, width in enumerate(widths)]
    rates = {STRUCTURE: constants.structure_rate, ATTRIBUTES: constants.attributes_rate}
    for name, narrow in narrow_first_layer(sketch, recipe).items():
        if name != "structure_input" and not model.architecture.reads_attributes:
            continue
        matrix = model.weights[name]
        sharded = name == "structure_input"
        size = _sharded_rms(narrow, graph) if sharded else _rms(narrow)
        own = narrow if sharded else narrow[matrix.layout.rows]
        rowwise(partial(product, right=bases[0]), own, out=matrix.value)
        matrix.rate_multiplier = size * rates.get(matrix.layout.term or "", 1)
    if inputs.weighed:  # a weak term's targets are small, and its zeros should count as little
        strengths = torch.from_numpy(inputs.weighed.strengths).to(device)
        model.gains[TERM_OUTPUT].value.mul_(strengths[:, None])
    for number, (before, after) in enumerate(pairwise(bases + bases[-2::-1]), 1):
        matrix = model.weights[f"layer_{number}"]
        matrix.value.copy_(before.T @ after * (rank / before.shape[1]))
        matrix.rate_multiplier = _rms(matrix.value) * constants.layer_rate

    for name, matrix in model.weights.items():
        if name.startswith("bias"):
            matrix.rate_multiplier = constants.bias_rate
        elif (term := matrix.layout.term or "") in objective.terms and not name.endswith("_input"):
            # What the best constant output is, per unit of target, follows from β and the density.
            beta, density = objective.terms[term].beta, calibration.density(term)
            target = (calibration.row_squares(term) / inputs.columns(term)) ** 0.5
            gain = beta / (1 + beta**2 * density) ** 0.5
            matrix.rate_multiplier = constants.output_rate * gain * target * rank**0.5 / widths[0]
        matrix.refresh()


def narrow_first_layer(sketch: Sketch, recipe: Recipe) -> dict[str, Tensor]:
    """The first layer's matrices, as if it were as narrow as the sketches, which it uses up."""
    constants, strength = recipe.constants, recipe.strength(ATTRIBUTES)
    graph, structure, attributes = sketch.graph, sketch.structure, sketch.attributes
    table, matrices = structure, {}
    if attributes and attributes.coverage and strength:
        weight = recipe.structure_start * recipe.strength(STRUCTURE)
        smooth = graph.averaged(structure)
        parts, rank = (attributes.vectors, graph.settled(smooth, out=smooth)), structure.shape[1]
        weights = torch.tensor([strength, weight], device=smooth.device).repeat_interleave(rank)
        mixing = principal_projection(graph.gram(*parts) * weights.outer(weights), rank, rank)
        both = weights[:, None] * mixing
        table = rowwise(lambda *x: unit_(product(side_by_side(x), both)), *parts, out=smooth)
        own = mixing[:rank]
        directions, mean = attributes.directions @ own, attributes.mean @ own
        size = float((own.T @ attributes.covariance @ own).diagonal().mean().clamp_min(0)) ** 0.5
        gain = strength * constants.attributes_size / size if size else 0
        matrices = {"attributes_input": directions.mul_(gain), "bias_0": -gain * mean[None]}
    elif attributes:
        matrices = {"attributes_input": torch.zeros_like(attributes.directions)}
    some_codes = graph.times(table[:, :MEASURED_COLUMNS])
    gain = constants.structure_size / (_sharded_rms(some_codes, graph) or 1)
    return matrices | {"structure_input": table.mul_(gain)}


def _basis(rank: int, width: int, seed: int, layer: int) -> Tensor:
    """`rank` orthogonal rows, of a length that keeps the size of an entry."""
    drawn = generator(seed, "basis", layer).standard_normal((width, rank))
    return torch.from_numpy(np.linalg.qr(drawn).Q.T * (width / rank) ** 0.5).float()


def _rms(matrix: Tensor) -> float:
    return (float(sum_of_squares(matrix)) / matrix.numel()) ** 0.5


def _sharded_rms(share: Tensor, graph: ShardedGraph) -> float:
    return (float(graph.gram(share).diagonal().mean()) / graph.nodes) ** 0.5

"""Vectors that need no training, which a model must beat to be worth its time."""

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.constants import Constants
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.projection import centre_, gram, principal_axes, principal_directions, unit_
from bigs2v.model.recipe import Recipe
from bigs2v.model.scaling import fit_scaling
from bigs2v.store.reader import Store
from bigs2v.support.seeds import generator

ROUNDS = 4
# A walk forgets its start sooner in a denser graph, so the hops are this over the mean degree.
REACH, FEWEST_HOPS, MOST_HOPS = 256, 4, 64
OWN_WEIGHT, NEAR_WEIGHT = 0.7, 0.3


def control_vectors(
    store: Store, dimensions: int, seed: int, recipe: Recipe | None = None
) -> dict[str, Tensor]:
    """Where the model's `recipe` spends a dimension on popularity, so does each control."""
    constants, cpu = Constants(), torch.device("cpu")
    inputs = Inputs(store, fit_scaling(store, True, constants), constants)
    structure = StreamedMatrix(inputs, STRUCTURE, cpu)
    degrees = torch.from_numpy(store.degrees()).float()[:, None]
    mean, root = float(degrees.mean()), degrees.sqrt()
    width = dimensions - bool(recipe and recipe.popularity)
    hops = int(np.clip(REACH / mean, FEWEST_HOPS, MOST_HOPS))

    def smoothed(vectors: Tensor, count: int) -> Tensor:
        vectors, total = vectors * root, torch.zeros_like(vectors)
        for _ in range(count):
            total += (vectors := structure.times(vectors))
        return unit_(centre_(total.div_(root)))

    def leading(vectors: Tensor) -> Tensor:
        return unit_(vectors @ principal_axes(gram(vectors), width)[1])

    # Adding the mean degree keeps the leading directions off small components and dangling trees.
    damping = (degrees / (degrees + mean)).sqrt()
    drawn = generator(seed, "spectral").standard_normal((store.nodes, dimensions), np.float32)
    spectral = torch.from_numpy(drawn)
    for product in range(2 * ROUNDS + 1):
        if product and product % 2 == 0:
            variances, axes = principal_axes(gram(spectral), dimensions)
            spectral = spectral @ (axes * variances.clamp_min(1e-30).rsqrt())
        spectral = structure.times(spectral.mul_(damping)).mul_(damping)
    found = {"structure alone": smoothed(leading(spectral), hops)}
    if store.attributes:
        attributes = StreamedMatrix(inputs, ATTRIBUTES, cpu)
        own = unit_(centre_(attributes.times(principal_directions(attributes, width, seed))))
        # One hop counts where neighbours differ, and few attributes leave it the room.
        near = structure.times(own * root).mul_(NEAR_WEIGHT / root)
        both = torch.cat([OWN_WEIGHT * own, near, smoothed(own, max(2, hops // 4))], 1)
        found |= {"attributes alone": own, "own plus neighbours": leading(both)}
    if not (recipe and recipe.popularity):
        return found
    popularity = recipe.popularity * degrees / (degrees + recipe.constants.popular_degree * mean)
    return {name: unit_(torch.cat([each, popularity], 1)) for name, each in found.items()}

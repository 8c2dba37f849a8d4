"""Vectors that need no training, which a model must beat to be worth its time."""

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.constants import Constants
from bigs2v.model.inputs import Inputs
from bigs2v.model.projection import gram, principal_axes, project, unit_
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.finishing import popularity
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import Sketch
from bigs2v.model.scaling import fit_scaling
from bigs2v.store.reader import Store

# A walk forgets its start sooner in a denser graph, so the passes are this over the mean degree.
REACH, FEWEST_PASSES, MOST_PASSES = 128, 3, 24
OWN_WEIGHT, NEAR_WEIGHT = 0.7, 0.3


def control_vectors(
    store: Store, dimensions: int, seed: int, recipe: Recipe | None = None
) -> dict[str, Tensor]:
    """Where the model's `recipe` spends a dimension on popularity, so does each control."""
    inputs = Inputs(store, fit_scaling(store, True, Constants()), Constants())
    graph = ShardedGraph(inputs, World(), torch.float32)
    width = dimensions - bool(recipe and recipe.popularity)
    sketch = Sketch.of(graph, width, seed)
    passes = min(max(FEWEST_PASSES, round(REACH / graph.mean_degree)), MOST_PASSES)

    def smoothed(vectors: Tensor, count: int) -> Tensor:
        return graph.settled(graph.times(graph.diffused(vectors, count)))

    found = {"structure alone": smoothed(sketch.structure, passes)}
    if sketch.attributes:
        own = sketch.attributes.vectors
        # One hop counts where neighbours differ, and few attributes leave it the room.
        near = graph.averaged(own).mul_(NEAR_WEIGHT / graph.roots)
        parts = OWN_WEIGHT * own, near, smoothed(own, max(2, passes // 4))
        both = unit_(project(parts, principal_axes(gram(*parts), width)[1]))
        found |= {"attributes alone": own, "own plus neighbours": both}
    if not (recipe and recipe.popularity):
        return found
    last = popularity(graph.degrees[:, None], graph.mean_degree, recipe)
    return {name: unit_(torch.cat([each, last], 1)) for name, each in found.items()}

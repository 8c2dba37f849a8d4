"""Vectors that need no training, which a model must beat to be worth its time."""

import numpy as np
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.constants import Constants
from bigs2v.model.inputs import Inputs
from bigs2v.model.projection import gram, principal_axes, project, unit_
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.finishing import popularity
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import AttributeSketch, structure_sketch
from bigs2v.model.scaling import fit_scaling
from bigs2v.store.reader import ALL, Store

# A walk forgets its start sooner in a denser graph, so the passes are this over the mean degree.
REACH, FEWEST_PASSES, MOST_PASSES = 128, 3, 24
OWN_WEIGHT, NEAR_WEIGHT = 0.7, 0.3
# A larger graph's vectors are held in bf16, and its means are measured on so many rows.
EXACT_NODES = 1 << 16


def control_vectors(
    store: Store,
    dimensions: int,
    seed: int,
    recipe: Recipe | None = None,
    rows: np.ndarray | slice = ALL,
) -> dict[str, Tensor]:
    """Those rows of each. If the model's `recipe` spends a dimension on popularity, so do they."""
    constants = Constants(measured_rows=EXACT_NODES)
    inputs = Inputs(store, fit_scaling(store, True, constants), constants)
    precision = torch.bfloat16 if store.nodes > EXACT_NODES else torch.float32
    graph = ShardedGraph(inputs, World(), precision)
    width = dimensions - bool(recipe and recipe.popularity)
    passes = min(max(FEWEST_PASSES, round(REACH / graph.mean_degree)), MOST_PASSES)

    def smoothed(vectors: Tensor, count: int) -> Tensor:
        """`vectors` are overwritten."""
        return graph.settled(graph.times(graph.diffused(vectors, count), out=vectors), out=vectors)

    found = {
        "structure alone": smoothed(structure_sketch(graph, width, seed), passes)[rows].float()
    }
    if store.attributes:
        whole = AttributeSketch.of(graph, width, seed).vectors

        def taken(vectors: Tensor) -> list[Tensor]:
            """The wanted rows, and those to measure by."""
            return [vectors[some].to(torch.float32, copy=True) for some in (rows, graph.sample)]

        own, near = taken(whole), taken(graph.averaged(whole))
        # One hop counts where neighbours differ, and few attributes leave it the room.
        wanted, measured = (
            (OWN_WEIGHT * a, b.mul_(NEAR_WEIGHT / roots), c)
            for a, b, c, roots in zip(
                own,
                near,
                taken(smoothed(whole, max(2, passes // 4))),
                taken(graph.roots),
                strict=True,
            )
        )
        both = unit_(project(wanted, principal_axes(gram(*measured), width)[1]))
        found |= {"attributes alone": own[0], "own plus neighbours": both}
    if not (recipe and recipe.popularity):
        return found
    last = popularity(graph.degrees[rows, None], graph.mean_degree, recipe)
    return {name: unit_(torch.cat([each, last], 1)) for name, each in found.items()}

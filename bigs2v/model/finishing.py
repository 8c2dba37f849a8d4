"""From the codes of all nodes to the exported vectors."""

import numpy as np
from torch import Tensor

from bigs2v.model.batch import STRUCTURE
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.projection import centre_, unit_
from bigs2v.model.recipe import Recipe


def finish(codes: Tensor, inputs: Inputs, recipe: Recipe) -> tuple[Tensor, dict[str, np.ndarray]]:
    structure = StreamedMatrix(inputs, STRUCTURE, codes.device)
    state = {"centre": codes.mean(0).cpu().numpy()}
    vectors = unit_(centre_(codes.clone()))
    for _ in range(recipe.hops):
        vectors = structure.times(vectors)
    return unit_(centre_(vectors)) if recipe.hops else vectors, state

"""Vectors that need no training, which a model must beat to be worth its time."""

import torch
from torch import Tensor

from bigs2v.model.batch import STRUCTURE
from bigs2v.model.constants import Constants
from bigs2v.model.inputs import Inputs, StreamedMatrix
from bigs2v.model.projection import centre_, principal_directions, unit_
from bigs2v.model.scaling import fit_scaling
from bigs2v.store.reader import Store


def control_vectors(store: Store, dimensions: int, seed: int) -> dict[str, Tensor]:
    """The attributes' principal components, alone and after two rounds of averaging.

    Without attributes, the averaging starts from the components of M.
    """
    constants, cpu = Constants(), torch.device("cpu")
    inputs = Inputs(store, fit_scaling(store, True, constants), constants)
    structure = StreamedMatrix(inputs, STRUCTURE, cpu)
    source = StreamedMatrix(inputs, inputs.terms[-1], cpu)
    own = unit_(centre_(source.times(principal_directions(source, dimensions, seed))))
    averaged = {"neighbour averaging": unit_(structure.times(structure.times(own)))}
    return {"attributes alone": own} | averaged if store.attributes else averaged

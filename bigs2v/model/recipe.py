"""The `recipe.*` keys: what is added to the plain autoencoder. The values are in conf/recipe/.

A new key needs a default here: the value that runs had before it.
"""

import math
from dataclasses import dataclass, field

from bigs2v.model.constants import Constants
from bigs2v.support.errors import require


@dataclass
class Recipe:
    steps_per_epoch: int
    """Sets the batch size, unless `batch_size` does."""
    tf_idf: bool
    """Weigh sparse attributes by their rarity, and give each row unit length."""
    attribute_route: bool
    """Feed a node's attributes to the first layer, as well as its row of M."""
    warm_start: bool
    """Start from a low-rank projection, with a learning rate that suits each matrix's scale."""
    balanced: bool
    """Divide each term by its loss under an all-zero output."""
    structure_weight: float
    """How much M's term counts beside Z's."""
    dropout: float
    """The share of input entries that is dropped at each step."""
    without_structure: float
    """The share of nodes that must be rebuilt from their attributes alone at each step."""
    without_attributes: float
    """The share that must be rebuilt from their edges alone."""
    decay: float
    """The share of the first and last layers' weights that fades in an epoch."""
    gram_columns: int | None
    """Estimate WᵀW from this many columns of a larger output table. Null is exact."""
    gram_rank: int | None
    """Keep this many directions of HᵀH, where it has three times as many. Null is exact."""

    hops: int
    """Rounds of neighbour averaging in the exported vectors."""
    own_weight: float
    """How much a node's own attributes count beside that average."""
    whitening: float
    """How strongly the vectors' directions are evened out as the graph gets denser."""
    popularity: float
    """The largest value of the last dimension, which grows with the degree. 0 leaves it out."""

    constants: Constants = field(default_factory=Constants)

    def __post_init__(self) -> None:
        for key in ("steps_per_epoch", "structure_weight", "gram_columns", "gram_rank"):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, f"recipe.{key}", value, "above 0")
        for key in ("dropout", "without_structure", "without_attributes", "decay"):
            value = getattr(self, key)
            require(0 <= value < 1, f"recipe.{key}", value, "at least 0 and below 1")
        for key in ("hops", "own_weight", "whitening", "popularity"):
            value = getattr(self, key)
            require(0 <= value < math.inf, f"recipe.{key}", value, "0 or more")
        without = self.without_structure + self.without_attributes
        require(without <= 1, "recipe.without_structure + without_attributes", without, "at most 1")

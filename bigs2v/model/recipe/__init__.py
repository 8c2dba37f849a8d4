"""The `recipe.*` keys: what is added to the plain autoencoder. The values are in conf/recipe/.

A new key needs a default here: the value that runs had before it.
"""

import math
from dataclasses import dataclass, field

from bigs2v.model.constants import Constants
from bigs2v.support.errors import UserError, require

# A run chooses each of these for itself, where it is null.
CHOSEN_KEYS = (
    "structure_strength",
    "attributes_strength",
    "reach",
    "near_weight",
    "plain_attributes",
    "popularity",
)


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
    popularity: float | None
    """The largest value of the last dimension, which grows with the degree. 0 leaves it out."""

    held_out: float = 0.0
    """The share of the edges that the start and the training do not see, to choose by."""
    structure_strength: float | None = 1.0
    """How much the edges count in the start, the loss and the vectors, from 0 to 1."""
    attributes_strength: float | None = 1.0
    """The same for the attributes."""
    relation_strengths: list[float] | None = field(default_factory=list)
    """The same for each relation, in the summary's order. Any further ones count in full."""
    structure_start: float = 0.0
    """How much the graph's leading eigenvectors count in the start, beside any attributes."""
    reach: int | None = 0
    """Passes of the long-range diffusion. Fifteen go about as far as 50 hops."""
    near_weight: float | None = 1.0
    """How much the average over `hops` counts in the vectors."""
    far_weight: float = 0.0
    """The same for that diffusion."""
    neighbour_weight: float = 0.0
    """The same for the mean of the neighbours' attributes."""
    role_weight: float = 0.0
    """The same for a node's role: the relations in which it has edges, and in which direction."""
    plain_attributes: int | None = 0
    """So many directions of the attributes get dimensions of their own, thrice: the node's, its
    neighbours' and theirs. Among the others, a classifier could hardly find so few."""

    optimiser: str = "adam"
    """Of the wide tables: `adam`, or `rmsprop`, which keeps one number for each row."""

    constants: Constants = field(default_factory=Constants)

    def __post_init__(self) -> None:
        for key in ("steps_per_epoch", "structure_weight", "gram_columns", "gram_rank"):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, f"recipe.{key}", value, "above 0")
        for key in ("dropout", "without_structure", "without_attributes", "decay", "held_out"):
            value = getattr(self, key)
            require(0 <= value < 1, f"recipe.{key}", value, "at least 0 and below 1")
        weights = (f"{part}_weight" for part in ("own", "near", "far", "neighbour", "role"))
        others = "hops", "reach", "plain_attributes", "whitening", "popularity", "structure_start"
        for key in (*others, *weights):
            value = getattr(self, key)
            require(value is None or 0 <= value < math.inf, f"recipe.{key}", value, "0 or more")
        for key in ("structure_strength", "attributes_strength"):
            value = getattr(self, key)
            require(value is None or 0 <= value <= 1, f"recipe.{key}", value, "from 0 to 1")
        known = self.optimiser in ("adam", "rmsprop")
        require(known, "recipe.optimiser", self.optimiser, "adam or rmsprop")
        strengths = self.relation_strengths
        fit = all(isinstance(each, int | float) and 0 < each <= 1 for each in strengths or ())
        require(fit, "recipe.relation_strengths", strengths, "a list of numbers above 0, up to 1")
        if self.near_weight == self.far_weight == 0:
            raise UserError("recipe.near_weight and recipe.far_weight cannot both be 0")
        without = self.without_structure + self.without_attributes
        require(without <= 1, "recipe.without_structure + without_attributes", without, "at most 1")

    @property
    def undecided(self) -> list[str]:
        return [key for key in CHOSEN_KEYS if getattr(self, key) is None]

    def strength(self, term: str) -> float:
        return float(getattr(self, f"{term}_strength"))

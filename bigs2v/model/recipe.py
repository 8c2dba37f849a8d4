"""The `recipe.*` keys: what is added to the plain autoencoder. The values are in conf/recipe/."""

from dataclasses import dataclass

from bigs2v.errors import require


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
    dropout: float
    """The share of inputs that is dropped at each step."""
    hops: int
    """Rounds of neighbour averaging in the exported vectors."""
    gram_columns: int | None
    """Estimate WᵀW from this many columns of a larger output table. Null is exact."""

    def __post_init__(self) -> None:
        require(self.steps_per_epoch > 0, "recipe.steps_per_epoch", self.steps_per_epoch, "above 0")
        require(0 <= self.dropout < 1, "recipe.dropout", self.dropout, "at least 0 and below 1")
        require(self.hops >= 0, "recipe.hops", self.hops, "0 or more")
        sampled = self.gram_columns
        require(sampled is None or sampled > 0, "recipe.gram_columns", sampled, "null or above 0")

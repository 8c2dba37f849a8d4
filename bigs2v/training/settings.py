"""Everything that configures a run. The defaults are in conf/."""

import math
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

from bigs2v.model.recipe import Recipe
from bigs2v.run.settings import RunSettings
from bigs2v.support.errors import UserError, require
from bigs2v.support.nested import defaults_of, dotted

DEVICES = "auto", "cpu", "cuda"
RECIPE_KEYS = "recipe", "learning_rate", "beta", "gamma"
# `recipe=default` in format 1. Runs that it made are found by these, so they never change.
FIRST_RECIPE = {
    "learning_rate": 0.04,
    "beta": None,
    "gamma": 0.0,
    "recipe": {"steps_per_epoch": 16, "tf_idf": True, "attribute_route": True, "warm_start": True}
    | {"balanced": True, "structure_weight": 2.0, "dropout": 0.3, "without_structure": 0.5}
    | {"without_attributes": 0.3, "decay": 0.3, "gram_columns": 16384, "gram_rank": 128}
    | {"hops": 4, "own_weight": 0.8, "whitening": 0.2, "popularity": 1.2},
}


@dataclass
class Topology:
    hidden: list[int]
    """The encoder's layers before the embedding, widest first."""


@dataclass(kw_only=True)
class Settings(RunSettings):
    MAKER = "train"
    RESULT_KEYS = *RECIPE_KEYS, "topology", "dimensions", "batch_size", "seed", "precision"
    CHOICES: ClassVar = {"device": DEVICES, "precision": ("auto", "fp32", "bf16")}
    OWN_KEYS = *RunSettings.OWN_KEYS, "epochs"
    ON_CHANGE: ClassVar = {"update": "to start from it"} | RunSettings.ON_CHANGE

    topology: Topology
    recipe: Recipe

    epochs: int | None
    """By default 10, falling to 3 as the graph grows, and 1 without attributes."""
    batch_size: int | None
    """Rows a step, over all ranks. By default, the nodes over `recipe.steps_per_epoch`."""
    learning_rate: float
    beta: float | None
    """By default each term's is set from its density."""
    gamma: float

    device: str
    precision: str
    checkpoint_minutes: float
    timeout_minutes: float
    """How long a rank may be silent before the others give up on it."""
    tensorboard: bool
    """Also log the losses to the run's tensorboard/ folder."""
    allow_loss: bool = False
    """Let an update go on although the graph has lost many nodes, edges or attributes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("batch_size", "learning_rate", "beta", "timeout_minutes"):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, key, value, "above 0")
        for key in ("epochs", "gamma", "checkpoint_minutes"):
            value = getattr(self, key)
            require(value is None or 0 <= value < math.inf, key, value, "0 or more")
        plain = self.recipe.plain_attributes or 0
        require(4 * plain < self.dimensions, "recipe.plain_attributes", plain, "under dimensions/4")
        hidden = self.topology.hidden
        widths = all(isinstance(width, int) and width > 0 for width in hidden)
        require(widths, "topology.hidden", hidden, "a list of widths above 0")
        if self.tensorboard and not find_spec("tensorboard"):
            raise UserError("tensorboard=true needs that package: pip install tensorboard")

    @property
    def widths(self) -> tuple[int, ...]:
        return *self.topology.hidden, self.dimensions

    def epochs_for(self, nonzeros: int, attributes: int) -> int:
        if self.epochs is not None:
            return self.epochs
        rule = self.recipe.constants
        if rule.epochs_without_attributes and self.recipe.warm_start and not attributes:
            return rule.epochs_without_attributes
        share = min(1, rule.small_graph_nonzeros / nonzeros) ** (1 / 3)
        return max(rule.fewest_epochs, round(rule.most_epochs * share))

    def rows_per_batch(self, nodes: int) -> int:
        return min(nodes, self.batch_size or -(-nodes // self.recipe.steps_per_epoch))

    @property
    def extent(self) -> str:
        return f"epochs {self.epochs}"

    def first_defaults(self) -> dict[str, Any]:
        now = self.result_values()
        unchanged = "topology.hidden", "dimensions", "batch_size", "seed", "precision"
        return {key: now[key] for key in unchanged} | dict(dotted(FIRST_RECIPE))

    def follows(self, key: str, value: Any) -> bool:
        """A group's choice sets all of its keys, but `recipe=default` stays what it was."""
        groups = self.given or {}
        if key in ("topology.hidden", "dimensions") and "topology" in groups:
            return False
        if key.split(".")[0] in RECIPE_KEYS and "recipe" in groups:
            first = dict(defaults_of(type(self))) | self.first_defaults()
            if groups["recipe"] != "default" or value != first[key]:
                return False
        return super().follows(key, value)

"""Everything that configures a run. The defaults are in conf/."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bigs2v.model.recipe import Recipe
from bigs2v.support.errors import UserError, require
from bigs2v.support.nested import dotted
from bigs2v.tables.options import FILE_KEYS, DatasetOptions

CHOICES = {
    "device": ("auto", "cpu", "cuda"),
    "precision": ("auto", "fp32", "bf16"),
    "on_change": ("error", "restart", "update"),
}
# Of M and Z. A step on a larger graph sees so much that fewer are needed.
SMALL_GRAPH_NONZEROS = 5_000_000
# The keys that decide what a run learns. The graph counts by its contents, not by its keys.
RESULT_KEYS = (
    "topology",
    "recipe",
    "dimensions",
    "batch_size",
    "learning_rate",
    "beta",
    "gamma",
    "seed",
    "precision",
)


@dataclass
class Topology:
    hidden: list[int]
    """The encoder's layers before the embedding, widest first."""


@dataclass
class Settings:
    dataset: DatasetOptions
    topology: Topology
    recipe: Recipe

    run: str | None
    """The run folder. By default it is named after the graph and the settings."""
    stores: str
    """The folder for stores."""
    on_change: str
    """What to do when `run` holds something else."""

    dimensions: int
    epochs: int | None
    """By default 10, falling to 3 as the graph grows."""
    batch_size: int | None
    """Rows a step, over all ranks. By default, the nodes over `recipe.steps_per_epoch`."""
    learning_rate: float
    beta: float | None
    """By default each term's is set from its density."""
    gamma: float
    seed: int

    device: str
    precision: str
    threads: int | None
    """Threads for each rank. By default the ranks share the machine's cores evenly."""
    checkpoint_minutes: float
    timeout_minutes: float
    """How long a rank may be silent before the others give up on it."""
    tensorboard: bool
    """Also log the losses to the run's tensorboard/ folder."""

    def __post_init__(self) -> None:
        for key, choices in CHOICES.items():
            require(getattr(self, key) in choices, key, getattr(self, key), " or ".join(choices))
        require(self.dimensions > 1, "dimensions", self.dimensions, "2 or more")
        for key in (
            "batch_size",
            "learning_rate",
            "beta",
            "threads",
            "timeout_minutes",
        ):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, key, value, "above 0")
        for key in ("epochs", "gamma", "seed", "checkpoint_minutes"):
            value = getattr(self, key)
            require(value is None or 0 <= value < math.inf, key, value, "0 or more")
        hidden = self.topology.hidden
        widths = all(isinstance(width, int) and width > 0 for width in hidden)
        require(widths, "topology.hidden", hidden, "a list of widths above 0")
        if self.tensorboard and not find_spec("tensorboard"):
            raise UserError("tensorboard=true needs that package: pip install tensorboard")
        for key in ("run", "stores"):
            if getattr(self, key) == "":
                raise UserError(f"{key} is empty: give it a folder")

    @property
    def widths(self) -> tuple[int, ...]:
        return *self.topology.hidden, self.dimensions

    def epochs_for(self, nonzeros: int) -> int:
        if self.epochs is not None:
            return self.epochs
        return max(3, round(10 * min(1, SMALL_GRAPH_NONZEROS / nonzeros) ** (1 / 3)))

    def rows_per_batch(self, nodes: int) -> int:
        return min(nodes, self.batch_size or -(-nodes // self.recipe.steps_per_epoch))

    def as_dict(self) -> dict[str, Any]:
        return with_absolute_paths(asdict(self))


def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    """So that saved settings hold from any working directory."""
    for holder, key in ((values, "stores"), *((values["dataset"], key) for key in FILE_KEYS)):
        if holder[key] is not None:
            holder[key] = str(Path(holder[key]).expanduser().absolute())
    return values


def result_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values that decide the result, by dotted key."""
    return dict(dotted({key: settings[key] for key in RESULT_KEYS}))

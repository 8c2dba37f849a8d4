"""The keys of `bigs2v walk`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from bigs2v.support.errors import UserError, require
from bigs2v.tables.options import DatasetOptions
from bigs2v.training.settings import with_absolute_paths

_WALKS = {"walks": 10, "length": 80, "window": 10}
# Each method's own keys, with their defaults.
METHODS: dict[str, dict[str, Any]] = {
    "deepwalk": _WALKS,
    "node2vec": _WALKS | {"p": 1.0, "q": 1.0},
    "nbne": {"permutations": 10, "k": 5},
}
METHOD_KEYS = tuple(dict.fromkeys(key for keys in METHODS.values() for key in keys))
RESULT_KEYS = "method", *METHOD_KEYS, "skipgram", "negatives", "alpha", "dimensions", "seed"
CHOICES = {
    "method": tuple(METHODS),
    "skipgram": ("gensim", "shared"),
    "on_change": ("error", "restart"),
}
LONGEST_SENTENCE = 10_000  # gensim would cut a longer one


@dataclass
class WalkSettings:
    dataset: DatasetOptions
    run: str | None
    stores: str
    on_change: str
    dimensions: int
    seed: int
    threads: int | None

    method: str = "deepwalk"
    walks: int | None = None
    """Walks from each node."""
    length: int | None = None
    """Nodes in a walk."""
    window: int | None = None
    p: float | None = None
    """A step back to the previous node weighs 1/p."""
    q: float | None = None
    """A step to a node that is not next to the previous one weighs 1/q."""
    permutations: int | None = None
    """How often NBNE shuffles each node's neighbours."""
    k: int | None = None
    """The most neighbours in one of NBNE's sentences, and its window."""

    skipgram: str = "shared"
    """`shared` draws negatives once for a whole window, which is several times faster."""
    negatives: int = 5
    alpha: float = 0.025
    """The skip-gram's first learning rate, which falls linearly."""

    def __post_init__(self) -> None:
        for key, choices in CHOICES.items():
            require(getattr(self, key) in choices, key, getattr(self, key), " or ".join(choices))
        own = METHODS[self.method]
        for key in METHOD_KEYS:
            if getattr(self, key) is None:
                setattr(self, key, own.get(key))
            elif key not in own:
                raise UserError(f"method={self.method} has no {key}: its keys are {', '.join(own)}")
        for key in (*own, "negatives", "alpha", "threads"):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, key, value, "above 0")
        for key, least in (("length", 2), ("window", 1), ("k", 1)):
            value = getattr(self, key)
            fits = value is None or least <= value < LONGEST_SENTENCE
            require(fits, key, value, f"from {least} to {LONGEST_SENTENCE - 1}")
        require(self.dimensions > 1, "dimensions", self.dimensions, "2 or more")
        require(self.seed >= 0, "seed", self.seed, "0 or more")
        for key in ("run", "stores"):
            require(getattr(self, key) != "", key, "empty", "a folder")

    @property
    def reach(self) -> int:
        """The skip-gram's window."""
        return self.window or self.k or 0

    def as_dict(self) -> dict[str, Any]:
        return with_absolute_paths(asdict(self))


def walk_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values that decide the result."""
    return {key: settings[key] for key in RESULT_KEYS}

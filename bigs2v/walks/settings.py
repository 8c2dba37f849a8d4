"""The keys of `bigs2v walk`."""

import math
from dataclasses import dataclass
from typing import Any

from bigs2v.run.settings import RunSettings
from bigs2v.support.errors import UserError, require

_WALKS = {"walks": 10, "length": 40, "window": 5}
# Each method's own keys, with their defaults. None is set by the graph.
METHODS: dict[str, dict[str, Any]] = {
    "deepwalk": _WALKS,
    "node2vec": _WALKS | {"p": 1.0, "q": 1.0},
    "nbne": {"permutations": None, "k": 5},
}
METHOD_KEYS = tuple(dict.fromkeys(key for keys in METHODS.values() for key in keys))
RESULT_KEYS = "method", *METHOD_KEYS, "skipgram", "negatives", "alpha", "dimensions", "seed"
CHOICES = {
    "method": tuple(METHODS),
    "skipgram": ("gensim", "shared"),
}
LONGEST_SENTENCE = 10_000  # gensim would cut a longer one


@dataclass(kw_only=True)
class WalkSettings(RunSettings):
    MAKER = "walk"
    RESULT_KEYS = RESULT_KEYS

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
    """How often NBNE shuffles each node's neighbours. More often in a sparser graph."""
    k: int | None = None
    """The most neighbours in one of NBNE's sentences, and its window."""

    skipgram: str = "shared"
    """`shared` draws negatives once for a whole window, which is several times faster."""
    negatives: int = 5
    alpha: float | None = None
    """The skip-gram's first learning rate, which falls linearly. Higher for a smaller corpus."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, choices in CHOICES.items():
            require(getattr(self, key) in choices, key, getattr(self, key), " or ".join(choices))
        own = METHODS[self.method]
        for key in METHOD_KEYS:
            if getattr(self, key) is None:
                setattr(self, key, own.get(key))
            elif key not in own:
                raise UserError(f"method={self.method} has no {key}: its keys are {', '.join(own)}")
        for key in (*own, "negatives", "alpha"):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, key, value, "above 0")
        for key, least in (("length", 2), ("window", 1), ("k", 1)):
            value = getattr(self, key)
            fits = value is None or least <= value < LONGEST_SENTENCE
            require(fits, key, value, f"from {least} to {LONGEST_SENTENCE - 1}")

    @property
    def reach(self) -> int:
        """The skip-gram's window."""
        return self.window or self.k or 0

    @property
    def rounds(self) -> int:
        """How often the corpus starts from each node."""
        return self.walks or self.permutations or 0

    @property
    def extent(self) -> str:
        return self.method

    def first_defaults(self) -> dict[str, Any]:
        first = dict.fromkeys(("walks", "length", "window", "p", "q", "permutations", "k"))
        if self.method == "nbne":
            first |= {"permutations": 10, "k": 5}
        else:
            first |= {"walks": 10, "length": 80, "window": 10}
            first |= {"p": 1.0, "q": 1.0} if self.method == "node2vec" else {}
        shared = {"skipgram": "shared", "negatives": 5, "alpha": 0.025, "dimensions": 128}
        return first | shared | {"method": self.method, "seed": 0}

    def follows(self, key: str, value: Any) -> bool:
        """A method's keys do not suit another."""
        suits = key not in METHOD_KEYS or (value is None) != (key in METHODS[self.method])
        return (suits or not self.is_given("method")) and super().follows(key, value)

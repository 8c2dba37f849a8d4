"""The keys of `bigs2v walk`."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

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
LONGEST_SENTENCE = 10_000  # gensim would cut a longer one


@dataclass
class WalkConstants:
    """Numbers that nobody needs to set, but that shape the vectors. Runs save them."""

    # These four are word2vec's.
    last_alpha_share: float = 0.004
    negative_exponent: float = 0.75
    sure_score: int = 6
    sigmoid_steps: int = 1024
    lots_per_node: int = 16
    # The learning rate falls, and the random numbers start anew, a block at a time.
    block_words: int = 1 << 15
    # Pairs of a word and its context, for each node. With fewer, no learning rate trains well.
    fewest_pairs: int = 400
    fewest_permutations: int = 10
    # The learning rate falls with the root of those pairs, down to word2vec's own.
    alpha_at_fewest_pairs: float = 0.1
    lowest_alpha: float = 0.025
    highest_alpha: float = 0.2


@dataclass(kw_only=True)
class WalkSettings(RunSettings):
    MAKER = "walk"
    RESULT_KEYS = (
        *("method", *METHOD_KEYS, "constants"),
        *("skipgram", "negatives", "alpha", "dimensions", "seed"),
    )
    CHOICES: ClassVar = {"method": tuple(METHODS), "skipgram": ("gensim", "shared")}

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
    constants: WalkConstants = field(default_factory=WalkConstants)

    def __post_init__(self) -> None:
        super().__post_init__()
        own = METHODS[self.method]
        for key in METHOD_KEYS:
            if getattr(self, key) is None:
                setattr(self, key, own.get(key))
            elif key not in own:
                raise UserError(f"method={self.method} has no {key}: its keys are {', '.join(own)}")
        for key in (*own, "negatives", "alpha"):
            value = getattr(self, key)
            require(value is None or 0 < value < math.inf, key, value, "above 0")
        for key, value in vars(self.constants).items():
            require(0 < value < math.inf, f"constants.{key}", value, "above 0")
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

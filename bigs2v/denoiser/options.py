"""The keys of `bigs2v denoise`."""

import math
from dataclasses import dataclass, field
from typing import Any

from bigs2v.support.errors import UserError, require
from bigs2v.tables.options import DatasetOptions
from bigs2v.training.settings import DEVICES

# What selection tries. The first three are the paper's grid.
GRID: dict[str, tuple[Any, ...]] = {
    "noise": (0.05, 0.1, 0.2),
    "dropout": (0.1, 0.3, 0.5),
    "layers": (2, 3),
    "output": ("reconstruction", "code"),
    "mirror": (0.0, 1.0, 2.0),
}
# What completes the keys that are given, where there are no links to choose by.
FIXED = {"noise": 0.1, "dropout": 0.1, "layers": 2, "output": "reconstruction", "mirror": 1.0}


@dataclass
class Search:
    """A key that is given is used as it is, and the others are chosen."""

    noise: float | None = None
    """The standard deviation of the noise, on inputs that fill [-1, 1]."""
    dropout: float | None = None
    layers: int | None = None
    """In the encoder, and in the decoder."""
    output: str | None = None
    """The decoder's `reconstruction`, or the encoder's `code`."""
    mirror: float | None = None
    """How far past the origin to move the vectors' mean, as a multiple of it."""
    steps: int = 300
    seed: int = 0

    def __post_init__(self) -> None:
        for key in ("noise", "mirror", "seed"):
            value = getattr(self, key)
            require(value is None or 0 <= value < math.inf, key, value, "0 or more")
        for key in ("layers", "steps"):
            value = getattr(self, key)
            require(value is None or value > 0, key, value, "above 0")
        require(0 <= (self.dropout or 0) < 1, "dropout", self.dropout, "from 0 to below 1")
        outputs = GRID["output"]
        require(self.output in (None, *outputs), "output", self.output, " or ".join(outputs))
        if self.output == "code" and self.mirror:
            raise UserError("mirror= is for output=reconstruction: the code has another space")

    def values(self, key: str) -> tuple[Any, ...]:
        return GRID[key] if getattr(self, key) is None else (getattr(self, key),)

    def fixed(self, key: str) -> Any:
        return FIXED[key] if getattr(self, key) is None else getattr(self, key)


@dataclass
class DenoiseOptions(Search):
    dataset: DatasetOptions = field(default_factory=DatasetOptions)
    """The graph. With `run`, by default the one that it was trained on."""
    stores: str = "stores"
    run: str | None = None
    device: str = "auto"
    """Where a run is trained again. Denoising is on the CPU."""
    threads: int | None = None

    embeddings: str | None = None
    """Any tool's vectors, in place of a run."""
    out: str | None = None
    retrain: bool = True
    """Get unseen links for a run, by training it again without 10% of the edges."""
    validation: str | None = None
    """An edge list of links that the embedder did not see."""
    residual_embeddings: str | None = None
    """What the same embedder made of the edges from `evaluate residual=`, with the same seed."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.threads is None or self.threads > 0, "threads", self.threads, "above 0")
        require(self.device in DEVICES, "device", self.device, " or ".join(DEVICES))
        if bool(self.run) == bool(self.embeddings):
            raise UserError("pass either run= or embeddings=")
        if not self.out:
            raise UserError("pass out=, the file to write")
        if self.residual_embeddings and (self.run or self.validation):
            raise UserError("residual_embeddings= cannot go with run= or validation=")

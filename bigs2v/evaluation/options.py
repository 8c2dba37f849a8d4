"""The keys of `bigs2v evaluate`."""

from dataclasses import dataclass, field

from bigs2v.support.errors import UserError, require
from bigs2v.tables.options import DatasetOptions
from bigs2v.training.settings import DEVICES

TASKS = "classification", "reconstruction", "map"


@dataclass
class EvaluateOptions:
    dataset: DatasetOptions
    """The graph. With `run`, by default the one that it was trained on."""
    stores: str
    run: str | None
    seed: int
    device: str
    """Where `retrain` trains. Scoring is on the CPU."""
    threads: int | None

    embeddings: str | None = None
    """Any tool's vectors, in place of a run."""
    out: str | None = None
    """The HTML report. The JSON goes beside it."""
    tasks: list[str] = field(default_factory=lambda: list(TASKS))
    repeats: int | None = None
    """Random splits of the labelled nodes. By default 10, falling to 1 as they grow many."""
    exact: bool = False
    """However large the graph, sample no nodes or pairs, and build the untrained start."""
    retrain: bool = False
    """Predict links, by training the run again without 10% of the edges."""
    test_edges: str | None = None
    """Score the link model on these edges, which the run was trained without."""
    residual: str | None = None
    """Write the edges that are not held out to this file, for another tool to train on."""
    residual_embeddings: str | None = None
    """Predict links with the vectors that the other tool made of those edges."""

    def __post_init__(self) -> None:
        require(set(self.tasks) <= set(TASKS), "tasks", self.tasks, f"among {', '.join(TASKS)}")
        require(self.repeats is None or self.repeats > 0, "repeats", self.repeats, "above 0")
        require(self.seed >= 0, "seed", self.seed, "0 or more")
        require(self.threads is None or self.threads > 0, "threads", self.threads, "above 0")
        require(self.device in DEVICES, "device", self.device, " or ".join(DEVICES))
        require(not self.out or self.out.endswith(".html"), "out", self.out, "an .html file")
        if self.run and (self.embeddings or self.residual_embeddings):
            raise UserError("give run= or another tool's vectors, not both")
        if not (self.run or self.embeddings or self.residual or self.residual_embeddings):
            raise UserError("there is nothing to evaluate: pass run= or embeddings=")
        if self.test_edges and not self.run:
            raise UserError("test_edges= needs run=")
        if self.retrain and not self.run:
            raise UserError("retrain=true needs run=; for another tool's vectors, see residual=")

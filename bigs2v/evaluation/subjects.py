"""What is scored: a model's vectors beside its controls, on all nodes or on a fair sample."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.evaluation.classification import FEWEST_LABELLED, labelled_rows, score_classes
from bigs2v.evaluation.controls import control_vectors
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.reconstruction import Pairs, score_reconstruction
from bigs2v.evaluation.start import settled, start_vectors
from bigs2v.evaluation.verdict import MODEL, RAW_CODES, START
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.stores import is_graph_of
from bigs2v.run.vectors.embeddings import source_of
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.store.reader import ALL, Store
from bigs2v.support.allocator import release_memory
from bigs2v.support.errors import UserError
from bigs2v.support.progress import progress
from bigs2v.training.settings import Settings

log = logging.getLogger(__name__)

Scores = dict[str, Any]
Rows = np.ndarray | slice

# Beyond this, the untrained start would take most of the time, and the memory of a training.
MOST_NODES_TO_START = 2_000_000


@dataclass
class Subject:
    """Vectors to score, the graph that they saw, and their run's settings."""

    source: Generation | Path
    store: Store
    settings: Settings | None
    start: Tensor | None = None
    start_left_out: str | None = None

    @classmethod
    def of(cls, source: Generation | Path, store: Store) -> "Subject":
        return cls(
            source, store, settled(source.config) if isinstance(source, Generation) else None
        )

    def build_start(self, rows: Rows, options: EvaluateOptions, world: World) -> None:
        """A run without epochs is its own start."""
        if not (self.settings and self.settings.epochs):
            return
        if self.store.nodes > MOST_NODES_TO_START and not options.exact:
            self.start_left_out = "on a graph this large, it takes exact=true."
            return
        try:
            self.start = start_vectors(self.settings, self.store, rows, world)
        except UserError as error:
            # A model from a cluster may not fit the machine that scores it.
            log.warning(f"The untrained start is left out: {error}")
            self.start_left_out = "it does not fit this machine."

    def methods(self, vectors: Vectors, rows: Rows, seed: int) -> Iterator[tuple[str, Tensor]]:
        """Those rows of the model's vectors and of each control's, which saw the whole graph."""
        yield MODEL, torch.from_numpy(vectors[rows])
        vectors.release()
        release_memory()
        if self.start is not None:
            yield START, self.start
            self.start = None
        settings = self.settings
        if not isinstance(self.source, Generation) and source_of(self.source):
            # A run's own file has the run's popularity dimension.
            with suppress(UserError):
                settings = settled(Run(self.source.parent).config)
        recipe = settings.recipe if settings else None
        with progress("Building the controls"):
            controls = control_vectors(self.store, vectors.width, seed, recipe, rows)
        yield from controls.items()


@dataclass(frozen=True)
class Sample:
    """The nodes that the tasks on the whole graph read: all, or on a large graph a fair sample."""

    labelled: np.ndarray
    all_labelled: int
    pairs: Pairs | None

    @classmethod
    def of(cls, store: Store, options: EvaluateOptions) -> "Sample":
        classifies = "classification" in options.tasks
        labelled = labelled_rows(store, options.exact) if classifies else (np.empty(0, int), 0)
        pairs = Pairs.of(store, options.exact) if "reconstruction" in options.tasks else None
        return cls(*labelled, pairs)

    @cached_property
    def rows(self) -> np.ndarray:
        return np.union1d(self.labelled, self.pairs.rows) if self.pairs else self.labelled

    def scores(self, whole: Subject, vectors: Vectors, options: EvaluateOptions) -> Scores:
        run, store = whole.source, whole.store
        scores: Scores = {"without_vector": sum(int((~v.any(1)).sum()) for v in vectors.parts())}
        methods = dict(whole.methods(vectors, self.rows, options.seed)) if len(self.rows) else {}
        scores |= {"start_left_out": whole.start_left_out} if whole.start_left_out else {}

        def only(rows: np.ndarray) -> dict[str, Tensor]:
            places = ALL if len(rows) == len(self.rows) else self.rows.searchsorted(rows)
            return {name: own[places] for name, own in methods.items()}

        if "classification" in options.tasks:
            rows = self.labelled
            scores |= score_classes(only(rows), store, options.repeats, options.seed, rows)
            if "classification" not in scores:
                log.info(
                    f"No classification: it needs {FEWEST_LABELLED} nodes in dataset.labels, and "
                    "two classes, with several nodes in one"
                )
            elif len(rows) < self.all_labelled:
                scores["sampled_from"] = self.all_labelled
        if self.pairs:
            own = only(self.pairs.rows)
            if isinstance(run, Generation) and _has_codes(run, store):
                codes = run.encoder.rows("codes", self.pairs.rows).float()
                own = {MODEL: own[MODEL], RAW_CODES: codes} | own
            scores |= score_reconstruction(own, store, self.pairs)
        return scores


def _has_codes(run: Generation, store: Store) -> bool:
    own = run.has_model and run.source == run.config.source
    return own and is_graph_of(run.location, run.config, store)

"""usage: python -m benchmarks.quality SECTION GRAPH ... [key=value ...]

Score the default recipe on labelled graphs, each a whole graph or an edge list.

  scores     micro-F1 with 10% and 50% labelled, link AUC, and the lead over the best control
  ablation   the same without each ingredient, all from one training without the held-out edges
  noise      the same with useless attributes against none, and with random edges against none
  depth      topology=deep against shallow, both at 64 dimensions
  peers      beside pycleora and PecanPy's DeepWalk, from .venv-peers, which read no attributes
  infer      a classifier on 10% of the nodes, embedded after training or trained on
  update     on_change=update after 5% more nodes, against a fresh run
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from benchmarks.harness import peer, store_of
from bigs2v import BigS2V
from bigs2v.cli.common.command import load
from bigs2v.evaluation.classification import classify
from bigs2v.evaluation.controls import control_vectors
from bigs2v.evaluation.links import predict_links
from bigs2v.evaluation.residual import write_residual
from bigs2v.evaluation.start import settled
from bigs2v.evaluation.tables import Table
from bigs2v.model.recipe import Recipe
from bigs2v.readers.sources import holds_whole_graph
from bigs2v.run.metrics import read_metrics
from bigs2v.run.vectors.files import aligned
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import edges_of
from bigs2v.store.reader import Store
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings

ABLATIONS = [
    "",
    "epochs=0",
    "epochs=30",
    "recipe.structure_start=0",
    "recipe.attributes_strength=0",
    "recipe.far_weight=0",
    "recipe.near_weight=0",
    "recipe.neighbour_weight=0",
    "recipe.own_weight=0",
    "recipe.whitening=0",
    "recipe.popularity=0",
]
REPEATS = 5

Rows = Iterator[tuple[str, dict[str, float]]]


@dataclass
class Trial:
    store: Store
    keys: list[str]

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout.draw(self.store, 0)

    @cached_property
    def residual(self) -> Store:
        return Store(self.holdout.residual_store(self.store.path.parent))

    def trained(self, store: Store, *more: str) -> Tensor:
        return self.trained_with(store, *more)[0]

    def trained_with(self, store: Store, *more: str) -> tuple[Tensor, Recipe]:
        """The vectors, and the recipe with what the run chose."""
        with tempfile.TemporaryDirectory() as folder:
            settings = load(Settings, [*self.keys, *more, f"run={folder}"])
            with joined(settings.device, settings.threads) as world:
                run = train(settings, world, store)
            return aligned(run.embeddings, self.store), settled(run.config).recipe

    def f1(self, vectors: Tensor) -> dict[str, float]:
        trials = classify(vectors, self.store.labels()[0], None, REPEATS, 0, (10, 50))
        return {f"F1 {share}": found["micro"] for share, found in trials.items()}

    def score(self, whole: Tensor, unseen: Tensor) -> dict[str, float]:
        links = predict_links(unseen, self.holdout)
        return self.f1(whole) | {"AUC": links["auc"], "matched AUC": links["matched auc"]}

    def arrays(self) -> tuple[sp.csr_array, sp.csr_array, np.ndarray]:
        """In the store's shuffled order, so the last rows are a fair sample."""
        edges, attributes = edges_of(self.store), self.store.attribute_rows(0, self.store.nodes)
        return (edges + edges.T).tocsr(), attributes, self.store.labels()[0].argmax(1)

    def model(self, **more) -> BigS2V:
        return BigS2V(settings=dict(key.split("=") for key in self.keys), **more)


def scores(trial: Trial) -> Rows:
    stores = trial.store, trial.residual
    vectors, recipes = zip(*map(trial.trained_with, stores), strict=True)
    yield "bigs2v", (ours := trial.score(*vectors))
    whole, unseen = (
        control_vectors(store, vectors[0].shape[1], 0, recipe)
        | {"untrained start": trial.trained(store, "epochs=0")}
        for store, recipe in zip(stores, recipes, strict=True)
    )
    controls = {name: trial.score(whole[name], unseen[name]) for name in whole}
    yield from controls.items()
    # For each graph and score, so that the mean is not over a control that is weak on some.
    best = {key: max(row[key] for row in controls.values()) for key in ours}
    yield "the strongest control", best
    yield "lead over it", {key: ours[key] - best[key] for key in ours}


def ablation(trial: Trial) -> Rows:
    for keys in ABLATIONS:
        vectors = trial.trained(trial.residual, *keys.split())
        yield keys or "default", trial.score(vectors, vectors)


def noise(trial: Trial) -> Rows:
    store, rng, kept = trial.store, np.random.default_rng(0), trial.holdout.kept
    nodes, real = store.nodes, sp.csr_array(store.attribute_rows(0, store.nodes))
    scrambled = sp.coo_array((kept.data, rng.integers(nodes, size=(2, kept.nnz))), kept.shape)
    graphs = {
        "no attributes": (kept, None),
        "one constant": (kept, np.ones((nodes, 1))),
        "a random flag": (kept, np.eye(2)[rng.integers(2, size=nodes)]),
        "64 random numbers": (kept, rng.normal(size=(nodes, 64))),
        "20 random words": (kept, sp.random_array((nodes, 2000), density=0.01, rng=rng) > 0),
        "its own, on 2% of the nodes": (kept, real * (rng.random((nodes, 1)) < 0.02)),
        "no edges": (sp.coo_array(kept.shape), real),
        "random edges": (scrambled, real),
    }
    for name, graph in graphs.items():
        made = store_from_arrays(store.path.parent, "noise", *graph, ids=store.ids())
        vectors = trial.trained(Store(made))
        yield name, trial.score(vectors, vectors)


def depth(trial: Trial) -> Rows:
    for topology in ("shallow", "deep"):
        vectors = trial.trained(trial.residual, f"topology={topology}", "dimensions=64")
        yield topology, trial.score(vectors, vectors)


def peers(trial: Trial) -> Rows:
    vectors = trial.trained(trial.residual)
    yield "bigs2v", trial.score(vectors, vectors)
    with tempfile.TemporaryDirectory() as folder:
        edges, out = Path(folder, "edges.csv"), Path(folder, "peer.npy")
        write_residual(trial.holdout, edges)
        for method in ("cleora", "pecanpy"):
            peer(method, edges, out)
            vectors = aligned(out, trial.store)
            yield method, trial.score(vectors, vectors)


def _probe(vectors: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(alpha=0.1, max_iter=1000).fit(vectors, labels)


def infer(trial: Trial) -> Rows:
    edges, attributes, labels = trial.arrays()
    old = len(labels) * 9 // 10
    model = trial.model().fit(edges[:old, :old], attributes[:old])
    found = {
        "trained on": trial.model().fit_transform(edges, attributes),
        "embedded later": np.nan_to_num(model.transform(edges, attributes)),
    }
    for name, vectors in found.items():
        accuracy = _probe(vectors[:old], labels[:old]).score(vectors[old:], labels[old:])
        yield name, {"F1 of the new nodes": 100 * accuracy}


def update(trial: Trial) -> Rows:
    """The classifier is fitted on half of the old nodes, and scored on the others."""
    edges, attributes, labels = trial.arrays()
    old = round(len(labels) / 1.05)
    known, others = slice(old // 2), slice(old // 2, old)
    with tempfile.TemporaryDirectory() as folder:
        for name, nodes, run in (
            ("before", old, "nightly"),
            ("updated", len(labels), "nightly"),
            ("fresh", len(labels), "fresh"),
        ):
            model, began = trial.model(run=f"{folder}/{run}", on_change="update"), time.monotonic()
            vectors = model.fit_transform(edges[:nodes, :nodes], attributes[:nodes])
            whole, steps = time.monotonic() - began, read_metrics(Path(model.run, "metrics.jsonl"))
            if name == "before":
                before, earlier = vectors, _probe(vectors[known], labels[known])
            own = _probe(vectors[known], labels[known])
            row = {
                "training s": sum(step["seconds"] for step in steps),
                "whole s": whole,
                "cosine %": 100 * float((vectors[:old] * before).sum(1).mean()),
                "F1": 100 * own.score(vectors[old // 2 :], labels[old // 2 : nodes]),
                "F1, earlier classifier": 100 * earlier.score(vectors[others], labels[others]),
            }
            yield name, row


def show(title: str, rows: dict[str, dict[str, float]]) -> None:
    cells = [[name, *(f"{value:.1f}" for value in row.values())] for name, row in rows.items()]
    print(Table(title, ["", *next(iter(rows.values()))], cells), flush=True)


def main() -> None:
    listed = scores, ablation, noise, depth, peers, infer, update
    sections = {section.__name__: section for section in listed}
    if len(sys.argv) < 3 or sys.argv[1] not in sections:
        sys.exit(__doc__)
    keys, every = [word for word in sys.argv[2:] if "=" in word], defaultdict(list)
    for graph in (word for word in sys.argv[2:] if "=" not in word):
        with tempfile.TemporaryDirectory() as stores:
            key = "dataset.path" if holds_whole_graph(Path(graph)) else "dataset.edges"
            trial = Trial(store_of([f"{key}={graph}", *keys], Path(stores)), keys)
            rows = dict(sections[sys.argv[1]](trial))
        show(Path(graph).stem, rows)
        for name, row in rows.items():
            every[name].append(row)
    means = {
        name: {key: np.mean([row[key] for row in rows]) for key in rows[0]}
        for name, rows in every.items()
    }
    show("mean", means)


if __name__ == "__main__":
    main()

"""The controls that a model is held against, and what the verdict makes of them."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from bigs2v.cli.common.command import load
from bigs2v.evaluation.controls import control_vectors
from bigs2v.evaluation.verdict import verdict
from bigs2v.store.build import store_from_arrays
from bigs2v.store.reader import Store
from bigs2v.training.settings import Settings


def planted(folder, edges_tell, attributes_tell):
    """600 nodes in 6 groups, with about 4 edges each."""
    rng, group = np.random.default_rng(0), np.arange(600) % 6
    chance = np.where(group[:, None] == group, 0.06, 0.0005) if edges_tell else 0.01
    linked = sp.csr_array(np.triu(rng.random((600, 600)) < chance, 1))
    attributes = rng.normal(size=(600, 12)) + 6 * attributes_tell * np.eye(12)[group]
    store = Store(store_from_arrays(folder, "graph", linked, attributes.astype(np.float32)))
    return store, group[store.positions()]


@pytest.mark.parametrize("edges_tell", [True, False])
def test_each_control_finds_the_groups_in_its_own_input_alone(tmp_path, edges_tell):
    store, group = planted(tmp_path, edges_tell, not edges_tell)
    right = {
        name: (group[(vectors @ vectors.T).fill_diagonal_(-1).argmax(1)] == group).mean()
        for name, vectors in control_vectors(store, 16, 0).items()
    }
    blind, seeing = sorted(["structure alone", "attributes alone"], reverse=not edges_tell)
    assert right[seeing] > 0.95 and right[blind] < 0.3
    assert right["own plus neighbours"] > 0.5


def test_the_controls_get_the_models_popularity_within_its_dimensions(tmp_path):
    store, _ = planted(tmp_path, True, True)
    recipe = load(Settings, ["recipe.popularity=1.2"]).recipe
    degrees = store.degrees()
    popularity = 1.2 * degrees / (degrees + 3 * degrees.mean())
    for vectors in control_vectors(store, 16, 0, recipe).values():
        assert vectors.shape == (600, 16)
        ratio = vectors[:, -1] / torch.linalg.vector_norm(vectors[:, :-1], dim=1)
        assert ratio.numpy() == pytest.approx(popularity, rel=1e-4)


def scores_of(f1, auc):
    """Each is for the model, its start and another control."""
    names = "model", "untrained start", "structure alone", "guessing"
    classes = {name: {"50%": {"micro": v}} for name, v in zip(names, [*f1, 20], strict=True)}
    links = {name: {"matched auc": v} for name, v in zip(names, auc, strict=False)}
    counts = {"labelled_nodes": 10_000, "held_out_edges": 100, "recall_by_chance": 1}
    return {"classification": classes, "links": links} | counts


@pytest.mark.parametrize(
    ("f1", "auc", "headline", "on_training"),
    [
        ((80, 70, 75), (90, 80, 80), "beat every control", None),
        ((80, 70, 75), (90, 80, 92), "beat or matched every control", None),
        ((80, 79.8, 80.3), (90, 89, 80), "is no better than a control", "added nothing"),
        (
            (80, 70, 81),
            (90, 80, 80),
            "lost to a control that needs no training on some scores.",
            None,
        ),
        ((80, 83, 70), (80, 90, 80), "lost to a control that needs no training.", "start worse"),
        ((21, 21, 70), (55, 55, 80), "learnt nothing", "added nothing"),
    ],
)
def test_the_verdict_follows_the_scores(f1, auc, headline, on_training):
    first, *grounds = verdict(scores_of(f1, auc))
    assert headline in first
    assert len(grounds) == 2 + bool(on_training) and (on_training or "Links") in grounds[-1]
    assert f"{f1[0]:.1f}" in grounds[0] and f"{max(f1[1:]):.1f})" in grounds[0]


def test_own_plus_neighbours_keeps_what_one_hop_says(tmp_path):
    """On a ring, whether both neighbours are flagged is not in a sum over many hops."""
    flags = np.random.default_rng(0).integers(2, size=600)
    ring, attributes = sp.eye_array(600, k=1) + sp.eye_array(600, k=599), np.eye(2)[flags]
    store = Store(store_from_arrays(tmp_path, "graph", ring, attributes.astype(np.float32)))
    flagged = (np.roll(flags, 1) + np.roll(flags, -1))[store.positions()]
    vectors = control_vectors(store, 8, 0)["own plus neighbours"]
    nearest = (vectors @ vectors.T).fill_diagonal_(-1).argmax(1)
    assert (flagged[nearest] == flagged).mean() > 0.95

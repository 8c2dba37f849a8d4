"""Classes from some nodes' labels: planted ones are found, and the promised accuracy holds."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression

from bigs2v import BigS2V, UserError
from bigs2v.answers.classifier import Classifier, chosen
from bigs2v.answers.logistic import fit_logistic
from bigs2v.cli.common.command import load
from bigs2v.cli.predict import PredictOptions, execute
from bigs2v.run.vectors.mapped import Vectors
from tests.graphs import train_here

SMALL = "dimensions=8", "epochs=1", "run=mine"
NODES = 900
CLASSES = np.arange(NODES) % 3


def planted(groups, inside):
    """Six edges a node, of which the share `inside` stays within its group."""
    rng, sources = np.random.default_rng(0), np.arange(len(groups)).repeat(3)
    alike = [rng.choice(np.flatnonzero(groups == groups[node])) for node in sources]
    others = rng.integers(len(groups), size=len(sources))
    return sources, np.where(rng.random(len(sources)) < inside, alike, others)


def classified(truth, inside, signal, known):
    rng, ends = np.random.default_rng(1), planted(CLASSES, inside)
    linked = sp.csr_array((np.ones(len(ends[0])), ends), (NODES, NODES))
    looped = (linked + linked.T + sp.eye_array(NODES)) > 0
    scales = sp.diags_array(looped.sum(1) ** -0.5)
    vectors = rng.normal(size=(NODES, 8)) + signal * truth @ np.eye(truth.shape[1], 8)
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    labels = sp.csr_array(truth * (np.arange(NODES) < known)[:, None])
    matrix = sp.csr_array(scales @ looped @ scales, dtype=np.float32)
    return Classifier(matrix, np.arange(NODES), Vectors.of(vectors), labels).classify(), vectors


@pytest.mark.parametrize("several", [False, True])
def test_bands_of_classes_give_the_same_probabilities(several, monkeypatch):
    truth = np.maximum(np.eye(5)[CLASSES], several * np.eye(5)[np.arange(NODES) % 5])[
        :, : 3 + 2 * several
    ]
    whole, _ = classified(truth, 0.7, 1, 300)
    for name, value in {"BAND_NUMBERS": 0, "NARROWEST_BAND": 2, "BLOCK_ROWS": 128}.items():
        monkeypatch.setattr(f"bigs2v.answers.classifier.{name}", value)
    banded, _ = classified(truth, 0.7, 1, 300)
    np.testing.assert_allclose(banded.probabilities, whole.probabilities, atol=2e-3)


def test_the_multinomial_probe_is_scikit_learns():
    vectors = np.random.default_rng(0).normal(size=(NODES, 5)) + np.eye(3, 5)[CLASSES]
    inputs, targets = torch.tensor(vectors).float(), torch.eye(3)[CLASSES]
    weights, intercepts = fit_logistic(inputs, targets, 0.1, exclusive=True)
    wanted = LogisticRegression(alpha=10, tol=1e-8).fit(vectors, CLASSES).predict_proba(vectors)
    np.testing.assert_allclose((inputs @ weights + intercepts).softmax(1), wanted, atol=5e-3)


@pytest.mark.parametrize(
    ("inside", "signal", "gain"), [(0.9, 0, 0.5), (0.7, 1.5, 0.1), (0, 2, -0.02), (0, 0, -0.05)]
)
def test_the_mix_takes_what_tells_and_knows_its_accuracy(inside, signal, gain):
    found, vectors = classified(np.eye(3)[CLASSES], inside, signal, 300)
    probe = LogisticRegression().fit(vectors[:300], CLASSES[:300])
    accuracy = (found.probabilities.argmax(1) == CLASSES)[300:].mean()
    assert accuracy > probe.score(vectors[300:], CLASSES[300:]) + gain
    assert abs(found.expected - accuracy) < 0.07
    assert abs(found.probabilities[300:].max(1).mean() - accuracy) < 0.07


def test_nodes_with_several_labels():
    truth = np.c_[np.eye(3)[CLASSES], np.arange(NODES) % 2]
    found, _ = classified(truth, 0.9, 2.5, 300)
    given = chosen(found.probabilities, found.threshold)[300:]
    score = 2 * truth[300:][given].sum() / (given.sum() + truth[300:].sum())
    assert score > 0.9 and abs(found.expected - score) < 0.04
    assert (found.probabilities[:300] == truth[:300]).all()


@pytest.fixture
def groups():
    names = np.array(["red", "green", "blue"])[CLASSES[:90]]
    sources, targets = planted(CLASSES[:90], 0.95)
    edges = pd.DataFrame({"source": sources, "target": targets}).map("n{}".format)
    edges.to_csv("edges.csv", index=False)
    train_here("dataset.edges=edges.csv", *SMALL)
    truth = pd.Series(names, [f"n{node}" for node in range(90)], name="label").rename_axis("id")
    truth[:30].to_csv("some.csv")
    return truth


def predict(*keys):
    execute(load(PredictOptions, ["run=mine", "labels=some.csv", "out=all.parquet", *keys]))
    return pd.read_parquet("all.parquet")


def test_a_copied_run_labels_every_node(groups, capsys):
    shutil.move("mine", "copy")
    shutil.rmtree("stores")
    Path("edges.csv").unlink()
    found = predict("run=copy").set_index("id").loc[groups.index]
    assert list(found) == ["label", "probability"] and (found.label == groups).mean() > 0.9
    assert (found.probability[:30] == 1).all() and (found.probability[30:] < 1).all()
    assert "Expect an accuracy of" in capsys.readouterr().out
    ranked = predict("run=copy", "k=5").groupby("id").probability
    np.testing.assert_allclose(ranked.sum(), 1, atol=1e-5)
    assert ranked.is_monotonic_decreasing.all() and set(ranked.size()) == {3}

    model, some = BigS2V.load("copy"), groups[:30]
    for labels in (some, some.to_dict(), some.to_frame(), some.reset_index(), "some.csv"):
        own = model.predict(labels)
        assert own.labels.tolist() == found.label[own.ids].tolist()
    several = model.predict({node: [name, "any"] for node, name in some.items()})
    assert "micro-F1" in str(several) and several.table().num_rows >= 2 * 85
    with pytest.warns(UserWarning, match="1 ids are not in the graph"):
        model.predict({**some, "stranger": "red"})
    with pytest.raises(UserError, match="labels need ids"):
        model.predict(groups.to_numpy())


def test_odd_and_bad_labels(groups):
    Path("some.csv").write_text("id,label\nn0,red\nn1,green\n")
    assert np.isfinite(predict().probability).all()
    pd.DataFrame({"a": groups, "b": "x"})[:30].to_csv("two.csv")
    assert set(predict("labels=two.csv", "dataset.label_column=a").label) == set(groups)
    Path("one.csv").write_text("id,label\nn0,red\nn3,red\n")
    for key, message in {
        "labels=two.csv": "name it with dataset.label_column",
        "labels=one.csv": "only the class 'red'",
        "type=user": "mine has one kind",
        "dataset.labels=one.csv": "not dataset.labels",
        "out=mine/embeddings.parquet": "overwrite an input",
    }.items():
        with pytest.raises(UserError, match=message):
            predict(key)


def test_labels_of_one_kind_of_node():
    users, items = planted(CLASSES[:90], 1)
    pd.DataFrame({"user": users, "item": items}).to_csv("ratings.csv", index=False)
    train_here("dataset.edges=ratings.csv", "dataset.node_types=[user,item]", *SMALL)
    pd.DataFrame({"id": items[:60], "label": CLASSES[items[:60]]}).to_csv("some.csv", index=False)
    with pytest.raises(UserError, match="add type=user or item"):
        predict()
    found = predict("type=item").astype({"id": int, "label": int})
    assert set(found.type) == {"item"} and sorted(found.id) == sorted(set(items))
    assert (found.label == CLASSES[found.id]).mean() > 0.9

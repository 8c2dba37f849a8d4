"""What a run chooses on planted graphs: nothing useless harms it, and nothing useful is lost."""

import json
import logging
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run
from tests.answers.test_infer import infer, write_rows
from tests.graphs import Graph, run_command, train_here, vectors_of

NODES, GROUPS = 1200, 8
GROUP, OTHER_GROUP = np.random.default_rng(0).integers(GROUPS, size=(2, NODES))
KEYS = "dataset.path=graph.npz", "dimensions=32", "precision=fp32"


def draw(shape, seed=1):
    return np.random.default_rng(seed).random(shape)


def edges(inside=0.05, outside=0.002, seed=2):
    upper = np.triu(draw((NODES, NODES), seed) < np.where(GROUP[:, None] == GROUP, inside, outside))
    return sp.csr_array((np.triu(upper, 1) | np.triu(upper, 1).T).astype("f4"))


def words(groups):
    own = groups[:, None] == np.arange(400) % GROUPS
    return (draw(own.shape) < np.where(own, 0.12, 0.01)).astype("f4")


def trained(adjacency, attributes, *keys):
    Graph(adjacency, attributes).save("graph.npz")
    run = train_here(*KEYS, *keys)
    return vectors_of(run), {key[7:]: value for key, value in run.config.choices.items()}


def accuracy(vectors, labels=GROUP):
    probe = LogisticRegression(alpha=0.01, max_iter=500).fit(vectors[:400], labels[:400])
    return 100 * probe.score(vectors[400:], labels[400:])


def link_auc(vectors):
    """Of edges that the same planted graph might have had."""
    present = np.transpose(edges(seed=3).nonzero())
    pairs = np.r_[present, np.random.default_rng(0).integers(NODES, size=present.shape)]
    cosines = np.einsum("ij,ij->i", *vectors[pairs.T])
    return 100 * roc_auc_score(np.arange(len(pairs)) < len(present), cosines)


@cache
def by_edges_alone():
    return trained(edges(), None)[0]


USELESS = {
    "constant": lambda: np.ones((NODES, 1)),
    "two values": lambda: np.eye(2)[(draw(NODES) < 0.5).astype(int)],
    "numbers": lambda: np.random.default_rng(0).normal(size=(NODES, 40)),
    "words": lambda: draw((NODES, 500)) < 0.02,
    "nearly empty": lambda: words(OTHER_GROUP) * (draw((NODES, 1), 5) < 0.02),
}


@pytest.mark.parametrize("kind", USELESS)
def test_useless_attributes_cost_under_a_point(kind):
    vectors, chosen = trained(edges(), USELESS[kind]().astype("f4"))
    assert chosen["attributes_strength"] <= 0.15 and chosen["structure_strength"] == 1
    assert accuracy(vectors) > accuracy(by_edges_alone()) - 1 > 90
    assert link_auc(vectors) > link_auc(by_edges_alone()) - 1


def test_random_edges_cost_under_a_point():
    vectors, chosen = trained(edges(0.008, 0.008), words(GROUP))
    assert (chosen["structure_strength"], chosen["attributes_strength"]) == (0.15, 1)
    alone, _ = trained(sp.csr_array((NODES, NODES)), words(GROUP))
    assert accuracy(vectors) > accuracy(alone) - 1 > 85


def test_attributes_that_predict_no_edge_keep_their_own_classes():
    vectors, chosen = trained(edges(), words(OTHER_GROUP))
    assert chosen["attributes_strength"] > 0.15
    assert min(accuracy(vectors), accuracy(vectors, OTHER_GROUP)) > 80


def test_a_few_numbers_and_their_neighbours_mean_stay_readable_also_for_a_new_node():
    adjacency, numbers = edges(), np.random.default_rng(0).normal(size=(NODES, 2)).astype("f4")
    vectors, chosen = trained(adjacency, numbers, "run=mine")
    assert chosen["plain_attributes"] == 2
    assert accuracy(vectors, numbers[:, 0] > 0.5) > 92
    assert accuracy(vectors, adjacency @ numbers[:, 1] > 0) > 92
    found = infer(*write_rows(Graph(adjacency, numbers), [5]), "again=[5]")
    np.testing.assert_allclose(found["5"], vectors[5], atol=1e-4)


def test_a_sparse_graph_reaches_further_and_keeps_no_more_for_it():
    ring = sp.csr_array(sum(np.roll(np.eye(NODES, dtype="f4"), step, 1) for step in (1, 2, -1, -2)))
    sizes = []
    for name, adjacency in {"ring": ring, "dense": edges(0.3, 0.02)}.items():
        reach = trained(adjacency, None, f"run={name}")[1]["reach"]
        assert reach in {"ring": (26, 48), "dense": (4, 8)}[name]
        tables = Encoder.of(Run(name)).tensors("")
        sizes.append({key: table.shape for key, table in tables.items() if table.ndim == 2})
    assert sizes[0] == sizes[1]


def test_held_out_edges_are_back_in_the_exported_vectors():
    vectors, _ = trained(adjacency := edges(), words(GROUP), "run=mine", "epochs=1")
    found = infer(*write_rows(Graph(adjacency, words(GROUP)), range(50)), f"again={[*range(50)]}")
    np.testing.assert_allclose([found[str(node)] for node in range(50)], vectors[:50], atol=1e-4)


@pytest.mark.parametrize(("adjacency", "warned"), [(edges(0.008, 0.008), True), (edges(), False)])
def test_a_run_that_can_learn_nothing_says_so(adjacency, warned, caplog):
    with caplog.at_level(logging.INFO, "bigs2v"):
        trained(adjacency, USELESS["words"]().astype("f4"), "epochs=0")
    assert ("may learn nothing" in caplog.text) == warned
    assert "Chose recipe.structure_strength=" in caplog.text


def test_two_dimensions_give_distinct_vectors():
    vectors, _ = trained(edges(), words(GROUP), "dimensions=2")
    assert len(np.unique(vectors, axis=0)) > 0.95 * NODES


def test_three_ranks_choose_the_same_and_agree_also_on_an_update():
    def job(ranks, *keys):
        jobs = [[*KEYS, "device=cpu", "epochs=2", f"run=on{ranks}", *keys]]
        run_command(json.dumps(jobs), ranks=ranks, module="tests.training.several_runs")
        return Run(Path(f"on{ranks}"))

    numbers = np.c_[GROUP % 2, draw(NODES)].astype("f4") + 1
    for adjacency, keys in (edges(), []), (edges() + edges(0.005, 0, 9), ["on_change=update"]):
        Graph(adjacency, numbers).save("graph.npz")
        one, three = job(None, *keys), job(3, *keys)
        assert one.config.choices == three.config.choices
        assert np.abs(vectors_of(one) - vectors_of(three)).max() < 1e-4

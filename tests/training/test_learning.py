"""The warm start and the smoothing alone give fair vectors, so training has to beat them."""

import numpy as np
import pytest
import scipy.sparse as sp

from tests.graphs import Graph, train_here, vectors_of

NODES, GROUPS, WORDS = 600, 12, 120
GROUP = np.arange(NODES) % GROUPS


def planted_graph():
    rng = np.random.default_rng(0)
    linked = np.triu(rng.random((NODES, NODES)) < np.where(GROUP[:, None] == GROUP, 0.12, 0.004), 1)
    own_words = GROUP[:, None] == np.arange(WORDS) % GROUPS
    words = rng.random(own_words.shape) < np.where(own_words, 0.15, 0.03)
    return Graph(*(sp.csr_array(each.astype("f4")) for each in (linked | linked.T, words)))


def strangers_among_nearest(*overrides):
    """The share of each node's ten nearest that are from another group."""
    vectors = vectors_of(train_here("dataset.path=graph.npz", "dimensions=16", *overrides))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(-units @ units.T)[:, 1:11]
    return np.mean(GROUP[nearest] != GROUP[:, None])


@pytest.mark.parametrize(
    ("model", "share_left"),
    [("", 0.8), ("topology.hidden=[64]", 0.8), ("recipe=paper gamma=0.1", 0.5)],
)
def test_training_mends_mistakes_of_no_training(model, share_left):
    planted_graph().save("graph.npz")
    untrained = strangers_among_nearest(*model.split(), "epochs=0", "run=untrained")
    assert strangers_among_nearest(*model.split(), "run=trained") < share_left * untrained

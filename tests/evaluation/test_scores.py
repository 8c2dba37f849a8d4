"""Each score against a slow, obvious twin."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from bigs2v.answers.logistic import fit_logistic
from bigs2v.evaluation import links, reconstruction
from bigs2v.evaluation.classification import classify, f1_scores
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout, edges_of
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from tests import oracle
from tests.graphs import random_graph


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def store_of(folder, seed=0, **options):
    graph = random_graph(seed, 200, **options)
    return Store(store_from_arrays(folder, "graph", graph.adjacency, graph.attributes))


@pytest.mark.parametrize("strength", [1, 10])
def test_the_probe_finds_scikit_learns_optimum(strength):
    vectors = draw(500, 12) * torch.logspace(-2, 0, 12) + 0.3
    targets = (vectors @ draw(12, 4, seed=1) + draw(500, 4, seed=2) > torch.arange(4) / 2).float()
    weights, intercepts = fit_logistic(vectors, targets, strength)
    for column, truth in enumerate(targets.T):
        twin = LogisticRegression(C=strength, tol=1e-10, max_iter=5000).fit(vectors.double(), truth)
        found = (vectors @ weights + intercepts)[:, column].sigmoid().numpy()
        assert found == pytest.approx(twin.predict_proba(vectors)[:, 1], abs=5e-3)


def test_f1_is_scikit_learns_also_with_a_class_that_never_occurs():
    truth, guess = np.random.default_rng(0).choice([0, 1, 2, 4], (2, 99), p=[0.6, 0.3, 0.08, 0.02])
    expected = [100 * f1_score(truth, guess, average=average) for average in ("micro", "macro")]
    assert f1_scores(torch.eye(5)[truth], torch.eye(5)[guess]) == pytest.approx(expected)


def test_several_labels_a_node_and_unlabelled_nodes():
    labels = (draw(900, 4) > 0.3).float()
    assert (labels.sum(1) == 0).any() and (labels.sum(1) > 2).any()
    readable = classify(labels, sp.csr_array(labels.numpy()), None, 3, 0)
    assert list(readable) == ["10%", "30%", "50%"]
    assert readable["50%"] == {"micro": 100, "macro": 100, "micro_sd": 0, "macro_sd": 0}
    noise = classify(draw(900, 4, seed=1), sp.csr_array(labels.numpy()), None, 3, 0)["50%"]
    assert noise["micro"] < 65 and noise["micro_sd"] > 0


def test_the_own_split_fits_on_its_training_nodes_alone():
    classes, splits = np.arange(400) % 2, np.repeat([1, 2, 3, 3], 100)
    # Outside the training split every vector points to the wrong class.
    vectors = torch.eye(2)[np.where(splits == 1, classes, 1 - classes)]
    scores = classify(vectors, sp.csr_array(np.eye(2)[classes]), splits, 1, 0)
    assert scores["own split"]["micro"] == 0


@pytest.mark.parametrize("count", [1, 50, 10_000])
def test_best_pairs_are_those_of_the_whole_matrix(count, monkeypatch):
    monkeypatch.setattr(reconstruction, "BLOCK_ROWS", 16)
    vectors = draw(70, 5)
    pairs = torch.triu_indices(70, 70, 1).T
    products = (vectors[pairs[:, 0]] * vectors[pairs[:, 1]]).sum(1)
    expected = pairs[products.argsort(descending=True)[:count]]
    assert torch.equal(reconstruction.best_pairs(vectors, count), expected)


def test_precision_counts_each_pair_once():
    cliques = np.kron(np.eye(10), np.ones((10, 10)))  # 450 edges among 4,950 pairs
    scores = reconstruction.reconstruct(torch.from_numpy(cliques).float(), sp.csr_array(cliques))
    assert scores == pytest.approx({"100": 100, "1000": 45, "3000": 15})


@pytest.mark.parametrize("seed", range(4))
def test_holding_out_disconnects_nothing_and_leaks_nothing(tmp_path, seed):
    store = store_of(tmp_path, seed, weighted=seed % 2)
    edges, holdout = edges_of(store), Holdout.draw(store, seed)
    assert len(holdout.present) == len(holdout.absent) == edges.nnz // 10
    assert connected_components(holdout.kept)[0] == connected_components(edges)[0]
    whole = (edges + edges.T).toarray()
    assert whole[*holdout.present.T].all() and not whole[*holdout.absent.T].any()
    assert (holdout.absent[:, 0] != holdout.absent[:, 1]).all()

    whole[*holdout.present.T] = whole[*holdout.present.T[::-1]] = 0
    residual = Store(holdout.residual_store(tmp_path))
    expected = oracle.normalised(sp.csr_array(whole / np.median(whole[whole > 0])))
    assert residual.structure_rows(0, 200).toarray() == pytest.approx(expected, abs=1e-6)
    assert residual.ids() == store.ids() and residual.labels() is None
    assert (residual.attribute_rows(0, 200) != store.attribute_rows(0, 200)).nnz == 0


@pytest.mark.parametrize(
    ("adjacency", "message"), [(np.eye(30, k=1), "is a forest"), (np.ones((9, 9)), "every pair")]
)
def test_a_graph_without_links_to_predict_says_so(tmp_path, adjacency, message):
    with pytest.raises(UserError, match=message):
        Holdout.draw(Store(store_from_arrays(tmp_path, "graph", sp.csr_array(adjacency))), 0)


def test_link_scores_match_their_definitions(tmp_path, monkeypatch):
    monkeypatch.setattr(links, "BLOCK_SCORES", 1000)
    store = store_of(tmp_path)
    holdout = Holdout.draw(store, 0)
    vectors = torch.from_numpy(store.structure_rows(0, 200).toarray()) + draw(200, 200) / 40
    unit = torch.nn.functional.normalize(vectors).numpy()
    cosines = unit @ unit.T
    wins = cosines[*holdout.present.T][:, None] > cosines[*holdout.absent.T]
    cosines[(holdout.kept + holdout.kept.T).toarray() + np.eye(200) > 0] = -9
    both_ways = [*holdout.present, *holdout.present[:, ::-1]]
    recall = np.mean([(cosines[u] > cosines[u, v]).sum() < 10 for u, v in both_ways])
    found = links.predict_links(vectors, holdout)
    assert 0 < recall < 1
    assert (found["auc"], found["recall@10"]) == pytest.approx((100 * wins.mean(), 100 * recall))

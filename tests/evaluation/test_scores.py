"""Each score against a slow, obvious twin."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from bigs2v.answers.logistic import fit_logistic
from bigs2v.evaluation import classification, links, reconstruction
from bigs2v.evaluation.classification import classify, score_classes
from bigs2v.evaluation.reconstruction import Pairs, score_reconstruction
from bigs2v.evaluation.tables import class_table, tables
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import edges_of, kinds_of
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.seeds import generator
from tests import oracle
from tests.graphs import random_graph


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def store_of(folder, seed=0, **options):
    graph = random_graph(seed, 200, **options)
    return Store(store_from_arrays(folder, "graph", graph.adjacency, graph.attributes))


@pytest.mark.parametrize("strength", [1, 10])
@pytest.mark.parametrize("rough_rows", [50, 16_000])
def test_the_probe_finds_scikit_learns_optimum(strength, rough_rows, monkeypatch):
    monkeypatch.setattr("bigs2v.answers.logistic.ROUGH_ROWS", rough_rows)
    vectors = draw(500, 12) * torch.logspace(-2, 0, 12) + 0.3
    targets = (vectors @ draw(12, 4, seed=1) + draw(500, 4, seed=2) > torch.arange(4) / 2).float()
    weights, intercepts = fit_logistic(vectors, targets, strength)
    for column, truth in enumerate(targets.T):
        twin = LogisticRegression(alpha=1 / strength, tol=1e-10, max_iter=5000).fit(
            vectors.double(), truth
        )
        found = (vectors @ weights + intercepts)[:, column].sigmoid().numpy()
        assert found == pytest.approx(twin.predict_proba(vectors)[:, 1], abs=5e-3)


@pytest.mark.parametrize("block", [1 << 25, 200])
def test_f1_is_scikit_learns_also_with_a_class_that_never_occurs(block, monkeypatch):
    monkeypatch.setattr(classification, "BLOCK_PAIRS", block)
    truth, guess = np.random.default_rng(0).choice([0, 1, 2, 4], (2, 99), p=[0.6, 0.3, 0.08, 0.02])
    taught, splits = np.tile([0, 1, 2, 4], 25), np.repeat([1, 3], [100, 99])
    labels = sp.csr_array(np.eye(5)[np.r_[taught, truth]])
    found = classify(torch.eye(5)[np.r_[taught, guess]], labels, splits, 1, 0, ())["own split"]
    for average in ("micro", "macro"):
        assert found[average] == pytest.approx(100 * f1_score(truth, guess, average=average))
    assert found["by_class"].pop(3) is None
    assert found["by_class"] == pytest.approx(100 * f1_score(truth, guess, average=None))


def test_100_000_classes_are_scored_by_their_commonest(tmp_path, monkeypatch):
    monkeypatch.setattr(classification, "MOST_CLASSES", 3)
    classes = np.r_[np.arange(100_000), np.repeat([7, 8, 9], [199, 99, 49])]
    path = sp.eye_array(len(classes), k=1)
    store = Store(store_from_arrays(tmp_path, "graph", path, labels=classes))
    vectors = torch.eye(3)[classes[store.positions()] % 3]
    scores = score_classes({"model": vectors}, store, 1, 0)
    assert scores["classification"]["model"]["50%"]["micro"] == 100
    assert class_table(scores).rows[0][:3] == ["7", "200", "100.0"]
    assert "3 commonest classes and their 350 nodes: 99,997" in str(next(tables(scores)))


def test_labels_that_allow_no_test_give_no_score(tmp_path):
    for classes in (np.arange(50), np.zeros(50, int)):
        store = Store(store_from_arrays(tmp_path, "graph", sp.eye_array(50, k=1), labels=classes))
        assert score_classes({"model": draw(50, 4)}, store, None, 0) == {}


def test_many_labelled_nodes_get_fewer_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(classification, "REPEATED_PAIRS", 2 * 50 * 32)
    path, classes = sp.eye_array(50, k=1), np.arange(50) % 2
    store = Store(store_from_arrays(tmp_path, "graph", path, labels=classes))
    assert [score_classes({}, store, asked, 0)["repeats"] for asked in (None, 3)] == [2, 3]


def test_several_labels_a_node_and_unlabelled_nodes():
    labels = (draw(900, 4) > 0.3).float()
    assert (labels.sum(1) == 0).any() and (labels.sum(1) > 2).any()
    readable = classify(labels, sp.csr_array(labels.numpy()), None, 3, 0)
    assert list(readable) == ["10%", "30%", "50%"]
    perfect = {"micro": 100, "macro": 100, "micro_sd": 0, "macro_sd": 0, "by_class": [100] * 4}
    assert readable["50%"] == perfect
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
    assert np.array_equal(reconstruction.best_pairs(vectors, count, Pairs(np.zeros(70))), expected)


def reconstructed(vectors, store, exact=False):
    pairs = Pairs.of(store, exact)
    return score_reconstruction({"model": vectors[pairs.rows]}, store, pairs)


def test_precision_counts_each_pair_once(tmp_path):
    cliques = np.kron(np.eye(10), np.ones((10, 10)))  # 450 edges among 4,950 pairs
    store = Store(store_from_arrays(tmp_path, "graph", sp.csr_array(cliques)))
    vectors = torch.from_numpy(cliques[store.positions()]).float()
    scores = reconstructed(vectors, store)["reconstruction"]["model"]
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


def test_link_scores_match_their_definitions(tmp_path):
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


def users_and_items(folder, named):
    """Each user likes items of one of five tastes. The vectors put a kind's nodes nearest."""
    rng, kinds, taste = np.random.default_rng(0), np.arange(300) >= 200, np.arange(300) % 5
    liked = (kinds[:, None] < kinds) & (taste[:, None] == taste) & (rng.random((300, 300)) < 0.6)
    types = (kinds.astype(np.uint8), ["user", "item"]) if named else None
    store = Store(store_from_arrays(folder, "graph", sp.csr_array(liked * 1.0), types=types))
    vectors = torch.cat([torch.eye(5)[taste], torch.eye(2)[kinds * 1]], 1) + draw(300, 7) / 100
    return store, vectors[store.positions()], kinds[store.positions()]


def test_recall_and_reconstruction_rank_the_other_kind(tmp_path):
    store, vectors, kinds = users_and_items(tmp_path, named=True)
    holdout = Holdout.draw(store, 0)
    unit = torch.nn.functional.normalize(vectors).numpy()
    cosines = unit @ unit.T
    cosines[((holdout.kept + holdout.kept.T).toarray() > 0) | (kinds[:, None] == kinds)] = -9
    both_ways = [*holdout.present, *holdout.present[:, ::-1]]
    recall = np.mean([(cosines[u] > cosines[u, v]).sum() < 10 for u, v in both_ways])
    assert recall > 0.6
    assert links.predict_links(vectors, holdout)["recall@10"] == pytest.approx(100 * recall)
    matched = links.LinkTest(holdout).matched
    assert len(matched) > 200 and (kinds[matched].sum(1) == 1).all()
    found = reconstructed(vectors, store)["reconstruction"]["model"]
    assert found["3000"] == pytest.approx(60, abs=3)


def test_two_kinds_are_known_by_their_edges(tmp_path):
    rng = np.random.default_rng(0)
    liked = sp.csr_array(np.pad(rng.random((60, 40)) < 0.2, [(0, 40), (60, 0)]) * 1.0)
    store = Store(store_from_arrays(tmp_path, "graph", liked))
    holdout, is_item = Holdout.draw(store, 0), store.positions() >= 60
    for kinds in (holdout.kinds, kinds_of(store)):
        assert np.array_equal(kinds == kinds[0], is_item == is_item[0])
    assert (is_item[holdout.absent].sum(1) == 1).all()
    odd_ring = np.eye(9, k=1) + np.eye(9, k=8)
    for one_kind in (odd_ring, np.eye(9, k=1), np.ones((9, 9))):
        store = Store(store_from_arrays(tmp_path, "graph", sp.csr_array(one_kind)))
        assert kinds_of(store) is None


def test_degree_alone_wins_against_uniform_non_edges_and_not_against_matched(tmp_path):
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, 3000)
    ends = rng.choice(3000, (2, 20_000), p=activity / activity.sum())
    linked = sp.csr_array((np.ones(20_000), ends), (3000, 3000)) > 0
    store = Store(store_from_arrays(tmp_path, "graph", linked))
    holdout = Holdout.draw(store, 0)
    popularity = torch.from_numpy(activity[store.positions()]).float()[:, None]
    vectors = torch.cat([popularity * 10, draw(3000, 512)], 1)
    found = links.predict_links(vectors, holdout)
    assert found["auc"] > 80 and found["matched auc"] == pytest.approx(50, abs=3)
    assert not edges_of(store).tocsr()[*links.LinkTest(holdout).matched.T].any()


def test_a_large_graphs_reconstruction_is_an_estimate_that_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(reconstruction, "EXACT_PAIRS", 500_000)
    rng, group = np.random.default_rng(0), np.arange(2000) % 200  # 9,000 pairs within groups
    linked = np.triu((group[:, None] == group) & (rng.random((2000, 2000)) < 0.6), 1)
    store = Store(store_from_arrays(tmp_path, "graph", sp.csr_array(linked)))
    vectors = torch.eye(200)[group[store.positions()]] + draw(2000, 200) / 1000
    exact, estimated = (reconstructed(vectors, store, flag) for flag in (True, False))
    truth, estimate = (each["reconstruction"]["model"] for each in (exact, estimated))
    assert list(estimate) == ["1000", "10000", "30000", "50000", "100000"]
    assert estimate["10000"] == pytest.approx(truth["10000"], abs=4)
    assert estimate["100000"] == pytest.approx(5.4, abs=0.4)
    assert "Estimated from one pair in 10" in str(next(tables(estimated)))
    assert "Estimated" not in str(next(tables(exact)))


@pytest.mark.parametrize("nodes", [232_965, 2_449_029])
@pytest.mark.parametrize("items", [0, 30, 100_000])
def test_the_pairs_that_are_ranked_are_bounded_and_the_share_that_is_said(nodes, items):
    pairs = Pairs(np.arange(nodes) < items, [(0, 1), (1, 1)] if items else [(0, 0)])
    ranked = sum(map(reconstruction._count, pairs.groups))
    assert ranked == pytest.approx(pairs.total / pairs.one_in, rel=0.03)
    assert ranked <= 1e9 and len(pairs.rows) <= reconstruction.MOST_NODES


def test_a_seed_holds_out_what_it_did_in_the_release(tmp_path):
    """A file from `residual=` may be older than the command that scores its vectors."""
    store = store_of(tmp_path)
    edges, rng = edges_of(store), generator(3, "held-out edges")
    order = rng.permutation(edges.nnz)
    forest = minimum_spanning_tree(sp.csr_array((order.argsort() + 1.0, edges.coords), edges.shape))
    spare = np.delete(order, forest.data.astype(np.int64) - 1)
    held = np.sort(rng.choice(spare, edges.nnz // 10, replace=False))
    assert np.array_equal(Holdout.draw(store, 3).present, np.c_[edges.coords][held])

"""Sentences have the distribution that each method defines."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import binom

from bigs2v.cli.common.command import load
from bigs2v.store.build import store_from_arrays
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation, TypedEdges
from bigs2v.walks.corpus import Corpus, adapted
from bigs2v.walks.sentences import Adjacency, walks
from bigs2v.walks.settings import WalkSettings
from tests.graphs import random_graph


def corpus_of(adjacency, *keys):
    graph = Adjacency.of(sp.triu(adjacency, 1, format="coo"))
    return Corpus(graph, load(WalkSettings, list(keys)))


def sentences_of(corpus):
    return [part for block in corpus for part in np.split(block.rows, block.offsets[1:-1])]


def assert_frequencies(counts, weights):
    """Along the last axis. Each count is within its binomial range, and so 0 where it must be."""
    chances = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    low, high = binom.interval(1 - 1e-7, counts.sum(-1, keepdims=True), chances)
    assert ((low <= counts) & (counts <= high)).all()


@pytest.mark.parametrize("weighted", [False, True])
# The last three reject so often that many steps take the scan.
@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (2, 1), (1e-2, 1), (1e3, 1e2), (50, 1e-3), (9, 9)]
)
def test_steps_have_the_exact_probabilities(weighted, p, q):
    adjacency = random_graph(1, 14, "none", weighted).adjacency
    keys = "method=node2vec", f"p={p}", f"q={q}", "walks=600", "length=60"
    rows = np.concatenate([block.rows for block in corpus_of(adjacency, *keys)]).reshape(-1, 60)
    weights = adjacency.toarray().astype(float)

    first = np.zeros((14, 14), int)
    np.add.at(first, (rows[:, 0], rows[:, 1]), 1)
    assert first.sum(1).tolist() == [600] * 11 + [0] * 3
    assert_frequencies(first, weights)

    later = np.zeros((14, 14, 14), int)
    np.add.at(later, (rows[:, :-2], rows[:, 1:-1], rows[:, 2:]), 1)
    bias = np.where(np.eye(14), 1 / p, np.where(weights > 0, 1, 1 / q))
    assert_frequencies(later, bias[:, None, :] * weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("p", [1e-9, 0.25, 1e9])
@pytest.mark.parametrize("q", [1e-9, 4, 1e9])
@pytest.mark.parametrize("shared_leaves", [0, 1, 3000])
def test_a_step_at_a_hub_takes_a_few_draws(weighted, p, q, shared_leaves):
    """Two linked hubs, whose leaves alternate. A rejection and a scanned range each take a draw."""
    leaves = np.arange(2, 3002)
    hubs = np.r_[0, leaves % 2, 1 - leaves[:shared_leaves] % 2]
    weights = 1 + weighted * np.random.default_rng(0).random(len(hubs))
    edges = sp.coo_array((weights, (hubs, np.r_[1, leaves, leaves[:shared_leaves]])), (3002, 3002))
    rng = np.random.Generator(counted := np.random.Philox(0))
    steps = len(walks(Adjacency.of(edges), np.arange(3002), 20, p, float(q), rng).rows)
    assert 4 * counted.state["state"]["counter"][0] < 12 * steps


def arrows(weighted):
    """Node 12 has no way out, and 13 no edge. Some edges have no direction."""
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 0, 1], (14, 14), p=[0.6, 0.35, 0.05])
    codes[np.eye(14, dtype=bool)] = codes[12:] = codes[:, 12:] = -1
    codes[0, 12], codes[np.tril(codes == 1)] = 0, -1
    weights = (codes >= 0) * (rng.choice([0.5, 1, 1, 1, 3], codes.shape) if weighted else 1.0)
    ends, relations = weights.nonzero(), [Relation("to", True), Relation("with", False)]
    edges = TypedEdges(14, relations, *ends, codes[ends], weights[ends])
    store = Store(store_from_arrays(Path("stores"), "arrows", edges))
    assert {own.weight_unit for own in store.relations} <= {1, None}
    order = store.positions()
    return store, (weights + (weights * (codes == 1)).T)[order][:, order], order.argsort()[12]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (1e3, 1e2), (50, 1e-3)])
def test_walks_follow_arrows_with_the_exact_probabilities(weighted, p, q):
    store, weights, end = arrows(weighted)
    keys = "method=node2vec", f"p={p}", f"q={q}", "walks=500", "length=30"
    ways_out, ways_in = Adjacency.of_store(store)
    found = walks(
        ways_out, np.arange(14).repeat(1500), 30, float(p), float(q), np.random.default_rng(0)
    )
    later = np.zeros((14, 14, 14), int)
    for walk in np.split(found.rows, found.offsets[1:-1]):
        assert len(walk) == 30 or not weights[walk[-1]].any()
        np.add.at(later, (walk[:-2], walk[1:-1], walk[2:]), 1)
    bias = np.where(np.eye(14), 1 / p, np.where(weights > 0, 1, 1 / q))
    assert later.sum() > 50_000
    assert_frequencies(later, bias[:, None, :] * weights)

    corpus = Corpus(ways_out, load(WalkSettings, list(keys)), ways_in)
    sentences = sentences_of(corpus)
    assert len(sentences) == 13 * 500 and min(map(len, sentences)) > 1
    assert all(weights[walk[:-1], walk[1:]].all() for walk in sentences)
    assert sum(walk[-1] == end for walk in sentences) >= 500


@pytest.mark.parametrize("method", ["deepwalk", "nbne"])
def test_an_end_that_no_walk_reaches_is_in_every_round(method):
    star = sp.csr_array((np.ones(99), (np.zeros(99, int), np.arange(1, 100))), (100, 100))
    settings = load(WalkSettings, [f"method={method}"])
    corpus = Corpus(Adjacency.of_rows(star), settings, Adjacency.of_rows(star.T.tocsr()))
    assert corpus.counts().min() > 0
    assert method == "nbne" or corpus.settings.alpha == 0.2  # as the walks are so short


def test_deepwalk_is_node2vec_without_a_bias():
    adjacency = random_graph(2, 30, "none").adjacency
    plain, unbiased = (corpus_of(adjacency, f"method={m}") for m in ("deepwalk", "node2vec"))
    assert np.array_equal(sentences_of(plain), sentences_of(unbiased))
    assert not np.array_equal(sentences_of(plain), sentences_of(corpus_of(adjacency, "seed=1")))


@pytest.mark.parametrize("k", [1, 5, 100])
def test_nbne_loses_no_neighbour(k):
    adjacency = random_graph(3, 40, "none").adjacency
    sentences = sentences_of(corpus_of(adjacency, "method=nbne", f"k={k}", "permutations=3"))
    pairs = Counter((sentence[0], other) for sentence in sentences for other in sentence[1:])
    assert pairs == dict.fromkeys(zip(*adjacency.nonzero(), strict=True), 3)
    assert max(map(len, sentences)) <= k + 1
    assert len(sentences) == 3 * np.ceil(np.diff(adjacency.indptr) / k).sum()


def test_nbne_shuffles_evenly():
    star = sp.coo_array((np.ones(4), ([0, 0, 0, 0], [1, 2, 3, 4])), (5, 5))
    sentences = sentences_of(corpus_of(star, "method=nbne", "permutations=2400"))
    orders = Counter(tuple(sentence) for sentence in sentences if sentence[0] == 0)
    assert len(orders) == 24
    assert_frequencies(np.array(list(orders.values())), np.ones(24))


def test_a_large_corpus_comes_in_small_blocks():
    ring = sp.eye_array(5000, k=1)
    corpus = corpus_of(ring, "walks=2", "length=80")
    assert max(len(block.rows) for block in corpus) <= corpus.settings.constants.block_words + 80
    assert np.bincount([walk[0] for walk in sentences_of(corpus)]).tolist() == [2] * 5000
    assert corpus.counts().sum() == 5000 * 80


@pytest.mark.parametrize(
    ("keys", "mean_degree", "rounds", "alpha"),
    [
        ("", 3, 10, 0.042),
        ("length=80 window=10", 3, 10, 0.025),
        ("walks=1", 3, 1, 0.133),
        ("walks=1 length=2", 3, 1, 0.2),
        ("alpha=0.5", 3, 10, 0.5),
        ("method=nbne", 1, 200, 0.1),
        ("method=nbne", 8, 12, 0.097),
        ("method=nbne", 100, 10, 0.03),
        ("method=nbne permutations=4", 8, 4, 0.169),
    ],
)
def test_open_keys_follow_the_corpus(keys, mean_degree, rounds, alpha):
    settings = adapted(load(WalkSettings, keys.split()), mean_degree)
    assert (settings.rounds, settings.alpha) == (rounds, alpha)

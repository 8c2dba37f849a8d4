"""Each fast piece of the link model, beside a slow and obvious twin."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from bigs2v.answers.links import paths, products
from bigs2v.answers.links.directions import leading_directions
from bigs2v.answers.links.fitting import hide_edges
from bigs2v.answers.links.model import Found
from bigs2v.answers.links.queries import Described, Lists, Views
from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.ranker import NORMALISING, Examples, fit_ranker, loss_gradient
from bigs2v.answers.links.routes import Routes
from bigs2v.answers.links.wiring import Wiring
from tests.graphs import random_graph


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def followed(adjacency, sources, steps, wanted=(0, 0, 0), ask=True):
    count, edges = adjacency.shape[0], Lists.of_rows(adjacency)
    roots = (np.diff(edges.indptr) + 1).astype(np.float32) ** np.float32(-0.5)
    own, asked = (
        edges.take(sources),
        Lists.of_rows(sp.csr_array(np.full((len(sources), count), ask))),
    )
    places, routes = np.zeros(count, np.int32), np.array([[0, 0, -1], [0, 0, 0]])
    owners, nodes, features, _ = paths.follow_paths(
        Views.of([edges]).rows,
        roots[None],
        (np.sqrt(roots), roots.argsort(kind="stable").astype(np.int32)),
        routes,
        steps,
        sources,
        Views.of([own]).rows,
        tuple(asked),
        np.empty((len(sources), 0), np.int32),
        wanted,
        places,
    )
    assert not places.any()
    return owners, nodes, features


def dense_sums(adjacency):
    a = adjacency.toarray()
    d, others = a.sum(1) + 1, 1 - np.eye(len(a))
    count, near, rare = ((a * d**-power) @ a * others for power in (0, 0.5, 1))
    three = [first @ a * others for first in (near / d, rare / d, near**2 / d**1.5)]
    return np.stack([np.stack([count, near, rare], -1), np.stack(three, -1)], -2)


@pytest.mark.parametrize("seed", range(3))
def test_path_sums_are_the_matrix_products(seed):
    adjacency = random_graph(seed, weighted=False).adjacency
    *_, found = followed(adjacency, np.arange(40), 10_000)
    two, three = dense_sums(adjacency).transpose(2, 3, 0, 1)
    of_two, of_three = (
        1000 * sums / (sums.sum(-1, keepdims=True) + 1e-20) for sums in (two, three)
    )
    expected = [[two[0], 30 * two[2], *of_two[1:]], [30 * three[0], *of_three]]
    np.testing.assert_allclose(found.reshape(2, 4, 40, 40), expected, rtol=1e-4, atol=1e-5)


def test_the_picks_are_the_best_that_are_not_linked():
    adjacency = random_graph(1, weighted=False).adjacency
    owners, nodes, *_ = followed(adjacency, np.arange(40), 10_000, (3, 0, 0), ask=False)
    rare = dense_sums(adjacency)[:, :, 0, 2] * (adjacency.toarray() == 0)
    for node, row in enumerate(rare):
        best = np.sort(row[row > 0])[::-1][:3]
        np.testing.assert_allclose(row[nodes[owners == node]], best, rtol=1e-5)


def test_a_hub_and_its_neighbours_stay_within_the_budget():
    star = sp.lil_array((3000, 3000))
    star[0, 1:] = star[1:, 0] = 1
    owners, _, features = followed(star.tocsr(), np.array([1500, 0]), 200)
    assert features[0, 0, owners == 0].sum() == 200 // paths.ROW_SHARE
    assert not features[..., owners == 1].any()


@pytest.mark.parametrize("count", [1, 7, 500])
def test_the_largest_are_those_of_a_sort(count):
    values = np.round(np.exp(4 * normal(300)), 1) * (normal(300, 1)[:, 0] > -1)
    expected = np.argsort(-values, kind="stable")[: min(count, (values > 0).sum())]
    assert paths._largest(values, count).tolist() == expected.tolist()


def test_the_best_of_each_owner_are_those_of_a_sort():
    owners, scores = np.random.default_rng(0).choice([0, 1, 4], 90), normal(90).round(1) + 0
    found = Found.best(owners, np.arange(90), scores, 25)
    rows = [sorted(np.flatnonzero(owners == o), key=lambda p: -scores[p])[:25] for o in (0, 1, 4)]
    assert found.nodes.tolist() == np.concatenate(rows).tolist()
    assert found.ranks.tolist() == [rank + 1 for row in rows for rank in range(len(row))]


def test_dots_and_profiles_are_the_dense_products():
    owners, rows = np.repeat(np.arange(4, dtype="i"), 3), np.arange(12, dtype="i") % 7
    queries, table = normal(4, 3, 9), normal(7, 9)
    expected = np.einsum("pwd,pd->wp", queries[owners], table[rows])
    np.testing.assert_allclose(products.dots(queries, table, owners, rows), expected, atol=1e-5)

    table = products.unit(table * (table > 0))
    members, profile = (normal(4, 7) > 0) * np.array([[1], [0], [1], [1]]), np.zeros(9, "f")
    sparse, lists = (
        Described.of(sp.csr_array(table), None).rows,
        Lists.of_rows(sp.csr_array(members)),
    )
    found = products.profile_cosines(tuple(lists), sparse, sparse, owners, rows, profile)
    expected = (products.unit(members @ table)[owners] * table[rows]).sum(1)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert not profile.any()


def test_the_network_and_its_gradient_are_torchs():
    inputs, values = np.vstack([normal(4, 10), np.ones(10, "f")]), normal(6, 3)
    offsets, weights, starts = normal(10), np.float32([0, 2, 0, 1, 0, 0, 0, 1, 3, 0]), [0, 3, 10]
    tensor = torch.tensor(values, requires_grad=True)
    units = tensor[:-1].T @ torch.tensor(inputs)
    scores, loss = tensor[-1] @ torch.cat([units[:1], units[1:].relu()]), 0
    found = products.network(inputs[:-1], values[:-1], values[-1])
    np.testing.assert_allclose(found, scores.detach(), atol=1e-5)
    for rows in (slice(0, 3), slice(3, 10)):
        own = (scores + torch.tensor(offsets))[rows]
        total = own.logsumexp(0)
        loss += torch.tensor(weights[rows]) @ (total - own + NORMALISING * total**2)
    loss.backward()
    gradient = loss_gradient(values, inputs, offsets, weights, np.array(starts))
    np.testing.assert_allclose(gradient, tensor.grad, atol=1e-4)


def test_the_ranker_finds_the_feature_that_counts_against_its_prior():
    features, owners = 5 + 3 * normal(3, 8000), np.arange(8000) // 20
    weights = np.eye(20, dtype="f")[features[1].reshape(-1, 20).argmin(1)].ravel()
    examples = Examples(owners, features, weights, np.ones(8000, "f"))
    scores = fit_ranker(examples, np.float32([1, 0.5, 0]), 4)(features).reshape(-1, 20)
    assert weights.reshape(-1, 20)[np.arange(400), scores.argmax(1)].mean() > 0.9


def test_the_directions_are_the_svds():
    matrix = normal(60, 4) * [9, 7, 5, 4] @ normal(4, 30) + 0.1 * normal(60, 30)
    sparse = sp.csr_array(matrix, dtype="f")
    basis, strengths = leading_directions(sparse, sparse.T.tocsr(), 4)
    _, values, right = np.linalg.svd(matrix)
    np.testing.assert_allclose(strengths, values[:4] ** 2, rtol=0.02)
    np.testing.assert_allclose(basis @ basis.T, right[:4].T @ right[:4], atol=0.01)


def test_hidden_edges_leave_the_graph_at_both_ends_and_strand_no_node():
    adjacency = random_graph(0, 400, weighted=False).adjacency
    wiring = Wiring(*Lists.of_rows(adjacency))
    routes, rng = Routes.usual(wiring, Question.of([], [])), np.random.default_rng(0)
    pairs = hide_edges(routes, wiring.views(routes.masks), np.ones(400, bool), rng)
    parts = wiring.without(pairs).views(routes.masks)[0], Lists.of_pairs(pairs, 400)
    kept, hidden = (part.matrix(400).toarray() for part in parts)
    assert (kept + hidden == adjacency.toarray()).all()
    assert (hidden == hidden.T).all()
    assert hidden.sum() > 0.03 * adjacency.nnz
    assert (kept.any(1) == adjacency.toarray().any(1)).all()

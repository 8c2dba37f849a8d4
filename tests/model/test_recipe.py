"""The held-out edges, the sketches, the start and the finish, each against a slow dense twin."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import eval_gegenbauer

from bigs2v.cli.common.command import load
from bigs2v.distributed.world import World
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.constants import Constants
from bigs2v.model.held_out import HeldOut
from bigs2v.model.inputs import Inputs
from bigs2v.model.recipe.checks import Auc, LinkCheck
from bigs2v.model.recipe.finishing import WholeGraph, finish
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import Sketch
from bigs2v.model.recipe.start import narrow_first_layer
from bigs2v.model.scaling import fit_scaling
from bigs2v.store.build import store_from_arrays
from bigs2v.store.reader import Store
from bigs2v.training.settings import Settings
from tests.graphs import random_graph

NODES, WIDTH = 400, 12
ALL = slice(0, NODES)
CHOSEN = {"structure_strength": 0.7, "attributes_strength": 0.5, "near_weight": 0.4}
CHOSEN |= {"reach": 6, "plain_attributes": 0, "popularity": 1.5}


def sharded(attributes="sparse", held_out=0.0, **constants):
    graph, constants = random_graph(3, NODES, attributes), Constants(**constants)
    store = Store(store_from_arrays(Path("stores"), "graph", graph.adjacency, graph.attributes))
    held = HeldOut.draw(store, held_out, 0, constants)
    inputs = Inputs(store, fit_scaling(store, True, constants), constants, held)
    return ShardedGraph(inputs, World(), torch.float32)


def recipe_with(**keys):
    return load(Settings, [f"recipe.{k}={v}" for k, v in (CHOSEN | keys).items()]).recipe


def dense(graph, term=STRUCTURE):
    rows = graph.inputs.read_term(term, ALL)
    return (rows if isinstance(rows, np.ndarray) else rows.toarray()).astype(float)


def looped(graph):
    """A + I."""
    roots = np.sqrt(graph.inputs.store.degrees())
    return dense(graph) * roots * roots[:, None]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def centred(rows):
    present = rows.any(1, keepdims=True)
    return (rows - rows.sum(0) / present.sum()) * present


def components(rows, count, power=0):
    variances, axes = (part[..., ::-1][..., :count] for part in np.linalg.eigh(rows.T @ rows))
    return rows @ axes * (variances / variances[0] + 1e-4) ** (-power / 2)


def assert_same_but_turned(found, expected, tolerance=1e-3):
    found = np.asarray(found, float)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=tolerance)


def slow_round(graph, rows, passes):
    """The polynomial of the walk's step that the recurrence stands for, by its eigenvectors."""
    roots = np.sqrt(graph.inputs.store.degrees())[:, None]
    values, axes = np.linalg.eigh(dense(graph))
    values = values.clip(max=1 - 1e-7)
    left = eval_gegenbauer(passes + 1, 1.5, values) / eval_gegenbauer(passes + 1, 1.5, 1.0)
    summed = axes * ((1 - left) / (1 - values)) @ axes.T @ (rows * roots) / roots
    return unit(summed - summed.mean(0))


def slow_rounds(graph, rows, *rounds):
    for passes in rounds:
        rows = slow_round(graph, rows, passes)
    return rows


def test_held_out_edges_are_gone_and_every_node_keeps_its_degree_and_an_edge():
    graph = sharded(held_out=0.2)
    before, after, pairs = looped(sharded()), looped(graph), graph.inputs.held_out.pairs
    assert 0.15 < len(pairs) / np.count_nonzero(np.triu(before, 1)) <= 0.2
    assert np.array_equal(np.argwhere(np.triu(before != after, 1)), np.unique(pairs, axis=0))
    assert not after[*pairs.T].any() and np.allclose(after, after.T)
    np.testing.assert_allclose(after.sum(1), before.sum(1), 1e-5)
    assert np.array_equal((after > 0).sum(1) > 1, (before > 0).sum(1) > 1)
    assert graph.inputs.read_term(STRUCTURE, ALL).nnz == np.count_nonzero(after)


def test_a_small_graph_holds_out_a_larger_share_or_nothing_and_a_large_one_a_smaller():
    assert 90 <= len(sharded(held_out=0.01).inputs.held_out.pairs) <= 100
    assert len(sharded(held_out=0.05, fewest_held_out=101).inputs.held_out.pairs) == 0
    assert 30 <= len(sharded(held_out=0.3, most_held_out=50).inputs.held_out.pairs) <= 50


def test_degree_alone_predicts_no_held_out_edge():
    graph = sharded(held_out=0.3)
    check = LinkCheck(graph, seed=0)
    assert not check.auc(check.ends(graph.degrees[:, None].log())).tells


def test_the_auc_counts_ordered_pairs_and_half_of_the_ties():
    positive, negative = torch.randint(9, (2, 50), generator=torch.Generator().manual_seed(0)) / 8
    expected = ((positive[:, None] - negative).sign().mean() + 1) / 2
    assert Auc.of(positive, negative).value == pytest.approx(float(expected))


@pytest.mark.parametrize("passes", [1, 2, 7, 11])
def test_a_round_of_the_diffusion_is_its_polynomial(passes):
    graph, rows = sharded(short_rounds=0), np.random.default_rng(0).normal(size=(NODES, WIDTH))
    found = next(islice(graph.diffusing(torch.tensor(rows).float()), passes - 1, None))
    np.testing.assert_allclose(graph.settled(found), slow_round(graph, rows, passes), atol=1e-3)


def test_each_round_starts_from_the_last_and_a_long_one_is_whitened():
    graph, rows = sharded(), np.random.default_rng(0).normal(size=(NODES, WIDTH))
    found = next(islice(graph.diffusing(torch.tensor(rows).float()), 17, None))
    first = unit(components(slow_rounds(graph, rows, 1, 1, 1, 1, 11), WIDTH, power=0.3))
    assert_same_but_turned(graph.settled(found), slow_round(graph, first, 3), 3e-3)


@pytest.mark.parametrize("attributes", ["sparse", "dense"])
def test_the_sketches_converge_to_the_leading_eigenvectors(attributes):
    graph = sharded(attributes, structure_iterations=400, attributes_iterations=300)
    sketch, whole = Sketch.of(graph, 4, seed=0), looped(graph)
    damping = (whole.sum(1) + whole.sum(1).mean()) ** -0.5
    values, axes = np.linalg.eigh(whole * damping * damping[:, None])
    leading = (axes * values)[:, np.argsort(-abs(values))[:4]]
    clear = np.linalg.norm(leading, axis=1) > 1e-3
    assert_same_but_turned(sketch.structure[clear], unit(leading[clear]), 1e-2)

    # The last round is the only one on all rows, so the variance is nearly the best.
    rows = centred(dense(graph, ATTRIBUTES))
    projected = rows @ sketch.attributes.directions.numpy()
    assert np.square(projected).sum() > 0.98 * np.square(components(rows, 4)).sum()
    np.testing.assert_allclose(sketch.attributes.vectors, unit(projected), atol=1e-4)


def test_the_start_is_the_principal_components_of_both_sketches():
    graph = sharded()
    sketch, whole = Sketch.of(graph, WIDTH, seed=0), looped(graph)
    smooth = whole @ sketch.structure.numpy() / whole.sum(1, keepdims=True)
    both = np.c_[0.5 * sketch.attributes.vectors.numpy(), 0.7 * unit(smooth - smooth.mean(0))]
    layer = {name: m.numpy() for name, m in narrow_first_layer(sketch, recipe_with()).items()}
    assert_same_but_turned(unit(layer["structure_input"]), unit(components(both, WIDTH)))
    assert np.square(dense(graph) @ layer["structure_input"]).mean() == pytest.approx(0.1**2, 1e-3)
    rows = dense(graph, ATTRIBUTES)
    own = rows[rows.any(1)] @ layer["attributes_input"] + layer["bias_0"]
    assert abs(own.mean(0)).max() < 1e-5
    assert np.square(own).mean() == pytest.approx((0.5 * 0.16) ** 2, 1e-3)


@pytest.mark.parametrize(("hops", "plain"), [(0, 0), (3, 0), (0, 2)])
def test_the_finish_is_its_equations(hops, plain):
    graph, recipe = sharded(), recipe_with(hops=hops, plain_attributes=plain)
    codes = np.random.default_rng(0).normal(0.3, size=(2, NODES, WIDTH)) * np.arange(1, WIDTH + 1)
    codes[1, :50] = 0
    found = finish(
        list(torch.tensor(codes).float()), WholeGraph(graph, lambda *_: None), recipe, {}
    )

    edges = looped(graph) * (1 - np.eye(NODES))
    counts = edges.sum(1, keepdims=True)

    def around(table, otherwise):
        return np.where(counts > 0, edges @ table / counts.clip(1e-9), otherwise)

    linked, own = (unit(centred(code)) for code in codes)
    near = x = unit(0.7 * linked + 0.5 * own)
    if hops:
        near = unit(sum(np.linalg.matrix_power(dense(graph), k + 1) for k in range(hops)) @ x)
    parts = np.c_[
        0.7 * recipe.far_weight * unit(around(slow_rounds(graph, x, 1, 1, 1, 1, 2), x)),
        0.7 * 0.4 * near,
        0.7 * 0.5 * recipe.neighbour_weight * around(own, own),
        0.5 * recipe.own_weight * own,
    ]
    degrees = counts + 1
    power = recipe.whitening * np.log(degrees.mean() / 8)
    expected = [unit(components(parts, WIDTH - 1 - 3 * plain, power))]
    if plain:
        first = around(*[zeroth := components(centred(codes[1]), plain)] * 2)
        white = components(np.c_[zeroth, first, around(first, first)], 3 * plain, power=1)
        expected.append(0.2 * white / np.square(white[white.any(1)]).sum(1).mean() ** 0.5)
    expected.append(1.5 * degrees / (degrees + 3 * degrees.mean()))
    assert_same_but_turned(found, unit(np.hstack(expected)))

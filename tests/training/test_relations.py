"""Training on planted graphs with relations and direction."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from bigs2v.distributed.world import World
from bigs2v.model.constants import Constants
from bigs2v.model.held_out import HeldOut
from bigs2v.model.terms import WeighedTerms, merged, owners
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run
from bigs2v.store.reader import Store
from tests.answers.test_infer import infer
from tests.graphs import run_command, train_here

NODES, GROUPS = 1200, 8
GROUP = np.arange(NODES) % GROUPS
KEYS = "dataset.edges=edges.csv", "dataset.relation_column=type", "dimensions=32", "precision=fp32"


def relation(name, count, inside=0.0, targets=NODES, seed=0):
    """That share of the edges stays in a group."""
    rng = np.random.default_rng([seed, *name.encode()])
    source, target = rng.integers(NODES, size=count), rng.integers(targets, size=count)
    target = np.where(rng.random(count) < inside, target - target % GROUPS + GROUP[source], target)
    return pd.DataFrame({"source": source, "target": target, "type": name}).query(
        "source != target"
    )


FRIENDS = relation("friend", 5000, inside=0.8)


def vectors_of(run):
    table = pd.read_parquet(run.embeddings)
    return np.stack(table.embedding)[np.argsort(table.id.astype(int))]


def trained(relations, *keys):
    pd.concat(relations).to_csv("edges.csv", index=False)
    run = train_here(*KEYS, *keys)
    return vectors_of(run), strengths_of(run)


def strengths_of(run):
    names = [each.name for each in Store(run.config.store.path).relations]
    return dict(zip(names, run.config.choices.get("recipe.relation_strengths", ()), strict=False))


def accuracy(vectors, labels=GROUP):
    probe = LogisticRegression(alpha=0.01, max_iter=500).fit(vectors[:400], labels[:400])
    return 100 * probe.score(vectors[400:], labels[400:])


def test_the_terms_add_up_to_the_weighed_graph_and_a_held_out_pair_loses_every_edge():
    again = FRIENDS[::2].rename(columns={"source": "target", "target": "source"})
    edges = [FRIENDS, again.assign(type="thanks"), relation("lone", 3, targets=2 * NODES)]
    trained(edges, "dataset.directed=true", "epochs=0")
    store = Store(next(Path("stores").glob("*.zarr")))
    rows, typed, strengths = slice(0, store.nodes), store.typed_edges(), np.array([1, 0.25, 0.5])
    entries = strengths[typed.codes], (typed.sources, typed.targets)
    one_way = sp.coo_array(entries, (store.nodes, store.nodes)).toarray()
    looped = one_way + one_way.T + np.eye(store.nodes)
    expected = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))

    weighed = WeighedTerms.of(store, strengths, World())
    terms = weighed.read(rows, None)
    np.testing.assert_allclose(merged(terms).toarray(), expected, atol=1e-6)
    order = np.lexsort((terms.neighbours, terms.terms, owners(terms)))
    assert np.array_equal(order, np.arange(len(order)))

    held = HeldOut.draw(store, 0.1, 0, Constants())
    left, roots = merged(weighed.read(rows, held)).toarray(), np.sqrt(looped.sum(1))
    assert len(held.by_relation[0]) > len(held.by_relation[2]) > 100
    assert not left[*held.pairs.T].any() and not left.T[*held.pairs.T].any()
    assert np.count_nonzero(expected) - np.count_nonzero(left) == 2 * len(held.pairs)
    np.testing.assert_allclose(left @ roots, roots, 1e-5)


@pytest.mark.parametrize(
    "noise",
    [relation("noise", 5000), relation("noise", 50_000), relation("noise", 3000, targets=3)],
    ids=["as many", "ten times as many", "three hubs"],
)
def test_a_random_relation_costs_under_a_point(noise):
    vectors, strengths = trained([FRIENDS, noise])
    assert strengths == {"friend": 1, "noise": 0.01}
    assert accuracy(vectors) > accuracy(trained([FRIENDS])[0]) - 1 > 90


def test_given_strengths_stand():
    vectors, _ = trained([FRIENDS, relation("noise", 50_000)], "recipe.relation_strengths=[1,1]")
    assert accuracy(vectors) < 80


def test_the_vectors_tell_who_sends_and_who_receives():
    sends = np.arange(NODES) // GROUPS % 2 == 0
    edges = relation("pays", 30_000, inside=0.8)
    backward = ~sends[edges.source] & sends[edges.target]
    edges.loc[backward, ["source", "target"]] = edges.loc[backward, ["target", "source"]].to_numpy()
    vectors, _ = trained([edges], "dataset.directed=true")
    assert min(accuracy(vectors), accuracy(vectors, sends)) > 90
    assert accuracy(trained([edges])[0], sends) < 70


def test_a_node_that_is_embedded_again_from_its_edges_gets_its_vector():
    edges = [FRIENDS, relation("near", 3000, 0.5), relation("noise", 3000)]
    vectors, _ = trained(edges, "dataset.directed=true", "run=mine", "epochs=2")
    pd.concat(edges).query("source == 5 or target == 5")[::-1].to_csv("new.csv", index=False)
    np.testing.assert_allclose(infer("edges=new.csv", "again=[5]")["5"], vectors[5], atol=1e-4)


def test_three_ranks_weigh_alike_and_an_update_weighs_only_its_new_relation():
    def job(ranks, *keys):
        jobs = [[*KEYS, "dataset.directed=true", "device=cpu", "epochs=2", f"run=on{ranks}", *keys]]
        run_command(json.dumps(jobs), ranks=ranks, module="tests.training.several_runs")
        return Run(Path(f"on{ranks}"))

    edges = [FRIENDS, relation("near", 3000, 0.5)]
    pd.concat(edges).to_csv("edges.csv", index=False)
    one, three = job(None), job(3)
    before, strengths = vectors_of(one), strengths_of(one)
    assert strengths == strengths_of(three) and np.abs(before - vectors_of(three)).max() < 1e-4

    pd.concat([relation("a noise", 5000), *edges]).to_csv("edges.csv", index=False)
    one, three = job(None, "on_change=update"), job(3, "on_change=update")
    assert strengths_of(one) == strengths | {"a noise": 0.01}
    assert np.abs(vectors_of(one) - vectors_of(three)).max() < 1e-4
    assert (before * vectors_of(one)).sum(1).mean() > 0.95


def test_an_update_inherits_the_gains_by_relation_and_side():
    def gains(relations, *keys):
        pd.concat(relations).to_csv("edges.csv", index=False)
        run = train_here(*KEYS, "dataset.directed=true", "run=mine", "recipe.reach=4", *keys)
        store, checkpoint = Store(run.config.store.path), Encoder.find(run).checkpoint
        names = [(store.relations[term.relation].name, term.side) for term in store.terms]
        tables = [
            checkpoint.values(f"term_{way}").take(np.arange(len(names)))
            for way in ("input", "output")
        ]
        return dict(zip(names, np.hstack(tables), strict=True))

    before = gains([FRIENDS], "epochs=1")
    after = gains([relation("asks", 2000, 0.5), FRIENDS], "on_change=update", "epochs=0")
    assert len(after) == 4 and not np.array_equal(*before.values())
    for term, found in after.items():
        assert np.array_equal(found, before.get(term, np.ones_like(found)))

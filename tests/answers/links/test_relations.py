"""`recommend` and `score` with direction, relations and kinds, on graphs with a planted answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bigs2v import BigS2V
from bigs2v.answers.links import routes
from bigs2v.answers.links.fitting import fit_links, hide_edges
from bigs2v.answers.links.queries import Lists
from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.wiring import Wiring
from bigs2v.readers.relations import Relation, TypedEdges
from bigs2v.store.build import store_from_arrays
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from tests.answers.links.planted import GROUPS, shop
from tests.answers.links.test_recommend import SMALL, recommended, scored
from tests.graphs import train_here

NODES = 240
SHOP = [
    Relation("bought", False, "user", "item"),
    Relation("follows", True, "user", "user"),
    Relation("made_by", True, "item", "brand"),
]


def arrows(relation, shift, each, seed):
    """From each group to the one so many further on."""
    sources = np.arange(NODES).repeat(each)
    places = np.random.default_rng(seed).integers(NODES // GROUPS, size=len(sources))
    targets = places * GROUPS + (sources + shift) % GROUPS
    return pd.DataFrame({"source": sources, "target": targets, "type": relation})


EDGES = pd.concat([arrows("next", 1, 8, 0), arrows("skip", 2, 8, 1)]).drop_duplicates()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("arrows"))
        EDGES.to_csv("edges.csv", index=False)
        keys = "dataset.edges=edges.csv", "dataset.directed=true", "dataset.relation_column=type"
        train_here(*keys, *SMALL, "run=arrows")
        return Path("arrows").absolute()


def shifts(top):
    return (top.neighbour.astype(int) - top.id.astype(int)) % GROUPS


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["relation=next"], {1}),
        (["relation=skip"], {2}),
        (["relation=skip", "direction=in"], {4}),
        ([], {1, 2}),
    ],
)
def test_links_follow_the_relation_and_its_direction(run, keys, expected):
    assert shifts(recommended(run, "k=5", *keys)).isin(expected).mean() > 0.97


@pytest.mark.parametrize("relation", ["next", None])
def test_only_an_edge_in_that_direction_and_relation_is_left_out(run, relation):
    own = EDGES[(EDGES.source == 7) & (EDGES.type == (relation or EDGES.type))]
    found = BigS2V.load(run).recommend(7, NODES, relation=relation)
    assert {int(name) for name, _ in found} == set(range(NODES)) - {7, *own.target}


def test_each_pair_is_scored_by_its_own_relation_as_recommend_does(run):
    tops = [recommended(run, f"relation={r}", "k=1").assign(relation=r) for r in ("skip", "next")]
    top = pd.concat(tops).sample(frac=1, random_state=0)
    pairs = top.rename(columns={"id": "source", "neighbour": "target"})
    pairs[["target", "relation", "source"]].to_csv("pairs.csv", index=False)
    found, model = scored(run, "pairs=pairs.csv"), BigS2V.load(run)
    assert found.equals(pairs[["source", "target", "relation", "score"]].reset_index(drop=True))
    assert (model.score_pairs(found.to_numpy()[:, :3]) == found.score).all()
    own = found[found.relation == "next"]
    turned = model.score_pairs(own[["target", "source"]].to_numpy(), relation="next")
    assert (own.score > turned).all()


@pytest.mark.filterwarnings("ignore:check")
def test_a_new_node_is_placed_by_any_of_its_edges(run):
    model = BigS2V.load(run)
    edges = pd.DataFrame({"source": [0, 6, 12], "target": "new", "type": "skip"})
    found = model.recommend("new", 5, relation="next", edges=edges)
    assert [int(name) % GROUPS for name, _ in found] == [3] * 5
    pairs = [(source, "new") for source in range(18, 24)]
    assert model.score_pairs(pairs, relation="next", edges=edges).argmax() == 1


def test_an_unknown_relation_is_named_with_its_line(run):
    Path("pairs.csv").write_text("source,target,type\n1,2,next\n1,3,likes\n")
    with pytest.raises(UserError, match=r"pairs\.csv, line 3: .* next or skip, not 'likes'"):
        scored(run, "pairs=pairs.csv")
    with pytest.raises(UserError, match="next or skip"):
        recommended(run, "relation=likes")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"relation": "bought"}, ((0,), "user", ("item",))),
        ({"relation": "bought", "kind": "item"}, ((0,), "item", ("user",))),
        ({"relation": "bought", "incoming": True}, ((0,), "item", ("user",))),
        ({"relation": "follows", "incoming": True}, ((2,), "user", ("user",))),
        ({"kind": "user"}, ((0, 1), "user", ("item", "user"))),
        ({"kind": "user", "among": "user"}, ((1,), "user", ("user",))),
        ({"kind": "brand"}, ((4,), "brand", ("item",))),
        ({"among": "brand"}, ((3,), "item", ("brand",))),
        ({"relation": "follows", "kind": "item"}, "follows joins user to user"),
        ({"kind": "user", "among": "brand"}, "no relation joins user to brand"),
        ({"kind": "shop"}, "user or item or brand"),
        ({}, "add type=user or item"),
    ],
)
def test_kinds_and_relations_imply_each_other(keys, expected):
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            Question.of(SHOP, ["user", "item", "brand"], **keys)
    else:
        assert Question.of(SHOP, ["user", "item", "brand"], **keys) == Question(*expected)


def test_a_shop_answers_for_each_kind_and_refuses_an_id_of_another():
    bought, later = (t.assign(user="u" + t.user.astype(str)) for t in shop())
    follows = arrows("", 0, 2, 0)[["source", "target"]].query("source < 180 and target < 180")
    tables = {
        "bought": bought,
        "follows": "u" + follows.astype(str),
        "made_by": pd.DataFrame({"item": range(120), "brand": [*"abcdef"] * 20})[:-6],
    }
    relations = {
        r.name: {"edges": tables[r.name], "source": r.source, "target": r.target}
        | {"directed": r.directed}
        for r in SHOP
    }
    model = BigS2V(8, epochs=0).fit({"relations": relations})
    found = model.recommend(relation="bought", k=3)
    assert len(found) == 180
    groups = [int(item) % GROUPS for user in range(180) for item, _ in found[f"u{user}"]]
    assert (groups == np.arange(180).repeat(3) % GROUPS).mean() > 0.98
    brands = model.recommend(range(114, 120), 1, relation="made_by")
    assert [own[0][0] for own in brands] == [*"abcdef"]
    assert {name for name, _ in model.recommend("u1", 999, type="user")} > {"u2", "2"}
    fresh = {"follows": pd.DataFrame({"source": "u900", "target": ["u4", "u10"]})}
    found = model.recommend("u900", 5, relation="bought", edges=fresh)
    assert [int(item) % GROUPS for item, _ in found] == [4] * 5

    later.to_csv("pairs.csv", index=False)
    scores = model.score_pairs("pairs.csv", relation="bought")
    assert (scores == model.score_pairs(later[["item", "user"]], relation="bought")).all()
    with pytest.raises(UserError, match=r"pairs\.csv: .* different kinds"):
        model.score_pairs("pairs.csv")
    with pytest.raises(UserError, match=r"pairs\.csv: .* item.* user"):
        model.score_pairs("pairs.csv", relation="follows")
    with pytest.raises(UserError, match=r"'a' .* brand.* item"):
        model.recommend("a", relation="made_by")


def wiring_of(edges, count):
    codes, names = pd.factorize(edges.type)
    relations = [Relation(name, True) for name in names]
    typed = TypedEdges(count, relations, edges.source.to_numpy(), edges.target.to_numpy(), codes)
    store = Store(store_from_arrays(Path("stores"), "graph", typed))
    return Wiring.of(store), store.positions().argsort()


def test_a_hidden_edge_takes_its_inverse_along():
    own = EDGES[EDGES.type == "next"]
    inverse = pd.DataFrame({"source": own.target, "target": own.source, "type": "last"})
    wiring, _ = wiring_of(pd.concat([own, inverse]), NODES)
    usual = routes.Routes.usual(wiring, Question.of(wiring.relations, [], "next"))
    views = wiring.views(usual.masks)
    pairs = hide_edges(usual, views, np.ones(NODES, bool), np.random.default_rng(0))
    hidden = Lists.of_pairs(pairs, NODES).matrix(NODES).toarray()
    assert hidden.sum() > 0.05 * len(own)
    for before, after in zip(views, wiring.without(pairs).views(usual.masks), strict=True):
        expected = before.matrix(NODES).toarray() * (hidden + hidden.T == 0)
        assert (after.matrix(NODES).toarray() == expected).all()


def test_the_chances_of_routes_are_those_of_dense_walks(monkeypatch):
    monkeypatch.setattr(routes, "ROW_SAMPLE", NODES)
    wiring, _ = wiring_of(EDGES, NODES)
    usual = routes.Routes.usual(wiring, Question.of(wiring.relations, [], "next"))
    views, pairs = wiring.views(usual.masks), np.random.default_rng(0).choice(NODES, (30, 2))
    steps = [sp.diags_array(1 / view.lengths.clip(1)) @ view.matrix(NODES) for view in views]
    walks = [a @ b @ c for a in steps for b in steps for c in (*steps, sp.eye_array(NODES))]
    expected = [walk.toarray()[*pairs.T] for walk in walks]
    np.testing.assert_allclose(routes._chances(usual, views, pairs).toarray(), expected, atol=1e-7)


def test_other_relations_are_evidence_and_a_random_one_is_not():
    """Each of 600 users buys what the one whom they follow likes, and nothing else says what."""
    rng, users = np.random.default_rng(0), np.arange(600)
    idols = 600 + rng.permutation(600)
    parts = {
        "follows": (users, idols),
        "likes": (idols, idols + 600),
        "bought": (users[50:], idols[50:] + 600),
        "noise": rng.integers(1800, size=(2, 9000)),
    }
    edges = (pd.DataFrame({"source": a, "target": b, "type": r}) for r, (a, b) in parts.items())
    wiring, rows = wiring_of(pd.concat(edges), 1800)
    model, _ = fit_links(wiring, Question.of(wiring.relations, [], "bought"), None)
    found = model.recommend(model.evidence.known(rows[:50]), 1)
    assert (found.nodes == rows[idols[:50] + 600]).all()
    masks = model.evidence.routes.masks
    assert not masks[~masks.all(1), -2:].any()

"""`recommend` and `score`, on graphs with a planted answer."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v import BigS2V
from bigs2v.answers import search
from bigs2v.answers.links import asking, fitting
from bigs2v.cli import evaluate, recommend, score, walk
from bigs2v.cli.common.command import load
from bigs2v.support.errors import UserError
from tests.answers.links.planted import GROUPS, item_words, shop
from tests.graphs import random_graph, run_command, train_here

BOUGHT, LATER = shop()
UNSOLD = range(120, 132)
SMALL = "dimensions=8", "epochs=1"
SHOP = "dataset.edges=bought.csv", "dataset.node_types=[user,item]"


def train_shop():
    BOUGHT.to_csv("bought.csv", index=False)
    item_words(range(UNSOLD.stop)).to_csv("items.csv", index=False)
    train_here(*SHOP, "dataset.second_attributes=items.csv", *SMALL, "run=shop")
    return Path("shop").absolute()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("shop"))
        return train_shop()


@pytest.fixture(scope="module")
def model(run):
    return BigS2V.load(run)


def recommended(run, *keys):
    recommend.execute(load(recommend.RecommendOptions, [f"run={run}", "out=top.parquet", *keys]))
    return pd.read_parquet("top.parquet")


def scored(run, *keys):
    score.execute(load(score.ScoreOptions, [f"run={run}", "out=scores.parquet", *keys]))
    return pd.read_parquet("scores.parquet")


def groups_of(found):
    return [int(name) % GROUPS for name, _ in found]


def purchases(*rows):
    return pd.DataFrame(rows, columns=["user", "item"])


def test_all_users_get_their_groups_items_and_none_that_they_have(run):
    top = recommended(run, "type=user", "among=item", "k=6")
    assert list(top) == ["id", "type", "neighbour", "neighbour_type", "rank", "score"]
    assert top.id.tolist() == [str(user) for user in range(180) for _ in range(6)]
    assert top["rank"].tolist() == [*range(1, 7)] * 180
    assert top.groupby("id").score.is_monotonic_decreasing.all()
    pairs = purchases(*top[["id", "neighbour"]].astype(int).to_numpy())
    assert pairs.merge(BOUGHT).empty
    assert ((pairs.user - pairs.item) % GROUPS == 0).mean() > 0.98
    assert len(pairs.merge(LATER)) > 0.5 * len(LATER)


def test_one_some_and_all_agree_with_each_other_and_with_the_scores(run, model, monkeypatch):
    monkeypatch.setattr(asking, "GROUP_QUERIES", 150)
    top = recommended(run, "threads=2")
    assert (top.type != top.neighbour_type).all()
    assert len(top) == 10 * (180 + UNSOLD.stop)
    users, everyone = top[top.type == "user"], model.recommend(type="user")
    assert model.recommend([170, 3], among="item") == [everyone["170"], everyone["3"]]
    own = users[users.id == "170"]
    assert model.recommend(170, type="user") == list(zip(own.neighbour, own.score, strict=True))
    pairs = users.sample(400, replace=True, random_state=0)
    # The columns are told by their names.
    pairs[["neighbour", "id"]].set_axis(["item", "user"], axis=1).to_csv("pairs.csv", index=False)
    found = scored(run, "pairs=pairs.csv")
    assert found.to_numpy().tolist() == pairs[["id", "neighbour", "score"]].to_numpy().tolist()
    assert (model.score_pairs(pairs[["id", "neighbour"]].to_numpy()) == found.score).all()


def test_scores_tell_later_edges_from_other_pairs(model):
    others = LATER.assign(item=(LATER.item + 1) % 120)
    assert (model.score_pairs(LATER)[:, None] > model.score_pairs(others)).mean() > 0.98


def test_a_new_user_needs_one_edge_and_with_none_gets_what_is_popular(model, caplog):
    found = model.recommend(type="user", edges=purchases(("ann", 4)))
    assert list(found) == ["ann"]
    assert groups_of(found["ann"]) == [4] * 10
    assert "4" not in dict(found["ann"])
    sales = BOUGHT.item.value_counts()
    popular = [int(item) for item, _ in model.recommend("stranger", type="user")]
    assert sales[popular].tolist() == sales.tolist()[:10]
    assert "'user:stranger'" in caplog.text


def test_fresh_edges_of_a_known_user_count_and_are_not_suggested(run, model):
    first = model.recommend(0, type="user")[0][0]
    fresh = purchases((0, first), *((0, item) for item in range(1, 60, GROUPS)))
    fresh.to_csv("fresh.csv", index=False)
    top = recommended(run, "type=user", "edges=fresh.csv", "k=20").neighbour.astype(int)
    assert not top.isin([*fresh.item.astype(int), *BOUGHT.item[BOUGHT.user == 0]]).any()
    assert set(top % GROUPS) == {0, 1}


def test_items_without_an_edge_are_placed_by_their_attributes(model):
    new = item_words(range(600, 612))
    for items, given in ((UNSOLD, {}), (new.item, {"second_attributes": new})):
        pairs = [(user, item) for user in range(30) for item in items]
        best = model.score_pairs(pairs, **given).reshape(30, -1).argmax(1)
        assert (best % GROUPS == np.arange(30) % GROUPS).all()
    assert groups_of(model.recommend(603, type="item", second_attributes=new)) == [3] * 10
    given = {"second_attributes": new, "edges": purchases((2, 602))}
    found = dict(model.recommend(2, 30, type="user", **given))
    assert "602" not in found
    assert found["608"] == model.score_pairs([(2, 608)], **given)[0]


def test_a_new_item_is_scored_by_its_edges(model):
    sold = purchases((1, "lamp"), (7, "lamp"))
    scores = model.score_pairs([(user, "lamp") for user in range(12, 18)], edges=sold)
    assert scores.argmax() == 1


def test_a_copied_run_needs_no_store_and_fits_nothing_twice(monkeypatch, caplog):
    expected = recommended(train_shop(), "type=user")
    shutil.copytree("shop", "elsewhere/copy")
    shutil.rmtree("stores")
    Path("bought.csv").unlink()
    with monkeypatch.context() as patch:
        patch.delattr(fitting, "fit_links")
        assert recommended("elsewhere/copy", "type=user").equals(expected)
    # The model of the other kind was never fitted.
    top = recommended("elsewhere/copy", "type=item", "id=63")
    assert set(top.neighbour.astype(int) % GROUPS) == {3}
    assert "Attributes are left out" in caplog.text


def test_a_run_copied_before_its_first_use_gives_the_same_links(caplog):
    BOUGHT.to_csv("bought.csv", index=False)
    train_here(*SHOP, *SMALL, "run=shop")
    shutil.copytree("shop", "elsewhere/copy")
    expected = recommended("shop", "type=user")
    shutil.rmtree("stores")
    Path("bought.csv").unlink()
    assert recommended("elsewhere/copy", "type=user").equals(expected)
    assert "left out" not in caplog.text


def test_a_loaded_model_opens_no_file_to_recommend(run, model):
    expected = model.recommend(3, type="user")
    loaded = BigS2V.load(shutil.copytree(run, "copy"))
    shutil.rmtree("copy")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(asking, "link_arrays")
        assert loaded.recommend(3, type="user") == expected


def test_threads_share_a_model_that_is_fitted_once(monkeypatch):
    model, fits, fit = BigS2V.load(train_shop()), [], fitting.fit_links
    monkeypatch.setattr(fitting, "fit_links", lambda *given: fits.append(1) or fit(*given))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda user: model.recommend(user, type="user"), range(180)))
    assert found == model.recommend(range(180), type="user")
    assert len(fits) == 1


@pytest.mark.parametrize("attributes", ["none", "sparse", "dense"])
def test_a_large_k_lists_every_missing_link_of_a_hub_or_a_lone_node(attributes):
    graph = random_graph(2, attributes=attributes)
    model = BigS2V(8, epochs=1).fit(graph.adjacency, graph.attributes)
    linked = graph.adjacency.toarray() + np.eye(40)
    for node, found in model.recommend(k=10**9).items():
        assert sorted(int(n) for n, _ in found) == np.flatnonzero(linked[int(node)] == 0).tolist()
        assert np.isfinite([value for _, value in found]).all()
    rows = None if graph.attributes is None else graph.attributes[[5]]
    ((name, found),) = model.recommend(k=99, edges=graph.adjacency[[5]], attributes=rows).items()
    assert (name, len(found)) == ("40", 40 - graph.adjacency[[5]].nnz)


def test_candidates_by_attributes_come_from_clusters_on_a_large_graph(model, monkeypatch):
    monkeypatch.setattr(search, "EXACT_PAIRS", 0)
    new = item_words(range(600, 606))
    found = model.recommend(type="item", second_attributes=new)
    assert [groups_of(own) for own in found.values()] == [[group] * 10 for group in range(GROUPS)]


@pytest.mark.parametrize("edges", ["a,b", "a,b\nb,c\nc,d"])
def test_a_graph_too_small_to_learn_from_still_answers(edges):
    Path("edges.csv").write_text(f"source,target\n{edges}\n")
    train_here("dataset.edges=edges.csv", "dimensions=2", "epochs=1", "run=tiny")
    assert sorted(recommended("tiny", "id=a").neighbour) == ["c", "d"] * ("d" in edges)


def test_a_run_of_walks_recommends_too():
    BOUGHT.to_csv("bought.csv", index=False)
    walk.main([*SHOP, "dimensions=8", "run=walked"])
    assert set(recommended("walked", "type=user", "id=2").neighbour.astype(int) % GROUPS) == {2}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["id=1"], "add type="),
        (["id=1", "type=user", "among=user"], "no edge joins one user to another"),
        (["type=shop"], "item or user|user or item"),
        (["type=user", "k=0"], "above 0"),
    ],
)
def test_a_wrong_key_is_named(run, keys, message):
    with pytest.raises(UserError, match=message):
        recommended(run, *keys)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\nx,y\nz,y\n", "no id of the pairs"),
        ("1,2,3\n4,5,6\n7,8,9\n1,1,1\n", "name them source and target"),
    ],
)
def test_wrong_pairs_are_refused(run, text, message):
    Path("pairs.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        scored(run, "pairs=pairs.csv")


def test_the_commands_print_a_table(run):
    shown = run_command(f"run={run}", "type=user", "id=1", "k=2", module="bigs2v.recommend").stdout
    *_, item, _, _, value = shown.split()
    Path("pairs.csv").write_text(f"source,target\n1,{item}\n")
    shown = run_command(f"run={run}", "pairs=pairs.csv", module="bigs2v.score").stdout
    assert shown.split()[-3:] == ["1", item, value]


def test_evaluate_scores_the_users_test_edges_as_recommend_answers(run, caplog):
    # One is an edge already, and one is of an item that the graph lacks.
    pd.concat([LATER, BOUGHT[:1], purchases((0, "lamp"))]).to_csv("later.csv", index=False)
    evaluate.main([f"run={run}", "test_edges=later.csv", "tasks=[]", "out=report.html"])
    scores = json.loads(Path("report.json").read_text())
    ours, popular = (scores["recommending"][name] for name in ("link model", "popularity"))
    top = recommended(run, "type=user").astype({"id": int, "neighbour": int})
    hits = top.merge(LATER, left_on=["id", "neighbour"], right_on=["user", "item"])
    shares, gains = np.where(hits.id == 0, 0.5, 1), 1 / np.log2(hits["rank"] + 1)
    gains[hits.id == 0] /= 1 + 1 / np.log2(3)
    assert ours["recall@10"] == pytest.approx(100 * shares.sum() / 180)
    assert ours["ndcg@10"] == pytest.approx(100 * gains.sum() / 180)
    assert ours["recall@10"] > 3 * popular["recall@10"]
    assert scores["test_edges"] == 181
    assert scores["verdict"][-1].startswith("The link model, by recall@10")

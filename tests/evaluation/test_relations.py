"""Graphs with direction, relations and three kinds, in `evaluate` and the other answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v.cli import denoise, export, predict, similar
from bigs2v.cli.common.command import load
from bigs2v.distributed.world import World
from bigs2v.evaluation.job import evaluate
from bigs2v.evaluation.links import LinkTest
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.reconstruction import Pairs
from bigs2v.evaluation.residual import write_residual
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation, TypedEdges
from bigs2v.support.errors import UserError
from tests.graphs import train_here
from tests.walks.communities import walk_here

NAMES, KINDS = ["user", "item", "brand"], np.repeat([0, 1, 2], [160, 80, 8])
IDS, TASTES = np.array([f"{NAMES[k][0]}{n}" for n, k in enumerate(KINDS)]), np.arange(248) % 4
RELATIONS = [
    Relation("follows", True, "user", "user"),
    Relation("bought", False, "user", "item"),
    Relation("made", True, "brand", "item"),
    Relation("blocks", True, "user", "user"),
]


def planted():
    """Edges stay within a taste. Users follow later ones, who now and then follow back or block."""
    rng, alike = np.random.default_rng(0), TASTES[:, None] == TASTES

    def between(first, second, chance):
        return (
            alike & np.outer(first == KINDS, second == KINDS) & (rng.random(alike.shape) < chance)
        )

    follows = np.triu(between(0, 0, 0.3), 1)
    back, blocks = (follows.T & (rng.random(alike.shape) < share) for share in (0.05, 0.02))
    codes, *ends = np.nonzero([follows | back, between(0, 1, 0.4), between(2, 1, 0.9), blocks])
    return TypedEdges(248, RELATIONS, *ends, codes, 1.0 + codes + (ends[0] % 5 == 0))


def stored(edges):
    return Store(store_from_arrays(Path("stores"), "shop", edges, ids=IDS, types=(KINDS, NAMES)))


def table_of(edges, ids=IDS):
    names = np.array([own.name for own in RELATIONS])[edges.codes]
    return pd.DataFrame(
        {"source": ids[edges.sources], "target": ids[edges.targets], "relation": names}
    )


def listed(store):
    edges, order = store.typed_edges(), store.positions()
    ends = np.c_[order[edges.sources], order[edges.targets]]
    ends[edges.codes == 1] = np.sort(ends[edges.codes == 1])
    units = np.array([own.weight_unit or 1 for own in store.relations])[edges.codes]
    return dict(zip(zip(*ends.T, edges.codes, strict=True), edges.weights * units, strict=True))


def evaluate_here(*keys):
    return evaluate(load(EvaluateOptions, ["run=mine", *keys]), World())


def train_on(edges):
    train_here(f"dataset.store={stored(edges).path}", "dimensions=8", "epochs=1", "run=mine")


def test_a_held_out_pair_takes_all_its_edges_and_the_rest_keep_their_types():
    store = stored(edges := planted())
    holdout = Holdout.draw(store, 0)
    held = {frozenset(pair) for pair in store.positions()[holdout.present]}
    residual = Store(holdout.residual_store(Path("stores")))
    wanted = {key for key in listed(store) if frozenset(key[:2]) not in held}
    assert listed(residual).keys() == wanted
    assert len(holdout.held_edges.codes) == len(edges.codes) - len(wanted) > len(held)
    assert residual.node_table() == store.node_table()
    assert [(r.name, r.directed, r.source, r.target) for r in residual.relations] == [
        (r.name, r.directed, r.source, r.target) for r in RELATIONS
    ]

    write_residual(holdout, Path("kept.csv"))
    kept = pd.read_csv("kept.csv")
    ends = (kept[end].str.extract(r"(\d+)")[0].astype(int) for end in ("source", "target"))
    codes = kept.relation.map({own.name: at for at, own in enumerate(RELATIONS)})
    written = dict(zip(zip(*ends, codes, strict=True), kept.weight, strict=True))
    assert written == pytest.approx({key: listed(store)[key] for key in wanted})


def test_non_edges_and_candidates_have_the_kinds_of_the_edges():
    store = stored(planted())
    holdout, kinds = Holdout.draw(store, 0), store.node_types()[0]
    test, linked = LinkTest(holdout), store.structure_rows(0, 248)

    def mix(pairs):
        return sorted(map(tuple, np.sort(kinds[pairs])))

    assert mix(holdout.absent) == mix(holdout.present)
    assert set(mix(test.matched)) == {(0, 0), (0, 1), (1, 2)}
    assert not linked[*np.r_[holdout.absent, test.matched].T].any()
    assert Pairs.of(store).total == 160 * 159 // 2 + 160 * 80 + 80 * 8
    assert set(mix(test.relations["bought"][1])) == {(0, 1)}


def test_the_report_scores_each_main_relation_and_direction():
    train_on(planted())
    scores = evaluate_here("retrain=true", "tasks=[reconstruction]")
    assert scores["links_by_relation"]["model"]["bought"] > 80
    ours, popular = (scores["recommending_by_relation"][n] for n in ("link model", "popularity"))
    assert {"follows", "bought"} <= set(ours) and "blocks" not in ours
    assert ours["bought"] > 2 * popular["bought"] and ours["follows"] > popular["follows"]
    assert scores["direction"]["link model"]["all"] > 75
    assert scores["verdict"][-1].startswith("The link model, by direction")
    assert "recall@10 by relation" in Path("mine/report.html").read_text()


def test_test_edges_name_their_relations():
    edges = planted()
    later = np.random.default_rng(0).random(len(edges.codes)) < 0.1
    train_on(edges.take(~later))
    table = table_of(edges.take(later & (edges.codes < 2)))
    known = table_of(edges.take(~later))[:1]
    pd.concat([table, known]).to_csv("later.csv", index=False)
    scores = evaluate_here("test_edges=later.csv", "tasks=[]")
    assert scores["test_edges"] == len(table)
    assert scores["recommending_by_relation"]["link model"]["bought"] > 60
    keys = "steps=5", "noise=0.1", "dropout=0.1", "layers=2"
    denoise.main(["run=mine", "validation=later.csv", "out=clean.parquet", *keys])
    assert len(pd.read_parquet("clean.parquet")) == 248
    for message, wrong in {
        r"later.csv.*the relation must be follows or .*, not 'likes'": table.assign(
            relation="likes"
        ),
        "later.csv: the graph's relations join different kinds": table.drop(columns="relation"),
        r"later.csv: 'i\d+' is of the kind item": table.assign(relation="follows"),
    }.items():
        wrong.to_csv("later.csv", index=False)
        with pytest.raises(UserError, match=message):
            evaluate_here("test_edges=later.csv", "tasks=[]")


def test_walks_and_the_other_answers_take_three_kinds(capsys):
    store = stored(planted())
    walk_here("dataset.edges=null", f"dataset.store={store.path}", "run=mine")
    similar.main(["run=mine", "type=user", "id=u5", "among=brand", "k=2", "out=near.parquet"])
    assert set(pd.read_parquet("near.parquet").neighbour) == {"b241", "b245"}
    pd.DataFrame({"id": IDS, "label": TASTES})[160:180].to_csv("some.csv", index=False)
    predict.main(["run=mine", "type=item", "labels=some.csv", "out=all.parquet"])
    found = pd.read_parquet("all.parquet").set_index("id").label.astype(int)
    assert found[IDS[160:240]].tolist() == TASTES[160:240].tolist()
    export.main(["run=mine", "out=v.npy"])
    assert "brand:b247" in Path("v.ids.txt").read_text().split()
    denoise.main(
        ["run=mine", "out=clean.parquet", "steps=5", "noise=0.1", "dropout=0.1", "layers=2"]
    )
    assert pd.read_parquet("clean.parquet").type.value_counts().tolist() == [160, 80, 8]
    with pytest.raises(SystemExit):
        similar.main(["run=mine", "type=shop", "id=u5"])
    assert "mine has no kind 'shop': type must be user or item or brand" in capsys.readouterr().err

"""New nodes, through `bigs2v infer`, and changed graphs, through `on_change=update`."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from bigs2v.cli.common.command import load
from bigs2v.cli.infer import InferOptions, execute
from bigs2v.readers.generated import demo
from bigs2v.run.metrics import read_metrics
from bigs2v.store.structure import adjacency_of
from bigs2v.support.errors import UserError
from tests.graphs import ATTRIBUTE_KINDS, Graph, random_graph, run_command, train_here, vectors_of

SMALL = "dimensions=8", "epochs=1", "batch_size=20", "precision=fp32", "run=mine"


def infer(*keys):
    execute(load(InferOptions, ["run=mine", "out=new.parquet", *keys]))
    table = pd.read_parquet("new.parquet")
    return dict(zip(table["id"], table["embedding"], strict=True))


def write_rows(graph, nodes):
    """All that is known of `nodes`, as files."""
    edges = sp.triu(graph.adjacency).tocoo()
    table = pd.DataFrame({"source": edges.row, "target": edges.col, "weight": edges.data})
    table[table.source.isin(nodes) | table.target.isin(nodes)].to_csv("edges.csv", index=False)
    if graph.attributes is None:
        return ["edges=edges.csv"]
    rows = sp.csr_array(graph.attributes)[nodes].toarray()
    pd.DataFrame({"id": list(map(str, nodes)), "x": list(rows)}).to_parquet("nodes.parquet")
    return ["edges=edges.csv", "attributes=nodes.parquet"]


@pytest.mark.parametrize("attributes", ATTRIBUTE_KINDS)
@pytest.mark.parametrize("model", ["topology=shallow", "topology=deep", "recipe=paper"])
def test_a_known_nodes_own_row_gives_its_stored_vector(model, attributes):
    graph = random_graph(2, attributes=attributes)
    stored = vectors_of(train_here(f"dataset.path={graph.save('graph.npz')}", model, *SMALL))
    shutil.rmtree("stores")
    Path("graph.npz").unlink()
    found = infer(*write_rows(graph, [0, 1, 7]), "again=[0,1,7]")
    np.testing.assert_allclose([found[node] for node in "017"], stored[[0, 1, 7]], atol=1e-4)


@pytest.fixture
def people():
    Path("edges.csv").write_text("from,to\nann,bob\nbob,007\n007,ann\n7,zoë\nzoë,bob\n", "utf-8")
    Path("nodes.csv").write_text(
        "id,age,city\nann,30,Rome\nbob,41,Rome\n007,50,Oslo\n7,22,Oslo\nzoë,35,Oslo\n", "utf-8"
    )
    return "dataset.edges=edges.csv", "dataset.attributes=nodes.csv", *SMALL


def test_a_run_of_several_ranks_embeds_in_one_process_and_is_unchanged(people):
    run_command(*people, ranks=2)
    before = {path: path.read_bytes() for path in Path("mine").rglob("*") if path.is_file()}
    Path("new.csv").write_text("from,to\nnear,ann\nfar,near\nlost,astray\n")
    Path("rows.csv").write_text("city,id,age\nOslo,edgeless,50\n")
    keys = "run=mine", "edges=new.csv", "attributes=rows.csv", "out=out/new.parquet"
    said = run_command(*keys, module="bigs2v.infer").stderr
    assert "2 of 5 nodes have no known attribute" in said and "'astray', 'lost'" in said
    found = pd.read_parquet("out/new.parquet")
    assert found["id"].tolist() == ["edgeless", "far", "near"]
    np.testing.assert_allclose(np.linalg.norm(np.stack(found["embedding"]), axis=1), 1, 1e-5)
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("from,to\nx,y\n", ["edges=new.csv"], "2 of 2 nodes have no known attribute"),
        ("id,age\nx,3\n", ["attributes=new.csv"], "lacks 1 of the trained attribute columns: city"),
        ("from,to\nx,ann\n", ["edges=new.csv", "again=[bob]"], "again= names bob"),
        (
            "from,to\nx,ann\n",
            ["edges=new.csv", "out=mine/embeddings.parquet"],
            "overwrite an input",
        ),
        ("", [], "edges, attributes or both"),
    ],
)
def test_what_cannot_be_embedded_is_named(people, content, keys, message):
    train_here(*people)
    Path("new.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        infer(*keys)


def test_columns_match_in_any_case_and_edges_that_miss_the_graph_are_reported(people, caplog):
    train_here(*people)
    Path("clean.csv").write_text("id,age,city\nx,30,Rome\n")
    Path("typed.csv").write_text("ID,City,AGE\nx,Rome,30\n")
    assert np.array_equal(infer("attributes=typed.csv")["x"], infer("attributes=clean.csv")["x"])
    Path("new.csv").write_text("from,to\nx,7.0\n")
    infer("edges=new.csv", "attributes=clean.csv")
    assert "No edge reaches a trained node" in caplog.text


def test_an_update_matches_nodes_and_attributes_by_name(people, caplog):
    def by_id():
        table = pd.read_parquet("mine/embeddings.parquet")
        return dict(zip(table["id"], table["embedding"], strict=True))

    train_here(*people)
    before = by_id()
    Path("nodes.csv").write_text(
        "id,city,age\nzoë,Oslo,35\nnew,Bern,33\n7,Oslo,22\n007,Oslo,50\nbob,Rome,41\nann,Rome,30\n",
        "utf-8",
    )
    with caplog.at_level(logging.INFO, "bigs2v"):
        train_here(*people, "on_change=update")
    assert "1 new nodes and 1 new attributes" in caplog.text
    after = by_id()
    assert after.keys() - before.keys() == {"new"}
    for node, vector in before.items():
        assert max(before, key=lambda other: after[other] @ vector) == node


def test_yesterdays_results_stay_until_an_update_succeeds(people):
    run = train_here(*people)
    Path("new.csv").write_text("from,to\nx,ann\n")
    vectors, new = vectors_of(run), infer("edges=new.csv")["x"]
    with pytest.raises(UserError, match="other widths"):
        train_here(*people, "on_change=update", "dimensions=9")
    with pytest.raises(UserError, match="no longer finite"):
        train_here(*people, "on_change=update", "learning_rate=1e30", "epochs=20")
    assert np.array_equal(vectors_of(run), vectors)
    assert np.array_equal(infer("edges=new.csv")["x"], new)
    assert (vectors_of(train_here(*people, "on_change=update", "seed=1")) * vectors).sum(
        1
    ).min() > 0.9


def test_a_classifier_of_old_nodes_serves_new_ones_and_survives_an_update():
    generated = demo(0.5)
    whole = Graph(adjacency_of(generated), generated.attribute_matrix())
    labels, old = generated.labels.matrix.indices, 1400
    Graph(whole.adjacency[:old, :old], whole.attributes[:old]).save("old.npz")
    keys = "run=mine", "dimensions=32"
    before = vectors_of(run := train_here("dataset.path=old.npz", *keys))
    fresh_steps = len(read_metrics(run.metrics))
    classifier = LogisticRegression(alpha=0.1).fit(before, labels[:old])

    found = infer(*write_rows(whole, list(range(old, 1500))))
    assert classifier.score([found[str(node)] for node in range(old, 1500)], labels[old:]) > 0.9

    train_here(f"dataset.path={whole.save('whole.npz')}", *keys, "on_change=update")
    after = vectors_of(run)
    assert len(read_metrics(run.metrics)) <= fresh_steps / 3
    assert (after[:old] * before).sum(1).mean() > 0.95
    assert classifier.score(after, labels) > classifier.score(before, labels[:old]) - 0.01

"""Nearest neighbours, against the whole matrix of cosines."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bigs2v.answers import search
from bigs2v.cli.command import load
from bigs2v.cli.similar import SimilarOptions, execute
from bigs2v.support.errors import UserError
from tests.graphs import environment, random_graph, run_command, train_here, vectors_of

SMALL = "dimensions=8", "epochs=1", "batch_size=20", "run=mine"
GRAPH = random_graph(4)


def similar(*keys):
    execute(load(SimilarOptions, ["run=mine", *keys]))


@pytest.fixture
def cosines():
    vectors = vectors_of(train_here(f"dataset.path={GRAPH.save('graph.npz')}", *SMALL))
    return vectors @ vectors.T - 9 * np.eye(len(vectors))


@pytest.mark.parametrize("exclude", [False, True])
def test_all_nodes_get_their_best_k(cosines, exclude):
    similar("k=5", "out=near.parquet", f"exclude_edges={exclude}")
    found = pd.read_parquet("near.parquet").astype({"id": int, "neighbour": int})
    cosines[(GRAPH.adjacency.toarray() > 0) & exclude] = -9
    np.testing.assert_allclose(found.cosine, cosines[found.id, found.neighbour], atol=1e-5)
    for node, rows in found.groupby("id"):
        best = np.sort(cosines[node])[::-1][:5]
        np.testing.assert_allclose(rows.cosine, best[best > -2], atol=1e-5)
        assert rows["rank"].tolist() == list(range(1, len(rows) + 1))
    assert found.id.nunique() == 40


def test_a_file_of_ids_as_windows_saves_it(cosines, capsys):
    Path("ids.txt").write_bytes(b"\xef\xbb\xbf12\r\n\r\n 3 \r\n")
    similar("ids=ids.txt", "k=1")
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [[str(node), str(cosines[node].argmax())] for node in (12, 3)]


def test_an_ascii_terminal_gets_escapes():
    Path("edges.csv").write_text("from,to\nann,zoë\n", "utf-8")
    train_here("dataset.edges=edges.csv", *SMALL)
    plain = environment(PYTHONIOENCODING="ascii")
    assert r"zo\xeb" in run_command("run=mine", "id=ann", module="bigs2v.similar", env=plain).stdout


def test_a_user_gets_the_items_that_they_lack():
    Path("ratings.csv").write_text("user,item\n1.10,1.10\n1.10,2\n2,2\n2,3\n3,3\n3,4\n")
    train_here("dataset.edges=ratings.csv", "dataset.node_types=[user,item]", *SMALL)
    similar("type=user", "id=1.10", "among=item", "exclude_edges=true", "out=near.parquet")
    found = pd.read_parquet("near.parquet")
    assert sorted(found.neighbour) == ["3", "4"] and set(found.neighbour_type) == {"item"}
    with pytest.raises(UserError, match="add type=user or item"):
        similar("id=2")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["id=007"], "no node with the id '007'"),
        (["id=7", "k=0"], "k must be above 0"),
        (["id=7", "among=item"], "two dataset.node_types"),
        ([], "pass id= or ids=, or out="),
        (["out=mine/embeddings.parquet"], "overwrite an input"),
    ],
)
def test_a_bad_query_is_named(cosines, keys, message):
    with pytest.raises(UserError, match=message):
        similar(*keys)


def test_the_approximate_search_finds_nearly_all(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, 16))[rng.integers(30, size=4000)] + rng.normal(size=(4000, 16))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    barred = sp.eye_array(4000, dtype=bool, format="csr")
    wanted = np.argsort(barred * 9 - vectors @ vectors.T)[:, :10]
    monkeypatch.setattr(search, "EXACT_PAIRS", 0)
    _, found = search.Index(vectors).nearest(vectors, 10, barred)
    assert 0.95 < (found[:, :, None] == wanted[:, None]).sum() / found.size < 1

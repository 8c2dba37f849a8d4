"""Nearest neighbours, against the whole matrix of cosines."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bigs2v import BigS2V
from bigs2v.answers import search
from bigs2v.cli.common.command import load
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
        (["id=7", "among=item"], "mine has one kind"),
        (["id=7", "vectors=v.npy"], "give id= or vectors=, not both"),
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


@pytest.mark.parametrize("k", [1, 7, 400])
def test_the_scan_by_tiles_is_exact(k, monkeypatch):
    monkeypatch.setattr(search, "BLOCK_QUERIES", 4)
    monkeypatch.setattr(search, "BLOCK_SCORES", 4 * 101)
    rng = np.random.default_rng(k)
    # Small whole numbers tie often.
    queries, vectors = (rng.integers(-3, 4, (count, 5)).astype("f4") for count in (9, 305))
    barred = rng.random((9, 305)) < np.linspace(0, 1, 9)[:, None]
    scores, rows = search.Index(vectors).nearest(queries, k, sp.csr_array(barred))
    products = np.where(barred, -np.inf, queries @ vectors.T)
    assert (scores == -np.sort(-products)[:, :k]).all()
    assert ((rows < 0) == np.isinf(scores)).all()
    for own, found, values in zip(products, rows, scores, strict=True):
        assert own[np.unique(found[found >= 0])].sum() == values[found >= 0].sum()


@pytest.mark.parametrize("exclude", [False, True])
def test_all_nodes_in_passes_from_the_mapped_file(cosines, exclude, monkeypatch):
    similar("out=whole.parquet", f"exclude_edges={exclude}")
    monkeypatch.setattr("bigs2v.answers.served.COPIED_NUMBERS", 0)
    monkeypatch.setattr("bigs2v.answers.neighbours.TABLE_ROWS", 70)
    monkeypatch.setattr("bigs2v.run.vectors.mapped.BLOCK_NUMBERS", 50)
    monkeypatch.setattr(search, "PASS_QUERIES", 9)
    similar("out=parts.parquet", f"exclude_edges={exclude}")
    whole, parts = map(pd.read_parquet, ("whole.parquet", "parts.parquet"))
    assert whole.id.equals(parts.id)
    np.testing.assert_allclose(parts.cosine, whole.cosine, atol=1e-6)


def test_vectors_without_clusters_cost_a_bounded_search_that_says_so(monkeypatch, caplog):
    vectors = np.random.default_rng(0).normal(size=(4000, 32)).astype(np.float32)
    monkeypatch.setattr(search, "EXACT_PAIRS", 0)
    monkeypatch.setattr(search, "MOST_VISITS", 2)
    wanted = np.argsort(-vectors @ vectors.T)[:, :10]
    _, found = search.Index(vectors).nearest(vectors, 10)
    recall = (found[:, :, None] == wanted[:, None]).sum() / found.size
    said = float(caplog.text.split("with recall ")[1][:5])
    assert recall < 0.6 and said == pytest.approx(recall, abs=0.02)
    assert (search.Index(vectors).nearest(vectors, 200)[1] >= 0).all()


def test_the_approximate_search_keeps_its_clusters(cosines, monkeypatch):
    monkeypatch.setattr(search, "EXACT_PAIRS", 0)
    monkeypatch.setattr(search, "SAMPLE_QUERIES", 5)
    similar("out=first.parquet")
    monkeypatch.setattr("bigs2v.answers.clusters.cluster", None)
    similar("out=second.parquet")
    assert pd.read_parquet("first.parquet").equals(pd.read_parquet("second.parquet"))


def test_vectors_from_a_file_and_many_at_once(cosines):
    model = BigS2V.load("mine")
    np.save("asked.npy", 5 * model.embeddings_[[12, 3]])
    similar("vectors=asked.npy", "k=2", "out=near.parquet")
    found = pd.read_parquet("near.parquet")
    wanted = [[str(node), str(cosines[node].argmax())] for node in (12, 3)]
    assert found.groupby("id").neighbour.agg(list).to_dict() == dict(zip("01", wanted, strict=True))

    def names(lists):
        return [[name for name, _ in each] for each in lists]

    assert names(model.most_similar(vectors=np.load("asked.npy"), k=2)) == wanted
    assert names([model.most_similar(vectors=model.embeddings_[3].tolist(), k=2)]) == wanted[1:]
    assert names(model.most_similar(np.array([12, 3]), 1)) == [each[1:] for each in wanted]
    assert model.most_similar([]) == []
    for message, arguments in {
        "have 8 numbers": {"vectors": np.ones(9)},
        "number 2 is not finite": {"vectors": [[1] * 8, [np.nan] * 8]},
        "has no edges": {"vectors": np.ones(8), "exclude_edges": True},
        "pass vectors as vectors=": {"id": np.ones(8)},
        "give one of these": {},
    }.items():
        with pytest.raises(UserError, match=message):
            model.most_similar(**arguments)


def test_new_nodes_and_words_alone_find_their_like():
    topics = {"cat": "purr whiskers tail", "car": "wheel engine road"}
    nodes = {f"{name}{n}": f"{text} x{n}" for name, text in topics.items() for n in range(8)}
    pd.Series(nodes, name="text").rename_axis("id").to_csv("nodes.csv")
    rings = [f"{name}{n},{name}{(n + 1) % 8}\n" for name in topics for n in range(8)]
    Path("edges.csv").write_text("source,target\n" + "".join(rings))
    keys = "dataset.attributes=nodes.csv", "dataset.column_types=[text:text]"
    train_here("dataset.edges=edges.csv", *keys, *SMALL)
    Path("words.csv").write_text("id,text\nquery,engine wheel\n")
    Path("links.csv").write_text("source,target\nkitten,cat1\ncat2,kitten\n")
    similar("attributes=words.csv", "k=8", "out=near.parquet")
    found = pd.read_parquet("near.parquet")
    assert set(found.id) == {"query"} and set(found.neighbour.str[:3]) == {"car"}
    similar("edges=links.csv", "k=6", "exclude_edges=true", "out=near.parquet")
    found = pd.read_parquet("near.parquet")
    assert sorted(found.neighbour) == [f"cat{n}" for n in (0, 3, 4, 5, 6, 7)]
    lists = BigS2V.load("mine").most_similar(edges="links.csv", k=6, exclude_edges=True)
    assert lists == {"kitten": list(zip(found.neighbour, found.cosine, strict=True))}


def test_a_search_needs_no_torch_and_no_numba(cosines):
    asked = "main(['run=mine', 'out=near.parquet', 'exclude_edges=true'])"
    check = "import sys; sys.exit(' '.join({'torch', 'numba'} & set(sys.modules)) or 0)"
    program = f"from bigs2v.cli.similar import main; {asked}; {check}"
    subprocess.run([sys.executable, "-c", program], check=True)

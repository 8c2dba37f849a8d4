"""One graph in every layout that dataset.path takes, and its download."""

import hashlib
import json
import shutil
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import scipy.sparse as sp

from bigs2v.readers.published.catalogue import GRAPHS
from bigs2v.readers.published.download import Download
from bigs2v.support.errors import UserError
from tests.store.oracle import normalised, unshuffled

EDGES = [(0, 1), (1, 3), (3, 2), (0, 3)]
ADJACENCY = sp.csr_array((np.ones(4), np.transpose(EDGES)), (5, 5))
VALUES = np.arange(15.0).reshape(5, 3) - 4
CLASSES, SPLITS = [2, 0, 2, 10, 0], [1, 2, 3, 1, 0]
POSTS = ["2f4i98", "007", "1e5", "zz", "7"]


def check(store, ids=tuple("01234"), splits=SPLITS):
    found = unshuffled(store)
    np.testing.assert_allclose(found["structure"], normalised(5, EDGES), rtol=1e-6)
    np.testing.assert_array_equal(found["attributes"], VALUES)
    assert (found["ids"], found["layout"], found["splits"]) == (list(ids), "dense", splits)
    assert found["labels"] == [[str(number)] for number in CLASSES]


def csr_parts(prefix, matrix):
    parts = ("data", "indices", "indptr", "shape")
    return {f"{prefix}_{part}": getattr(sp.csr_array(matrix), part) for part in parts}


@pytest.fixture
def graphsaint(tmp_path):
    folder = tmp_path / "saint"
    folder.mkdir()
    sp.save_npz(folder / "adj_full.npz", ADJACENCY + ADJACENCY.T)
    np.save(folder / "feats.npy", VALUES)
    (folder / "class_map.json").write_text(json.dumps(dict(reversed(list(enumerate(CLASSES))))))
    (folder / "role.json").write_text(json.dumps({"tr": [3, 0], "va": [1], "te": [2]}))
    return folder


@pytest.fixture
def snap(tmp_path):
    """The graph file lists its nodes in another order than the rows, and omits the last."""
    folder = tmp_path / "unpacked" / "reddit"
    folder.mkdir(parents=True)
    order = [2, 0, 3, 1]
    links = [{"source": order.index(one), "target": order.index(other)} for one, other in EDGES]
    nodes = [{"id": POSTS[at], "val": SPLITS[at] == 2, "test": SPLITS[at] == 3} for at in order]
    documents = {
        "G": {"graph": {}, "links": links, "nodes": nodes},
        "id_map": {post: POSTS.index(post) for post in sorted(POSTS)},
        "class_map": dict(zip(POSTS, CLASSES, strict=True)),
    }
    for name, document in documents.items():
        (folder / f"reddit-{name}.json").write_text(json.dumps(document))
    np.save(folder / "reddit-feats.npy", VALUES)
    return folder


@pytest.fixture
def archive(snap, tmp_path):
    shutil.make_archive(tmp_path / "served" / "reddit", "zip", snap.parent)
    return tmp_path / "served" / "reddit.zip"


def test_npz_and_edge_list(build, tmp_path):
    file = tmp_path / "graph.npz"
    parts = csr_parts("adj", ADJACENCY) | csr_parts("attr", VALUES)
    np.savez(file, **parts, labels=CLASSES, node_names=POSTS)
    check(build(path=file), POSTS, None)

    np.save(tmp_path / "values.npy", VALUES)
    edges, labels = ("".join(f"{a} {b}\n" for a, b in rows) for rows in (EDGES, enumerate(CLASSES)))
    check(build(edges=edges, attributes=tmp_path / "values.npy", labels=labels), splits=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.array([{}] * 5)}, "pickled"),
        ({"adj_indices": [1, 3, 3, 5]}, "not a valid matrix"),
        ({"adj_indptr": None}, "adj_indptr"),
        ({"adj_data": None}, "has no adj_data"),
    ],
)
def test_a_bad_npz_is_refused(read, tmp_path, change, message):
    parts = csr_parts("adj", ADJACENCY) | change
    np.savez(tmp_path / "g.npz", **{key: part for key, part in parts.items() if part is not None})
    with pytest.raises(UserError, match=f"g.npz.*{message}"):
        read(path=tmp_path / "g.npz")


def test_graphsaint(build, graphsaint):
    store = build(name="reddit", path=graphsaint)
    check(store)
    assert store.name == "reddit"
    (graphsaint / "class_map.json").write_text('{"1": [1, 0, 1], "0": [0, 1, 0]}')
    assert unshuffled(build(path=graphsaint))["labels"] == [["1"], ["0", "2"], [], [], []]


def test_snap_as_folder_and_archive(build, snap, archive):
    for path in (snap, snap.parent, archive):
        check(build(path=path), POSTS)


@pytest.mark.parametrize(
    ("layout", "name", "old", "new", "message"),
    [
        ("graphsaint", "role.json", "[1]", "[5]", "not among the 5"),
        ("graphsaint", "role.json", "[1]", "[3]", "two splits"),
        ("graphsaint", "class_map.json", "}", "", "Expecting"),
        ("snap", "reddit-G.json", '"source": 1', '"source": 4', "not among the 4"),
        ("snap", "reddit-G.json", '"source": 1', '"source": "zz"', "numbered links"),
        ("snap", "reddit-G.json", '"zz"', '"yy"', "the id 'yy'"),
        ("snap", "reddit-G.json", "}]}", "", "node-link"),
        ("snap", "reddit-id_map.json", ": 4", ": 3", "the same row"),
    ],
)
def test_a_bad_member_is_named(read, request, layout, name, old, new, message):
    file = request.getfixturevalue(layout) / name
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(path=file.parent)


def test_a_missing_member_is_named(read, graphsaint):
    (graphsaint / "feats.npy").unlink()
    with pytest.raises(UserError, match=r"lacks feats\.npy"):
        read(path=graphsaint)


@pytest.fixture
def serve_reddit(archive, monkeypatch, tmp_path):
    """Points dataset=reddit at a loopback server. Takes changes to what is expected there."""
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=archive.parent)
    )
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("BIGS2V_DOWNLOADS", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()

    def point(
        port=server.server_port, name="reddit.zip", sha256=digest, dataset="reddit", **changes
    ):
        local = Download(
            f"http://127.0.0.1:{port}/{name}", sha256, name if dataset != "reddit" else "reddit.zip"
        )
        monkeypatch.setitem(GRAPHS, dataset, replace(GRAPHS[dataset], download=local, **changes))

    point()
    yield point
    server.shutdown()
    server.server_close()


def test_the_download_is_cached_and_verified(serve_reddit, archive, build, read, tmp_path):
    check(build(name="reddit"), POSTS)
    archive.unlink()
    assert read(name="reddit").ids.to_pylist() == POSTS
    (tmp_path / "cache" / "reddit.zip").write_bytes(b"cut short")
    check(build(name="reddit"), POSTS)  # The store no longer needs the archive.
    with pytest.raises(UserError, match="fails its SHA-256 check; delete it"):
        read(name="reddit")


def test_a_failed_download_says_what_to_put_where(serve_reddit, read, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for change, cause in [
            ({"sha256": "0" * 64}, "SHA-256"),
            ({"name": "gone.zip"}, "HTTP 404"),
            ({"port": closed.getsockname()[1]}, "ConnectionError"),
        ]:
            serve_reddit(**change)
            with pytest.raises(UserError, match=f"{cause}.*cache/reddit.zip.*dataset.path"):
                read(name="reddit")
            assert not list((tmp_path / "cache").iterdir())


def test_a_download_without_a_known_checksum_must_have_its_counts(serve_reddit, archive, build):
    parts = csr_parts("adj", ADJACENCY) | csr_parts("attr", VALUES)
    np.savez(archive.with_name("pubmed.npz"), **parts, labels=CLASSES)
    serve_reddit(name="pubmed.npz", sha256=None, dataset="pubmed")
    with pytest.raises(UserError, match=r"has \(5, 3, 3\) nodes.*\(19717, 500, 3\)"):
        build(name="pubmed")
    serve_reddit(name="pubmed.npz", sha256=None, dataset="pubmed", counts=(5, 3, 3))
    check(build(name="pubmed"), splits=None)


def test_snaps_full_graph_is_reddit_full(build, snap):
    with pytest.raises(UserError, match="does not hold dataset=reddit_full"):
        build(name="reddit_full", path=snap)
    graph = json.loads((snap / "reddit-G.json").read_text())
    graph["links"].append({"source": 0, "target": 1})
    (snap / "reddit-G_full.json").write_text(json.dumps(graph))
    full, papers = (build(name=name, path=snap) for name in ("reddit_full", "reddit"))
    assert full.nonzeros == papers.nonzeros + 2

"""The Python interface gives the commands' results, from every kind of input."""

import gc
import logging
import os
import pickle
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from bigs2v import BigS2V, UserError
from tests.graphs import environment, random_graph, run_command, train_here, vectors_of

SMALL = {"dimensions": 8, "epochs": 1, "batch_size": 20, "precision": "fp32", "device": "cpu"}
GRAPH = random_graph(3, attributes="dense")
NODES = 40


def model(**more):
    return BigS2V(**SMALL | more)


def edge_frame(adjacency=GRAPH.adjacency):
    edges = sp.triu(adjacency).tocoo()
    return pd.DataFrame({"source": edges.row, "target": edges.col, "weight": edges.data})


def attribute_frame():
    return pd.DataFrame(GRAPH.attributes).add_prefix("size").rename_axis("id")


def as_data(adjacency=GRAPH.adjacency, attributes=GRAPH.attributes):
    edges = adjacency.tocoo()
    return Data(
        edge_index=torch.tensor(np.array(edges.coords)),
        edge_weight=torch.tensor(edges.data),
        x=torch.tensor(attributes),
        y=torch.arange(len(attributes)),
    )


def written(frame, name):
    frame.to_parquet(name)
    return Path(name)


INPUTS = {
    "sparse": lambda: (GRAPH.adjacency, GRAPH.attributes),
    "older sparse class": lambda: (sp.coo_matrix(GRAPH.adjacency), sp.csr_matrix(GRAPH.attributes)),
    "dense": lambda: (GRAPH.adjacency.toarray(), torch.tensor(GRAPH.attributes)),
    "whole file": lambda: (GRAPH.save("again.npz"),),
    "files": lambda: (written(edge_frame(), "e.parquet"), written(attribute_frame(), "a.parquet")),
    "pandas": lambda: (edge_frame(), attribute_frame()),
    "arrow": lambda: (pa.table(edge_frame()), pa.table(attribute_frame().reset_index())),
    "table and matrix": lambda: (edge_frame(), GRAPH.attributes),
    "file and table": lambda: (written(edge_frame(), "e.parquet"), attribute_frame()),
    "matrix and table": lambda: (GRAPH.adjacency, attribute_frame()),
    "networkx": lambda: (nx.from_scipy_sparse_array(GRAPH.adjacency), GRAPH.attributes),
    "pyg": lambda: (as_data(),),
}


@pytest.fixture(scope="module")
def by_command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    keys = (f"{key}={value}" for key, value in SMALL.items())
    graph = GRAPH.save(folder / "graph.npz")
    return train_here(f"dataset.path={graph}", f"run={folder}/run", f"stores={folder}", *keys)


@pytest.fixture(scope="module")
def fitted():
    return model().fit(GRAPH.adjacency, GRAPH.attributes)


@pytest.mark.parametrize("form", INPUTS)
def test_every_form_of_a_graph_gives_the_commands_vectors(form, by_command):
    estimator = model()
    vectors = estimator.fit_transform(*INPUTS[form]())
    assert estimator.ids_.tolist() == [str(row) for row in range(NODES)]
    np.testing.assert_allclose(vectors, vectors_of(by_command), atol=1e-4)


def test_rows_follow_a_networkx_graph_whatever_the_tables_order():
    graph = nx.Graph([("zoë", "007"), ("007", "7"), ("7", "zoë")])
    graph.add_node("alone")
    table = pd.DataFrame({"age": [1.0, 5, 2, 9]}, index=["extra", "7", "alone", "zoë"])
    estimator = model().fit(graph, table)
    assert estimator.ids_.tolist() == ["zoë", "007", "7", "alone", "extra"]
    estimator.save("saved")
    assert np.array_equal(BigS2V.load("saved").embeddings_, estimator.embeddings_)
    assert np.array_equal(estimator.transform(graph), estimator.embeddings_[:4])


def test_node_data_is_read_only_by_name():
    club = nx.karate_club_graph()
    bare = nx.Graph()
    bare.add_nodes_from(club)
    bare.add_edges_from(club.edges(data=True))
    unnamed, named = model().fit_transform(club), model().fit(club, ["club"])
    assert np.array_equal(unnamed, model().fit_transform(bare))
    club.add_node("new", club="Officer")
    new = named.transform(club, ["club"])[-1]
    assert club.nodes[int((named.embeddings_ @ new).argmax())]["club"] == "Officer"


def test_an_unweighted_pair_counts_once():
    single = nx.cycle_graph(9)
    repeated = nx.MultiDiGraph(single)
    repeated.add_edge(0, 1)
    assert np.array_equal(model().fit_transform(repeated), model().fit_transform(single))


def test_new_nodes_in_every_form_get_the_same_vectors(fitted):
    """They are copies of two trained nodes, and are linked to each other."""
    rows, attributes = GRAPH.adjacency[[5, 6]], GRAPH.attributes[[5, 6]]
    between = sp.csr_array([[0, 2.0], [2, 0]])
    whole = sp.block_array([[GRAPH.adjacency, rows.T], [rows, between]], format="csr")
    every = np.r_[GRAPH.attributes, attributes]
    found = fitted.transform(whole, every)
    assert np.array_equal(found[:NODES], fitted.embeddings_)
    edges = edge_frame(whole).query("target >= 40")
    table = pd.DataFrame(attributes, index=[40, 41])
    by_table, ids = fitted.transform(edges, table, return_ids=True)
    assert ids.tolist() == ["40", "41"]
    for same in (
        by_table,
        fitted.transform(whole[NODES:], attributes),
        fitted.transform(as_data(whole, every))[NODES:],
        fitted.transform(nx.from_scipy_sparse_array(whole), every)[NODES:],
    ):
        np.testing.assert_allclose(same, found[NODES:], atol=1e-5)
    for alone in (fitted.transform(rows), fitted.transform(attributes=attributes)):
        assert alone.shape == (2, 8) and np.isfinite(alone).all()


def test_a_node_of_which_nothing_is_known_is_nan(fitted):
    with pytest.warns(UserWarning, match="1 of 2 nodes have no known attribute"):
        found = fitted.transform(attributes=GRAPH.attributes[[1, 2]])
    assert np.isnan(found).all(1).tolist() == [True, False]


def test_most_similar_is_by_cosine(fitted):
    cosines = fitted.embeddings_ @ fitted.embeddings_[5]
    ids, found = zip(*fitted.most_similar(5, k=3), strict=True)
    assert list(ids) == [str(row) for row in np.argsort(-cosines)[1:4]]
    np.testing.assert_allclose(found, np.sort(cosines)[::-1][1:4], atol=1e-5)


def test_two_kinds_of_node():
    ratings = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 2, 3, 3]})
    shop = model(settings={"dataset.node_types": ["user", "item"]}).fit(ratings)
    assert shop.types_.tolist() == ["user"] * 3 + ["item"] * 3
    ((unseen, _),) = shop.most_similar(1, type="user", among="item", exclude_edges=True)
    assert unseen == "3"
    assert {"item:1", "user:2"} < dict(shop.most_similar(1, type="user")).keys()
    _, ids = shop.transform(pd.DataFrame({"user": [9], "item": [1]}), return_ids=True)
    assert ids.tolist() == ["user:9"]


def test_a_saved_model_outlives_its_temporary_folder_and_serves_the_commands():
    estimator = model(topology=[12], recipe="paper").fit(GRAPH.adjacency, GRAPH.attributes)
    new = estimator.transform(GRAPH.adjacency[[5]])
    similar, scratch = estimator.most_similar(5, exclude_edges=True), estimator._folder
    estimator.save("saved")
    with pytest.raises(TypeError, match="save"):
        pickle.dumps(estimator)
    del estimator
    gc.collect()
    assert not scratch.exists()
    loaded = BigS2V.load(Path("saved").rename("moved"))
    assert np.array_equal(loaded.transform(GRAPH.adjacency[[5]]), new)
    assert loaded.most_similar(5, exclude_edges=True) == similar
    shown = run_command("run=moved", "id=5", "exclude_edges=true", module="bigs2v.similar").stdout
    assert shown.splitlines()[2].split()[1] == similar[0][0]
    again = clone(loaded).set_params(run=None, stores=None)
    assert np.array_equal(
        again.fit_transform(GRAPH.adjacency, GRAPH.attributes), loaded.embeddings_
    )


def test_a_loaded_model_can_be_updated(fitted):
    fitted.save("nightly")
    grown = sp.block_diag([GRAPH.adjacency, [[0, 1], [1, 0]]]), GRAPH.attributes[[*range(40), 2, 3]]
    with pytest.raises(UserError, match="the graph or the way to read it differs"):
        BigS2V.load("nightly").fit(*grown)
    updated = BigS2V.load("nightly").set_params(on_change="update").fit_transform(*grown)
    assert (updated[:NODES] * fitted.embeddings_).sum(1).mean() > 0.95


def test_saving_replaces_only_a_run_and_only_when_asked(fitted):
    fitted.save("saved")
    with pytest.raises(UserError, match="overwrite=True"):
        fitted.save("saved")
    fitted.save("saved", overwrite=True)
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    with pytest.raises(UserError, match="not a run folder"):
        fitted.save("mine", overwrite=True)
    assert sorted(map(str, Path().iterdir())) == ["mine", "saved"]
    assert Path("mine/notes.txt").read_text() == "keep"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: model(epochs=-1).fit(GRAPH.adjacency), "epochs must be 0 or more"),
        (lambda _: model(settings={"epoch": 1}).fit(GRAPH.adjacency), "did you mean epochs"),
        (lambda _: model().fit(GRAPH.adjacency[:5]), "must be square"),
        (lambda _: model().fit(GRAPH.adjacency, np.arange(NODES)), "one row a node"),
        (lambda _: model().fit(GRAPH.adjacency, GRAPH.attributes[:5]), "5 rows"),
        (lambda _: model().fit(nx.Graph([(7, "7")])), "an id of its own"),
        (lambda _: model().fit(nx.path_graph(3), ["age"]), "has the attribute 'age'"),
        (lambda _: model().fit(nx.Graph([(1, 2, {"weight": "far"})])), "edges are not valid"),
        (lambda _: model().fit("absent.csv"), "absent.csv does not exist"),
        (lambda _: model().fit(42), "is not a table"),
        (lambda fitted: fitted.transform(GRAPH.adjacency[:5, :5]), "40 trained nodes"),
        (lambda fitted: fitted.transform(attributes=np.ones((2, 3))), "trained on 13 attributes"),
        (lambda fitted: fitted.transform(edge_frame(), GRAPH.attributes), "need ids"),
        (lambda fitted: fitted.transform(), "edges, attributes or both"),
        (lambda fitted: fitted.most_similar("nobody"), "no node with the id 'nobody'"),
        (lambda _: BigS2V.load("absent"), "not a run folder"),
    ],
)
def test_bad_input_is_named(call, message, fitted):
    with pytest.raises(UserError, match=message):
        call(fitted)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        BigS2V().transform(GRAPH.adjacency)


def global_state():
    logger = logging.getLogger("bigs2v")
    return (
        dict(os.environ),
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
        torch.is_grad_enabled(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        signal.getsignal(signal.SIGINT),
        (list(logger.handlers), logger.level, logger.propagate),
        list(Path().iterdir()),
    )


def test_global_state_is_left_alone(capsys, fitted):
    before = global_state()
    with torch.no_grad():
        estimator = model(threads=3, verbose=True).fit(GRAPH.adjacency, GRAPH.attributes)
    estimator.transform(GRAPH.adjacency[[5]])
    assert global_state() == before
    assert "loss ratios" in capsys.readouterr().err
    with ThreadPoolExecutor() as pool:
        beside = pool.submit(model().fit_transform, GRAPH.adjacency, GRAPH.attributes).result()
    assert np.array_equal(beside, fitted.embeddings_)


def test_importing_the_package_imports_no_library():
    code = "import bigs2v, sys; print(*{'numpy', 'torch', 'sklearn'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], env=environment()).strip()

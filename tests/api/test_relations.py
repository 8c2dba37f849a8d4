"""Real NetworkX and PyG objects, triples and tables keep kinds, relations and direction."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

from bigs2v import UserError
from bigs2v.api.graphs import store_for
from bigs2v.store.reader import Store
from bigs2v.tables.options import DatasetOptions
from tests.api.test_estimator import model
from tests.readers.listing import stored_arrows

TRIPLES = [(0, "likes", 1), (1, "likes", 0), (0, "pays", 1), (2, "pays", 1), (3, "likes", 2)]
TYPED = {f"{a} {name} {b}": 1 for a, name, b in TRIPLES}
PAIRS = sorted({(a, b) for a, _, b in TRIPLES})
AGES = pd.DataFrame({"id": range(4), "age": [20, 30, 50, 40]})


def stored(graph, attributes=None, **keys):
    options = DatasetOptions(name="files", **keys)
    return Store(store_for(graph, attributes, None, options, Path("stores"), None, None)[0])


def multigraph():
    return nx.MultiDiGraph([(a, b, name, {"type": name}) for a, name, b in TRIPLES])


@pytest.mark.parametrize("attributes", [None, AGES, np.eye(4)], ids=["none", "table", "matrix"])
@pytest.mark.parametrize(
    "graph",
    [
        PAIRS,
        nx.DiGraph(PAIRS),
        multigraph(),
        sp.coo_array((np.ones(4), np.array(PAIRS).T), (4, 4)),
        Data(edge_index=torch.tensor(PAIRS).T, num_nodes=4),
    ],
)
def test_direction_is_kept_only_when_asked(graph, attributes):
    found = stored(graph, attributes, directed=True)
    assert stored_arrows(found) == {f"{a} edges {b}": 1 for a, b in PAIRS}
    plain = stored(graph, attributes)
    assert not plain.relations and "dataset.directed=true" in "".join(plain.summary)
    assert (plain.structure_rows(0, 4) != found.structure_rows(0, 4)).nnz == 0


@pytest.mark.parametrize("attributes", [None, AGES], ids=["none", "table"])
@pytest.mark.parametrize(
    ("graph", "column"),
    [
        (TRIPLES, "2"),
        ([(a, b, name) for a, name, b in TRIPLES], "3"),
        (np.array(TRIPLES), "relation"),
        (pd.DataFrame(TRIPLES, columns=["head", "relation", "tail"]), "relation"),
        (multigraph(), "type"),
        (multigraph(), "key"),
    ],
)
def test_relations(graph, column, attributes):
    assert stored_arrows(stored(graph, attributes, directed=True, relation_column=column)) == TYPED


def test_the_edge_types_of_a_data_object():
    ends = torch.tensor([(a, b) for a, _, b in TRIPLES]).T
    data = Data(edge_index=ends, edge_type=torch.tensor([0, 0, 1, 1, 0]), num_nodes=4)
    found = stored_arrows(stored(data, directed=True, relation_column="edge_type"))
    assert set(found) == {key.replace("likes", "0").replace("pays", "1") for key in TYPED}


def hetero(users=3):
    data = HeteroData()
    data["user"].x = torch.tensor([[1.0, 2], [3, 4], [5, 7], [2, 9]])[:users]
    data["item"].x, data["item"].y = torch.tensor([[10.0], [30]]), torch.tensor([0, 1])
    data["brand"].num_nodes = 1
    data["user", "bought", "item"].edge_index = torch.tensor([[0, 1, users - 1], [0, 0, 1]])
    data["user", "bought", "item"].edge_weight = torch.tensor([10.0, 20, 40])
    data["user", "to", "user"].edge_index = torch.tensor([[2, 2, 2], [0, 0, 1]])
    data["item", "to", "brand"].edge_index = torch.tensor([[1], [0]])
    return data


def test_hetero_data():
    store = stored(hetero(), directed=True)
    assert stored_arrows(store) == {
        "user:0 bought item:0": 0.5,
        "user:1 bought item:0": 1,
        "user:2 bought item:1": 2,
        "user:2 user__to__user user:0": 1,
        "user:2 user__to__user user:1": 1,
        "item:1 item__to__brand brand:0": 1,
    }
    assert store.attribute_names() == ["user.0", "user.1", "item.0"]
    rows = sp.csr_array(store.attribute_rows(0, 6)).toarray()[np.argsort(store.positions())]
    assert rows.tolist() == [[1, 2, 0], [3, 4, 0], [5, 7, 0], [0, 0, 10], [0, 0, 30], [0, 0, 0]]
    assert stored_arrows(stored(ToUndirected()(hetero()))) == stored_arrows(stored(hetero()))


def test_hetero_data_trains_and_brings_new_nodes():
    fitted = model().fit(hetero())
    assert fitted.types_.tolist() == ["user"] * 3 + ["item"] * 2 + ["brand"]
    vectors, ids = fitted.transform(hetero(users=4), return_ids=True)
    assert ids[3] == "user:3" and np.array_equal(np.delete(vectors, 3, 0), fitted.embeddings_)
    edges = {"bought": pd.DataFrame({"source": [3], "target": [1], "weight": [40]})}
    users = {"user": pd.DataFrame({"id": [3], "0": [2.0], "1": [9.0]})}
    np.testing.assert_allclose(fitted.transform(edges, users)[0], vectors[3], atol=1e-5)


def test_a_dict_of_tables_is_what_the_yaml_is():
    items = pd.DataFrame({"id": ["a", "b"], "price": [1.0, 2], "brand": ["x", "y"]})
    orders = pd.DataFrame({"user": [0, 1, 2, 3], "item": list("abab")})
    made_by = {"source_column": "id", "target_column": "brand"}
    graph = {
        "nodes": {"user": {"attributes": AGES}, "item": {"attributes": [items]}},
        "relations": {
            "bought": {"edges": orders, "source": "user", "target": "item"},
            "made_by": {"edges": items, "source": "item", "target": "brand", **made_by},
        },
    }
    store = stored(graph)
    assert store.attribute_names() == ["user.age", "item.price"]
    assert [own.edges for own in store.relations] == [4, 2]
    new = {"item": pd.DataFrame({"id": ["c"], "price": [3.0], "brand": ["x"]})}
    assert model().fit(graph).transform(None, new, return_ids=True)[1].tolist() == ["item:c"]


def test_new_nodes_of_a_multigraph():
    keys = {"dataset.directed": True, "dataset.relation_column": "type"}
    fitted, grown = model(settings=keys).fit(multigraph()), multigraph()
    grown.add_edge(4, 1, type="pays")
    np.testing.assert_allclose(fitted.transform(grown)[4], fitted.transform([(4, "pays", 1)])[0])
    grown.add_edge(4, 1, type="owes")
    with pytest.raises(UserError, match="the run has no relation 'owes'; it has likes, pays"):
        fitted.transform(grown)


@pytest.mark.parametrize(
    ("graph", "keys", "message"),
    [
        (nx.path_graph(3), {"directed": True}, "needs a DiGraph"),
        (nx.DiGraph(PAIRS), {"relation_column": "type"}, r"edge \(0, 1\) has no 'type'"),
        ([("a", "likes", "b")], {}, "set dataset.relation_column to 2"),
        (PAIRS, {"relation_column": "2"}, "must be .head, relation, tail"),
        (sp.eye_array(3), {"relation_column": "2"}, "a matrix has one relation"),
    ],
)
def test_what_has_no_direction_or_relations_is_refused(graph, keys, message):
    with pytest.raises(UserError, match=message):
        stored(graph, **keys)

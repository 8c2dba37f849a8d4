"""Kinds, relations and direction in files: the graph that they give, and what users get wrong."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import yaml

from bigs2v.readers.new_edges import named_files
from bigs2v.readers.new_nodes import KnownColumns, read_new_nodes
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.store.structure import term_rows_of
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions
from tests.readers.listing import arrows, stored_arrows, write

FILES = {
    "users.csv": "id,age\nu1,20\nu2,30\nu3,40\n",
    "items.csv": "id,weight,brand\ni1,5,acme\ni2,7,\ni3,9,zed\n",
    "prices.csv": "id,price\ni3,30\ni1,10\ni4,50\n",
    "departments.csv": "id,label\ni1,toys\ni2,food\n",
    "orders.csv": "buyer,ware,count\nu1,i1,10\nu1,i1,10\nu2,i2,40\nu3,i3,80\n",
    "follows.csv": "source,target\nu1,u2\nu1,u2\nu2,u1\nu3,u1\n",
}
SHOP = """
nodes:
  user: {attributes: users.csv}
  item: {attributes: [items.csv, prices.csv], labels: departments.csv}
relations:
  bought: {edges: orders.csv, source: user, target: item, weight_column: count}
  follows: {edges: follows.csv, source: user, target: user, directed: true}
  made_by: {edges: items.csv, source: item, target: brand, source_column: id, target_column: brand}
"""


def shop(old="", new="", **files):
    for name, text in (FILES | {f"{name}.csv": text for name, text in files.items()}).items():
        write(name, text)
    assert old in SHOP
    return DatasetOptions(name="files", **yaml.safe_load(SHOP.replace(old, new, 1)))


def built(options, earlier=None):
    return Store(ensure_store(options, Path("stores"), earlier))


def attributes_by_node(names, matrix, columns):
    rows = sp.csr_array(matrix).toarray().tolist()
    return {
        name: {column: value for column, value in zip(columns, row, strict=True) if value}
        for name, row in zip(names.to_pylist(), rows, strict=True)
    }


@pytest.mark.usefixtures("small_pieces")
def test_a_shop():
    store = built(shop())
    assert stored_arrows(store) == {
        "user:u1 bought item:i1": 0.5,
        "user:u2 bought item:i2": 1,
        "user:u3 bought item:i3": 2,
        "user:u1 follows user:u2": 1,
        "user:u2 follows user:u1": 1,
        "user:u3 follows user:u1": 1,
        "item:i1 made_by brand:acme": 1,
        "item:i3 made_by brand:zed": 1,
    }
    assert store.node_types()[1] == ["user", "item", "brand"]
    assert [own.weight_unit for own in store.relations] == [40, None, None]
    names, rows = node_names(store.node_table()), store.attribute_rows(0, store.nodes)
    found = attributes_by_node(names, rows, store.attribute_names())
    assert found["item:i1"] == {"item.weight": 5, "item.price": 10}
    assert found["item:i2"] == {"item.weight": 7, "item.price": 30}
    assert found["item:i4"] == {"item.weight": 7, "item.price": 50}
    assert (found["user:u2"], found["brand:zed"]) == ({"user.age": 30}, {})
    matrix, classes = store.labels()
    assert attributes_by_node(names, matrix, classes)["item:i2"] == {"food": 1}


@pytest.mark.parametrize("gap", ["", "NULL", "\\N"])
def test_a_column_of_links_may_have_gaps_and_words_above_it(gap):
    items = f"id,size,brand\ni1,n/a,acme\ni2,7,{gap}\ni3,9,{gap}\n"
    found = [key for key in stored_arrows(built(shop(items=items))) if "made_by" in key]
    assert found == ["item:i1 made_by brand:acme"]


def test_a_parquet_column_of_links_may_have_nulls():
    options = shop(
        prices="id,price\n1,3\n", orders="a,b,count\nu1,1,1\n", departments="id,label\n1,x\n"
    )
    pd.DataFrame({"id": [1, 2], "brand": pd.array([None, 7], "Int64")}).to_parquet("i.parquet")
    paths = dict.fromkeys(("nodes.item.attributes.1", "relations.made_by.edges"), "i.parquet")
    found = [key for key in stored_arrows(built(options.with_paths(paths))) if "made_by" in key]
    assert found == ["item:2 made_by brand:7"]


def test_one_relation_is_the_graph_of_the_plain_keys():
    shop()
    plain = {"edges": "orders.csv", "attributes": "users.csv", "second_attributes": "prices.csv"}
    named = {
        "nodes": {"item": {"attributes": "prices.csv"}, "user": {"attributes": "users.csv"}},
        "relations": {"r": {"edges": "orders.csv", "source": "user", "target": "item"}},
    }
    first = built(DatasetOptions(name="files", node_types=["user", "item"], **plain))
    assert built(DatasetOptions(name="files", **named)).contents == first.contents


def test_moved_files_find_their_store_and_other_keys_do_not():
    path = built(options := shop()).path
    Path("users.csv").rename("people.csv")
    assert built(options.with_paths({"nodes.user.attributes": "people.csv"})).path == path
    assert built(shop("directed: true", "directed: false")).path != path


@pytest.mark.parametrize(
    ("old", "new", "files", "message"),
    [
        ("weight_column", "weigth_column", {}, "bought.weigth_column: did you mean weight_column"),
        ("{attributes: users", "{atributes: users", {}, "user.atributes: did you mean attributes"),
        (
            "directed: true",
            "directed: maybe",
            {},
            "bad value in dataset.relations.follows.directed",
        ),
        ("target: item", "target: items", {}, "kind items of orders.csv meant to be item"),
        ("source: user, ", "", {}, "relations.bought needs source"),
        ("edges: orders.csv, ", "", {}, "relations.bought needs edges"),
        ("nodes:", "nodes:\n  shop: {}", {}, "no relation has the kind shop"),
        ("made_by:", "made.by:", {}, "'made.by' is no name"),
        ("orders.csv", "absent.csv", {}, "dataset.relations.bought.edges: .*absent.csv does not"),
        ("count}", "n}", {}, "dataset.relations.bought.weight_column: orders.csv has no columns"),
        ("users.csv}", "users.csv, ignore_columns: [x]}", {}, "nodes.user.ignore_columns: no"),
        ("users.csv}", "users.csv, id_column: di}", {}, "nodes.user.id_column: no attribute"),
        ("", "", {"items": "id,weight,brand\ni1,5,a\ni2,7,b\nTotal,12,\n"}, "a row of sums"),
        ("", "", {"items": "id,weight,brand\n1,5,3.0\n2,7,\n"}, "brand has ids like 3.0"),
        ("source: user, target: item", "source: item, target: user", {}, "orders.csv.*swap"),
        ("", "", {"follows": "source,target\nu1,u2\nu2,i3\n"}, "follows.csv: 'i3' stands where"),
        ("", "", {"prices": "id,weight\ni1,1\ni2,2\n"}, "tables of the kind item .* 'weight'"),
    ],
)
def test_a_mistake_is_named(old, new, files, message):
    with pytest.raises(UserError, match=message):
        built(shop(old, new, **files))


TRIPLES = [
    ("/m/01", "/film/by", "/m/0x"),
    ("/m/0x", "/born/in", "/m/02"),
    ("/m/03", "/film/by", "/m/0x"),
]
WORDNET = [("00260881", "_hypernym", "00260622"), ("01332730", "_also_see", "00260881")]
NUMBERED = [("5", "0", "6"), ("6", "1", "7"), ("7", "0", "5")]


@pytest.mark.parametrize("triples", [TRIPLES, WORDNET, NUMBERED])
@pytest.mark.parametrize(
    ("header", "order", "column"),
    [
        ("", (0, 1, 2), "2"),
        ("", (0, 2, 1), "3"),
        ("head\trelation\ttail\n", (0, 1, 2), "relation"),
        ("tail\thead\trelation\n", (2, 0, 1), "relation"),
        ("subject\tpredicate\tobject\n", (0, 1, 2), "predicate"),
        (":START_ID\t:END_ID\t:TYPE\n", (0, 2, 1), ":TYPE"),
    ],
)
def test_triples(build, triples, header, order, column):
    text = header + "".join("\t".join(row[at] for at in order) + "\n" for row in triples)
    store = build(edges=text, relation_column=column, directed=True)
    assert stored_arrows(store) == dict.fromkeys(map(" ".join, triples), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,type\na,b,x\nb,c,\n", "line 3: the empty cell in column type names no"),
        (
            "source,target,type\n" + "".join(f"a,b,t{row}\n" for row in range(1500)),
            "1,500 different values in 1,500 rows",
        ),
    ],
    ids=["empty", "many"],
)
def test_a_column_that_names_no_relations(build, text, message):
    with pytest.raises(UserError, match=message):
        build(edges=text, relation_column="type")


@pytest.mark.parametrize("form", ["npy", "npz", "graphml", "gml", "gexf"])
@pytest.mark.parametrize("key", ["edges", "path"])
def test_matrices_and_graph_files_keep_direction_when_asked(form, key):
    graph = nx.DiGraph([(0, 1), (1, 0), (2, 0), (2, 3)])
    if form == "npy":
        np.save("g.npy", nx.to_numpy_array(graph))
    elif form == "npz":
        sp.save_npz("g.npz", nx.to_scipy_sparse_array(graph))
    else:
        getattr(nx, f"write_{form}")(graph, f"g.{form}")
    keys = {"name": "files", "edges" if form == "npy" else key: f"g.{form}"}
    wanted = {f"{a} edges {b}": 1 for a, b in graph.edges}
    assert stored_arrows(built(DatasetOptions(**keys, directed=True))) == wanted
    plain = built(DatasetOptions(**keys))
    assert not plain.relations and "".join(plain.summary).count("dataset.directed=true") == 1


def test_an_undirected_graph_file_has_no_direction_to_keep():
    nx.write_graphml(nx.path_graph(3), "g.graphml")
    with pytest.raises(UserError, match=r"g\.graphml says that its edges have no direction"):
        built(DatasetOptions(name="files", path="g.graphml", directed=True))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("1 2\n2 10\n9 10\n", []),
        ("1 2\n2 1\n2 3\n3 2\n", []),
        ("1 2\n2 1\n2 3\n", ["directed=true"]),
        ("1 2\n3 2\n3 4\n", ["directed=true"]),
        ("follower,followee\n1,2\n2,3\n", ["directed=true"]),
        ("source,target,type\n1,2,a\n2,3,b\n", ["relation_column=type"]),
        ("source,target,type\n1,2,Undirected\n2,3,Undirected\n", []),
        ("source,target,type\n1,2,Directed\n2,3,Directed\n", ["directed=true"]),
        ("source,target,type\n" + "1,2,a\n" * 2000 + "2,3,b\n", ["relation_column=type"]),
        ("head,relation,tail\n1,a,2\n2,b,3\n", ["directed=true", "relation_column=relation"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_summary_names_the_keys_that_keep_more(build, text, keys):
    words = " ".join(build(edges=text).summary).split()
    assert sorted(word[8:] for word in words if word.startswith("dataset.")) == keys


def new(options, edges=None, attributes=None, **files):
    store = built(options)
    for name, text in files.items():
        write(f"{name}.csv", text)
    names = node_names(store.node_table()).to_pylist()

    def find(asked):
        return np.array([names.index(own) if own in names else -1 for own in asked.to_pylist()])

    known = KnownColumns(store.known_columns())
    graph = read_new_nodes(options, edges, attributes, known, find_trained=find)
    assert graph.relations == store.relations
    nodes = node_names(table_of_nodes(graph.ids, graph.types))
    found = attributes_by_node(nodes, graph.attribute_matrix(), known.names)
    return arrows(term_rows_of(graph), graph.relations, nodes), found


NEW = {"user:u9 bought item:i1": 0.5, "user:u1 follows user:u9": 1}


def test_new_edges_in_a_file_for_each_relation():
    files = {"o": "buyer,ware,count\nu9,i1,20\n", "f": "source,target,weight\nu1,u9,7\n"}
    assert new(shop(), "follows:f.csv,bought:o.csv", **files)[0] == NEW
    assert new(shop(), {"bought": "o.csv", "follows": Path("f.csv")})[0] == NEW
    plain = new(shop(), "bought:o.csv", o="source,target\nu9,i1\n")[0]
    assert plain == {"user:u9 bought item:i1": 1}


def test_a_relations_file_may_be_a_url():
    given = "bought:s3://bucket/a.csv,follows:b.csv"
    assert named_files(given) == [("bought", "s3://bucket/a.csv"), ("follows", "b.csv")]
    assert named_files("s3://bucket/a.csv") == [(None, "s3://bucket/a.csv")]


def test_new_edges_in_one_file():
    text = "source,target,relation,weight\nu9,i1,bought,20\nu1,u9,follows,7\n"
    assert new(shop(), "e.csv", e=text)[0] == NEW


def test_new_edges_of_a_relation_column(options):
    trained = options(edges="a\tx\tb\nb\ty\tc\na\tz\tc\n", relation_column="2", directed=True)
    assert new(trained, "e.csv", e="d\tz\ta\nb\ty\td\n")[0] == {"d z a": 1, "b y d": 1}
    assert new(trained, "y:e.csv", e="source,target\nd,a\n")[0] == {"d y a": 1}
    assert new(trained, "e.csv", e="source,target,relation\nd,a,x\n")[0] == {"d x a": 1}
    with pytest.raises(UserError, match=r"e\.csv: the run has no relation 'w'; it has x, y, z"):
        new(trained, "e.csv", e="d\tw\ta\n")


def test_new_attributes_come_in_any_of_their_kinds_tables_and_bring_their_edges():
    assert new(shop(), None, "item:i.csv", i="id,weight,brand\ni9,2,\n")[0] == {}
    files = {"u": "id,age\nu9,50\n", "i": "id,weight,brand\ni9,2,zed\n", "p": "id,price\ni9,3\n"}
    wanted = {"user:u9": {"user.age": 50}, "item:i9": {"item.weight": 2, "item.price": 3}}
    both = "id,price,brand,weight\ni9,3,zed,2\n"
    for given in ("item:p.csv,user:u.csv,item:i.csv", "[user:u.csv,item:both.csv]"):
        edges, found = new(shop(), None, given, **files, both=both)
        assert (edges, found) == ({"item:i9 made_by brand:zed": 1}, wanted | {"brand:zed": {}})


@pytest.mark.parametrize(
    ("edges", "attributes", "text", "message"),
    [
        ("n.csv", None, "source,target\nu9,i1\n", "n.csv: the run has 3 relations; name each"),
        ("sold:n.csv", None, "source,target\nu9,i1\n", "n.csv: the run has no relation 'sold'"),
        ("bought:n.csv", None, "buyer,ware,count\ni1,u1,1\n", "n.csv: its sources look like item"),
        ("follows:n.csv", None, "source,target\nu9,i1\n", "n.csv: 'i1' stands where the kind user"),
        (
            "made_by:n.csv",
            None,
            "source,target\ni1,u1\n",
            "n.csv: 'u1' stands where the kind brand",
        ),
        (None, "n.csv", "id,age\nu9,1\n", "n.csv: name each table's kind"),
        (None, "usr:n.csv", "id,age\nu9,1\n", "n.csv: the run has no kind of node 'usr'"),
        (None, "item:n.csv", "id,age\nu9,1\n", "n.csv lacks 1 of the trained attribute columns"),
        (None, "brand:n.csv", "id,age\nzed,1\n", "n.csv cannot be used"),
    ],
)
def test_a_mistake_in_new_nodes_is_named(edges, attributes, text, message):
    with pytest.raises(UserError, match=message):
        new(shop(), edges, attributes, n=text)


def test_an_update_keeps_the_order_of_kinds_and_relations():
    earlier = built(shop()).known_columns()
    ahead = "relations:\n  at: {edges: at.csv, source: city, target: item}"
    grown = shop("relations:", ahead, at="source,target\nRome,i1\n")
    fresh, updated = built(grown), built(grown, earlier)
    assert fresh.node_types()[1] == ["city", "item", "user", "brand"]
    assert updated.node_types()[1] == ["user", "item", "brand", "city"]
    assert [own.name for own in updated.relations] == ["bought", "follows", "made_by", "at"]
    assert stored_arrows(updated) == stored_arrows(fresh)
    assert built(grown, earlier).path == updated.path != built(grown).path
    with pytest.raises(UserError, match="follows is directed, user to user, and this one is undi"):
        built(shop("directed: true", "directed: false"), earlier)


def test_an_update_keeps_a_relation_that_has_no_edges_left(options):
    earlier = built(options(edges="1 x 2\n2 y 3\n", relation_column="2")).known_columns()
    updated = built(options(edges="1 a 2\n2 y 3\n", relation_column="2"), earlier)
    assert [(own.name, own.edges) for own in updated.relations] == [("x", 0), ("y", 1), ("a", 1)]
    with pytest.raises(UserError, match="has none of the run's relations"):
        built(options(edges="1 2\n2 3\n"), earlier)

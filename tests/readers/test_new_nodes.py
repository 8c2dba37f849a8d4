"""More rows for a graph that was read before."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v.readers.new_nodes import KnownColumns, read_new_nodes
from bigs2v.store.structure import adjacency_of
from bigs2v.support.errors import UserError
from tests.store.oracle import by_name

EDGES = "source,target\nann,bob\nbob,cy\n"
NODES = (
    "id,age,zip,bio,label\nann,30,01067,tea and cake for me,x\nbob,40,10115,cake all day long,y\n"
)


@pytest.fixture
def add(build, options):
    """Builds a store from `old`, and reads new files for it."""

    def written(name, contents):
        if not isinstance(contents, str):
            return contents
        file = Path(f"{name}.json" if contents.startswith("{") else f"{name}.csv")
        file.write_text(contents)
        return str(file)

    def run(old, edges=None, attributes=None, second=None):
        known = json.loads(json.dumps(build(**old).known_columns()))
        files = written("e", edges), written("a", attributes)
        graph = read_new_nodes(options(**old), *files, KnownColumns(known), written("s", second))
        assert graph.attribute_names == known["attribute_names"]
        return graph, by_name(graph.ids, graph.attribute_names, graph.attribute_matrix())

    return run


@pytest.mark.parametrize(
    "attributes",
    [
        "id,age,zip,bio,label\ndi,20,10115,Cake pie,\n",
        "di,20,10115,Cake pie,\n",
        "bio,zip,id,extra,age\nCake pie,10115,di,5,20\n",
        pd.DataFrame({"id": ["di"], "age": [20], "zip": [10115], "bio": ["Cake pie"]}),
    ],
)
def test_columns_keep_their_types_and_order(add, attributes):
    graph, values = add({"edges": EDGES, "attributes": NODES}, attributes=attributes)
    assert values == {"di": {"age": 20, "zip=10115": 1, "bio:cake": 1}}
    assert graph.notes[-1] == "attributes left out (new since training): 1, bio:pie"
    assert adjacency_of(graph).nnz == 0


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("edges", ["di,ann", "source,target\ndi,ann\nann,di\ndi,di\n"])
def test_edges_alone(add, edges, header):
    graph, values = add({"edges": EDGES, "attributes": NODES, "edges_header": header}, edges)
    assert values == {"ann": {}, "di": {}}
    assert adjacency_of(graph).toarray().tolist() == [[0, 1], [1, 0]]


def test_weights_keep_their_column_and_unit(add):
    graph, _ = add({"edges": "p,q,calls\n1,2,10\n", "weight_column": "calls"}, "3,1,2.5\n")
    assert adjacency_of(graph).toarray().tolist() == [[0, 2.5], [2.5, 0]]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('{"0": [0, 2], "1": [1]}', '{"9": [2, 1]}', {"1": 1, "2": 1}),
        ("node,tag\n0,x\n0,y\n", "9,y\n", {"y": 1}),
        ("node,tag\n0,x\n0,y\n", '{"9": ["y"]}', {"y": 1}),
        ("0,1.5,2,3\n1,4,5,6\n", "9,7,0,8\n", {"0": 7, "2": 8}),
        (np.eye(3), "9,7,0,8\n", {"0": 7, "2": 8}),
        (np.eye(3), "id,f1,f2,f3\n9,7,0,8\n", {"0": 7, "2": 8}),
        (np.eye(3), '{"9": [0.5, 0, 8]}', {"0": 0.5, "2": 8}),
        (np.eye(3), "node,attribute,value\n9,2,8\n", {"2": 8}),
    ],
)
def test_other_layouts(add, tmp_path, old, new, expected):
    if isinstance(old, np.ndarray):
        np.save(tmp_path / "z.npy", old)
        old = tmp_path / "z.npy"
    assert add({"edges": "0,1\n", "attributes": old}, "9,0\n", new)[1] == {"9": expected, "0": {}}


def test_two_kinds(add):
    old = {"edges": "user,item\n1,1\n", "node_types": ["user", "item"]}
    old |= {"attributes": "id,p\n1,2\n", "second_attributes": "id,p\n1,3\n"}
    graph, _ = add(old, "1,1\n1,7\n", second="id,p\n7,5\n")
    assert (graph.ids.to_pylist(), graph.types.codes.tolist()) == (["1", "7", "1"], [0, 1, 1])
    assert graph.attribute_matrix().toarray().tolist() == [[0, 0], [0, 5], [0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (NODES, "id,age,bio\ndi,20,x\n", "lacks 1 .*: zip"),
        (NODES, "7,20,10115\n", "3 columns, and the training table had 5"),
        (NODES, "id,age,zip,bio\ndi,old,1,x\n", "line 2: 'old' in column age"),
        (None, "id,age\ndi,20\n", "trained without attributes"),
        (NODES, None, "need edges, attributes or both"),
    ],
)
def test_files_that_do_not_fit_are_refused(add, old, new, message):
    with pytest.raises(UserError, match=message):
        add({"edges": EDGES} | ({"attributes": old} if old else {}), attributes=new)

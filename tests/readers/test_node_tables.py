"""Attributes and labels, joined to an edge list."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v.support.errors import UserError
from tests.store.oracle import normalised, unshuffled

EDGES = "source,target\na,b\nb,c\n"


def values(graph):
    return graph.attribute_matrix().toarray().tolist()


def classes(graph):
    nodes, codes = graph.labels.matrix.nonzero()
    pairs = zip(nodes, codes, strict=True)
    return sorted((graph.ids[node].as_py(), graph.labels.classes[code]) for node, code in pairs)


def test_attributes_join_by_id_and_set_the_order(build):
    store = build(
        edges=EDGES,
        attributes="id,tall,wide\nc,1,2\nalone,3,4\na,5,6\nc,1,2\n",
        labels="id,label\na,red\nb,\nc,red\nc,blue\nstranger,green\n",
    )
    found = unshuffled(store)
    assert found["ids"] == ["c", "alone", "a", "b"]
    assert found["attributes"].tolist() == [[1, 2], [3, 4], [5, 6], [0, 0]]
    assert found["labels"] == [["blue", "red"], [], ["red"], []]
    np.testing.assert_allclose(found["structure"], normalised(4, [(2, 3), (3, 0)]), rtol=1e-6)
    assert store.attribute_names() == ["tall", "wide"]
    assert "attributes: 2, dense (1 nodes have none)" in store.summary


def test_a_node_without_a_row_has_no_sparse_attributes(build):
    found = unshuffled(build(edges=EDGES, attributes="id,p,q,r\nb,0,7,0\n"))
    assert (found["layout"], found["attributes"].sum(axis=1).tolist()) == ("sparse", [7, 0, 0])


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ("b,1,-0.5\na,0,2\n", {}),
        ("b 1 -0.5\na 0 2\n", {}),
        (",0,1\nb,1,-0.5\na,0,2\n", {}),
        ("id,0,1\nb,1,-0.5\na,0,2\n", {}),
        ("person,p,q\nb,TRUE,-0.5\na,false,2\n", {}),
        ("Measurements;;\nid;p;q\nb;1;−0,5\na;0;2\n", {}),
        ("p,q,user_id\n1,-0.5,b\n0,2,a\n", {}),
        (",node,p,q\n0,b,1,-0.5\n1,a,0,2\n", {}),
        ("id,p,q,label,shop_id,created_at\nb,1,-0.5,3,77,2020-01-01\na,0,2,4,78,2020-01-02\n", {}),
        ("id,p,q,y\nb,1,-0.5,3\na,0,2,4\n", {}),
        ("id,p,q,team\nb,1,-0.5,3\na,0,2,4\n", {"labels": "id,team\na,4\n"}),
        ("id,p,q,team\nb,1,-0.5,3\na,0,2,4\n", {"label_column": "team"}),
        ("b,1,-0.5,3\na,0,2,4\n", {"label_column": "4"}),
        ("p,who,q,bio\n1,b,-0.5,hi\n0,a,2,ho\n", {"id_column": "who", "ignore_columns": ["bio"]}),
    ],
)
def test_forms_of_one_attribute_table(read, contents, keys):
    graph = read(edges=EDGES, attributes=contents, **keys)
    assert graph.ids.to_pylist() == ["b", "a", "c"]
    assert values(graph)[:2] == [[1, -0.5], [0, 2]]


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ("a,2\nc,10\n", {}),
        ("person\tteam\na\t2\nb\tNA\nc\t10\n", {}),
        ("label,node\n2,a\n10,c\n2,a\n", {}),
        (",id,team\n0,a,2\n1,c,10\n", {}),
        ('id,bio,class\na,"x, ""y""\nz",2\nc,,10\n', {}),
        ("id,bio,team\na,x,2\nc,y,10\n", {"label_column": "team"}),
    ],
)
def test_forms_of_one_label_table(read, contents, keys):
    graph = read(edges=EDGES, labels=contents, **keys)
    assert classes(graph) == [("a", "2"), ("c", "10")]
    assert graph.labels.classes == ["2", "10"]


def test_na_among_words_is_a_class(read):
    assert classes(read(edges=EDGES, labels="a,EU\nb,NA\n")) == [("a", "EU"), ("b", "NA")]


@pytest.mark.parametrize(
    ("key", "contents", "message"),
    [
        ("attributes", "id,p\na,1\nb,2\na,3\n", "line 4: id 'a' .* on line 2"),
        ("attributes", "id,p\na,1\nb,inf\n", "line 3: 'inf' in column p is not a finite"),
        ("attributes", "id,p\na,1\nb,tall\n", "line 3: 'tall' in column p .*p:category"),
        ("attributes", "id,p\na,1\nb,1e99\n", "line 3: .* too large"),
        ("attributes", "id,p,q\na,1,2\nb,1\nc,1,2\n", "line 3: expected 3 cells"),
        ("attributes", "id,p\na,1\nb,2\nEND\n", "line 4: expected 2 cells"),
        ("attributes", "id,p,q\na,1,2\nb,1,2,3\nc,1,2\n", "line 3: expected 3 cells"),
        ("attributes", "id,p\na,$5\nb,$7\n", "line 2: .* in column p is not a finite"),
        ("attributes", "id,p\na,170 cm\n", "line 2: '170 cm' in column p"),
        ("attributes", "zed,red\na,blue\nb,green\n", "dataset.attributes_header"),
        ("attributes", "id,tag,value\na,x,1\nTotal,,1\n", "line 3: .* belongs to no attribute"),
        ("attributes", "id,p,p\na,1,2\n", "2 columns called 'p'"),
        ("attributes", "id,p,p=x\na,x,2\n", "two attributes called 'p=x'"),
        ("attributes", "id,p,q\na,x,1\nb,x,1\na,y,1\n", "line 4: id 'a' .* on line 2"),
        ("attributes", "id,tag,value\na,x,1\nb,x,1\na,x,2\n", "line 4: id 'a' .*'x' on line 2"),
        ("attributes", 'id,v\na,"[1.5, 2]"\nb,"[1.5, 2]"\nc,[1.5]\n', "line 4: .* list of 2"),
        ("attributes", 'id,v\na,"[1, 2]"\nb,"[3, 4]"\n', "v:list.*v:vector"),
        ("attributes", "a,1,2,red\nb,3,4,blue\n", "could be the class.*label_column=4"),
        ("attributes", "id,p\nx,1\ny,2\n", "only 0 of the 2 ids"),
        ("attributes", "p,who\n1,a\n2,b\n", "dataset.id_column=who"),
        ("attributes", "id,p\na,1\nb,2\nTotal,3\n", "row of sums"),
        ("labels", "id,p,q\na,1,2\n", "dataset.label_column"),
        ("labels", "team,who\nred,a\nred,b\n", "dataset.id_column=who"),
        ("labels", "id,label\na,x|y\nb,x\nc,y\n", "several labels in one cell"),
        ("labels", "id,label\na,\n", "no label for any node"),
    ],
)
def test_doubts_and_faults_are_named(read, key, contents, message):
    with pytest.raises(UserError, match=f"{key}.csv.*{message}"):
        read(edges=EDGES, **{key: contents})


def test_ids_that_nearly_match_are_pointed_out(read):
    graph = read(edges="1,2\n2,7\n", attributes="id,p\n1,5\n2,5\n007,5\n")
    assert graph.ids.to_pylist() == ["1", "2", "007", "7"]
    assert any("'007' and '7'" in note for note in graph.notes)


def test_one_parquet_table_as_attributes_and_labels(read, tmp_path):
    file = tmp_path / "nodes.parquet"
    columns = {"p": [1.5, None], "q": [True, False], "label": [3.0, None], "id": ["b", "a"]}
    pq.write_table(pa.table(columns), file)
    graph = read(edges=EDGES, attributes=file, labels=file)
    assert values(graph)[:2] == [[1.5, 1], [1.5, 0]]
    assert classes(graph) == [("b", "3")]


def test_arrays_join_by_row_number(read, tmp_path):
    values, labels = tmp_path / "values.npy", tmp_path / "labels.npy"
    np.save(values, np.eye(4))
    np.save(labels, [5, -1, 6, 5])
    graph = read(edges="3,0\n", attributes=values, labels=labels)
    assert graph.ids.to_pylist() == ["0", "1", "2", "3"]
    assert (graph.edges[0].sources.tolist(), graph.edges[0].targets.tolist()) == ([3], [0])
    assert classes(graph) == [("0", "5"), ("2", "6"), ("3", "5")]
    assert classes(read(edges="3,0\n", labels=labels)) == [("0", "5"), ("3", "5")]
    with pytest.raises(UserError, match="0 to 3, but another file has the id '4'"):
        read(edges="1,4\n", attributes=values)
    np.save(values, np.array([{}, {}]))
    with pytest.raises(UserError, match="pickled"):
        read(edges="0,1\n", attributes=values)

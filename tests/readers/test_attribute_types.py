"""Categories, text, lists, long rows, JSON, and two kinds of node."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp

from bigs2v.store.build import store_from_arrays, store_from_tables
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions
from tests.store.oracle import named_values, normalised, unshuffled

EDGES = "source,target\na,b\nb,c\n"
MIXED = """id,income,member,city,bio,tags,place,joined,label
a,52000,true,Köln,"Tea, more TEA and cake",x|y,"[0.5, -1]",2020-01-31,1
b,NA,false,New York,cake is all I eat,y,"[2, 3]",2021-12-01,2
"""


def test_a_mixed_table(build):
    store = build(edges=EDGES, attributes=MIXED)
    words = {"bio:tea": 2, "bio:more": 1, "bio:and": 1, "bio:cake": 1}
    found = named_values(store)
    assert found["a"] == {
        **{"income": 52000, "member": 1, "city=Köln": 1, **words},
        **{"tags=x": 1, "tags=y": 1, "place[0]": 0.5, "place[1]": -1},
    }
    assert (found["b"]["city=New York"], found["c"]) == (1, {})
    numeric = np.array(store.attribute_names())[store.numeric_attributes()]
    assert numeric.tolist() == ["income", "place[0]", "place[1]"]
    assert store.summary[-3:] == [
        "attribute columns left out (date): joined",
        "attribute columns left out (label): label",
        "empty cells read as their column's mean: 1",
    ]


def test_keys_settle_the_types(build):
    table = "id,zip,shop_id,note,age\na,10115,7,Hi you,3\n"
    types = ["zip:category", "shop_id:category", "note:text"]
    store = build(edges=EDGES, attributes=table, column_types=types, ignore_columns=["age"])
    assert store.attribute_names() == ["zip=10115", "shop_id=7", "note:hi", "note:you"]
    for keys in ({"column_types": ["zap:text"]}, {"ignore_columns": ["zap"]}):
        with pytest.raises(UserError, match=r"no attribute table .* 'zap'"):
            build(edges=EDGES, attributes=table, **keys)


def test_identifiers_are_found_by_their_contents(build):
    store = build(
        edges="from to\n" + "".join(f"{n} {n + 1}\n" for n in range(39)),
        attributes="id,mail,team\n" + "".join(f"{n},u{n}@x.org,t{n % 4}\n" for n in range(40)),
    )
    assert store.attribute_names() == [f"team=t{n}" for n in range(4)]
    assert "attribute columns left out (identifier): mail" in store.summary


def test_among_plain_numbers_only_an_outsized_column_is_a_measurement(tmp_path):
    values = np.eye(8)
    values[:, 0], values[1, 1] = np.arange(8) * 900, 3
    store = Store(store_from_arrays(tmp_path, "g", np.eye(8), values))
    assert np.flatnonzero(store.numeric_attributes()).tolist() == [0]


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ("a,red\na,tall\nb,red\na,red\n", {"attributes_layout": "long"}),
        ("node,attribute\na,red\nb,red\na,tall\nc,\n", {}),
        ("value,feature,id\n1,red,a\n1,tall,a\n1,red,b\n0,red,c\n", {}),
        ("id,tag,value,by\na,red,1,x\na,tall,1,x\nb,red,1,y\n", {}),
        ('{"a": ["tall", "red", "red"], "b": ["red"], "c": []}', {}),
        ('{"c": null, "a": {"red": 1, "tall": true}, "b": {"red": 1.0}}', {}),
    ],
)
def test_forms_of_sets_of_attributes(build, contents, keys):
    found = named_values(build(edges=EDGES, attributes=contents, **keys))
    assert found == {"a": {"red": 1, "tall": 1}, "b": {"red": 1}, "c": {}}


@pytest.mark.parametrize(
    "cell",
    ["['x y', 'z']", "['x y' 'z']", '["x y","z"]', "[x y, z]", "{x y,z}", "x y|z", "('x y', 'z')"],
)
def test_forms_of_a_list_cell(build, cell):
    table = pd.DataFrame({"id": ["a"], "t": [cell]}).to_csv(index=False)
    assert named_values(build(edges=EDGES, attributes=table))["a"] == {"t=x y": 1, "t=z": 1}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"a": [1, 2, 3], "b": [1], "a": [2]}', "entry 3: id 'a' .* on entry 1"),
        ('{"a": [1], "b": [[1]]}', "entry 2: every node needs a flat list"),
        ('{"a": [1], "b": [1', "not one valid JSON object"),
        ("{}", "an entry for each node"),
    ],
)
def test_bad_json_is_named(read, contents, message):
    with pytest.raises(UserError, match=f"attributes.json.*{message}"):
        read(edges=EDGES, attributes=contents)


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ('{"a": [0, 2], "c": [2]}', {}),
        ('{"a": [1, 0, 1], "b": [0, 0, 0], "c": [0, 0, 1]}', {}),
        ('id,label\na,"[0, 2]"\nc,[2]\n', {}),
        ("id,label\na,0;2\nc,2\n", {"column_types": ["label:list"]}),
    ],
)
def test_forms_of_several_labels(build, contents, keys):
    found = unshuffled(build(edges=EDGES, labels=contents, **keys))
    assert found["labels"] == [["0", "2"], [], ["2"]]


def test_millions_of_columns(build, tmp_path):
    matrix = sp.csr_array(([1.0, 2.0], ([0, 1], [7, 4_999_999])), (2, 5_000_000))
    sp.save_npz(tmp_path / "z.npz", matrix)
    store = build(edges="0,1\n", attributes=tmp_path / "z.npz")
    assert (store.attribute_rows(0, 2) != matrix[store.positions()]).nnz == 0


@pytest.mark.parametrize("seed", range(4))
def test_random_mixed_tables_in_every_container(build, small_pieces, tmp_path, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"n{n}" for n in random.permutation(50)],
            "size": random.integers(-9, 9, 50) / 4,
            "team": random.choice(["red", "NA", "x, y"], 50),
            "bio": [" ".join(random.choice([*"pqrstu"], 6)) for _ in range(50)],
            "tags": [random.choice([*"abc"], n % 3, replace=False).tolist() for n in range(50)],
        }
    )
    expected = {
        row.id: ({"size": row.size} if row.size else {})
        | {f"team={row.team}": 1}
        | {f"bio:{word}": row.bio.count(word) for word in row.bio.split()}
        | {f"tags={tag}": 1 for tag in row.tags}
        for row in frame.itertuples()
    }
    frame = pd.concat([frame, frame.sample(5, random_state=seed)], ignore_index=True)
    edges = pd.DataFrame({"source": frame.id[:20], "target": frame.id[20:40].to_numpy()})
    frame.to_parquet(tmp_path / "nodes.parquet")
    text = edges.to_csv(index=False)
    stores = [
        build(edges=text, attributes=frame.to_csv(sep=",;\t|"[seed], decimal=".,.."[seed])),
        build(edges=text, attributes=tmp_path / "nodes.parquet"),
        Store(store_from_tables(tmp_path, "g", edges, frame.set_index("id"))),
        Store(store_from_tables(tmp_path, "g", pa.table(edges), pa.table(frame))),
    ]
    for store in stores:
        assert named_values(store) == expected
        assert unshuffled(store)["ids"] == list(expected)
        assert store.attribute_names() == stores[0].attribute_names()


def test_tables_in_memory_are_found_by_content_and_lose_their_label(tmp_path):
    edges = pd.DataFrame({"u": [0, 1], "v": [1, 2]})
    nodes = pd.DataFrame({"age": [2, 1, 1], "team": pd.Categorical([5, 6, 5]), "side": [*"lrl"]})
    options = DatasetOptions(name="files", edges="unused", label_column="side")
    path = store_from_tables(tmp_path, "g", edges, nodes, nodes, options)
    assert named_values(Store(path))["0"] == {"age": 2, "team=5": 1}
    assert unshuffled(Store(path))["labels"] == [["l"], ["r"], ["l"]]
    assert store_from_tables(tmp_path, "g", edges.copy(), nodes, nodes, options) == path
    assert store_from_tables(tmp_path, "g", edges, nodes.assign(age=3), None, options) != path


@pytest.mark.parametrize(
    "edges", ["user_id,item_id\n17,17\n2,17\n", "itemId,userId\n17,17\n17,2\n"]
)
def test_two_kinds_of_node(build, tmp_path, edges):
    store = build(
        edges=edges,
        node_types=["user", "item"],
        attributes="id,age\n17,30\n",
        second_attributes="item_id,age,genre\n17,1,jazz\n5,2,pop\n",
        second_labels="id,label\n17,hit\n",
    )
    found, (codes, names) = unshuffled(store), store.node_types()
    assert (found["ids"], names) == (["17", "2", "17", "5"], ["user", "item"])
    assert codes[np.argsort(store.positions())].tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(found["structure"], normalised(4, [(0, 2), (1, 2)]), rtol=1e-6)
    assert store.attribute_names() == ["user.age", "item.age", "item.genre=jazz", "item.genre=pop"]
    assert found["attributes"].tolist() == [[30, 0, 0, 0], [0] * 4, [0, 1, 1, 0], [0, 2, 0, 1]]
    assert found["labels"] == [[], [], ["hit"], []]

    given = {"ids": store.ids(), "types": store.node_types()}
    again = Store(store_from_arrays(tmp_path, "g", np.eye(4), **given))
    assert again.node_types()[0].tolist() == codes[again.positions()].tolist()
    assert json.loads(json.dumps(store.known_columns())) == store.known_columns()


def test_the_other_kinds_file_is_noticed(read):
    with pytest.raises(UserError, match=r"pass it as dataset\.second_attributes"):
        read(edges="1,1\n", node_types=["user", "item"], attributes="item_id,p\n1,2\n")


def test_numbers_stay_measurements_where_few_nodes_have_them(build):
    edges = "".join(f"{n},{n}\n" for n in range(9))
    files = {"attributes": "id,age\n1,30\n2,40\n", "second_attributes": "id,price,new\n1,25,1\n"}
    store = build(edges=edges, node_types=["user", "item"], **files)
    assert store.attribute_layout == "sparse"
    assert store.numeric_attributes().tolist() == [True, True, False]


@pytest.mark.parametrize(
    "cell", ["[0.5, 2]", "[5.e-01\n 2.e+00]", "(0.5, 2)", "0.5 2", "[.5 2 nan]"]
)
def test_forms_of_a_vector_cell(build, cell):
    table = pd.DataFrame({"id": ["a"], "v": [cell]}).to_csv(index=False)
    assert named_values(build(edges=EDGES, attributes=table))["a"] == {"v[0]": 0.5, "v[1]": 2}


def test_a_comma_makes_a_list_only_where_its_parts_stand_alone(build):
    table = 'id,genre,city\na,"jazz, pop","Paris, TX"\nb,jazz,Paris\nc,pop,Rome\n'
    found = named_values(build(edges=EDGES, attributes=table))
    assert found["a"] == {"genre=jazz": 1, "genre=pop": 1, "city=Paris, TX": 1}


def test_ids_that_pandas_saved_as_a_range(build, tmp_path):
    index = pd.RangeIndex(1, 4, name="id")
    pd.DataFrame({"age": [2, 3, 1]}, index).to_parquet(tmp_path / "nodes.parquet")
    found = named_values(build(edges="1,2\n2,3\n", attributes=tmp_path / "nodes.parquet"))
    assert found == {"1": {"age": 2}, "2": {"age": 3}, "3": {"age": 1}}


@pytest.mark.parametrize(("first", "ids"), [("animal,hue", "abc"), ("z,red", "zabc")])
def test_a_first_row_of_words_is_judged_by_the_categories_below(read, first, ids):
    graph = read(edges=EDGES, attributes=f"{first}\na,red\nb,red\nc,red\n")
    assert graph.ids.to_pylist() == list(ids)

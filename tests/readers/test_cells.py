"""What the cells of attribute and label tables mean, as other programs write them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v.support.errors import UserError
from tests.store.oracle import named_values, unshuffled

EDGES = "source,target\na,b\nb,c\n"


@pytest.fixture
def values(build, tmp_path):
    def run(table, **keys):
        if not isinstance(table, str):
            pq.write_table(pa.table(table), tmp_path / "nodes.parquet")
            table = tmp_path / "nodes.parquet"
        return named_values(build(edges=EDGES, attributes=table, **keys))

    return run


def column(*cells, sep=","):
    return pd.DataFrame({"id": [*"abc"][: len(cells)], "v": cells}).to_csv(index=False, sep=sep)


@pytest.mark.parametrize(
    "cell",
    [
        *(f"1{gap}234{gap}567{mark}5" for gap in " \u00a0\u202f\u2009'’" for mark in ".,"),
        *("1.234.567,5", "1,234,567.5", "12,34,567.5", "+1234567,5", "1,2345675E+06"),
    ],
)
def test_forms_of_a_number(values, cell):
    assert values(column(cell, "8", sep=";"))["a"] == {"v": 1234567.5}


def test_only_columns_of_numbers_settle_the_decimal_mark(values):
    table = 'id,mass,rooms\na,2.125,"4,7"\nb,3,"5,6"\n'
    assert values(table, ignore_columns=["rooms"])["a"] == {"mass": 2.125}
    assert values(table, column_types=["rooms:list"])["a"] == {
        "mass": 2.125,
        "rooms=4": 1,
        "rooms=7": 1,
    }
    with pytest.raises(UserError, match=r"'2\.125' in column mass .*dataset\.decimal=comma"):
        values(table)
    assert values(table, decimal="comma")["a"] == {"mass": 2125, "rooms": pytest.approx(4.7)}


def test_between_semicolons_a_point_may_group_thousands(values):
    with pytest.raises(UserError, match=r"dataset\.decimal=point"):
        values("id;km\na;12.500\nb;980\n")
    assert values("id;km\na;12.500\nb;9.75\n")["a"] == {"km": 12.5}
    assert values("id;km\na;12.500\nb;1.009,5\n")["a"] == {"km": 12500}


def test_a_vector_has_decimal_points_beside_decimal_commas(values):
    found = values("id;mass;v\na;1,5;[1.250, 0.5]\n")["a"]
    assert found == {"mass": 1.5, "v[0]": 1.25, "v[1]": 0.5}


@pytest.mark.parametrize(
    "table",
    [
        "id,year,size\na,1990,1\nb,,2\nc,2000,3\nb,,2\n",
        "id,year,size\na,1990,1\nb,NA,2\nc,2000,3\n",
        {"id": [*"abc"], "year": [1990, None, 2000], "size": [1, 2, 3]},
        {"id": [*"abc"], "year": [1990, np.nan, 2000], "size": [1, 2, 3]},
        '{"a": {"year": 1990}, "b": {"year": null, "size": 2}, "c": {"year": 2000}}',
        "id,attribute,value\na,year,1990\nb,year,\nb,size,2\nb,year,\nc,year,2000\n",
    ],
)
def test_an_unknown_number_is_its_columns_mean(values, table):
    assert values(table)["b"] == {"year": 1995, "size": 2}


def test_an_unknown_vector_is_the_mean_one(values):
    assert values(column("[0.5, 1]", "", "[1.5, 3]"))["b"] == {"v[0]": 1, "v[1]": 2}


def test_beside_only_ticks_an_empty_cell_says_no(values):
    assert values("id,paid,age\na,true,3\nb,,4\nc,true,5\n")["b"] == {"age": 4}


def test_a_pivot_table_is_asked_about(values):
    table = "id,tea,jam,rye\na,2,,\nb,,3,1\nc,4,,\n"
    with pytest.raises(UserError, match=r"dataset\.empty_numbers=zero"):
        values(table)
    assert values(table, empty_numbers="zero")["b"] == {"jam": 3, "rye": 1}
    assert values(table, empty_numbers="mean")["b"] == {"tea": 3, "jam": 3, "rye": 1}


@pytest.mark.parametrize(
    "cell",
    [
        str(list(np.array([0.5, -2]))),
        str(tuple(np.array([0.5, -2], np.float32))),
        repr(np.array([0.5, -2], np.float32)),
        str([Decimal("0.5"), Decimal(-2)]),
        "tensor([ 0.5000, -2.0000], device='cuda:0', grad_fn=<SelectBackward0>)",
        "c(0.5, -2)",
    ],
)
def test_a_printed_vector(values, cell):
    assert values(column(cell, cell))["a"] == {"v[0]": 0.5, "v[1]": -2}


def test_a_printed_list_of_names(values):
    cell = str(list(np.array(["x (y)", "z"])))
    assert values(column(cell))["a"] == {"v=x (y)": 1, "v=z": 1}


@pytest.mark.parametrize(
    "cell",
    [
        str(np.linspace(0.1, 0.9, 2000)),
        "[Real(0.51), Real(0.25)]",
        "POINT (13.41 52.52)",
        "0,5;1,25",
        "[[0.5, 1], [2, 3]]",
        "{'tea': 2, 'jam': 1}",
    ],
)
def test_numbers_in_an_unknown_wrapping_never_become_flags(values, cell):
    with pytest.raises(UserError, match="column v"):
        values(column(cell, cell))


def test_the_types_in_a_neo4j_header_hold(values):
    header = "code:string,key:ID(Town),rank:int,sights:string[],at:float[],:LABEL,note:IGNORE"
    table = f"{header}\n12,a,07,3;4,1;2,Town,5\n1.5,b,08,3,2;3,Town,6\n"
    expected = {"code=12": 1, "rank": 7, "sights=3": 1, "sights=4": 1, "at[0]": 1, "at[1]": 2}
    assert values(table) == values(table.replace(",", "\t"))
    assert values(table)["a"] == expected
    assert "rank" not in values(table, ignore_columns=["rank:int"])["a"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("train_mask", [True, False]),
        ("is_test", [0, 1]),
        ("part", ["train", "val"]),
        ("fold", [3, 1]),
    ],
)
def test_a_split_is_no_attribute(build, name, cells):
    table = pd.DataFrame({"id": [*"ab"], "age": [3, 4], name: cells}).to_csv(index=False)
    store = build(edges=EDGES, attributes=table)
    assert store.attribute_names() == ["age"]
    assert f"attribute columns left out (split): {name}" in store.summary


def test_a_postcode_is_no_measurement(values):
    assert values("id,postal_code\na,75001\nb,69002\n")["a"] == {"postal_code=75001": 1}


def test_a_column_of_strings_is_not_parsed(values):
    assert values({"id": [*"ab"], "room": ["12", "7"]})["a"] == {"room=12": 1}
    table = {"id": [*"ab"], "version": ["3.10", "3.1"]}
    with pytest.raises(UserError, match=r"version:number.*version:category"):
        values(table)
    assert values(table, column_types=["version:category"])["a"] == {"version=3.10": 1}


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([[("x", 1)], []], pa.map_(pa.string(), pa.int64())),
        pa.array([{"x": 1}, None]),
        pa.array([[[1]], [[2]]]),
        pa.array([[{"x": 1}], []]),
    ],
)
def test_records_are_refused_with_a_way_on(values, cells):
    table = {"id": [*"ab"], "age": [3, 4], "more": cells}
    with pytest.raises(UserError, match=r"holds records.*ignore_columns=\[more\]"):
        values(table)
    assert values(table, ignore_columns=["more"])["a"] == {"age": 3}


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("ms", "UTC"), pa.date64()])
def test_a_date_past_9999_is_a_date(values, kind):
    until = pa.array([86_400_000 * 4_000_000, None], pa.int64()).cast(kind)
    assert values({"id": [*"ab"], "age": [3, 4], "until": until})["a"] == {"age": 3}


def test_a_list_of_nodes_needs_no_attributes(build):
    store = build(edges=EDGES, attributes="Id,Label\nz,Zed\na,Ann\n")
    assert (unshuffled(store)["ids"], store.attributes) == ([*"zabc"], 0)
    assert store.summary[-1].endswith("has no attribute columns, so it only lists nodes")


def test_display_names_are_not_classes(build):
    table = "Id,Label,camp\n" + "".join(f"{n},name{n},{'xy'[n % 2]}\n" for n in range(6))
    files = {"edges": "1,0\n2,3\n4,5\n", "labels": table}
    with pytest.raises(UserError, match=r"column Label .* dataset\.label_column=camp"):
        build(**files)
    assert unshuffled(build(**files, label_column="camp"))["labels"] == [["x"], ["y"]] * 3


@pytest.mark.parametrize("gap", ["NA", "NULL", "\\N", "nan", "?"])
def test_a_gap_among_words_is_no_class(build, gap):
    store = build(edges=EDGES, labels=f"id,label\na,red\nb,{gap}\nc,none\n")
    assert unshuffled(store)["labels"] == [["red"], [], ["none"]]
    assert store.summary[-1].endswith("1 rows have no label")


@pytest.mark.parametrize("cell", ["2.5-", "EUR 3,50", "₹12.50", "7.5kg"])
def test_an_amount_is_no_category(values, cell):
    with pytest.raises(UserError, match=r"line 2: .* in column v is not a finite number"):
        values(column(cell, cell))


def test_two_spellings_of_one_word(build):
    summary = build(edges=EDGES, attributes=column("Oslo", "OSLO")).summary
    assert "check: 'v=OSLO' and 'v=Oslo' are two attributes" in summary
    assert build(edges=EDGES, labels="id,label\na,é\nb,e\u0301\n").labels()[1] == ["é"]
    with pytest.raises(UserError, match=r"'Red' and 'red'.*label:category"):
        build(edges=EDGES, labels="id,label\na,red\nb,Red\n")


def test_the_folders_of_a_partitioned_table_are_attributes(build, tmp_path):
    nodes = {"id": [*"abc"], "age": [3, 4, 5], "coast": ["east", "west", "east"]}
    pd.DataFrame(nodes).to_parquet(tmp_path / "nodes", partition_cols=["coast"])
    found = named_values(build(edges=EDGES, attributes=tmp_path / "nodes"))
    assert found["b"] == {"age": 4, "coast=west": 1}


@pytest.mark.parametrize("width", [16, 20_000])
def test_vectors_that_numpy_printed_over_several_lines(build, width):
    vectors = np.random.default_rng(0).normal(size=(3, width)).round(6)
    with np.printoptions(threshold=width):
        store = build(edges=EDGES, attributes=column(*map(str, vectors)))
    np.testing.assert_allclose(unshuffled(store)["attributes"], vectors, atol=1e-6)


def test_rows_of_labels_may_differ_in_length(build):
    found = unshuffled(build(edges="1,2\n2,3\n", labels="1 5\n2 5 6 8\n3 6\n"))
    assert found["labels"] == [["5"], ["5", "6", "8"], ["6"]]


def test_a_single_column_of_ids_adds_nodes(build):
    assert unshuffled(build(edges=EDGES, attributes="id\nz\na\n"))["ids"] == [*"zabc"]

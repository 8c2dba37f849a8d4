"""A table's schema is settled once, and later files are read by it."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from bigs2v.readers.attributes.schema import schemas_of
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from tests.graphs import train_here
from tests.store.oracle import named_values

EDGES = "source,target\na,b\nb,c\n"
MONDAY = "id,age,area\na,30,01067\nb,40,10115\n"
TUESDAY = "area,id,age,pets\n10115,a,31,2\n20095,b,41,0\n"


@pytest.fixture
def update(build, options, tmp_path):
    def run(before, after, **keys):
        earlier = build(edges=EDGES, attributes=before).known_columns()
        today = options(edges=EDGES, attributes=after, **keys)
        return Store(ensure_store(today, tmp_path / "stores", earlier))

    return run


def test_columns_keep_their_types_and_new_ones_are_inferred(update, build):
    alone = build(edges=EDGES, attributes=TUESDAY)
    assert named_values(alone)["a"]["area"] == 10115
    store = update(MONDAY, TUESDAY)
    assert named_values(store)["a"] == {"area=10115": 1, "age": 31, "pets": 2}
    assert (
        "attribute columns used: area (category); age, pets (number); joined on id" in store.summary
    )


def test_a_key_overrides_the_earlier_schema(update):
    assert named_values(update(MONDAY, TUESDAY, column_types=["area:number"]))["a"]["area"] == 10115


def test_words_in_a_column_of_numbers_stop_an_update(update):
    with pytest.raises(UserError, match="line 2: 'old' in column age"):
        update(MONDAY, "id,age,area\na,old,1\nb,young,2\n")


def test_a_long_table_stays_long(update):
    store = update("a,red\na,tall\nb,red\nb,old\n", "a,red\nb,tall\n")
    assert named_values(store) == {"a": {"red": 1}, "b": {"tall": 1}, "c": {}}


def test_a_store_that_agrees_is_not_built_again(update, build, options, tmp_path):
    assert update(MONDAY, MONDAY).path == build(edges=EDGES, attributes=MONDAY).path
    store = update(MONDAY, TUESDAY)
    today = options(edges=EDGES, attributes=TUESDAY)
    assert ensure_store(today, tmp_path / "stores", store.known_columns()) == store.path


def test_a_schema_from_yaml_is_the_inferred_one(build):
    keys = yaml.safe_load("id_column: id\ncolumn_types: [age:number, area:category]")
    given, inferred = (build(edges=EDGES, attributes=MONDAY, **each) for each in (keys, {}))
    assert schemas_of(given.known_columns()) == schemas_of(inferred.known_columns())


@pytest.mark.parametrize("sample", ["sparse", "dense", "two-kinds"])
def test_a_released_schema_loads(sample):
    with tarfile.open(Path(__file__).parents[1] / f"promises/samples/{sample}.tar.xz") as archive:
        archive.extractall(filter="data")
    schemas = schemas_of(Store(next(Path().rglob("*.zarr"))).known_columns())
    assert len(schemas) == 1 + (sample == "two-kinds")
    for (schema,) in schemas.values():
        assert schema.layout != "wide" or any(map(schema.uses, schema.columns))


def test_a_trained_column_cannot_change_its_type_overnight():
    keys = "dataset.edges=e.csv", "dataset.attributes=n.csv", "dimensions=2", "run=r"
    Path("e.csv").write_text(EDGES)
    for nodes in (MONDAY, "id,age,area\na,30,20095\nb,40,10115\n"):
        Path("n.csv").write_text(nodes)
        train_here(*keys, "on_change=update", "allow_loss=true")
    stores = [Store(path).attribute_names() for path in Path("stores").glob("*.zarr")]
    assert sorted(stores) == [
        ["age", "area=01067", "area=10115"],
        ["age", "area=10115", "area=20095"],
    ]


@pytest.mark.parametrize("densities", [(6, 4), (4, 6)])
@pytest.mark.parametrize("name", ["n.csv", "n.npy"])
def test_an_update_keeps_the_layout_of_its_attributes(densities, name):
    Path("e.csv").write_text("from,to\n0,1\n1,2\n")
    keys = "dataset.edges=e.csv", f"dataset.attributes={name}", "dimensions=2", "run=r"
    for filled in densities:
        values = np.resize(np.arange(1, 10) * (np.arange(9) < filled), (3, 3))
        np.save("n.npy", values)
        pd.DataFrame(values, columns=[*"pqr"]).rename_axis("id").to_csv("n.csv")
        train_here(*keys, "on_change=update", "allow_loss=true")
    layouts = [Store(path).attribute_layout for path in Path("stores").glob("*.zarr")]
    assert layouts == ["dense" if densities[0] == 6 else "sparse"] * 2


def test_an_update_keeps_the_decimal_mark(update):
    store = update("id;km\na;1,5\nb;2\n", "id;km\na;1.250\nb;2,125\n")
    assert named_values(store) == {"a": {"km": 1250}, "b": {"km": 2.125}, "c": {}}


def test_a_stated_header_holds_for_an_update_with_a_new_column(update):
    store = update("id,hue\na,red\n", "who,hue,pet\na,red,cat\nb,tan,dog\n", attributes_header=True)
    assert named_values(store)["b"] == {"hue=tan": 1, "pet=dog": 1}

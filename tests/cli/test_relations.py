"""A graph that a YAML file names, through the commands."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from bigs2v.run.generation import Generation
from bigs2v.run.stores import find_store
from bigs2v.store.reader import Store
from tests.readers.listing import write
from tests.readers.test_relations import FILES, SHOP

TRAIN = "train -cd mine dataset=shop run=run dimensions=4 epochs=1"


def test_a_shop_is_trained_moved_extended_and_updated(typed, capsys, monkeypatch):
    for name, text in (FILES | {"mine/dataset/shop.yaml": SHOP}).items():
        write(f"first/{name}", text)
    monkeypatch.chdir("first")
    typed(TRAIN)
    monkeypatch.chdir("..")
    shutil.move("first", "second")
    monkeypatch.chdir("second")
    typed("train run=run epochs=2")
    paths = Generation("run").config.dataset.paths()
    assert paths["nodes.item.attributes.2"] == str(Path("prices.csv").absolute())

    pd.DataFrame({"buyer": ["u9"], "ware": ["i1"], "count": [20]}).to_parquet("new.parquet")
    typed("infer run=run edges=bought:new.parquet out=out.parquet")
    assert pd.read_parquet("out.parquet")[["type", "id"]].to_numpy().tolist() == [["user", "u9"]]
    write("wrong.csv", "source,target\nu9,i1\n")
    for keys, message in (
        ("edges=bought:new.parquet out=new.parquet", "new.parquet"),
        ("edges=follows:wrong.csv out=other.parquet", "wrong.csv: 'i1' stands where the kind user"),
    ):
        with pytest.raises(SystemExit, match="1"):
            typed(f"infer run=run {keys}")
        assert message in capsys.readouterr().err.splitlines()[-1]
    assert pd.read_parquet("new.parquet").columns[0] == "buyer"

    write("at.csv", "source,target\nRome,i1\n")
    added = {"edges": "at.csv", "source": "city", "target": "item", "directed": "true"}
    keys = " ".join(f"dataset.relations.at.{key}={value}" for key, value in added.items())
    typed(f"{TRAIN} on_change=update {keys}")
    store = Store(Generation("run").config.store.path)
    assert [own.name for own in store.relations] == ["bought", "follows", "made_by", "at"]
    assert store.relations[-1].directed and len(pd.read_parquet("run/embeddings.parquet")) == 10
    contents = store.contents
    shutil.rmtree("stores")
    assert (
        Store(find_store(Path("run"), Generation("run").config, Path("stores"))).contents
        == contents
    )

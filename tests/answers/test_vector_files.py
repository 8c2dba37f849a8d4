"""Vectors as other tools save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.run.vectors.exports import export
from bigs2v.run.vectors.files import read_embeddings
from bigs2v.support.errors import UserError

IDS = ["007", "7", "NA", 'a,"b"', "#zoë", "1.10"]
VECTORS = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
FRAME = pd.DataFrame(VECTORS, IDS)
NAMED = FRAME.add_prefix("x_").rename_axis("node_id").reset_index()

SAVED = {
    "pandas.csv": FRAME.to_csv,
    "bare.csv": lambda path: FRAME.to_csv(path, header=False),
    "excel.csv": lambda p: NAMED.to_csv(
        p, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "row numbers.csv": NAMED.to_csv,
    "id last.csv": lambda path: FRAME.assign(id=IDS).to_csv(path, index=False),
    "tabs.tsv": lambda path: FRAME.to_csv(path, sep="\t", index_label="id"),
    "pecanpy.npz": lambda path: np.savez(path, IDs=IDS, data=VECTORS),
}


def assert_whole(name):
    nodes, vectors = read_embeddings(Path(name))
    assert nodes["id"].to_pylist() == IDS and np.array_equal(vectors, VECTORS)


@pytest.mark.parametrize("name", SAVED)
def test_another_tools_file_is_read(name):
    SAVED[name](name)
    assert_whole(name)


@pytest.mark.parametrize("form", ["csv", "tsv"])
def test_an_exported_table_reads_back(form):
    write_embeddings(Path("e.parquet"), pa.table({"id": IDS}), VECTORS, np.arange(6))
    export(Path("e.parquet"), form, Path(f"out.{form}"))
    assert_whole(f"out.{form}")
    if form == "csv":
        table = pd.read_csv("out.csv", index_col="id", dtype={"id": str}, keep_default_na=False)
        assert table.index.tolist() == IDS and np.array_equal(table.astype("f4"), VECTORS)


def test_a_formula_is_not_written_to_a_spreadsheet():
    write_embeddings(Path("e.parquet"), pa.table({"id": ["=1+1"]}), VECTORS[:1], np.arange(1))
    with pytest.raises(UserError, match="formula"):
        export(Path("e.parquet"), "csv", Path("out.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAME.to_csv(index=False), "put the ids in a column headed id"),
        (FRAME.to_csv(index=False, header=False), "put the ids in a column headed id"),
        (FRAME.assign(label=1).to_csv(), "label is not part of a vector"),
        ("id,name,x\n1,2,3\n", "could each be the ids"),
        ("id,x,y\na,1,\n", "not finite"),
        ("id,x,y\na,1,red\n", "red"),
        ("id,x,y\n", "a vector for each node"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(text, message):
    Path("v.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_embeddings(Path("v.csv"))

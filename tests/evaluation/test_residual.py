"""`residual=` reads back as the same nodes, joined by the edges that were kept."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v.cli.common.command import load
from bigs2v.evaluation.residual import write_residual
from bigs2v.readers.nodes import node_names
from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.run.vectors.files import aligned
from bigs2v.store.build import ensure_store
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import edges_of
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.training.settings import Settings

KINDS = "dataset.node_types=[user,item]"


def read(path, *keys):
    dataset = load(Settings, [f"dataset.edges={path}", *keys]).dataset
    return Store(ensure_store(dataset, Path("stores")))


def holdout_with(awkward, *keys):
    ids = np.array([*awkward, *map(str, range(12))])
    sources, targets = np.triu(np.random.default_rng(0).random((len(ids),) * 2) < 0.6, 1).nonzero()
    pq.write_table(pa.table({"source": ids[sources], "target": ids[targets]}), "edges.parquet")
    return Holdout.draw(read("edges.parquet", *keys), 0)


def named(edges, names):
    return {frozenset(names.take(pair).to_pylist()) for pair in np.c_[edges.coords]}


def assert_reads_back(holdout, path):
    back = read(path)
    expected = named(holdout.kept, node_names(holdout.store.node_table()))
    assert named(edges_of(back), back.ids()) == expected
    assert back.nodes == holdout.store.nodes


@pytest.mark.parametrize(
    "awkward",
    ["#tag", "# note", "%", "a,b", 'say "hi"', "a;b\tc", "007", "-1", "@me", "NA"],
)
def test_awkward_ids_read_back(awkward):
    holdout = holdout_with([awkward])
    write_residual(holdout, path := Path("kept.csv"))
    assert not any(line.startswith(("#", "%")) for line in path.read_text().splitlines())
    assert ('"' in path.read_text()) == (awkward not in ("007", "-1", "@me", "NA"))
    assert_reads_back(holdout, path)


@pytest.mark.parametrize("formula", ["=1+1", "@SUM(1)", "-2+cmd|' /C calc'!A0"])
def test_a_formula_goes_to_parquet_and_never_to_csv(formula):
    holdout = holdout_with([formula])
    with pytest.raises(UserError, match=r"would run as a formula: .* ends in \.parquet"):
        write_residual(holdout, Path("kept.csv"))
    assert not Path("kept.csv").exists()
    write_residual(holdout, Path("kept.parquet"))
    assert_reads_back(holdout, "kept.parquet")


@pytest.mark.parametrize("path", ["kept.csv", "kept.parquet"])
def test_each_kind_of_node_keeps_its_column(path):
    holdout = holdout_with([], KINDS)
    write_residual(holdout, Path(path))
    assert_reads_back(holdout, path)

    back, names = read(path, KINDS).node_table(), node_names(holdout.store.node_table()).to_pylist()
    assert sorted(back["id"].to_pylist()) == sorted(names)
    assert all(node["id"].startswith(node["type"]) for node in back.to_pylist())
    rows = [[names.index(name)] for name in back["id"].to_pylist()]
    write_embeddings(Path("theirs.parquet"), back, np.array(rows))
    assert aligned(Path("theirs.parquet"), holdout.store).ravel().tolist() == [*range(len(names))]

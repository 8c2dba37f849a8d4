"""Ids that together outgrow Arrow's `string`, whose 2 GiB are made small here."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v import BigS2V
from bigs2v.dataflow import texts
from bigs2v.run.vectors import embeddings
from bigs2v.store.reader import Store
from bigs2v.training import exporting
from tests.graphs import train_here


def answers(run, keys):
    files = "dataset.edges=edges.csv", "dataset.attributes=nodes.csv", *keys
    train_here("dataset=files", *files, "epochs=1", f"run={run}", f"stores={run}-stores")
    model, kind = BigS2V.load(run), {"type": "user"} if keys else {}
    new = pa.table({"source": ["new"], "target": ["long-name-3"]})
    found = [
        pq.read_table(f"{run}/embeddings.parquet").replace_schema_metadata(),
        model.ids_.tolist(),
        model.most_similar("long-name-7", **kind),
        model.recommend("long-name-7", **kind),
        model.score_pairs([("long-name-7", "long-name-9")]).tolist(),
        model.transform(new).tolist(),
    ]
    return Store(next(Path(f"{run}-stores").glob("*.zarr"))), found


@pytest.mark.parametrize("keys", [[], ["dataset.node_types=[user,item]"]])
def test_they_give_the_same_run_and_answers(monkeypatch, keys):
    edges = (f"long-name-{n % 60},long-name-{n * n % 59}\n" for n in range(400))
    Path("edges.csv").write_text("source,target\n" + "".join(edges))
    rows = (f"long-name-{n},{n % 7}.5,t{n % 3}\n" for n in range(50))
    Path("nodes.csv").write_text("id,size,team\n" + "".join(rows))
    for module in (embeddings, exporting):
        monkeypatch.setattr(module, "GROUP_ROWS", 16)
    narrow, expected = answers("narrow", keys)
    assert narrow.ids().type == pa.string()

    monkeypatch.setattr(texts, "MAX_TEXT_BYTES", 300)
    wide, found = answers("wide", keys)
    assert wide.ids().type == pa.large_string()
    assert wide.contents == narrow.contents
    assert found == expected
    assert found[0].schema.field("id").type == pa.string()

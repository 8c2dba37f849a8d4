"""Readers keep one generation, updates stop before they destroy, and there is a way back."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v import BigS2V
from bigs2v.run import generation
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.metrics import read_metrics
from bigs2v.store import build
from bigs2v.support.errors import Diverged, UserError
from tests.answers.test_infer import infer
from tests.graphs import train_here, vectors_of
from tests.run.project import GRAPH, bigs2v, files_of, train, update, write_graph


def answers(model):
    return model.transform("new.csv").tolist(), model.most_similar("n1", exclude_edges=True)


def fail_an_update():
    with pytest.raises(Diverged):
        update(70, "learning_rate=1e30", "epochs=20")


def test_a_loaded_model_keeps_its_generation_after_its_files_are_gone():
    train()
    expected, model, pickled = (
        answers(BigS2V.load("mine")),
        BigS2V.load("mine"),
        pickle.dumps(BigS2V.load("mine")),
    )
    write_graph(links=(1, 7, 9))
    train("on_change=restart", "seed=1")
    assert answers(pickle.loads(pickled)) == expected
    model.save("saved")
    assert answers(BigS2V.load("saved")) == expected

    train("on_change=restart", "seed=2")
    assert not list(Path("mine/checkpoints").glob("*-g0"))
    assert answers(model) == expected != answers(BigS2V.load("mine"))
    with pytest.raises(UserError, match="load it again"):
        pickle.loads(pickled).transform("new.csv")
    with pytest.raises(UserError, match="load it again"):
        model.save("too-late")


def test_a_generation_that_is_replaced_while_it_is_opened_is_opened_again(monkeypatch):
    train()
    opened, pending = generation.pa.OSFile, [1, 2]

    def overtaken(path):
        file = opened(path)
        while pending:
            train("on_change=restart", f"seed={pending.pop()}")
        return file

    monkeypatch.setattr(generation.pa, "OSFile", overtaken)
    found = Generation("mine", model=True)
    assert found.source == found.encoder.about["source"] == Run("mine").config.source
    assert np.array_equal(found.read()[1], vectors_of("mine"))


def test_every_reader_serves_the_published_generation_during_an_update():
    def results():
        bigs2v("evaluate run=mine tasks=[reconstruction] retrain=true")
        bigs2v("denoise run=mine steps=1 out=clean.parquet")
        bigs2v("similar run=mine exclude_edges=true out=near.parquet")
        files = [
            Path(name).read_bytes()
            for name in ("mine/report.json", "clean.parquet", "near.parquet")
        ]
        return files, infer("edges=new.csv")["x"].tolist(), BigS2V.load("mine").get_params()

    train()
    before = results()
    fail_an_update()
    assert results() == before
    assert Run("mine/links-0").config.generation == 0


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"links": (1,)}, "67% of the 180 edges"),
        ({"nodes": 30}, "50% of the 60 nodes"),
        ({"columns": "years,city"}, "the attribute column 'age'"),
    ],
)
def test_an_update_that_loses_much_stops_unless_that_is_meant(change, named):
    train()
    before = files_of("mine")
    write_graph(**change)
    with pytest.raises(UserError, match=f"would lose.*{named}.*allow_loss=true"):
        train("on_change=update")
    assert files_of("mine") == before
    assert train("on_change=update", "allow_loss=true").config.updates


def test_a_cut_off_attribute_file_stops_an_update():
    train()
    write_graph(described=20)
    with pytest.raises(UserError, match="would lose 67% of the 120 attribute values"):
        train("on_change=update")


def test_a_rollback_brings_back_vectors_model_and_settings():
    def state():
        run = Run("mine")
        assert run.is_finished()
        return (
            vectors_of(run).tolist(),
            infer("edges=new.csv")["x"].tolist(),
            run.config.store,
            read_metrics(run.metrics),
        )

    train()
    with pytest.raises(SystemExit):
        bigs2v("rollback run=mine")
    first = state()
    shutil.copytree("mine", "straight")
    update(66)
    second = state()
    for expected in (first, second, first):
        bigs2v("rollback run=mine")
        assert state() == expected
    fail_an_update()
    bigs2v("rollback run=mine")
    assert state() == first
    assert np.array_equal(vectors_of(update(63)), vectors_of(update(63, "run=straight")))
    assert len(list(Path("mine/generations").iterdir())) == 2  # its own, and the one before
    assert len(list(Path("mine/checkpoints").iterdir())) == 2


def test_walks_can_be_rolled_back():
    walk = f"walk {GRAPH[0]} dimensions=4 walks=1 run=mine on_change=restart"
    bigs2v(walk)
    before = vectors_of("mine")
    bigs2v(f"{walk} seed=1")
    assert not np.array_equal(vectors_of("mine"), before)
    bigs2v("rollback run=mine")
    assert np.array_equal(vectors_of("mine"), before)


@pytest.mark.parametrize("also_lost", [[], ["embeddings.parquet"], ["checkpoints/*-g0/encoder.*"]])
def test_the_advice_on_an_updated_runs_damaged_encoder_works(also_lost):
    train()
    before, new = vectors_of(update(66)), infer("edges=new.csv")["x"]
    (encoder,) = Path("mine").glob("checkpoints/*-g1/encoder.safetensors")
    encoder.write_bytes(b"damaged")
    with pytest.raises(UserError, match="delete it, and bigs2v train run=mine exports"):
        infer("edges=new.csv")
    for path in (encoder, *(path for pattern in also_lost for path in Path("mine").glob(pattern))):
        path.unlink()
    np.testing.assert_allclose(vectors_of(train_here("run=mine")), before, atol=0.02)
    np.testing.assert_allclose(infer("edges=new.csv")["x"], new, atol=0.02)
    assert len(vectors_of(update(68))) == 68


def test_an_update_without_its_encoder_says_how_to_export_it():
    train()
    next(Path("mine").glob("checkpoints/*/encoder.safetensors")).unlink()
    with pytest.raises(UserError, match="export it anew") as error:
        update(66)
    bigs2v(re.search("bigs2v (train .*)", str(error.value))[1])
    assert len(vectors_of(train_here("run=mine", "on_change=update"))) == 66


def test_a_restart_after_an_update_trains_fully_although_nothing_differs():
    train()
    updated = vectors_of(update(66))
    restarted = vectors_of(train("on_change=restart"))
    assert np.array_equal(restarted, vectors_of(train("run=fresh")))
    assert not np.allclose(restarted, updated, atol=0.01)


def test_fresh_rows_of_a_trained_node_are_reported_or_used():
    model, rows = (
        BigS2V.load(train().path),
        pd.DataFrame({"id": ["n3"], "age": [99.0], "city": ["C"]}),
    )
    with pytest.warns(UserWarning, match="1 trained nodes keep their vectors: again="):
        assert np.array_equal(model.transform(attributes=rows)[0], model.embeddings_[3])
    rows.to_csv("row.csv", index=False)
    fresh = model.transform(attributes=rows, again=["n3"])[0]
    np.testing.assert_allclose(fresh, infer("attributes=row.csv", "again=[n3]")["n3"], atol=1e-6)
    assert not np.allclose(fresh, model.embeddings_[3], atol=0.05)


@pytest.mark.parametrize("run", ["run=mine", "run=null"])
@pytest.mark.parametrize("labels", ["dataset.labels=labels.csv", "dataset.label_column=team"])
def test_correcting_a_label_needs_no_new_training(run, labels):
    def label(first):
        nodes = pd.read_csv("nodes.csv").assign(team=[first, *(["red", "blue"] * 30)[1:]])
        table = nodes if "column" in labels else nodes[["id", "team"]]
        table.to_csv("nodes.csv" if "column" in labels else "labels.csv", index=False)

    label("red")
    first = train(run, labels)
    written = first.embeddings.stat().st_mtime_ns
    label("green")
    assert train(run, labels).path == first.path
    assert first.embeddings.stat().st_mtime_ns == written
    assert "green" in build.Store(Run(first.path).config.store.path).labels()[1]
    bigs2v(f"evaluate run={first.path} tasks=[reconstruction]")
    assert (
        "model, raw codes" in json.loads((first.path / "report.json").read_text())["reconstruction"]
    )


def test_runs_shows_a_runs_scores_only_beside_the_vectors_that_earned_them(capsys):
    train()
    update(62)
    bigs2v("evaluate run=mine retrain=true tasks=[] device=cpu")
    for shown in (True, False, True):
        capsys.readouterr()
        bigs2v("runs runs=.")
        _, header, row = capsys.readouterr().out.splitlines()
        assert ("auc" in header) == shown and row.split()[0] == "mine"
        bigs2v("rollback run=mine")

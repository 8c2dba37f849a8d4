"""Every command and `BigS2V` with URLs, beside the same with local files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v import BigS2V
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.metrics import read_metrics
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from tests.graphs import random_graph, train_here
from tests.run.project import bigs2v, train, write_graph

SMALL = "dimensions=8", "batch_size=30", "epochs=2"


def send(bucket, *names):
    for name in names:
        expanded(f"{bucket}/in/{name}").write_bytes(Path(name).read_bytes())


def train_in(bucket, *keys):
    write_graph(next((int(key[6:]) for key in keys if key.startswith("nodes=")), 60))
    send(bucket, "edges.csv", "nodes.csv", "new.csv")
    graph = f"dataset.edges={bucket}/in/edges.csv", f"dataset.attributes={bucket}/in/nodes.csv"
    keys = (key for key in keys if not key.startswith("nodes="))
    return train_here(*graph, *SMALL, f"stores={bucket}/stores", f"run={bucket}/mine", *keys)


def vectors(run):
    return Generation(run).read()[1]


def as_another_host(monkeypatch):
    monkeypatch.setenv("BIGS2V_CACHE", str(Path("other-cache").absolute()))


def test_a_run_in_a_bucket_has_the_bits_of_a_local_one_and_leaves_nothing_here(bucket, monkeypatch):
    train_in(bucket, "epochs=1")
    assert {path.name for path in Path().iterdir()} == {"edges.csv", "nodes.csv", "new.csv"}
    as_another_host(monkeypatch)
    run = train_here(f"run={bucket}/mine/", "epochs=2")
    train("epochs=1")
    assert np.array_equal(vectors(run.path), vectors(train().path))
    assert [step["step"] for step in read_metrics(run.metrics)] == [1, 2, 3, 4]
    assert Path("other-cache/objects").stat().st_mode & 0o777 == 0o700


def test_every_command_answers_as_for_local_files(bucket, monkeypatch, capsys):
    train_in(bucket), train()
    Path("pairs.csv").write_text("source,target\nn1,n2\nn1,n30\n")
    Path("labels.csv").write_text("id,label\n" + "".join(f"n{n},c{n // 15}\n" for n in range(50)))
    Path("ids.txt").write_text("n1\nn2\n")
    send(bucket, "pairs.csv", "labels.csv", "ids.txt")
    as_another_host(monkeypatch)
    for line in (
        "infer edges={i}new.csv out={o}infer.parquet",
        "similar ids={i}ids.txt out={o}similar.parquet",
        "similar vectors={o}infer.parquet out={o}near.parquet",
        "recommend k=3 out={o}top.parquet",
        "score pairs={i}pairs.csv out={o}scores.parquet",
        "predict labels={i}labels.csv out={o}labels.parquet",
        "export out={o}vectors.npy",
        "denoise out={o}clean.parquet",
    ):
        bigs2v(line.format(i="", o="out/") + " run=mine")
        bigs2v(line.format(i=f"{bucket}/in/", o=f"{bucket}/out/") + f" run={bucket}/mine")
    written = list(Path("out").iterdir())
    assert len(written) == 9
    for file in written:
        assert expanded(f"{bucket}/{file}").read_bytes() == file.read_bytes(), file
    bigs2v(f"evaluate run={bucket}/mine")
    assert b"<html" in expanded(f"{bucket}/mine/report.html").read_bytes()
    bigs2v(f"evaluate embeddings={bucket}/out/vectors.npy dataset.edges={bucket}/in/edges.csv")
    bigs2v(f"walk dataset.edges={bucket}/in/edges.csv dimensions=8 run={bucket}/walked")
    bigs2v(f"preprocess dataset.edges={bucket}/in/new.csv stores={bucket}/stores")
    capsys.readouterr()
    bigs2v(f"runs runs={bucket}")
    bigs2v(f"stores stores={bucket}/stores remove_unused=true")
    said = capsys.readouterr().out
    assert f"{bucket}/walked" in said and f"used by\n  {bucket}/mine" in said
    assert "removed" in said and len(list(expanded(f"{bucket}/stores").glob("*.zarr"))) == 1


def test_an_update_and_its_rollback(bucket):
    first = vectors(train_in(bucket).path)
    train()
    run = train_in(bucket, "nodes=70", "on_change=update")
    assert np.array_equal(vectors(run.path), vectors(train("on_change=update").path))
    bigs2v(f"rollback run={bucket}/mine")
    assert np.array_equal(vectors(run.path), first)


@pytest.mark.parametrize(
    "key", ["edges=parts", "edges=parts/*/*.parquet", "edges=e.csv.gz", "path=graph.npz"]
)
def test_inputs_of_every_shape_give_the_same_store(bucket, key, capsys):
    write_graph()
    edges = pd.read_csv("edges.csv")
    edges.assign(day=np.arange(len(edges)) % 3).to_parquet("parts", partition_cols=["day"])
    Path("parts/_SUCCESS").touch()
    edges.to_csv("e.csv.gz", index=False)
    random_graph(0).save("graph.npz")
    send(bucket, *(path for path in Path().rglob("*") if path.is_file()))
    bigs2v(f"preprocess dataset.{key}")
    bigs2v(f"preprocess dataset.{key.replace('=', f'={bucket}/in/')} stores={bucket}/stores")
    here, there = map(expanded, capsys.readouterr().out.split())
    files = [path.relative_to(here) for path in here.rglob("*") if path.is_file()]
    assert all((here / name).read_bytes() == (there / name).read_bytes() for name in files)
    assert Run(train_here(f"dataset.store={there}", *SMALL).path).is_finished()


def test_named_relations_take_urls(bucket):
    Path("bought.csv").write_text("source,target\n" + "".join(f"{n},{n % 7}\n" for n in range(40)))
    Path("new.csv").write_text("source,target\nx,1\nx,2\n")
    send(bucket, "bought.csv", "new.csv")
    for name, folder in {"here": ".", "there": f"{bucket}/in"}.items():
        bought = {"edges": f"{folder}/bought.csv", "source": "user", "target": "item"}
        model = BigS2V(dimensions=8, epochs=1, run=name, verbose=False)
        model.fit({"relations": {"bought": bought}})
        bigs2v(f"infer run={name} edges=bought:{folder}/new.csv out={name}.parquet")
    assert Path("here.parquet").read_bytes() == Path("there.parquet").read_bytes()


def test_the_estimator_fits_saves_and_loads(bucket):
    write_graph()
    send(bucket, "edges.csv")
    keys = {"dimensions": 8, "epochs": 1, "verbose": False}
    model = BigS2V(run=f"{bucket}/fitted", **keys).fit(f"{bucket}/in/edges.csv")
    local = BigS2V(**keys).fit("edges.csv")
    expected = local.transform("new.csv")
    assert np.array_equal(model.transform("new.csv"), expected)
    model.save("copy")
    BigS2V(**keys | {"epochs": 2}).fit("edges.csv").save(f"{bucket}/saved")
    expanded(f"{bucket}/saved/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="is not empty"):
        local.save(f"{bucket}/saved")
    local.save(f"{bucket}/saved", overwrite=True)
    assert expanded(f"{bucket}/saved/notes.txt").read_text() == "mine"
    assert len(list(expanded(f"{bucket}/saved/checkpoints").iterdir())) == 1
    for folder in ("copy", f"{bucket}/saved"):
        assert np.array_equal(BigS2V.load(folder).transform("new.csv"), expected)


def test_no_input_and_no_file_of_a_run_or_store_is_written_over(bucket, capsys):
    store = train_in(bucket).config.store.path
    for out in (f"{bucket}/in/edges.csv", f"{bucket}/mine/embeddings.parquet", f"{store}/a.csv"):
        with pytest.raises(SystemExit):
            bigs2v(f"export run={bucket}/mine format=word2vec out={out}")
        assert "name another file" in capsys.readouterr().err
    train_here(f"dataset.store={store}", *SMALL, "run=local")
    with pytest.raises(SystemExit):
        bigs2v(f"export run=local format=word2vec out={bucket}/in/edges.csv")
    assert "would overwrite an input" in capsys.readouterr().err


def test_a_store_without_its_manifest_is_built_again(bucket):
    store = expanded(train_in(bucket).config.store.path)
    (store / "zarr.json").unlink(), (store / "degrees/c.0").unlink()
    assert train_in(bucket, f"run={bucket}/other").is_finished()
    assert (store / "degrees/c.0").exists()


def test_a_local_copy_is_never_stale_and_a_damaged_one_is_fetched_again(bucket, monkeypatch):
    file = expanded(f"{bucket}/file")
    for text in ("one", "two"):
        file.write_text(text)
        assert Path(file).read_text() == text
    store = train_in(bucket).config.store.path
    as_another_host(monkeypatch)
    train_here(f"dataset.store={store}", *SMALL, "run=first")
    for copy in Path("other-cache").glob("objects/*/*"):
        if copy.read_bytes() == expanded(f"{store}/degrees/c.0").read_bytes():
            copy.write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"degrees/c.0 has the wrong size; run again"):
        train_here(f"dataset.store={store}", *SMALL, "run=second")
    assert np.array_equal(vectors("first"), vectors(train_here("run=second").path))
    shutil.rmtree("other-cache/objects")
    assert train_here(f"dataset.store={store}", *SMALL, "run=third").is_finished()

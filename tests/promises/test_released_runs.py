"""The stores and runs of release 0.1.0 open and go on, through the documented interfaces alone."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

from bigs2v import BigS2V
from bigs2v.store.reader import Store
from tests.promises.cases import CASES, NAMED, PROJECT, SAMPLES, bigs2v

EXPECTED = Path("../expected")
# Of the largest value. Other CPUs round differently, and steps of training enlarge that.
INFERRED, TRAINED = 1e-4, 2e-3

MODELS = [case for case in CASES if case.new_nodes]
FINISHED = [case for case in CASES if not case.stopped]
EXPORTED = [case for case in CASES if case.updated or not case.stopped]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@pytest.fixture(autouse=True)
def project(case, tmp_path, monkeypatch):
    """The user's project, as if it had been made in this folder."""
    with tarfile.open(SAMPLES / f"{case.name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    project = tmp_path / "project"
    monkeypatch.chdir(project)
    for path in (*project.glob("runs/*/config.yaml"), *project.glob("stores/.users/*/*")):
        path.write_bytes(path.read_bytes().replace(bytes(PROJECT), bytes(project)))


def read(path):
    table = pq.read_table(path)
    vectors = np.array(table["embedding"].to_pylist(), np.float32)
    return table.drop_columns("embedding").to_pydict(), vectors


def assert_same(path, name, tolerance):
    (nodes, vectors), (expected_nodes, expected) = read(path), read(EXPECTED / f"{name}.parquet")
    assert nodes == expected_nodes
    np.testing.assert_allclose(vectors, expected, rtol=0, atol=tolerance * abs(expected).max())


def folders():
    return sorted([*Path("runs").iterdir(), *Path("stores").glob("*.zarr")])


def run_of(run_key):
    return Path(NAMED) if run_key else next(Path("runs").glob("*-*"))


def config_of(run):
    return yaml.safe_load(Path(run, "config.yaml").read_bytes())


@each(CASES)
def test_the_store_opens(case):
    paths = list(Path("stores").glob("*.zarr"))
    assert len(paths) == 1 + case.updated
    for path in paths:
        store, expected = Store(path), np.load(EXPECTED / f"{path.stem}.npz")
        assert store.ids().to_pylist() == expected["ids"].tolist()
        assert np.array_equal(store.structure_rows(0, store.nodes).toarray(), expected["structure"])


@each(CASES)
def test_the_store_of_a_run_is_not_removed_as_unused(case):
    bigs2v("stores remove_unused=true")
    assert Path(config_of(NAMED)["store"]["path"]).is_dir()


@each(EXPORTED)
def test_the_vectors_are_exported_and_searched(case):
    nodes, vectors = read(f"{NAMED}/embeddings.parquet")
    bigs2v(f"export run={NAMED} out=vectors.npy")
    assert np.array_equal(np.load("vectors.npy"), vectors)
    before = folders()
    bigs2v(f"similar run={NAMED} k=2 exclude_edges=true out=similar.parquet")
    assert set(pq.read_table("similar.parquet")["id"].to_pylist()) == set(nodes["id"])
    assert folders() == before


@each(EXPORTED)
def test_links_are_recommended(case):
    nodes, _ = read(f"{NAMED}/embeddings.parquet")
    bigs2v(f"recommend run={NAMED} k=2 out=links.parquet")
    links = pq.read_table("links.parquet").to_pydict()
    assert set(links["id"]) == set(nodes["id"])
    assert np.isfinite(links["score"]).all()


@each(EXPORTED)
def test_labels_are_predicted_and_then_without_the_store(case):
    nodes = read(f"{NAMED}/embeddings.parquet")[0]
    kinds = nodes.get("type", [None] * len(nodes["id"]))
    ids = [node for node, kind in zip(nodes["id"], kinds, strict=True) if kind == kinds[0]]
    rows = [f"{node},{'ab'[at % 2]}\n" for at, node in enumerate(ids[:6])]
    Path("some.csv").write_text("id,label\n" + "".join(rows), "utf-8")
    keys = "labels=some.csv" + (f" type={kinds[0]}" if kinds[0] else "")
    bigs2v(f"predict run={NAMED} {keys} out=first.parquet")
    shutil.move(NAMED, "moved")
    shutil.rmtree("stores")
    Path(case.edges).unlink()
    bigs2v(f"predict run=moved {keys} out=second.parquet")
    assert pq.read_table("first.parquet").equals(pq.read_table("second.parquet"))
    assert pq.read_table("second.parquet")["id"].to_pylist() == ids


@each([case for case in EXPORTED if case in MODELS])
def test_new_nodes_get_the_same_vectors_from_the_run_alone(case):
    shutil.move(NAMED, "moved")
    shutil.rmtree("stores")
    Path(case.edges).unlink()
    bigs2v("infer run=moved", case.new_nodes, "out=new.parquet")
    assert_same("new.parquet", "inferred", INFERRED)

    files = dict(key.split("=") for key in case.new_nodes.split())
    model = BigS2V.load("moved")
    assert list(model.ids_) == read("moved/embeddings.parquet")[0]["id"]
    vectors = model.transform(files.pop("edges"), **files)
    np.testing.assert_allclose(vectors, read("new.parquet")[1], atol=1e-5)


@each(FINISHED)
def test_the_same_command_finds_its_run_finished(case, capsys):
    before = folders(), {path: path.read_bytes() for path in Path("runs").glob("*/*.parquet")}
    commands = [(case.command(), key) for key in case.run_keys] + [(case.maker, f"run={NAMED}")]
    for command, run_key in commands:
        bigs2v(command, run_key)
        assert f"{run_of(run_key)} is already finished" in capsys.readouterr().err
    assert before == (folders(), {path: path.read_bytes() for path in before[1]})


@each([case for case in CASES if case.stopped])
@pytest.mark.parametrize("typed", ["the same command", "only the run"])
def test_a_stopped_run_resumes_to_the_same_vectors(case, typed, capsys):
    before = folders()
    for run_key in case.run_keys if typed == "the same command" else case.run_keys[:1]:
        step = int(max(run_of(run_key).glob("checkpoints/*"), key=generation).name.split("-")[1])
        bigs2v(case.command() if typed == "the same command" else "train", run_key)
        assert f"Resuming from step {step}" in capsys.readouterr().err
        assert_same(run_of(run_key) / "embeddings.parquet", "finished", TRAINED)
    assert folders() == before


def generation(checkpoint):
    return checkpoint.name.split("-")[::-1]


@each([case for case in FINISHED if case in MODELS])
def test_more_epochs_extend_a_run(case, capsys):
    before = folders()
    commands = [("train", f"run={NAMED}"), (case.command(), "")][: len(case.run_keys)]
    for command, run_key in commands:
        bigs2v(command, run_key, f"epochs={case.more_epochs}")
        assert "Resuming from step" in capsys.readouterr().err
        assert_same(run_of(run_key) / "embeddings.parquet", "extended", TRAINED)
    assert folders() == before


@each([case for case in FINISHED if case in MODELS])
def test_a_run_is_updated_with_its_own_recipe(case):
    before = config_of(NAMED)
    bigs2v(case.command(f"grown_{case.edges}"), f"run={NAMED} on_change=update")
    after = config_of(NAMED)
    assert after["updates"] and after["generation"] == before["generation"] + 1
    assert after["settings"]["recipe"].items() >= before["settings"]["recipe"].items()
    assert_same(f"{NAMED}/embeddings.parquet", "updated", TRAINED)


@each(CASES[:1])
def test_a_corrected_label_leaves_the_run_finished(case, capsys):
    header, first, *rest = Path("labels.csv").read_text().splitlines()
    Path("labels.csv").write_text("\n".join([header, f"{first}9", *rest]))
    for run_key in case.run_keys:
        bigs2v(case.command(), run_key)
        assert f"{run_of(run_key)} is already finished" in capsys.readouterr().err
    assert len(list(Path("runs").iterdir())) == 2


@each(CASES[:1])
def test_a_destructive_update_stops_and_any_other_can_be_undone(case, capsys):
    before = Path(NAMED, "embeddings.parquet").read_bytes()
    Path("cut.csv").write_text("".join(Path(case.edges).read_text().splitlines(True)[:6]))
    with pytest.raises(SystemExit):
        bigs2v(case.command("cut.csv"), f"run={NAMED} on_change=update")
    assert "edges: check the input files" in capsys.readouterr().err
    bigs2v(case.command(f"grown_{case.edges}"), f"run={NAMED} on_change=update")
    bigs2v(f"rollback run={NAMED}")
    assert Path(NAMED, "embeddings.parquet").read_bytes() == before
    bigs2v(f"infer run={NAMED}", case.new_nodes, "out=new.parquet")
    assert_same("new.parquet", "inferred", INFERRED)

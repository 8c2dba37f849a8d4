"""Nothing of the user's is written over or deleted."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from bigs2v import BigS2V
from bigs2v.run.folder import Run
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing
from tests.graphs import train_here, vectors_of
from tests.run.project import GRAPH, bigs2v, files_of, train, update, write_graph

ENCODER = "mine/checkpoints/step-00000004-g0/encoder.safetensors"


def refused(line, capsys):
    before = files_of()
    with pytest.raises(SystemExit):
        bigs2v(line)
    assert files_of() == before
    return capsys.readouterr().err


def test_no_output_replaces_an_input_or_a_file_of_a_run(capsys):
    pd.read_csv("edges.csv").to_parquet("edges.parquet")
    Path("features.json").write_text('{"n1": ["a"], "n2": ["b"]}')
    Path("labels.ids.txt").write_text("id,label\nn1,a\nn2,b\n")
    keys = "dataset.edges=edges.parquet", "dataset.attributes=features.json"
    train(*keys, "dataset.labels=labels.ids.txt")
    store = Run("mine").config.store.path
    shutil.copytree("mine", "other")
    Path("link.parquet").symlink_to("edges.parquet")
    for line in (
        "export run=mine out=edges.parquet",
        "export run=mine out=link.parquet",
        "export run=mine out=mine/../edges.parquet",
        "export run=mine out=labels.npy",
        f"export run=mine format=npy out={ENCODER}",
        f"export run=mine format=npy out={store}/zarr.json",
        "export run=mine out=other/embeddings.parquet",
        "similar run=mine out=edges.parquet",
        "infer run=mine edges=new.csv out=edges.parquet",
        "evaluate run=mine out=features.html",
        "evaluate run=mine residual=mine/checkpoints/residual.csv",
        "denoise run=mine retrain=false out=edges.parquet",
        "denoise embeddings=mine/embeddings.parquet out=other/embeddings.parquet",
        "denoise embeddings=mine/embeddings.parquet out=edges.parquet",
    ):
        assert "name" in refused(line, capsys), line


@pytest.mark.parametrize("parts", ["parts", "parts/*.parquet"])
def test_no_output_becomes_a_part_of_the_input(parts, capsys):
    Path("parts").mkdir()
    pd.read_csv("edges.csv").to_parquet("parts/0.parquet")
    train(f"dataset.edges={parts}")
    for name in ("0", "1"):
        assert "input" in refused(f"export run=mine out=parts/{name}.parquet", capsys)


@pytest.mark.parametrize("stores", ["stores", "../stores"])
@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_guards_and_reads_its_own_inputs(
    move, stores, capsys, monkeypatch, tmp_path
):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    write_graph()
    train("run=runs/mine", f"stores={stores}")
    monkeypatch.chdir(tmp_path)
    move("old", "new")
    assert "overwrite an input" in refused("export run=new/runs/mine out=new/edges.csv", capsys)
    before = files_of("old")
    monkeypatch.chdir("new")
    write_graph(64)
    assert len(vectors_of(train_here("run=runs/mine", "on_change=update"))) == 64
    monkeypatch.chdir(tmp_path)
    assert files_of("old") == before


def test_a_run_that_is_copied_alone_keeps_its_inputs():
    train("dataset.edges=edg*.csv")
    shutil.copytree("mine", "backup/mine")
    write_graph(64)
    assert len(vectors_of(train_here("run=backup/mine", "on_change=update"))) == 64


def test_inputs_behind_links_stores_and_earlier_generations_are_guarded(capsys):
    Path("parts").mkdir()
    Path("edges.csv").rename("monday.csv")
    Path("parts/0.csv").symlink_to("../monday.csv")
    store = train("dataset.edges=parts").config.store.path
    train_here(f"dataset.store={store}", "epochs=0", "run=alone")
    update(62)
    Path("latest.parquet").symlink_to("mine/embeddings.parquet")
    bigs2v("export run=mine out=vectors.tsv")
    for line in (
        "export run=mine out=monday.csv",
        "export run=alone out=nodes.csv",
        "denoise embeddings=latest.parquet out=nodes.csv",
        "denoise embeddings=vectors.tsv out=vectors.metadata.tsv",
    ):
        assert "overwrite an input" in refused(line, capsys), line
    for run in ("parts/run", "mine/checkpoints", store):
        assert "name another folder" in refused(f"train dataset.edges=parts run={run}", capsys)


def test_odd_paths_are_refused_or_taken_as_typed(capsys):
    Path("edges.csv").rename("~edges.csv")
    train("dataset.edges=~edges.csv")
    os.mkfifo("pipe.csv")
    assert "pipe" in refused("export run=mine out=pipe.csv", capsys)
    Path("~loop.csv").symlink_to("~loop.csv")
    bigs2v("export run=mine out=~loop.csv")
    assert Path("pipe.csv").is_fifo() and len(pd.read_csv("./~loop.csv")) == 60


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("mine/report.json", "evaluate run=mine tasks=[]"),
        ("mine/report.html", "evaluate run=mine tasks=[]"),
        ("scores.json", "evaluate run=mine tasks=[] out=scores.html"),
        ("vectors.ids.txt", "export run=mine out=vectors.npy"),
        ("vectors.metadata.tsv", "export run=mine out=vectors.tsv"),
    ],
)
def test_a_file_that_nobody_named_replaces_only_our_own(name, line, capsys):
    Path("mine").mkdir()
    Path(name).write_text('{"mine": true}')
    train()
    assert "did not write" in refused(line, capsys)
    Path(name).unlink()
    bigs2v(line)
    bigs2v(line)
    assert Path(name).exists()


def test_pruning_and_saving_leave_the_users_files_in_a_run():
    train()
    theirs = [
        Path(f"mine/{name}/notes")
        for name in ("checkpoints/step-00000004-g0.backup", "generations/old", "docs")
    ]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("keep")
    train("on_change=restart")
    train("on_change=restart")
    assert not Path(ENCODER).exists() and all(path.exists() for path in theirs)
    shared = train("run=third", "stores=mine/stores").config.store.path
    for nodes in (62, 63):
        BigS2V.load(update(nodes, "run=other", "stores=other/stores").path).save(
            "mine", overwrite=True
        )
        shutil.rmtree("other")
    assert all(path.exists() for path in theirs) and Store(Path(shared)).nodes == 60
    assert len(list(Path("mine/stores").glob("*.zarr"))) == 2
    assert len(list(Path("mine/checkpoints").glob("*/manifest.json"))) == 1


def test_a_folder_that_is_no_store_is_not_called_a_damaged_one(capsys):
    train()
    assert refused("train dataset.store=mine", capsys).endswith(
        "error: there is no store at mine\n"
    )


@pytest.mark.parametrize("cut", ["\nsettings:", "  topology:", " 2"])
def test_a_config_that_was_cut_off_is_named(cut, capsys):
    file = train().config_file
    file.write_text(file.read_text().partition(cut)[0])
    assert "error: mine/config.yaml is " in refused("train run=mine", capsys)


def test_two_writers_of_one_file_each_publish_a_whole_one():
    out, ids = Path("out"), Path("ids")
    with replacing(out, ids) as first, first.open("w") as file:
        file.write("first")
        first.with_name("ids").write_text("first")
        with replacing(out, ids) as second:
            second.write_text("the second")
            second.with_name("ids").write_text("the second")
        assert out.read_text() == ids.read_text() == "the second"
    assert out.read_text() == ids.read_text() == "first"
    assert not list(Path().glob(".*"))


def test_the_next_writer_clears_away_what_a_killed_one_left():
    killed = (
        "import os, pathlib; from bigs2v.support.files import replacing\n"
        "with replacing(pathlib.Path('out')) as draft:\n"
        " draft.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", killed]).returncode == -signal.SIGKILL
    assert list(Path().glob(".out.*.partial/out")) and not Path("out").exists()
    with replacing(Path("other")) as draft:
        draft.touch()
    assert not list(Path().glob(".*"))


def test_every_file_of_a_run_follows_the_umask():
    before = os.umask(0o027)
    try:
        train()
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in files_of("mine")} == {0o640}


def test_without_flock_a_dead_jobs_marker_is_named(monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "no flock here")

    monkeypatch.setattr(fcntl, "flock", missing)
    Path("mine").mkdir()
    Path("mine/.lock").write_text("1\nanother-host\n")
    with pytest.raises(UserError, match=r"if no job is, delete mine/\.lock"):
        train()
    Path("mine/.lock").unlink()
    assert train().is_finished()


def stores_after_removal(folder="stores"):
    bigs2v(f"stores remove_unused=true stores={folder}")
    return len(list(Path(folder).glob("*.zarr")))


@pytest.mark.parametrize("run", ["runs/mine", "deep/down/mine"])
def test_a_moved_or_renamed_run_keeps_its_store(run, monkeypatch, tmp_path):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    train_here("dataset.edges=../edges.csv", "epochs=0", f"run={run}")
    monkeypatch.chdir(tmp_path)
    Path("old").rename("new")
    assert stores_after_removal("new/stores") == 1
    renamed = Path("new", run).rename(Path("new", run).with_name("best"))
    assert stores_after_removal("new/stores") == 1
    Path("new/archive/2026").mkdir(parents=True)
    renamed = renamed.rename("new/archive/2026/best")
    assert stores_after_removal("new/stores") == 1
    shutil.rmtree(renamed)
    assert stores_after_removal("new/stores") == 0


def test_a_store_stays_while_it_is_open_or_cannot_be_built_again():
    bigs2v(f"preprocess {' '.join(GRAPH)}")
    opened = Store(*Path("stores").glob("*.zarr"))
    assert stores_after_removal() == 1
    del opened
    Path("nodes.csv").rename("away.csv")
    assert stores_after_removal() == 1
    Path("away.csv").rename("nodes.csv")
    assert stores_after_removal() == 0


def test_the_store_of_the_generation_before_stays_and_older_ones_go():
    train()
    update(61)
    update(62)
    assert stores_after_removal() == 2

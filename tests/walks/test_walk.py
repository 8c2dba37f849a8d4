"""`bigs2v walk`, and the other commands on its runs."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from scipy.special import expit

from bigs2v.cli import evaluate, export, infer, similar, stores, train, walk
from bigs2v.run.folder import Run
from bigs2v.run.stores import find_store
from bigs2v.run.vectors.embeddings import source_of
from bigs2v.run.vectors.files import read_embeddings
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.walks.sentences import Sentences
from bigs2v.walks.skipgram import learner
from tests.graphs import run_command, train_here, vectors_of
from tests.optional import needs_gensim
from tests.walks.communities import GROUP, IDS, QUICK, planted_edges, walk_here, write_edges


@pytest.fixture(autouse=True)
def graph(in_own_folder):
    write_edges("edges.csv", planted_edges(), more="alone,alone\n")


def error_of(command, capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        command.main(arguments)
    assert stop.value.code == 1
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("skipgram", [pytest.param("gensim", marks=needs_gensim), "shared"])
@pytest.mark.parametrize(
    "keys", ["method=deepwalk walks=3", "method=node2vec q=2 walks=3", "method=nbne threads=2"]
)
def test_each_method_finds_the_communities(keys, skipgram):
    run = walk_here(*keys.split(), f"skipgram={skipgram}")
    nodes, vectors = read_embeddings(run.embeddings)
    ids = nodes["id"].to_pylist()
    assert sorted(ids) == sorted([*IDS, "alone"])
    assert not vectors[ids.index("alone")].any()
    vectors = vectors[[ids.index(name) for name in IDS]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(len(IDS))).argmax(1)
    assert np.mean(GROUP[nearest] == GROUP) > 0.95


def test_what_the_corpus_settled_is_saved_and_gives_the_same_vectors():
    run = walk_here("method=nbne")
    assert run.config.choices == {"permutations": 10, "alpha": 0.092}
    again = walk_here("method=nbne", "permutations=10", "alpha=0.092")
    assert not again.config.choices
    assert np.array_equal(vectors_of(again), vectors_of(run))


def test_released_nbne_keeps_its_settings(capsys):
    """The samples of the release hold the other two methods."""
    made = walk_here("method=nbne", "permutations=10", "alpha=0.025")
    for keys in ([], [f"run={made.path}"]):
        walk.main(["dataset.edges=edges.csv", *QUICK, "method=nbne", *keys])
        assert f"{made.path} is already finished" in capsys.readouterr().err


def test_the_shared_kernel_takes_the_skip_gram_s_step():
    rng = np.random.default_rng(0)
    vectors, outputs = rng.normal(0, 0.4, (2, 3, 16)).astype("f4")
    expected = vectors.copy(), outputs.copy()
    for centre, context in ((0, 1), (1, 0)):
        own, targets = expected[0][context], [centre, *[2] * 5]
        steps = 0.1 * (np.eye(6)[0] - expit(expected[1][targets] @ own))
        for target, step in zip(targets, steps, strict=True):
            other = expected[1][target]
            own[:], other[:] = own + step * other, other + step * own
    pair = Sentences(np.array([0, 1], np.int32), np.array([0, 2]))
    learner(16, 5, 6, 1024)(
        pair, vectors, outputs, np.array([2], np.int32), 1, np.float32(0.1), rng
    )
    np.testing.assert_allclose((vectors, outputs), expected, atol=1e-3)


@pytest.mark.parametrize("skipgram", [pytest.param("gensim", marks=needs_gensim), "shared"])
def test_one_thread_repeats_exactly(skipgram):
    keys = "walks=1", f"skipgram={skipgram}"
    first, again, other = (
        vectors_of(walk_here(*keys, f"run={name}", f"seed={seed}"))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_run_saves_its_constants_and_is_made_again_by_them():
    usual = walk_here("walks=1")
    other = walk_here("walks=1", "constants.negative_exponent=0.1")
    assert usual.config.settings["constants"]["negative_exponent"] == 0.75
    vectors = vectors_of(other)
    assert not np.allclose(vectors_of(usual), vectors)
    walk.main([f"run={other.path}", "on_change=restart", "threads=1"])
    assert np.array_equal(vectors_of(other), vectors)


def test_the_other_commands_work_on_the_run(capsys):
    Path("labels.csv").write_text(
        "id,label\n" + "".join(f"{name},c{GROUP[n]}\n" for n, name in enumerate(IDS)), "utf-8"
    )
    graph = "dataset.edges=edges.csv", "dataset.labels=labels.csv"
    run_command("walk", *graph, *QUICK, "walks=3", "run=mine", module="bigs2v")

    evaluate.main(["run=mine", "retrain=true", "repeats=1", "tasks=classification,reconstruction"])
    scores = json.loads(Path("mine/report.json").read_text())
    assert scores["links"]["model"]["auc"] > 85
    assert min(trial["micro"] for trial in scores["classification"]["model"].values()) > 75
    whole, residual = (
        Store(find_store(Path(p), Run(p).config, Path())) for p in ("mine", "mine/links-0")
    )
    assert whole.nonzeros - residual.nonzeros == 2 * scores["held_out_edges"]

    similar.main(["run=mine", "id=007", "k=5", "exclude_edges=true", "out=near.parquet"])
    near = pq.read_table("near.parquet")["neighbour"].to_pylist()
    assert [GROUP[IDS.index(name)] for name in near] == [0] * 5
    export.main(["run=mine", "out=vectors.txt"])
    assert np.array_equal(read_embeddings(Path("vectors.txt"))[1], vectors_of("mine"))
    capsys.readouterr()
    stores.main(["remove_unused=true"])
    assert capsys.readouterr().out.count("used by") == 2

    for command, *keys in (
        (infer, "edges=edges.csv", "out=new.parquet"),
        (train,),
        (train, *graph, "on_change=restart", "device=cpu"),
    ):
        assert "mine is from bigs2v walk" in error_of(command, capsys, "run=mine", *keys)
    assert source_of(Path("mine/embeddings.parquet")) == Run("mine").config.source


def test_a_run_is_kept_until_a_restart_is_asked_for(capsys):
    run = walk_here("walks=1", "run=mine")
    before, written = vectors_of(run), run.embeddings.stat().st_mtime_ns
    walk.main(["run=mine"])
    assert "walks was 1, is now 2" in error_of(walk, capsys, "run=mine", "walks=2")
    with run.locked(), pytest.raises(UserError, match="another job"):
        walk_here("walks=2", "run=mine", "on_change=restart")
    with pytest.raises(UserError, match="lower alpha"):
        walk_here("walks=1", "run=mine", "on_change=restart", "alpha=50")
    assert run.embeddings.stat().st_mtime_ns == written
    assert not Run("mine").is_finished()
    assert not np.allclose(
        vectors_of(walk_here("walks=2", "run=mine", "on_change=restart")), before
    )


def test_a_trained_run_from_before_walks_opens_and_is_never_replaced():
    run = train_here("dataset.edges=edges.csv", "dimensions=4", "epochs=0", "run=mine")
    config = yaml.safe_load(run.config_file.read_bytes())
    del config["maker"]
    run.config_file.write_text(yaml.safe_dump(config))
    with pytest.raises(UserError, match="is from bigs2v train"):
        walk_here("run=mine", "on_change=restart")
    assert source_of(run.embeddings) == run.config.source
    assert Run("mine").config.maker == "train"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("method=line", "method must be deepwalk or node2vec or nbne"),
        ("q=2", "method=deepwalk has no q"),
        ("method=node2vec p=0", "p must be above 0"),
        ("length=1", "length must be from 2"),
        ("on_change=update", "on_change must be error or restart"),
        ("dataset.edges=loops.csv skipgram=shared", "no edges"),
        ("skipgram=gensim", "pip install gensim"),
    ],
)
def test_bad_input_is_named(keys, message, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    write_edges("loops.csv", [(0, 0), (1, 1)])
    assert message in error_of(walk, capsys, "dataset.edges=edges.csv", *keys.split())
    assert not Path("runs").exists()

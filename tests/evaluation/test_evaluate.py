"""`bigs2v evaluate`, from a run or a file to its tables and report."""

import csv
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from bigs2v.cli.common.command import load
from bigs2v.distributed.world import World
from bigs2v.evaluation import job
from bigs2v.evaluation.job import evaluate
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.run.folder import Run
from bigs2v.run.vectors.files import read_embeddings
from bigs2v.store.reader import Store
from bigs2v.support import progress
from bigs2v.support.errors import UserError
from bigs2v.training import memory
from tests.graphs import run_command, train_here

IDS = ["<script>alert(1)</script>", *(f"n{number:03}" for number in range(1, 120))]
CLASSES = ["</title><img/src=x>", "R&D", "plain"]
DATASET = "dataset.edges=edges.csv", "dataset.attributes=nodes.csv", "dataset.labels=labels.csv"
METHODS = ["model", "untrained start", "structure alone", "attributes alone", "own plus neighbours"]


def write_csv(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture(autouse=True)
def communities(in_own_folder):
    """Three planted communities, which edges show clearly and attributes only faintly."""
    rng, group = np.random.default_rng(0), np.arange(120) % 3
    chance = np.where(group[:, None] == group, 0.3, 0.005)
    edges = np.argwhere(np.triu(rng.random((120, 120)) < chance, 1))
    write_csv("edges.csv", ["source", "target"], [(IDS[a], IDS[b]) for a, b in edges])
    values = rng.normal(size=(120, 6)) + np.eye(6)[group]
    write_csv("nodes.csv", ["id", *"abcdef"], [(IDS[n], *values[n]) for n in range(120)])
    write_csv("labels.csv", ["id", "label"], [(IDS[n], CLASSES[n % 3]) for n in range(110)])


def evaluate_here(*overrides):
    return evaluate(load(EvaluateOptions, ["repeats=2", *overrides]), World())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


def test_a_run_is_scored_under_torchrun_beside_its_controls():
    run = train_here(*DATASET, "dimensions=16", "run=mine")
    arguments = "run=mine", "retrain=true", "repeats=2"
    shown = run_command(*arguments, ranks=2, module="bigs2v.evaluate").stdout
    scores = json.loads(Path("mine/report.json").read_text())
    assert (
        list(scores["classification"]) == [*scores["links"], "guessing"] == [*METHODS, "guessing"]
    )
    assert set(scores["reconstruction"]) == {*METHODS, "model, raw codes"}
    model, _, structure, alone, both, guessing = (
        found["50%"]["micro"] for found in scores["classification"].values()
    )
    assert min(model, structure, both) > 95 and guessing + 15 < alone < 80
    assert all(line in shown for line in scores["verdict"])
    assert scores["links"]["model"]["auc"] > 75
    assert shown.count("Link prediction") == 1
    assert f"{scores['links']['model']['auc']:.1f}" in shown

    whole, residual = (Store(each.config.store.path) for each in (run, Run(run.path / "links-0")))
    assert whole.nonzeros - residual.nonzeros == 2 * scores["held_out_edges"]

    page = Page("mine/report.html")
    assert (page.tags.count("circle"), page.tags.count("polyline")) == (120, 2)
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert {f"{IDS[0]}: {CLASSES[0]}", *CLASSES} <= set(page.texts)
    texts = [text for text in page.texts if text.strip()]
    assert texts[texts.index(scores["graph"]) + 1] == scores["verdict"][0]


def test_the_start_is_the_run_without_epochs_and_with_its_choices():
    run = train_here(*DATASET, "dimensions=8", "run=mine")
    run.write_config(replace(run.config, choices={"recipe.hops": 0}))
    train_here(*DATASET, "dimensions=8", "epochs=0", "recipe.hops=0", "run=start")
    ours, start = (evaluate_here(f"run={n}", "tasks=[reconstruction]") for n in ("mine", "start"))
    assert ours["reconstruction"]["untrained start"] == start["reconstruction"]["model"]
    assert "untrained start" not in start["reconstruction"]
    assert {"What the run chose", "recipe.hops"} <= set(Page("mine/report.html").texts)


def test_a_large_graph_is_scored_on_a_sample_that_the_report_names(monkeypatch):
    train_here(*DATASET, "dimensions=8", "run=mine")
    exact = evaluate_here("run=mine", "tasks=[classification,reconstruction]")
    monkeypatch.setattr("bigs2v.evaluation.classification.MOST_LABELLED", 80)
    monkeypatch.setattr("bigs2v.evaluation.reconstruction.EXACT_PAIRS", 1000)
    monkeypatch.setattr("bigs2v.evaluation.subjects.MOST_NODES_TO_START", 100)
    scores = evaluate_here("run=mine", "tasks=[classification,reconstruction]")
    assert list(scores["classification"]) == ["model", *METHODS[2:], "guessing"]
    assert all(scores["classification"][name]["50%"]["micro"] > 95 for name in METHODS[::2])
    page = Path("mine/report.html").read_text()
    for words in ("random 80 of the 110 labelled", "one pair in 10.", "start is not among the"):
        assert words in page
    assert evaluate_here("run=mine", "tasks=[classification,reconstruction]", "exact=true") == exact


def test_a_start_that_does_not_fit_is_left_out(monkeypatch, caplog):
    train_here(*DATASET, "dimensions=8", "run=mine")
    monkeypatch.setattr(memory, "free_host_bytes", lambda: 0)
    scores = evaluate_here("run=mine", "tasks=[reconstruction]")
    assert "untrained start" not in scores["reconstruction"]
    assert "start is left out: this job needs" in caplog.text


@pytest.mark.parametrize(("signal", "words"), [(0, "learnt nothing"), (1.5, "lost to a control")])
def test_poor_vectors_are_called_poor_and_a_control_is_bold(signal, words):
    noise = np.random.default_rng(0).normal(size=(120, 8))
    save_vectors("v.txt", IDS[3:], (noise + signal * np.eye(8)[np.arange(120) % 3])[3:])
    scores = evaluate_here("embeddings=v.txt", *DATASET, "tasks=[classification]")
    assert words in scores["verdict"][0] and scores["verdict"][-1].endswith("against the model: 3.")
    page = Path("v.txt.report.html").read_text()
    assert "<td>structure alone</td><td><b>" in page
    assert not re.search("<td>model</td>.*<b>", page)


def test_the_report_shows_each_examples_nearest_nodes():
    vectors = np.random.default_rng(0).normal(size=(120, 8))
    save_vectors("v.txt", IDS, vectors)
    evaluate_here("embeddings=v.txt", *DATASET, "tasks=[]")
    shown = [IDS.index(text) for text in Page("v.txt.report.html").texts if text in IDS]
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert len(shown) == 25
    for row in np.reshape(shown, (5, 5)):
        assert row.tolist() == np.argsort(-unit @ unit[row[0]])[:5].tolist()


def test_no_step_is_silent(monkeypatch):
    """Work that is open reports itself from a thread, so one that spans every step is enough."""
    spoken = {}
    for name in (
        "graph_store",
        "retrained",
        "in_store_order",
        "score_links",
        "render_report",
        "_write",
    ):

        def step(*arguments, name=name, real=getattr(job, name)):  # noqa: B008
            spoken[name] = bool(progress._open)
            return real(*arguments)

        monkeypatch.setattr(job, name, step)
    train_here(*DATASET, "dimensions=4", "epochs=1", "run=mine")
    evaluate_here("run=mine", "retrain=true", "tasks=[classification]", "repeats=1")
    assert list(spoken.values()) == [True] * 6


def save_vectors(name, ids, vectors):
    header = f"{len(ids)} {vectors.shape[1]}\n"
    lines = [f"{i} {' '.join(map(repr, v.tolist()))} \n" for i, v in zip(ids, vectors, strict=True)]
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"id": ids, "embedding": vectors.tolist()}), name)
    elif name.endswith(".bin"):
        rows = (i.encode() + b" " + v.tobytes() + b"\n" for i, v in zip(ids, vectors, strict=True))
        Path(name).write_bytes(header.encode() + b"".join(rows))
    elif name == "windows.txt":
        Path(name).write_text("".join(lines) + "\n", encoding="utf-8-sig", newline="\r\n")
    else:
        Path(name).write_text(header + "".join(lines), encoding="utf-8")


def test_every_format_in_any_order_scores_as_the_run_does():
    run = train_here(*DATASET, "dimensions=16")
    expected = evaluate_here(f"run={run.path}", "tasks=[classification]")["classification"]
    nodes, vectors = read_embeddings(run.embeddings)
    np.save("v.npy", vectors)
    names = "v.parquet", "v.bin", "v.txt", "windows.txt"
    for name in names:
        save_vectors(name, nodes["id"].to_pylist()[::-1], vectors[::-1])
    for name in ("v.npy", *names):
        scores = evaluate_here(f"embeddings={name}", *DATASET, "tasks=[classification]")
        assert scores["classification"]["model"] == expected["model"]
        assert Path(f"{name}.report.html").exists()


def test_another_tool_trains_on_the_residual_graph():
    assert evaluate_here(*DATASET, "residual=kept.csv") is None
    with pytest.raises(UserError, match="would overwrite"):
        evaluate_here(*DATASET, "residual=edges.csv")
    theirs = train_here("dataset.edges=kept.csv", DATASET[1], "dimensions=16")
    scores = evaluate_here(*DATASET, f"residual_embeddings={theirs.embeddings}", "out=a/b.html")
    whole, kept = (len(pyarrow.csv.read_csv(name)) for name in ("edges.csv", "kept.csv"))
    assert whole - kept == scores["held_out_edges"] == whole // 10
    ours = train_here(*DATASET, "dimensions=16")
    retrained = evaluate_here(f"run={ours.path}", "retrain=true", "tasks=[]")
    assert all(retrained["links"][name] == found for name, found in scores["links"].items())
    assert json.loads(Path("a/b.json").read_text()) == scores


def test_a_graph_without_labels_or_attributes_and_whose_store_is_gone():
    train_here(DATASET[0], "dimensions=16", "run=mine")
    shutil.rmtree("stores")
    scores = evaluate_here("run=mine", "tasks=[classification,reconstruction]")
    assert "classification" not in scores and "attributes alone" not in scores["reconstruction"]
    labelled = evaluate_here("run=mine", *DATASET[::2], "tasks=[classification]")
    assert labelled["classification"]["model"]["50%"]["micro"] > 95


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("3 2\nn001 1 2\n", "promises 3 vectors, and 1 follow"),
        ("n001 1 2\n\nn002 1\n", "line 3 is not an id and 2 numbers"),
        ("id,a,b\nn001,1,2\n", "line 1 is not an id and its numbers"),
        ("n001 1 2\nn002 1,5 2\n", "line 2: "),
        ("n001 1 2\nn002 nan 2\n", "vector number 2 is not finite"),
        ("n001 1 2\nn001 3 4\n", "more than one vector for the id n001"),
        ("x 1 2\ny 3 4\n", "lacks 120 of the 120 nodes"),
    ],
)
def test_bad_vectors_are_named(content, message):
    Path("v.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        evaluate_here("embeddings=v.txt", *DATASET)


def test_an_unfinished_run_is_not_scored():
    train_here(*DATASET, "epochs=0", "run=mine").embeddings.unlink()
    with pytest.raises(UserError, match="yet: continue it with bigs2v train"):
        evaluate_here("run=mine")

"""Real torchrun jobs: the number of ranks changes rounding, and nothing else."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import scipy.sparse as sp
import torch

from bigs2v.model.calibration import Calibration
from bigs2v.model.constants import Constants
from bigs2v.model.inputs import Inputs
from bigs2v.model.objective import Term
from bigs2v.run.folder import Run
from bigs2v.run.metrics import read_metrics
from bigs2v.store.reader import Store
from tests import oracle
from tests.graphs import random_graph, run_command, vectors_of

NODES = 101
# Wider than the graph, as the usual 1000 is, at a 25th of the work for each Gram matrix.
DEEP = "topology=deep", "topology.hidden=[200]", "precision=fp32", "device=cpu"
# Each case is a list of overrides. One torchrun job runs them all, to pay for its start once.
FIRST_STEP = "recipe=paper", "gamma=0.7", "epochs=1"
FIFTY_STEPS = "batch_size=25", "epochs=10"
CASES = {
    "first step sparse": ["sparse", *FIRST_STEP],
    "first step dense": ["dense", *FIRST_STEP, "recipe.attribute_route=true"],
    "paper": ["sparse", *FIFTY_STEPS, "recipe=paper", "gamma=0.7", "learning_rate=0.001"],
    "sparse": ["sparse", *FIFTY_STEPS, "gamma=0.01", "recipe.gram_columns=40"],
    "dense": ["dense", *FIFTY_STEPS, "gamma=0.01"],
    "none": ["none", *FIFTY_STEPS, "gamma=0.01"],
}


def train_cases(folder, name, ranks, cases):
    jobs = [
        [
            f"dataset.path={folder / graph}.npz",
            f"stores={folder / 'stores'}",
            f"run={folder / name / case}",
            *DEEP,
            *overrides,
        ]
        for case, (graph, *overrides) in cases.items()
    ]
    return run_command(json.dumps(jobs), ranks=ranks, module="tests.training.several_runs")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for kind in ("sparse", "dense", "none"):
        random_graph(5, NODES, kind).save(folder / f"{kind}.npz")
    starts = {f"{case} start": [*CASES[case], "epochs=0"] for case in CASES if "first" in case}
    for ranks in (1, 2, 3):
        train_cases(folder, str(ranks), ranks, CASES | starts)
    return folder


def load_checkpoint(run):
    folder = max(Path(run).glob("checkpoints/step-*"))
    pieces = sorted(
        json.loads((folder / "manifest.json").read_text())["pieces"], key=lambda p: p["start"]
    )
    state = {}
    for piece in pieces:
        matrices = state.setdefault(piece["part"], {})
        rows = safetensors.torch.load_file(folder / piece["file"])["rows"]
        matrices[piece["matrix"]] = torch.cat([matrices.get(piece["matrix"], rows[:0]), rows])
    return state, safetensors.numpy.load_file(folder / "constants.safetensors")


@pytest.mark.parametrize("ranks", "123")
@pytest.mark.parametrize("case", ["first step sparse", "first step dense"])
def test_gradients_before_adam_match_the_oracle(folder, ranks, case):
    run = Run(folder / ranks / case)
    before, constants = load_checkpoint(f"{run.path} start")
    after, _ = load_checkpoint(run.path)
    store = Store(run.config.store.path)
    rows = Inputs(store, Calibration(constants).scaling, Constants()).read(slice(0, NODES))
    targets = {term: x.toarray() if sp.issparse(x) else x for term, x in rows.items()}
    terms = dict.fromkeys(targets, Term(run.config.settings["beta"]))
    losses, gradients = oracle.losses_and_gradients(before["value"], targets, terms, 0.7)
    assert read_metrics(run.metrics)[0]["loss"] == pytest.approx(losses, rel=1e-5)
    for name, gradient in gradients.items():
        # Adam's mean after one step is a tenth of the gradient.
        assert oracle.relative_error(after["mean"][name] * 10, gradient) < 1e-5, name


@pytest.mark.parametrize("ranks", "23")
@pytest.mark.parametrize("case", ["paper", "sparse", "dense", "none"])
def test_embeddings_agree_after_50_steps_with_a_last_batch_of_one_row(folder, ranks, case):
    steps = read_metrics(Run(folder / ranks / case).metrics)
    assert (len(steps), min(step["rows"] for step in steps)) == (50, 1)
    difference = vectors_of(folder / ranks / case) - vectors_of(folder / "1" / case)
    assert np.abs(difference).max() < 1e-4


def test_the_same_seed_and_ranks_give_the_same_bits_also_when_resumed(folder):
    halves = {case: [*CASES[case], "epochs=3"] for case in ("sparse", "dense")}
    train_cases(folder, "again", 3, halves | {"paper": CASES["paper"]})
    train_cases(folder, "again", 3, {case: CASES[case] for case in halves})
    for case in (*halves, "paper"):
        assert np.array_equal(vectors_of(folder / "again" / case), vectors_of(folder / "3" / case))


def test_a_run_continues_on_other_rank_counts(folder):
    for ranks, epochs in ((2, 3), (3, 6), (None, 10)):
        train_cases(folder, "elastic", ranks, {"sparse": [*CASES["sparse"], f"epochs={epochs}"]})
    difference = vectors_of(folder / "elastic/sparse") - vectors_of(folder / "1/sparse")
    assert np.abs(difference).max() < 1e-4


def test_one_rank_speaks_and_the_store_is_built_once():
    graph = random_graph(0).save("graph.npz")
    said = run_command(f"dataset.path={graph}", "precision=bf16", "epochs=1", ranks=2).stderr
    assert [said.count(text) for text in ("Building", "2 rank(s)", "Wrote", "\r")] == [1, 1, 1, 0]


def test_an_error_on_the_first_rank_ends_all_with_one_message():
    result = run_command("dataset.edges=absent.csv", ranks=2, check=False)
    assert result.returncode != 0
    (message,) = [
        line for line in result.stderr.splitlines() if "error: " in line and "absent" in line
    ]
    assert message.startswith("error: ")

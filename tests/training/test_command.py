"""The commands, as users type them."""

import os
import pty
import signal
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from bigs2v.cli.common.command import load
from bigs2v.run.metrics import read_metrics
from bigs2v.support.errors import UserError
from bigs2v.training.settings import Settings
from tests.graphs import command, environment, random_graph, run_command, train_here, vectors_of


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "unknown key epoch: did you mean epochs?"),
        ("+dataset.edge=e.csv", "did you mean dataset.edges?"),
        ("epochs", "'epochs' is not of the form key=value"),
        ("epochs=many", "bad value in epochs=many"),
        ("epochs=2.5", "bad value in epochs=2.5"),
        ("epochs=", "bad value in epochs="),
        ("seed=null", "bad value in seed=null"),
        ("epochs=-1", "epochs must be 0 or more, not -1"),
        ("batch_size=0", "batch_size must be above 0"),
        ("learning_rate=nan", "learning_rate must be above 0"),
        ("seed=1,2", "is a sweep: add -m"),
        ("device=gpu", "device must be auto or cpu or cuda, not gpu"),
        ("topology=wide", "topology must be one of deep, shallow, not wide"),
        ("topology.hidden=[0]", "topology.hidden must be a list of widths"),
        ("topology.hidden=[a]", "bad value in topology.hidden"),
        ("topology.hidden=512", "bad value in topology.hidden"),
        ("topology.hidden=[512", "bad value in topology.hidden"),
        ("recipe.dropout=1", "recipe.dropout must be at least 0 and below 1"),
        ("dataset.scale=-1", "dataset.scale must be above 0"),
        ("run=", "run is empty"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(UserError) as raised:
        load(Settings, ["dataset=demo", override])
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        *("2024_01", "1e5", "1.10", "Zoë, a=b [1].csv", "~/x", "${HOME}/x", r"a\${b}", "???"),
        *("true", "it's ${a'\\", '"a"\n b ', r"\???"),
    ],
)
def test_paths_are_taken_as_typed(text):
    settings = load(Settings, [f"run={text}", f"dataset.edges={text}"])
    assert (settings.run, settings.dataset.edges) == (text, text)


@pytest.mark.parametrize(
    ("overrides", "widths"),
    [
        (["dataset=demo"], (128,)),
        (["dataset=reddit"], (1000, 64)),
        (["dataset=reddit_like", "dimensions=32"], (1000, 32)),
        (["topology=shallow", "dataset=reddit"], (128,)),
        (["dataset=demo", "topology.hidden=[512,256]"], (512, 256, 128)),
    ],
)
def test_the_dataset_selects_a_topology_that_users_can_override(overrides, widths):
    assert load(Settings, overrides).widths == widths


@pytest.mark.parametrize("dataset", ["reddit", "reddit_full", "reddit_like"])
def test_the_papers_recipe_takes_reddit_in_batches(dataset):
    settings = load(Settings, [f"dataset={dataset}", "recipe=paper"])
    assert (settings.epochs, settings.rows_per_batch(160)) == (5, 10)
    assert not settings.recipe.warm_start


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["train", "dataset=demo", "epocs=1"], "epocs"),
        (["train", "dataset.edges=absent.csv"], "absent.csv"),
        (["train", "dataset=demo", "device=cuda"], "no GPU"),
        (["train", "dataset=demo", "run=/dev/null/run"], "/dev/null/run"),
        (["preprocess"], "dataset.edges"),
        (["trian"], "trian"),
    ],
)
def test_an_error_is_one_line_and_a_failing_status(arguments, named):
    result = run_command(*arguments, module="bigs2v", check=False)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert named in result.stderr.splitlines()[-1]


def test_a_sweep_shares_the_store_that_preprocess_built():
    graph = f"dataset.path={random_graph(0).save('graph.npz')}"
    store = run_command("preprocess", graph, module="bigs2v").stdout.strip()
    said = run_command("-m", graph, "seed=1,2", "topology.hidden=[],[9,8]", "epochs=1").stderr
    assert "Building" not in said
    assert list(Path("stores").glob("*.zarr")) == [Path(store)]
    assert len(list(Path("runs").glob("graph-*/embeddings.parquet"))) == 4


def test_a_terminal_gets_a_bar_with_rate_and_time_left():
    random_graph(0).save("graph.npz")
    screen, terminal = pty.openpty()

    termios.tcsetwinsize(terminal, (24, 120))
    job = subprocess.Popen(command("dataset.path=graph.npz"), stderr=terminal, env=environment())
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # the job has closed its end
        while text := os.read(screen, 4096):
            shown += text
    assert job.wait() == 0
    assert all(part in shown.decode() for part in ("100%|", "<00:00", "step", "structure"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_saves_and_the_same_command_continues(number):
    arguments = f"dataset.path={random_graph(0).save('graph.npz')}", "dimensions=8", "batch_size=4"
    job = subprocess.Popen(
        command(*arguments, "epochs=100000", "run=mine"),
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
    )
    while job.poll() is None and len(read_metrics(Path("mine/metrics.jsonl"))) < 3:
        time.sleep(0.02)
    job.send_signal(number)
    assert "stopped and saved at step" in job.communicate(timeout=60)[1]
    assert job.returncode == 75
    epochs = f"epochs={read_metrics(Path('mine/metrics.jsonl'))[-1]['epoch'] + 1}"
    resumed, unbroken = (train_here(*arguments, epochs, f"run={run}") for run in ("mine", "whole"))
    assert np.array_equal(vectors_of(resumed), vectors_of(unbroken))

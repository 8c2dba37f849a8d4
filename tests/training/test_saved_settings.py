"""Settings can grow and defaults can change, and a store stands without its files."""

import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from bigs2v.cli import evaluate, walk
from bigs2v.cli.common.command import load
from bigs2v.distributed.world import World
from bigs2v.model.constants import Constants
from bigs2v.model.recipe import Recipe
from bigs2v.run.folder import Run
from bigs2v.run.placing import place
from bigs2v.support.errors import UserError
from bigs2v.support.nested import build
from bigs2v.training.job import train
from bigs2v.training.settings import Settings
from tests.answers.test_infer import infer
from tests.graphs import random_graph, train_here, vectors_of

SMALL = "dataset.path=graph.npz", "dimensions=8", "batch_size=20"


@pytest.fixture(autouse=True)
def graph(in_own_folder):
    random_graph(0).save("graph.npz")


@dataclass
class LaterRecipe(Recipe):
    masking: float = 0.0


@dataclass(kw_only=True)
class LaterSettings(Settings):
    recipe: LaterRecipe


def released(*keys):
    """The command's run, under the defaults of format 1."""
    return train(load(Settings, [*SMALL, *keys]).under_first_defaults(), World())


def later(*keys):
    """The command, in a version with one more key and with other defaults."""
    settings = load(Settings, [*SMALL, *keys])
    grown = replace(build(LaterSettings, settings.as_dict()), given=settings.given)
    defaults = {"recipe.masking": 0.5, "recipe.hops": 9, "recipe.constants.beta_power": 0.5}
    return grown.with_values({k: v for k, v in defaults.items() if not settings.is_given(k)})


def test_a_new_key_leaves_the_hash_of_a_released_run_as_it_was():
    run = Run(Path(__file__).parent / "version1/run")
    graph, settings = run.config.store.fingerprint, run.settings(LaterSettings)
    assert settings.result_hash(graph) == "4e606d99ee"
    assert settings.with_values({"recipe.masking": 0.5}).result_hash(graph) != "4e606d99ee"


@pytest.mark.parametrize(
    "keys", [[], ["run=mine"], ["recipe=default"], ["recipe=default", "run=a"]]
)
def test_the_same_command_extends_its_run_under_later_defaults(keys):
    run = released(*keys, "epochs=1")
    assert train(later(*keys, "epochs=2"), World()).path == run.path
    assert np.array_equal(vectors_of(run), vectors_of(released("epochs=2", "run=whole")))


def test_later_defaults_serve_new_runs_and_restarts_but_not_updates():
    released("run=mine", "epochs=1")
    other = f"dataset.path={random_graph(1).save('other.npz')}"
    assert place(later(other, "run=mine", "on_change=update")).settings.recipe.hops == 4
    for keys in (["run=mine", "on_change=restart"], ["run=new"], []):
        assert place(later(*keys)).settings.recipe.masking == 0.5


@pytest.mark.parametrize(
    ("first", "then", "named"),
    [
        ("recipe=paper", "recipe=default", "recipe.tf_idf was False"),
        ("recipe=default", "recipe=paper", "recipe.tf_idf was True"),
        ("topology.hidden=[9]", "topology=shallow", r"topology.hidden was \[9\]"),
        ("seed=1", "seed=0", "seed was 1"),
    ],
)
def test_only_what_is_typed_is_a_change(first, then, named):
    before = vectors_of(train_here(*SMALL, "run=mine", "epochs=1", first))
    assert np.array_equal(vectors_of(train_here(*SMALL, "run=mine", "epochs=1")), before)
    with pytest.raises(UserError, match=named):
        train_here(*SMALL, "run=mine", "epochs=1", then)


def test_no_default_folder_of_other_settings_is_taken():
    paths = {train_here(*SMALL, "epochs=0", *keys).path for keys in (["seed=1"], [])}
    assert len(paths) == 2


def test_a_run_saves_its_constants_and_embeds_new_nodes_by_them():
    Path("edges.csv").write_text("from,to\n" + "".join(f"{n},{n * n % 29}\n" for n in range(30)))
    keys = "dataset.edges=edges.csv", "dimensions=8", "epochs=1", "precision=fp32"
    run = train_here(*keys, "run=mine", "recipe.constants.popular_degree=0.1")
    saved = run.config.settings["recipe"]["constants"]
    assert saved.keys() == asdict(Constants()).keys() and saved["popular_degree"] == 0.1
    assert not np.allclose(vectors_of(run), vectors_of(train_here(*keys)), atol=0.01)
    found = infer("edges=edges.csv", "again=[0]")["0"]
    np.testing.assert_allclose(found, vectors_of(run)[0], atol=1e-5)


def test_choices_are_saved_outside_the_hash_and_outlive_a_resume():
    run = train_here(*SMALL, "epochs=1")
    choices = Run(run.path).config.choices
    assert choices["recipe.reach"] > 0 and run.config.settings["recipe"]["reach"] is None
    assert train_here(*SMALL, "epochs=2").path == run.path
    assert Run(run.path).config.choices == choices
    fixed = train_here(*SMALL, "epochs=2", *(f"{key}={value}" for key, value in choices.items()))
    assert not fixed.config.choices and np.array_equal(vectors_of(run), vectors_of(fixed))


def test_a_store_trains_walks_and_evaluates_without_its_files():
    run = train_here(*SMALL, "epochs=1")
    store = f"dataset.store={shutil.move(run.config.store.path, 'kept.zarr')}"
    Path("graph.npz").unlink()
    alone = train_here(store, *SMALL[1:], "epochs=1", "run=alone")
    assert np.array_equal(vectors_of(alone), vectors_of(run))
    walk.main([store, "dimensions=4", "walks=1", "run=walked"])
    evaluate.main([store, "embeddings=walked/embeddings.parquet", "out=scores.html", "tasks=[]"])
    assert '"nodes": 40' in Path("scores.json").read_text()
    with pytest.raises(UserError, match=r"dataset\.store holds a whole graph"):
        train_here(store, *SMALL)


@pytest.mark.parametrize("files", ["kept", "gone"])
def test_a_run_continues_after_its_project_has_moved(files, monkeypatch, tmp_path):
    whole = vectors_of(train_here(*SMALL, "epochs=2"))
    Path("old").mkdir()
    monkeypatch.chdir("old")
    random_graph(0).save("graph.npz")
    train_here(*SMALL, "epochs=1", "run=runs/mine")
    if files == "gone":
        Path("graph.npz").unlink()
    monkeypatch.chdir(tmp_path)
    Path("old").rename("new")
    run = train_here("run=new/runs/mine", "epochs=2")
    assert np.array_equal(vectors_of(run), whole)
    assert run.config.dataset.path == str(tmp_path / "new/graph.npz")
    assert not Path("old").exists()
    if files == "gone":
        with pytest.raises(UserError, match=r"new/graph\.npz"):
            train_here("run=new/runs/mine", "on_change=update")

"""What a run folder holds, and what happens when a job meets one."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v.run.checkpoints import Checkpoints
from bigs2v.run.metrics import read_metrics
from bigs2v.support.errors import Diverged, UserError
from tests.graphs import (
    ATTRIBUTE_KINDS,
    environment,
    random_graph,
    run_command,
    train_here,
    vectors_of,
)

SMALL = "dataset.path=graph.npz", "dimensions=8", "batch_size=10"


@pytest.fixture(autouse=True)
def graph(in_own_folder):
    return random_graph(0).save("graph.npz")


def files_of(folder):
    return {p: (p.stat().st_mtime_ns, p.read_bytes()) for p in folder.rglob("[!.]*") if p.is_file()}


def test_embeddings_have_the_users_ids_in_the_inputs_order():
    ids = ["007", "7", "NA", "1e5", "Zoë", "12345678901234567890"]
    pairs = [(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)]
    rows = ["source,target", *(f"{ids[a]},{ids[b]}" for a, b in pairs)]
    Path("edges.csv").write_text("\n".join(rows), encoding="utf-8")
    rows = ["id,size", *(f"{name},{place // 3}.5" for place, name in enumerate(ids))]
    Path("nodes.csv").write_text("\n".join(rows), encoding="utf-8")
    run = train_here("dataset.edges=edges.csv", "dataset.attributes=nodes.csv", "dimensions=8")
    table, vectors = pq.read_table(run.embeddings), vectors_of(run)
    assert table.schema.types == [pa.string(), pa.list_(pa.float32(), 8)]
    assert table["id"].to_pylist() == ids
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    cosines = vectors @ vectors.T
    assert min(cosines[:3, :3].min(), cosines[3:, 3:].min()) > cosines[:3, 3:].max()


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("topology", ["topology=shallow", "topology.hidden=[32,4]"])
@pytest.mark.parametrize("attributes", ATTRIBUTE_KINDS)
def test_every_kind_of_graph_and_model_gives_unit_vectors(recipe, topology, attributes):
    random_graph(1, attributes=attributes).save("graph.npz")
    run = train_here("dataset.path=graph.npz", f"recipe={recipe}", topology, "epochs=2")
    assert np.linalg.norm(vectors_of(run), axis=1) == pytest.approx(np.ones(40), abs=1e-5)


def test_metrics_hold_each_term_and_its_ratio():
    steps = read_metrics(train_here(*SMALL, "epochs=2", "gamma=0.01").metrics)
    assert [(s["step"], s["epoch"]) for s in steps] == [(n + 1, n // 4 + 1) for n in range(8)]
    assert set(steps[0]["loss"]) == {"structure", "attributes", "penalty"}
    # The default recipe's output starts at zero.
    assert steps[0]["ratio"] == pytest.approx({"structure": 1, "attributes": 1})
    assert steps[0]["loss"]["penalty"] > 0


def test_a_finished_run_is_left_alone_and_more_epochs_extend_it():
    run = train_here(*SMALL, "epochs=2")
    before = files_of(run.path)
    assert train_here(*SMALL, "epochs=2").path == run.path
    assert files_of(run.path) == before
    assert train_here(*SMALL, "epochs=4").path == run.path
    unbroken = train_here(*SMALL, "epochs=4", "run=unbroken")
    assert np.array_equal(vectors_of(run), vectors_of(unbroken))
    assert [s["loss"] for s in read_metrics(run.metrics)] == [
        s["loss"] for s in read_metrics(unbroken.metrics)
    ]


def test_newly_compiled_kernels_give_the_bits_of_cached_ones(tmp_path):
    job, precisions = (
        ("dataset=demo", "dataset.scale=0.1", "epochs=1", "threads=2"),
        ("fp32", "bf16"),
    )
    own_cache = environment(NUMBA_CACHE_DIR=str(tmp_path / "numba"))
    for run in ("compiled", "cached"):
        jobs = [[*job, f"precision={each}", f"run={run}/{each}"] for each in precisions]
        run_command(json.dumps(jobs), env=own_cache, module="tests.training.several_runs")
    for each in precisions:
        assert np.array_equal(vectors_of(f"compiled/{each}"), vectors_of(f"cached/{each}"))


def test_lost_embeddings_are_exported_again():
    run = train_here(*SMALL)
    before = vectors_of(run)
    run.embeddings.unlink()
    assert np.array_equal(vectors_of(train_here(*SMALL)), before)


def test_each_setting_has_its_own_default_folder():
    changes = "seed=1", "beta=2", "recipe=paper", "recipe.dropout=0.1", "topology.hidden=[9]"
    assert len({train_here(*SMALL, change, "epochs=0").path for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("seed=1", "seed was 0, is now 1"),
        ("recipe.dropout=0.123", "recipe.dropout was"),
        ("dataset.path=other.npz", "the graph"),
        ("epochs=1", "more than epochs=1"),
    ],
)
def test_a_change_is_an_error_unless_on_change_allows_it(change, named):
    random_graph(1).save("other.npz")
    run = train_here(*SMALL, "epochs=2", "run=mine")
    before = files_of(run.path)
    with pytest.raises(UserError, match=named):
        train_here(*SMALL, "epochs=2", "run=mine", change)
    assert files_of(run.path) == before
    train_here(*SMALL, "epochs=2", "run=mine", change, "on_change=restart")
    fresh = train_here(*SMALL, "epochs=2", "run=fresh", change)
    assert np.array_equal(vectors_of(run), vectors_of(fresh))


def test_a_failed_restart_keeps_the_old_embeddings():
    before = vectors_of(train_here(*SMALL, "run=mine"))
    with pytest.raises(Diverged):
        train_here(*SMALL, "run=mine", "learning_rate=1e30", "on_change=restart")
    assert np.array_equal(vectors_of("mine"), before)


@pytest.mark.parametrize("name", ["config.yaml", "embeddings.parquet", "checkpoints/model.pt"])
def test_a_folder_of_someone_elses_files_is_not_overwritten(name):
    file = Path("theirs", name)
    file.parent.mkdir(parents=True)
    file.write_text("precious: true")
    with pytest.raises(UserError, match="choose another"):
        train_here(*SMALL, "run=theirs", "on_change=restart")
    assert file.read_text() == "precious: true"


def test_a_loss_that_overflows_stops_the_run_and_keeps_a_good_checkpoint():
    diverging = *SMALL, "recipe=paper", "learning_rate=1e19", "run=mine"
    train_here(*diverging, "epochs=0")
    before = files_of(Path("mine/checkpoints"))
    with pytest.raises(Diverged, match=r"no longer finite at step 2.*step 0 is kept"):
        train_here(*diverging, "epochs=3")
    assert files_of(Path("mine/checkpoints")) == before
    assert len(read_metrics(Path("mine/metrics.jsonl"))) == 1


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-7])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("structure_input.value.0.safetensors", flip_a_bit),
        ("structure_output.square.0.safetensors", truncate),
        ("bias_0.square.0.safetensors", Path.unlink),
        ("constants.safetensors", flip_a_bit),
        ("manifest.json", flip_a_bit),
    ],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(name, damage, caplog):
    with mock.patch.object(Checkpoints, "prune_after_export"):
        run = train_here(*SMALL, "epochs=1", "checkpoint_minutes=0")
    earlier, newest = sorted(run.checkpoints.iterdir())
    assert (earlier.name, newest.name) == ("step-00000003-g0", "step-00000004-g0")
    damage(newest / name)
    train_here(*SMALL, "epochs=2")
    assert str(newest / name) in caplog.text
    assert np.array_equal(vectors_of(run), vectors_of(train_here(*SMALL, "epochs=2", "run=whole")))


def test_a_finished_run_keeps_only_the_checkpoint_behind_its_vectors():
    run = train_here(*SMALL, "epochs=1", "checkpoint_minutes=0")
    assert [folder.name for folder in run.checkpoints.iterdir()] == ["step-00000004-g0"]


def test_a_damaged_only_checkpoint_stops_the_job():
    run = train_here(*SMALL, "epochs=1")
    flip_a_bit(run.checkpoints / "step-00000004-g0/bias_0.value.0.safetensors")
    with pytest.raises(
        UserError, match=r"bias_0.value.0.safetensors is damaged.*no earlier checkpoint"
    ):
        train_here(*SMALL, "epochs=2")


def test_a_moved_run_continues():
    shutil.move(train_here(*SMALL, "epochs=1").path, "moved")
    moved = train_here(*SMALL, "epochs=2", "run=moved")
    assert np.array_equal(vectors_of(moved), vectors_of(train_here(*SMALL, "epochs=2")))


def test_a_model_that_cannot_fit_is_refused_before_anything_is_written():
    with pytest.raises(UserError, match=r"needs about [\d,.]+ GiB .*topology=shallow"):
        train_here(*SMALL, "topology.hidden=[2000000,2000000]", "run=huge")
    assert not Path("huge").exists()

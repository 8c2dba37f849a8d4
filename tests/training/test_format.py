"""A frozen run of the released formats stays usable, and newer formats are refused."""

import json
import shutil
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
import torch

from bigs2v import BigS2V, UserError
from bigs2v.cli import rollback
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run
from bigs2v.run.metrics import read_metrics
from tests.answers.test_infer import infer
from tests.graphs import train_here, vectors_of

SAMPLES = Path(__file__).parent
JOB = "dataset.edges=edges.csv", "dataset.attributes=nodes.csv", "dimensions=3", "precision=fp32"
ANN = [0.05629377, -0.98225814, 0.17888546]


@pytest.fixture(autouse=True)
def sample(in_own_folder):
    shutil.copytree(SAMPLES / "version1", ".", dirs_exist_ok=True)
    Path("run").rename("mine")


def test_the_frozen_run_opens_and_embeds():
    model = BigS2V.load("mine")
    assert model.ids_.tolist() == ["007", "7", "Zoë", "NA", "ann"]
    np.testing.assert_allclose(model.embeddings_[-1], ANN, 1e-6)
    found = infer("edges=edges.csv", "attributes=nodes.csv", "again=[ann]")
    np.testing.assert_allclose(found["ann"], ANN, atol=1e-5)


def test_the_frozen_checkpoint_continues():
    before = Path("mine/embeddings.parquet").read_bytes()
    assert train_here(*JOB, "run=mine", "epochs=1").embeddings.read_bytes() == before
    continued = vectors_of(train_here(*JOB, "run=mine", "epochs=2"))
    np.testing.assert_allclose(continued[0], [0.36798555, 0.8911619, 0.26536205], atol=1e-4)


def test_a_newer_run_is_refused():
    config = Path("mine/config.yaml")
    config.write_bytes(config.read_bytes().replace(b"run_format: 1", b"run_format: 99"))
    with pytest.raises(UserError, match="run format 99: upgrade bigs2v"):
        train_here(*JOB, "run=mine", "on_change=restart")


def test_a_newer_checkpoint_is_refused():
    (path,) = Path("mine").glob("checkpoints/*/manifest.json")
    manifest = json.loads(path.read_bytes()) | {"format": 99}
    del manifest["crc32c"]
    seal = google_crc32c.value(json.dumps(manifest, sort_keys=True).encode())
    path.write_text(json.dumps(manifest | {"crc32c": seal}))
    with pytest.raises(UserError, match="checkpoint format 99: upgrade bigs2v"):
        train_here(*JOB, "run=mine", "epochs=2")


def test_the_frozen_run_of_format_2_embeds_continues_and_rolls_back():
    shutil.rmtree("mine")
    shutil.copytree(SAMPLES / "version2", "mine")
    assert BigS2V.load("mine").ids_[-1] == "new"
    Path("more.csv").write_text(Path("edges.csv").read_text("utf-8") + "new,ann,1\n", "utf-8")
    found = infer("edges=more.csv", "again=[new]")["new"]
    np.testing.assert_allclose(found, vectors_of("mine")[-1], atol=1e-4)
    np.testing.assert_allclose(found[[0, -2, -1]], [-0.035303, 0.003917, 0.211414], atol=1e-4)
    shutil.copytree("mine", "longer")
    longer = train_here("dataset.edges=more.csv", JOB[1], "run=longer", "epochs=2")
    np.testing.assert_allclose(vectors_of(longer)[-1, [0, -2]], [-0.048717, 0.0021], atol=1e-3)

    rollback.main(["run=mine"])
    found = infer("edges=edges.csv", "attributes=nodes.csv", "again=[ann]")
    np.testing.assert_allclose([found["ann"], vectors_of("mine")[-1]], [ANN, ANN], atol=1e-4)
    continued = vectors_of(train_here(*JOB, "run=mine", "epochs=2"))
    np.testing.assert_allclose(continued[0], [0.36798555, 0.8911619, 0.26536205], atol=1e-4)


def test_the_frozen_checkpoint_of_format_2_is_read_embeds_and_continues():
    """It is from two ranks, in bf16, and its tables have a second moment for each row."""
    shutil.rmtree("mine")
    shutil.copytree(SAMPLES / "checkpoint2", "mine")
    table = Encoder.of(Run("mine")).checkpoint.values("structure_input").whole()
    assert table.dtype == torch.bfloat16 and table.shape == (5, 8)
    np.testing.assert_allclose(table[4, :2].float(), [0.2090, -0.0791], atol=1e-4)
    ann = vectors_of("mine")[-1]
    np.testing.assert_allclose(ann[:2], [0.31383815, 0.65661174], 1e-6)
    found = infer("edges=edges.csv", "attributes=nodes.csv", "again=[ann]")
    np.testing.assert_allclose(found["ann"], ann, atol=0.02)
    longer = train_here(*JOB[:2], "run=mine", "epochs=3", "precision=bf16")
    steps = read_metrics(longer.metrics)
    assert len(steps) == 15 and steps[:10] == read_metrics(SAMPLES / "checkpoint2/metrics.jsonl")
    assert longer.is_finished()

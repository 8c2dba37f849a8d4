"""`bigs2v denoise`: what it does to vectors, and how it chooses."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from sklearn.preprocessing import normalize

from bigs2v.cli import denoise as command
from bigs2v.cli import evaluate
from bigs2v.cli.common.command import load
from bigs2v.denoiser.job import denoise
from bigs2v.denoiser.options import DenoiseOptions, Search
from bigs2v.denoiser.treatments import CENTRED, UNCHANGED, Vectors, candidates
from bigs2v.distributed.world import World
from bigs2v.evaluation.job import retrained
from bigs2v.run.vectors.embeddings import write_embeddings
from bigs2v.run.vectors.files import read_embeddings
from bigs2v.support.errors import UserError
from tests.graphs import run_command, train_here, vectors_of
from tests.walks.communities import GROUP, IDS, NODES, planted_edges, walk_here, write_edges

ONE_NETWORK = "noise=0.2", "dropout=0.1", "layers=2", "steps=60"


def noisy_vectors():
    """Each community's own vector, under noise and a large common offset."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=(6, 32))[GROUP] + 1.5 * rng.normal(size=(NODES, 32)) + 3).astype("f4")


def save(name, vectors, **columns):
    write_embeddings(Path(name), pa.table({"id": IDS} | columns), vectors)


def denoise_here(*overrides):
    return denoise(
        load(DenoiseOptions, [*ONE_NETWORK, "out=out.parquet", *overrides]),
        partial(retrained, world=World()),
    )


def separation(vectors):
    """How far the mean cosine within communities is above the others', in standard deviations."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines, same = unit @ unit.T, GROUP[:, None] == GROUP
    return (cosines[same].mean() - cosines[~same].mean()) / cosines[~same].std()


def test_the_network_removes_more_noise_than_centring():
    given = noisy_vectors()
    save("given.parquet", given)
    keys = "embeddings=given.parquet", "output=reconstruction", "out=clean.txt"
    result = run_command("denoise", *keys, module="bigs2v")
    assert "No unseen links to choose by: no graph is given" in result.stderr
    assert "noise=0.1 dropout=0.1 layers=2" in result.stderr
    nodes, clean = read_embeddings(Path("clean.txt"))
    assert nodes["id"].to_pylist() == IDS
    np.testing.assert_allclose(np.linalg.norm(clean, axis=1), 1, atol=1e-5)
    assert separation(clean - clean.mean(0)) > 1.05 * separation(given - given.mean(0))


def test_the_scale_does_not_matter_and_unknown_nodes_stay_zero():
    given, found = noisy_vectors(), []
    given[5] = 0
    for scale in (1, 2.0**70, 2.0**-90):
        np.save("given.npy", given * scale)
        denoise_here("embeddings=given.npy", "steps=5")
        nodes, vectors = read_embeddings(Path("out.parquet"))
        found.append(vectors)
    assert nodes["id"].to_pylist() == list(map(str, range(NODES)))
    assert np.flatnonzero(~found[0].any(1)).tolist() == [5]
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)


def test_every_candidate_treats_some_rows_as_it_treats_all():
    raw = torch.from_numpy(noisy_vectors())
    raw[3] = 0
    vectors, rows, grid = Vectors(raw, 1, 0), torch.tensor([9, 3, 4]), list(candidates(Search()))
    assert len({each.network for each in grid} - {None}) == 18
    assert {UNCHANGED, CENTRED} < set(grid)
    assert vectors.inputs.abs().max() == 1
    for each, some in zip(grid, vectors.each_treated(grid, rows), strict=True):
        torch.testing.assert_close(some, vectors.treated(each)[rows])


def test_validation_links_choose_an_improvement(capsys):
    save("given.parquet", noisy_vectors())
    write_edges("new.csv", planted_edges(1), more="stranger,007\n")
    command.main([*ONE_NETWORK, "embeddings=given.parquet", "validation=new.csv", "out=out.npy"])
    assert "Chose: noise=0.2" in capsys.readouterr().err
    assert separation(np.load("out.npy")) > 1.5 * separation(noisy_vectors())


def test_vectors_that_any_change_would_harm_come_back_unchanged():
    """The linked nodes alone share a direction, so the cosines as they are make no mistake."""
    given = np.eye(NODES, NODES + 1, dtype="f4")
    given[:120, -1] = 1e-2
    given[120:, 120:-1] += 1e-5
    save("given.parquet", given)
    write_edges("new.csv", np.argwhere(np.triu(np.ones((120, 120)), 1)))
    chosen = denoise_here("embeddings=given.parquet", "validation=new.csv", "steps=5")
    assert chosen == UNCHANGED
    assert np.array_equal(read_embeddings(Path("out.parquet"))[1], given)


def test_links_of_the_graph_do_not_count_as_unseen(capsys):
    save("given.parquet", noisy_vectors())
    write_edges("edges.csv", planted_edges())
    write_edges("new.csv", [*planted_edges()[:, ::-1], (0, 1)])
    keys = "embeddings=given.parquet", "dataset.edges=edges.csv"
    command.main([*keys, "steps=1", "out=out.parquet"])
    assert "No unseen links to choose by: the embedder may have seen" in capsys.readouterr().err
    with pytest.raises(UserError, match="has 1 links that are new"):
        denoise_here(*keys, "validation=new.csv")


@pytest.mark.parametrize("maker", ["walk", "train"])
def test_a_run_is_trained_again_to_choose(maker, capsys):
    write_edges("edges.csv", planted_edges())
    if maker == "walk":
        run = walk_here("walks=2", "run=mine")
    else:
        run = train_here("dataset.edges=edges.csv", "dimensions=16", "epochs=1", "run=mine")
    before = vectors_of(run)
    command.main(["run=mine", "retrain=false", "steps=1", "out=out.parquet"])
    assert "the run saw every edge" in capsys.readouterr().err
    assert not Path("mine/links-0").exists()

    chosen = denoise_here("run=mine")
    assert np.array_equal(vectors_of(run), before)
    assert pq.read_table("out.parquet")["id"] == pq.read_table(run.embeddings)["id"]
    # The way for another tool's vectors ends at the same place.
    evaluate.main(["dataset.edges=edges.csv", "residual=kept.csv"])
    files = (
        "embeddings=mine/embeddings.parquet",
        "residual_embeddings=mine/links-0/embeddings.parquet",
    )
    assert denoise_here(*files, "dataset.edges=edges.csv", "out=other.parquet") == chosen
    assert pq.read_table("other.parquet") == pq.read_table("out.parquet")


def test_an_ids_file_may_have_stray_spaces_and_blank_lines():
    np.save("given.npy", noisy_vectors())
    Path("given.ids.txt").write_text(" \r\n".join([*IDS, "", ""]), encoding="utf-8-sig")
    assert read_embeddings(Path("given.npy"))[0]["id"].to_pylist() == IDS


@pytest.mark.parametrize("out", ["v.parquet", "v.npy", "v.txt", "v.bin"])
def test_each_format_is_written_straight_from_memory(out, monkeypatch):
    save("given.parquet", given := noisy_vectors())
    monkeypatch.setattr("bigs2v.run.vectors.exports.BLOCK_ROWS", 100)
    writer, files = pq.ParquetWriter, []
    monkeypatch.setattr(pq, "ParquetWriter", lambda *a, **k: files.append(a) or writer(*a, **k))
    denoise(load(DenoiseOptions, ["embeddings=given.parquet", "mirror=0", f"out={out}"]), None)
    assert len(files) == out.endswith(".parquet")
    nodes, vectors = read_embeddings(Path(out))
    assert nodes["id"].to_pylist() == IDS
    unit = normalize(given)
    np.testing.assert_allclose(vectors, normalize(unit - unit.mean(0)), atol=1e-5)


def test_two_kinds_of_node_are_kept():
    save("given.parquet", noisy_vectors(), type=["user"] * 120 + ["item"] * 120)
    write_edges("new.csv", [(a, b) for a, b in planted_edges() if a < 120 <= b])
    keys = "embeddings=given.parquet", "validation=new.csv", "dataset.node_types=[user,item]"
    assert denoise_here(*keys) != UNCHANGED
    assert read_embeddings(Path("out.parquet"))[0] == read_embeddings(Path("given.parquet"))[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "either run= or embeddings="),
        ("embeddings=given.npy out=given.npy", "would overwrite an input"),
        ("embeddings=given.npy out=out.xlsx", "out must be a file that ends in .parquet"),
        ("embeddings=given.npy dropout=1", "dropout must be"),
        ("embeddings=given.npy output=code mirror=1", "mirror= is for"),
        ("embeddings=given.npy dataset.edges=edges.csv", "no ids and 240 rows, for 2 nodes"),
        ("embeddings=given.npy validation=edges.csv", "has 0 links"),
        ("embeddings=same.npy", "nothing to denoise"),
        ("embeddings=zeros.npy", "nothing to denoise"),
    ],
)
def test_bad_input_is_named(keys, message):
    np.save("given.npy", noisy_vectors())
    np.save("same.npy", np.ones((9, 4)))
    np.save("zeros.npy", np.zeros((9, 4)))
    write_edges("edges.csv", [(0, 2)])
    with pytest.raises(UserError, match=message):
        denoise_here(*keys.split())
    assert not Path("out.parquet").exists()

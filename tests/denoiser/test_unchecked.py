"""Default settings throughout: a walk learns, and denoising without links does no harm."""

import logging
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from bigs2v.cli.common.command import load
from bigs2v.denoiser.job import denoise
from bigs2v.denoiser.options import DenoiseOptions
from bigs2v.denoiser.treatments import MIRRORED, UNCHANGED
from bigs2v.evaluation.links import predict_links
from bigs2v.run.placing import place
from bigs2v.run.vectors.exports import export
from bigs2v.run.vectors.files import aligned, read_embeddings
from bigs2v.store.build import store_from_arrays
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.walks.job import walk
from bigs2v.walks.settings import WalkSettings
from tests.graphs import train_here, vectors_of
from tests.walks.communities import planted_edges, write_edges

NODES, GROUP_SIZE = 1200, 30


@pytest.fixture(scope="module")
def holdout(tmp_path_factory):
    """A sparse graph of many communities, and ten hubs that link across them."""
    rng = np.random.default_rng(0)
    groups = rng.integers(NODES // GROUP_SIZE, size=(3 * NODES, 1))
    ends = GROUP_SIZE * groups + (GROUP_SIZE * rng.random((len(groups), 2)) ** 2).astype(int)
    ends[::5, 1] = GROUP_SIZE * rng.integers(10, size=len(ends[::5]))
    adjacency = sp.coo_array((np.ones(len(ends)), np.sort(ends).T), (NODES, NODES)).tocsr() > 0
    stores = tmp_path_factory.mktemp("stores")
    return Holdout.draw(Store(store_from_arrays(stores, "graph", adjacency.astype("f4"))), 0)


def walked(holdout, *keys):
    residual = Store(holdout.residual_store(Path("stores")))
    return walk(load(WalkSettings, ["threads=1", *keys]), residual)


def auc_of(path, holdout):
    return predict_links(aligned(Path(path), holdout.store), holdout)["auc"]


def unchecked(given):
    return denoise(load(DenoiseOptions, [f"embeddings={given}", "out=out.npy"]), retrained=None)


@pytest.mark.parametrize("keys", ["method=deepwalk", "method=node2vec p=4 q=0.5", "method=nbne"])
def test_a_default_walk_learns_and_denoising_improves_it(keys, holdout):
    export(walked(holdout, *keys.split()).embeddings, "word2vec", Path("given.txt"))
    assert unchecked("given.txt") == MIRRORED
    assert 73 < auc_of("given.txt", holdout) < auc_of("out.npy", holdout)


def test_slow_reading_is_not_silent(holdout, monkeypatch, caplog):
    """The first step of each job goes on until the job has said that it is at work."""
    caplog.set_level(logging.INFO, "bigs2v")
    monkeypatch.setattr("bigs2v.support.progress.SECONDS_BETWEEN_LINES", 0.01)

    def after_a_line(title, step):
        def delayed(*arguments):
            give_up = time.monotonic() + 60
            while f"{title}: 00:" not in caplog.text:
                assert time.monotonic() < give_up
                time.sleep(0.01)
            return step(*arguments)

        return delayed

    monkeypatch.setattr("bigs2v.walks.job.place", after_a_line("Walking", place))
    reading = after_a_line("Denoising", read_embeddings)
    monkeypatch.setattr("bigs2v.denoiser.job.read_embeddings", reading)
    assert unchecked(walked(holdout, "method=nbne").embeddings) == MIRRORED


def test_an_undertrained_walk_is_left_alone(holdout):
    run = walked(holdout, "method=nbne", "permutations=10", "alpha=0.025")
    assert auc_of(run.embeddings, holdout) < 68
    assert unchecked(run.embeddings) == UNCHANGED


def test_other_kinds_of_vector_are_left_alone(holdout):
    adjacency = (holdout.kept + holdout.kept.T).toarray()
    skipgram = vectors_of(walked(holdout))
    kinds = {
        "already normalised": normalize(skipgram),
        "few dimensions": skipgram[:, :8],
        "factors": adjacency @ np.linalg.eigh(adjacency)[1][:, -32:],
        "counts": adjacency @ adjacency @ (np.random.default_rng(0).random((NODES, 64)) < 0.1),
    }
    for kind, given in kinds.items():
        np.save("given.npy", given := given.astype("f4"))
        assert unchecked("given.npy") == UNCHANGED, kind
        assert np.array_equal(np.load("out.npy"), given)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_trained_vectors_are_left_alone_in_a_format_without_a_mark(recipe):
    write_edges("edges.csv", planted_edges())
    run = train_here("dataset.edges=edges.csv", "dimensions=32", "epochs=3", f"recipe={recipe}")
    export(run.embeddings, "word2vec", Path("given.txt"))
    assert unchecked("given.txt") == UNCHANGED
    assert np.array_equal(np.load("out.npy"), vectors_of(run))

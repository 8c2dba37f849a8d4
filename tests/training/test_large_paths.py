"""With tiny chunks, pieces, messages and caches, a small graph takes a large graph's paths."""

import json
from collections import Counter
from contextlib import chdir

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.graphs import random_graph, run_command, vectors_of
from tests.training.tiny_sizes import TINY

NODES, BATCH = 101, 25
KEYS = f"batch_size={BATCH} dimensions=8 precision=fp32 device=cpu threads=1"
MODELS = {"sparse": "topology.hidden=[24] gamma=0.01", "dense": ""}


@pytest.fixture(scope="module", params=[1, 3], ids="{} ranks".format)
def ranks(request):
    return request.param


@pytest.fixture(scope="module")
def folder(ranks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    with chdir(folder):
        random_graph(5, NODES, "sparse").save("sparse.npz")
        dense = random_graph(5, NODES, "dense")
        dense.save("dense.npz")
        jobs = {kind: [f"dataset.path={kind}.npz", KEYS, model] for kind, model in MODELS.items()}
        launched = ranks if ranks > 1 else None
        run_command(json.dumps(jobs), ranks=launched, module="tests.training.tiny_sizes")
    return folder


@pytest.fixture(params=MODELS)
def runs(request, folder):
    return [folder / sizes / request.param for sizes in ("usual", "tiny")]


def calls(run, name):
    return json.loads((run / "calls.json").read_text())[name]


def reads(run, start, rows):
    return calls(run, "rows read").count([start, start + rows])


def test_the_vectors_are_the_same(runs):
    usual, tiny = map(vectors_of, runs)
    assert np.abs(usual - tiny).max() < 1e-4


def test_files_are_cut_into_chunks_pieces_and_groups(runs, ranks):
    def parts(run):
        (store,) = run.parent.glob(f"stores/{run.name}-*.zarr")
        manifest = json.loads(max(run.glob("checkpoints/*/manifest.json")).read_text())
        pieces = Counter((piece["matrix"], piece["part"]) for piece in manifest["pieces"])
        return (
            len(list(store.glob("structure/data/c.*"))),
            pieces["structure_output", "value"] / ranks,
            pq.read_metadata(run / "embeddings.parquet").num_row_groups,
        )

    usual, tiny = map(parts, runs)
    assert usual == (1, 1, 1) and min(tiny) > 1


def test_only_the_first_batches_and_chunks_stay_in_memory(runs, ranks):
    usual, tiny = runs
    share, chunk = BATCH // ranks, TINY["CHUNK_ROWS"]
    assert reads(usual, 3 * BATCH, share) == reads(usual, 0, share) == reads(tiny, 0, share)
    assert reads(tiny, 3 * BATCH, share) > reads(tiny, 0, share) > 0
    assert (
        reads(tiny, (5 if ranks == 1 else 1) * chunk, chunk)
        > reads(tiny, 0, chunk)
        > reads(usual, 0, chunk)
        == 0
    )


def test_gradients_products_and_messages_go_in_parts(runs, ranks):
    usual, tiny = runs
    assert len(calls(tiny, "blocks updated")) > len(calls(usual, "blocks updated"))
    of_gram = [calls(run, "rows multiplied").count(TINY["GRAM_BLOCK_ROWS"]) for run in runs]
    assert of_gram[1] > of_gram[0]
    assert ranks == 1 or len(calls(tiny, "messages")) > len(calls(usual, "messages"))

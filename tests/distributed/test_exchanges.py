"""Eight real ranks: what they compute, and whether NCCL would take what they send."""

import json
from contextlib import chdir

import pytest

from tests.graphs import random_graph, run_command

RANKS = 8
NCCL_TYPES = {
    f"torch.{name}"
    for name in ("uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64")
}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exchanges")
    with chdir(folder):
        graph = random_graph(5, 200, "sparse").save("graph.npz")
        # So wide that the Gram matrices take the path of large sums.
        keys = "topology.hidden=[200]", "dimensions=16", "precision=bf16", "device=cpu"
        keys += f"dataset.path={graph}", "epochs=1", "batch_size=25"
        run_command(*keys, ranks=RANKS, module="tests.distributed.exchanges")
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(RANKS)]


def test_terms_and_blocks_match_the_oracle_on_every_rank(ranks):
    assert [rank["checked"] for rank in ranks] == [4] * RANKS


def test_a_step_makes_at_most_15_collectives(ranks):
    for rank in ranks:
        # DDP arranges its buckets in the second step, and the last has no batch to read ahead.
        first, last = (sum(rank["counts"][step].values()) for step in (2, 6))
        assert 4 * 10 <= last - first <= 4 * 15


@pytest.mark.parametrize(("work", "device"), [("job", "cpu"), ("meta", "meta")])
def test_all_ranks_issue_the_same_collectives_as_nccl_takes_them(ranks, work, device):
    calls = ranks[0][work]
    assert len(calls) > 5 and all(rank[work] == calls for rank in ranks)
    for name, *tensors in calls:
        assert tensors, name
        for found, dtype, contiguous in tensors:
            assert found == device and dtype in NCCL_TYPES and contiguous

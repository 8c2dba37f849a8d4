import numpy as np
import pytest
import scipy.sparse as sp
import torch

from bigs2v.model.randomness import Dropout, fill_uniform
from bigs2v.model.sparse import Csr
from bigs2v.support.ranges import cut, length
from tests.devices import DEVICES


@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_shards_of_a_random_table_join_up(ranks):
    whole = torch.empty(3000, 6)
    fill_uniform(whole, 0, 0.5, 1, "table")
    assert whole.abs().max() <= 0.5
    assert whole.std() == pytest.approx(0.5 / 3**0.5, rel=0.02)
    for rows in cut(3000, ranks):
        shard = torch.empty(length(rows), 6)
        fill_uniform(shard, rows.start, 0.5, 1, "table")
        assert torch.equal(shard, whole[rows])


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_dropout_is_fair_and_independent(rate):
    def mask(seed, step):
        return Dropout(rate, seed, step).dense(torch.ones(1000, 1000), "term", slice(0, 1000))

    first = mask(0, 0)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for axis in (0, 1):
        assert ((first > 0).float().mean(axis) - (1 - rate)).abs().max() < 0.08
    for other in (mask(0, 1), mask(1, 0), first.roll(1, 0), first.roll(1, 1), first.T):
        assert abs(np.corrcoef(first.flatten(), other.flatten())[0, 1]) < 0.01


@pytest.mark.parametrize("device", DEVICES)
def test_an_entrys_fate_does_not_depend_on_its_shard_or_device(device):
    dropout, ones = Dropout(0.5, 3, 9), torch.ones(50, 60)
    whole = dropout.dense(ones, "term", slice(0, 50))
    rows, columns = slice(10, 30), slice(25, 60)
    shard = Csr.from_scipy(sp.csr_array(ones[rows, columns].numpy()), torch.device(device))
    found = dropout.sparse(shard, "term", rows, columns)
    assert torch.equal(found.cpu(), whole[rows, columns].flatten())


def test_a_node_loses_one_whole_input_at_most():
    dropout, ones = Dropout(0, 0, 0, 0.5, 0.3), torch.ones(20_000, 3)
    kept = [dropout.dense(ones, term, slice(0, 20_000)) for term in ("structure", "attributes")]
    assert all(torch.equal(each.amin(1), each.amax(1)) for each in kept)
    assert [float(each.mean()) for each in kept] == pytest.approx([0.5, 0.7], abs=0.02)
    assert (kept[0] + kept[1]).min() == 1

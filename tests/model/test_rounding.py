"""Stochastic rounding of a table in bf16."""

import scipy.sparse as sp
import torch

from bigs2v.model.kernels import Rates, kernels_for
from bigs2v.model.sparse import Csr
from bigs2v.model.weights import Layout, LightTable, TableGradient, Update
from bigs2v.support.ranges import cut, length

CPU = torch.device("cpu")


def no_gradient(height, width, device=CPU):
    empty = Csr.from_scipy(sp.csr_array((height, 1), dtype="f4"), torch.device(device))
    return empty, torch.zeros(1, width, dtype=torch.bfloat16, device=device)


def decayed(rows, steps, seed=0):
    """Ones that lose a thousandth at each step, which rounding to the nearest would undo."""
    table = LightTable(Layout(600, 64, 64, rows, "structure"), CPU, torch.bfloat16)
    table.value.fill_(1)
    for step in steps:
        update = Update(step, 0.1, 0, weight_decay=1e-3, seed=seed)
        table.descend(TableGradient(*no_gradient(length(rows), 64)), update)
    return table.value.float()


def test_steps_far_below_the_spacing_of_bf16_add_up():
    found, expected = decayed(slice(0, 600), range(100)), 0.999**100
    assert abs(found.mean() - expected) < 3e-4
    assert (found.mean(0) - expected).abs().max() < 4e-3
    # No more than independent draws would stray: 100 steps, each one of 2⁻⁸ with a chance of 1/4.
    assert found.std() < 1.1 * 2**-8 * (100 * 0.25 * 0.75) ** 0.5


def test_the_noise_follows_seed_step_and_row_and_not_shards_blocks_or_threads(monkeypatch):
    whole = decayed(slice(0, 600), [3])
    assert not torch.equal(decayed(slice(0, 600), [4]), whole)
    assert not torch.equal(decayed(slice(0, 600), [3], seed=1), whole)
    torch.set_num_threads(1)
    monkeypatch.setattr(kernels_for(CPU), "BLOCK_WEIGHTS", 1000)
    assert torch.equal(torch.cat([decayed(rows, [3]) for rows in cut(600, 7)]), whole)


def test_every_device_rounds_alike_and_keeps_what_is_not_finite(kernels, device):
    def rounded(kernels, device):
        value = torch.ones(9, 40, dtype=torch.bfloat16, device=device)
        value[0, 0] = torch.nan
        moment, norms = torch.ones(2, 9, device=device)
        gradient, scales = no_gradient(9, 40, device), torch.ones(40, device=device)
        rates, key = Rates(0.1, 1, 0.1, 1e-8, 0, 2**-9), 2**31 - 4
        kernels.rmsprop(
            value, moment, *gradient, None, slice(0, None, 1), scales, 40, rates, key, norms
        )
        return value.cpu()

    found = rounded(kernels, device)
    assert found[0, 0].isnan() and len(found[1:].unique()) == 2
    assert torch.equal(found[1:], rounded(kernels_for(CPU), CPU)[1:])

"""On each of several ranks: steps against the oracle, and a record of what the rank sends."""

import json
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import torch.distributed as dist

from bigs2v.cli.common.command import load
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.randomness import Dropout
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings
from tests.model.cases import TOPOLOGIES, Case


def groups_of(world):
    return {name: getattr(world, name) for name in ("tensors", "control", "routing")}


@contextmanager
def recording(world, sends=True):
    """Each collective on the device's group: its name, and its tensors' device, type, layout."""
    calls = []

    def watched(name, real):
        def call(*arguments, **keys):
            given = *arguments, *keys.values()
            if any(each is world.tensors for each in given):
                tensors = filter(torch.is_tensor, given)
                calls.append(
                    [name, *([str(t.device), str(t.dtype), t.is_contiguous()] for t in tensors)]
                )
                if not sends:
                    return None
            return real(*arguments, **keys)

        return call

    with ExitStack() as undo:
        for name in ("all_to_all_single", "broadcast", "all_reduce", "all_gather_object"):
            undo.enter_context(mock.patch.object(dist, name, watched(name, getattr(dist, name))))
        yield calls


def against_the_oracle(world):
    cases = [(1, "sparse", 0, 100), (0, "dense", 4, 1), (1, "sparse", 12, 2), (0, "none", 0, 2)]
    for seed, attributes, terms, block in cases:
        with mock.patch("bigs2v.model.batch.BLOCK_SHARE", block):
            case = Case(seed, attributes, TOPOLOGIES["deep"], terms=terms, world=world)
        dropout, inputs = Dropout(0.4, 0, 0), {}
        for term, target in case.targets.items():
            ones = torch.ones(target.shape[-2:], dtype=torch.float64)
            inputs[term] = torch.from_numpy(target) * dropout.dense(ones, term, case.rows)
        case.check(case.step(dropout=0.4), 1e-12, inputs)
    return len(cases)


def on_another_device(world):
    """A step on torch's `meta` device, where whatever is left on the host stands out."""

    def kernel(*arguments):
        parts = [part for each in arguments for part in getattr(each, "__dict__", {}).values()]
        assert all(each.is_meta for each in (*arguments, *parts) if torch.is_tensor(each))

    names = dict.fromkeys(("spmm", "sddmm", "hadamard", "adam", "rmsprop"), kernel)
    kernels = SimpleNamespace(BLOCK_WEIGHTS=1 << 20, matmul=torch.mm, **names)
    world = replace(world, device=torch.device("meta"))
    with (
        mock.patch.dict(sys.modules, {"bigs2v.model.kernels.meta": kernels}),
        mock.patch("bigs2v.model.autoencoder.replicate", lambda middle, _: middle),
        recording(world, sends=False) as calls,
    ):
        case = Case(0, "sparse", (19, 5), torch.bfloat16, terms=3, optimiser="rmsprop", world=world)
        case.step(dropout=0.4)
        case.model.encode(case.batch)
    return calls


def a_whole_job(world):
    """Also counts the collectives from step to step as the groups do, with any of DDP's own."""
    counts, step = [], Autoencoder.step

    def counted(*arguments):
        groups = groups_of(world).items()
        counts.append({name: group._get_sequence_number_for_group() for name, group in groups})
        return step(*arguments)

    with recording(world) as calls, mock.patch.object(Autoencoder, "step", counted):
        train(load(Settings, sys.argv[1:]), world)
    return {"job": calls, "counts": counts}


if __name__ == "__main__":
    with joined("cpu", 1) as world:
        found = {"checked": against_the_oracle(world), "meta": on_another_device(world)}
        Path(f"{world.rank}.json").write_text(json.dumps(found | a_whole_job(world)))

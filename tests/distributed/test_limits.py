"""Memory and cores, as containers and ulimit grant them."""

import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from bigs2v import BigS2V
from bigs2v.cli.common.command import command
from bigs2v.cli.stores import StoresOptions
from bigs2v.distributed import limits
from bigs2v.support.errors import UserError
from tests.graphs import random_graph
from tests.walks.communities import walk_here

MIB = 1 << 20
VERSION_1 = {
    "own": "4:memory:/job/step\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "memory/job/step/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/job/memory.limit_in_bytes": f"{100 * MIB}\n",
    "memory/job/memory.stat": f"rss 1\ntotal_rss {30 * MIB}\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
}
VERSION_2 = {
    "own": "0::/job/step\n",
    "job/step/memory.max": "max\n",
    "job/step/cpu.max": "max 100000\n",
    "job/memory.max": f"{100 * MIB}\n",
    "job/memory.stat": f"anon {30 * MIB}\nfile {60 * MIB}\n",
    "job/cpu.max": "100000 100000\n",
}


@pytest.fixture
def confine(monkeypatch):
    def to(files):
        for name, text in files.items():
            Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
            Path("groups", name).write_text(text)
        monkeypatch.setattr(limits, "OWN_GROUPS", Path("groups/own"))
        monkeypatch.setattr(limits, "ALL_GROUPS", Path("groups"))

    return to


@contextmanager
def address_space(room):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_control_group_limits_memory_and_cores(files, confine):
    confine(files)
    assert (limits.free_host_bytes(), limits.machine_cores()) == (70 * MIB, 1)


def test_a_cap_on_address_space_counts():
    with address_space(200 * MIB):
        assert 150 * MIB < limits.free_host_bytes() < 250 * MIB


def test_wide_dense_attributes_count(confine):
    """Fitting their scaling takes several copies of these 76 MiB."""
    wide = np.random.default_rng(0).random((1000, 20_000), np.float32)
    confine(VERSION_2 | {"job/memory.max": f"{400 * MIB}\n"})
    with pytest.raises(UserError, match=r"needs about 0.7 GiB.*reading the attributes"):
        BigS2V(8, device="cpu").fit(random_graph(0, 1000, "none").adjacency, wide)


def test_walks_that_cannot_fit_are_refused_before_anything_is_written():
    Path("edges.csv").write_text("source,target\na,b\nb,c\n")
    with pytest.raises(UserError, match=r"needs about .* lower dimensions"):
        walk_here("dimensions=100000000000", "run=huge")
    assert not Path("huge/config.yaml").exists()


@pytest.mark.parametrize("allocate", [np.empty, torch.empty, bytearray])
def test_running_out_is_one_line(allocate, capsys):
    with address_space(1 << 30), pytest.raises(SystemExit, match="1"):
        command(lambda _: allocate(1 << 33), StoresOptions, "")([])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory (")

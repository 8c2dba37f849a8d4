"""Two torchrun agents that share no folder, and what it takes to break their job."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from bigs2v.run.folder import Run, finished_checkpoints
from bigs2v.run.generation import Generation
from tests.forking import kill_with_children
from tests.remote.server import free_port

CHECKOUT = Path(__file__).resolve().parents[2]


class Hosts:
    """Each starts with empty working, temporary and cache folders."""

    def __init__(self, keys):
        self.folders = [Path(mkdtemp(prefix="host-", dir=".")).absolute() for _ in range(2)]
        launcher = "--nnodes=2 --nproc-per-node=1 --master-addr=127.0.0.1"
        launcher += f" --master-port={free_port()}"
        self.agents = []
        for number, folder in enumerate(self.folders):
            words = f"-m torch.distributed.run {launcher} --node-rank={number} -m bigs2v.train"
            variables = dict.fromkeys(["TMPDIR", "BIGS2V_CACHE"], str(folder))
            variables |= {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(CHECKOUT)}
            with (folder / "log").open("w") as log:
                self.agents.append(
                    subprocess.Popen(
                        [sys.executable, *words.split(), "device=cpu", "threads=1", *keys],
                        cwd=folder,
                        env=os.environ | variables,
                        stdout=log,
                        stderr=log,
                    )
                )

    @property
    def log(self):
        return "".join((folder / "log").read_text() for folder in self.folders)

    def statuses(self):
        return [agent.wait() for agent in self.agents]

    def kill(self):
        for agent in self.agents:
            if agent.poll() is None:
                kill_with_children(agent.pid)
            agent.wait()


@contextmanager
def two_hosts(*keys):
    hosts = Hosts(keys)
    try:
        yield hosts
    finally:
        hosts.kill()


def train_whole(*keys):
    """Returns what the hosts said."""
    with two_hosts(*keys) as hosts:
        assert hosts.statuses() == [0, 0], hosts.log
    return hosts.log


def train_until(mishap, run, *keys):
    """Call `mishap(hosts)` once there is a new checkpoint. Returns what the hosts said."""
    run = Run(run)
    before = finished_checkpoints(run.checkpoints)[:1]
    with two_hosts(*keys, f"run={run.path}", "checkpoint_minutes=0") as hosts:
        while finished_checkpoints(run.checkpoints)[:1] in ([], before):
            assert all(agent.poll() is None for agent in hosts.agents), hosts.log
            time.sleep(0.05)
        mishap(hosts)
        assert 0 not in hosts.statuses(), hosts.log
    return hosts.log


def same_bits(*runs):
    one, other = (Generation(run).read() for run in runs)
    return one[0] == other[0] and np.array_equal(one[1].view(np.uint32), other[1].view(np.uint32))

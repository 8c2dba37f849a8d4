"""Two hosts, as network namespaces joined by a cable. `make chaos` runs these, as root."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.graphs import CHECKOUT, random_graph, train_here, vectors_of
from tests.processes import running, steps_taken, wait_until

pytestmark = [
    pytest.mark.chaos,
    pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2"),
]

HOSTS = {f"bigs2v-{os.getpid()}-{number}": f"10.77.0.{number}" for number in (1, 2)}
FIRST, SECOND = HOSTS
JOB = "dataset.path=graph.npz", "dimensions=8", "batch_size=20", "precision=fp32", "epochs=25"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture(autouse=True)
def cable(in_own_folder):
    random_graph(0).save("graph.npz")
    with ExitStack() as undo:
        for host in HOSTS:
            ip(f"netns add {host}")
            undo.callback(ip, f"netns delete {host}")
        ip(f"link add cable netns {FIRST} type veth peer name cable netns {SECOND}")
        for host, address in HOSTS.items():
            ip(f"-n {host} address add {address}/24 dev cable")
            ip(f"-n {host} link set lo up")
            ip(f"-n {host} link set cable up")
        yield


@contextmanager
def on_both(arguments, second_prefix=(), **variables):
    recipe = CHECKOUT / "launch/several-machines.sh"
    variables |= {"HOSTS": "2", "HEAD": HOSTS[FIRST], "RANKS": "1", "PATIENCE_SECONDS": "10"}
    with ExitStack() as jobs:
        yield [
            jobs.enter_context(
                running(
                    ["ip", "netns", "exec", host, *prefix, recipe, *arguments], host, **variables
                )
            )
            for host, prefix in ((FIRST, ()), (SECOND, second_prefix))
        ]


def logs():
    return "".join(Path(host).read_text() for host in HOSTS)


def test_two_hosts_finish_after_one_is_cut_off_and_comes_back():
    arguments = *JOB, "run=mine", "checkpoint_minutes=0", "timeout_minutes=0.15"
    with on_both(arguments) as jobs:
        assert wait_until(lambda: steps_taken("mine") >= 5, jobs[0], pause=0.001), logs()
        ip(f"-n {SECOND} link set cable down")
        assert wait_until(lambda: "lost contact" in logs(), jobs[0]), logs()
        time.sleep(15)  # long enough that the launchers lose each other too
        assert steps_taken("mine") < 50
        ip(f"-n {SECOND} link set cable up")
        assert [job.wait(400) for job in jobs] == [0, 0], logs()
    assert "2 rank(s)" in logs() and "Resuming from step" in logs()
    assert np.abs(vectors_of("mine") - vectors_of(train_here(*JOB))).max() < 1e-4


@pytest.mark.parametrize("folder", ["stores", "runs"])
def test_a_host_with_its_own_disk_is_named(folder):
    Path(folder).mkdir()
    # `ip netns exec` gives each host its own mounts.
    own_disk = "sh", "-c", f'mount -t tmpfs tmpfs {folder} && exec "$@"', "sh"
    with on_both(JOB, own_disk, RESTARTS="0", ATTEMPTS="1") as jobs:
        assert all(job.wait(120) != 0 for job in jobs)
    assert f"does not see the same {folder}/" in logs()

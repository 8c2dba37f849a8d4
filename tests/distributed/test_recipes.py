"""What the shell scripts ask of Slurm, torchrun and pip, which stand-ins record."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.graphs import CHECKOUT
from tests.processes import wait_until


def stand_in(path, body=""):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "{path.name} $*" >> calls\n{body}\n')
    path.chmod(0o755)


def start(*arguments, **variables):
    path = os.pathsep.join(
        [str(Path("bin").absolute()), str(Path(sys.executable).parent), os.defpath]
    )
    return subprocess.Popen(arguments, env={"PATH": path} | variables)


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


@pytest.mark.parametrize(
    ("array", "name"),
    [({}, "70"), ({"SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "4"}, "70_4")],
)
def test_a_slurm_job_hands_on_its_cpus_and_requeues_itself_alone(array, name):
    stand_in("bin/scontrol", "echo host")
    stand_in("bin/scancel", "touch stopped")
    stand_in("bin/srun", "for _ in $(seq 600); do [ -e stopped ] && exit 75; sleep 0.05; done")
    job = {"JOB_ID": "70", "JOB_NODELIST": "host", "JOB_NUM_NODES": "1", "CPUS_PER_TASK": "8"}
    variables = {f"SLURM_{key}": value for key, value in job.items()} | array
    script = start("bash", CHECKOUT / "launch/slurm.sbatch", "dataset=demo", **variables)
    assert wait_until(lambda: len(calls()) > 1, script)
    script.send_signal(signal.SIGUSR1)
    script.wait(30)
    assert calls()[1:] == [
        "srun --cpus-per-task 8 launch/one-machine.sh dataset=demo" + " seed=4" * bool(array),
        f"scancel --signal TERM {name}.0",
        f"scontrol requeue {name}",
    ]


def test_several_hosts_give_gloo_and_nccl_one_interface():
    stand_in("bin/ip", '[ "$2" = route ] && echo "127.0.0.1 src 127.0.0.1 " || echo "2: eth1 inet"')
    stand_in("bin/torchrun", 'echo "$GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME" >> calls')
    assert start(CHECKOUT / "launch/several-machines.sh", HOSTS="2", HEAD="127.0.0.1").wait() == 0
    assert calls()[-1] == "eth1 =eth1"


@pytest.mark.parametrize(("installed", "replaced"), [("cuda", False), ("cpu", True)])
def test_setup_replaces_another_build_of_torch(installed, replaced):
    stand_in("venv/bin/python", f'[ "$1" != -c ] || echo {installed}')
    assert start("sh", CHECKOUT / "scripts/setup.sh", "python", "venv", "cuda").wait() == 0
    assert ("uninstall" in "\n".join(calls())) == replaced

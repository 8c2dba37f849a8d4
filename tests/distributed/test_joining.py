"""Joining a job: once in a process, and with the hardware tried first."""

from pathlib import Path

import pytest
import torch

from bigs2v.distributed.world import _contact
from bigs2v.model.kernels import kernels_for, try_kernels
from bigs2v.support.errors import UserError
from bigs2v.training.job import joined
from tests.devices import DEVICES, needs_gpu
from tests.graphs import environment, random_graph, run_command, train_here

SLOW_EVALUATION = """
import time
from bigs2v.cli.common.command import load
from bigs2v.evaluation import job
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.training.job import joined

def slowed(function):
    return lambda *arguments: time.sleep(4) or function(*arguments)

job.Holdout.draw, job.render_report = slowed(job.Holdout.draw), slowed(job.render_report)
with joined("cpu", 1):  # the ranks start at different times
    pass
with joined("cpu", 1, timeout_minutes=0.05) as world:
    job.evaluate(load(EvaluateOptions, ["run=mine", "residual=rest.csv", "tasks=[]"]), world)
    world.on_each(int)  # as a sweep's next job would
"""


def test_a_sweep_over_threads_ends_under_torchrun():
    graph = f"dataset.path={random_graph(0).save('graph.npz')}"
    said = run_command("-m", graph, "epochs=1", "dimensions=4", "threads=1,2", ranks=2).stderr
    assert "2 rank(s) of 1 thread" in said and "2 rank(s) of 2 thread" in said
    assert len(list(Path("runs").glob("*/threads=?/embeddings.parquet"))) == 2


def test_ranks_outwait_their_timeout_while_the_first_evaluates():
    train_here(f"dataset.path={random_graph(0).save('graph.npz')}", "epochs=0", "run=mine")
    Path("program.py").write_text(SLOW_EVALUATION)
    run_command(module="program", ranks=2)
    assert Path("mine/report.html").exists()


def test_an_error_of_nccl_keeps_its_cause():
    error = RuntimeError(
        "NCCL error in: NCCLUtils.cpp:77, unhandled system error\nLast error:\n"
        "Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)\n"
        "Exception raised from create\nframe #0: c10::Error"
    )
    with pytest.raises(UserError, match=r"/dev/shm/nccl-x .*--shm-size") as raised, _contact():
        raise error
    assert "frame" not in str(raised.value)


@pytest.mark.parametrize("device", DEVICES)
def test_kernels_are_tried_and_a_failure_is_named(device, monkeypatch):
    try_kernels(torch.device(device))

    def fail(*_):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(kernels_for(torch.device(device)), "spmm", fail)
    with pytest.raises(UserError, match=r"Failed to find C compiler.*gcc, and Python\.h"):
        try_kernels(torch.device(device))


@needs_gpu
def test_without_a_compiler_a_gpu_job_stops_before_it_reads_its_graph(tmp_path):
    variables = environment(CUDA_VISIBLE_DEVICES="0", CC="false", TRITON_CACHE_DIR=str(tmp_path))
    result = run_command("dataset=demo", env=variables, check=False)
    assert result.stderr.splitlines()[-1].startswith("error: Triton cannot run a kernel")
    assert "Traceback" not in result.stderr and not Path("stores").exists()


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_products_are_summed_in_fp32(device):
    draw = torch.Generator().manual_seed(0)
    left, right = (torch.randn(16, 1 << 16, generator=draw).bfloat16() for _ in range(2))
    with joined(device, 1) as world:
        assert not torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction
        found = kernels_for(world.device).matmul(left.to(world.device), right.to(world.device).T)
    assert torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction
    exact = left.double() @ right.double().T
    # One rounding to bf16, and fp32's error in the sum.
    assert ((found.cpu() - exact).abs() <= exact.abs() / 256 + 0.05).all()


@needs_gpu
def test_what_torch_has_cached_counts_as_free():
    graph = f"dataset.path={random_graph(0).save('graph.npz')}"
    torch.cuda.empty_cache()
    torch.empty(torch.cuda.mem_get_info()[0] - (150 << 20), dtype=torch.uint8, device="cuda")
    assert train_here(graph, "epochs=1", "device=cuda").embeddings.exists()

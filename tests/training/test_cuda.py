"""Whole jobs on a GPU, against the same jobs on the CPU."""

import numpy as np
import pytest
import torch

from tests.devices import needs_gpu
from tests.graphs import environment, random_graph, run_command, train_here, vectors_of
from tests.training import test_relations as relations

pytestmark = needs_gpu

JOB = "dataset.path=graph.npz", "topology=deep", "precision=fp32", "gamma=0.01", "batch_size=25"


@pytest.mark.parametrize("attributes", ["none", "sparse", "dense"])
def test_a_gpu_agrees_with_the_cpu_and_continues_its_run(attributes):
    random_graph(5, 101, attributes).save("graph.npz")
    on_cpu = vectors_of(train_here(*JOB, "epochs=4", "run=cpu"))
    train_here(*JOB, "epochs=1", "run=both")
    continued = vectors_of(train_here(*JOB, "epochs=4", "run=both", "device=cuda"))
    on_gpu = vectors_of(train_here(*JOB, "epochs=4", "run=gpu", "device=cuda"))
    for vectors in (continued, on_gpu):
        assert np.abs(vectors @ vectors.T - on_cpu @ on_cpu.T).max() < 1e-3


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.03)])
def test_a_gpu_weighs_relations_and_finishes_as_the_cpu_does(precision, tolerance):
    edges = [relations.FRIENDS, relations.relation("noise", 5000)]
    keys = "dataset.directed=true", f"precision={precision}"
    on_cpu, strengths = relations.trained(edges, *keys, "run=cpu")
    on_gpu, own = relations.trained(edges, *keys, "run=gpu", "device=cuda")
    assert own == strengths == {"friend": 1, "noise": 0.01}
    assert np.abs(on_gpu @ on_gpu.T - on_cpu @ on_cpu.T).mean() < tolerance


def test_torchrun_uses_nccl_and_refuses_more_ranks_than_gpus():
    random_graph(5, 101, "dense").save("graph.npz")
    visible = environment(CUDA_VISIBLE_DEVICES="0")
    said = run_command(*JOB, "run=nccl", ranks=1, env=visible).stderr
    assert torch.cuda.get_device_name(0) in said
    alone = train_here(*JOB, "run=alone", "device=cuda")
    assert np.abs(vectors_of("nccl") - vectors_of(alone)).max() < 1e-5
    refused = run_command(*JOB, ranks=2, env=visible, check=False)
    assert "pass --nproc_per_node 1 to torchrun, or device=cpu" in refused.stderr

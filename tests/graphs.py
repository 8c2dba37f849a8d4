"""Small random graphs with every awkward feature, and ways to train on them."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp

from bigs2v.cli.common.command import load
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings
from tests.forking import run_forked

CHECKOUT = Path(__file__).parent.parent
ATTRIBUTE_KINDS = "none", "sparse", "negative", "dense"


@dataclass
class Graph:
    adjacency: sp.csr_array
    attributes: sp.csr_array | np.ndarray | None

    def save(self, path):
        matrices = {"adj": self.adjacency}
        if self.attributes is not None:
            matrices["attr"] = sp.csr_array(self.attributes)
        parts = "data", "indices", "indptr", "shape"
        np.savez(path, **{f"{k}_{p}": getattr(m, p) for k, m in matrices.items() for p in parts})
        return path


def random_graph(seed, nodes=40, attributes="sparse", weighted=True):
    """Node 0 is a hub, the last three are isolated, and node 1 has no attributes."""
    rng = np.random.default_rng(seed)
    linked = rng.random((nodes, nodes)) < 3 / nodes
    linked[0] = True
    linked[:, -3:] = linked[-3:] = False
    upper = np.triu(linked * (rng.lognormal(size=linked.shape) if weighted else 1), 1)
    adjacency = sp.csr_array((upper + upper.T).astype(np.float32))
    if attributes == "none":
        return Graph(adjacency, None)
    shape = nodes, 13 if attributes == "dense" else 29
    values = rng.integers(1, 5, shape) if attributes == "sparse" else rng.normal(size=shape)
    values = (values * (rng.random(shape) < (0.9 if attributes == "dense" else 0.1))).astype("f4")
    values[1] = 0
    return Graph(adjacency, values if attributes == "dense" else sp.csr_array(values))


def train_here(*overrides):
    """Train in this process, as the command would."""
    settings = load(Settings, ["device=cpu", *map(str, overrides)])
    with joined(settings.device, settings.threads) as world:
        return train(settings, world)


def command(*arguments, ranks=None, module="bigs2v.train"):
    launcher = ["torch.distributed.run", "--standalone", f"--nproc_per_node={ranks}", "-m"]
    return [sys.executable, "-m", *(launcher if ranks else []), module, *map(str, arguments)]


def environment(**more):
    return os.environ | {"CUDA_VISIBLE_DEVICES": ""} | more


def run_command(*arguments, check=True, env=None, ranks=None, module="bigs2v.train"):
    """In a forked process. With `env` it is a new interpreter, which takes seconds longer."""
    if env is None:
        # Several ranks work out their start with all cores, and so must one that they are to equal.
        env = environment(OMP_NUM_THREADS="") if ranks else environment()
        result = run_forked(module, list(map(str, arguments)), ranks, env, timeout=300)
    else:
        words = command(*arguments, ranks=ranks, module=module)
        result = subprocess.run(words, capture_output=True, text=True, timeout=300, env=env)
    assert not check or result.returncode == 0, result.stderr
    return result


def vectors_of(run):
    column = pq.read_table(Path(getattr(run, "path", run)) / "embeddings.parquet")["embedding"]
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)

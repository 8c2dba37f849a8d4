"""A graph with planted communities, and the commands as functions."""

from pathlib import Path

import numpy as np

from bigs2v.cli.common.command import load
from bigs2v.walks.job import walk
from bigs2v.walks.settings import WalkSettings

NODES, GROUPS = 240, 6
IDS = ["007", "7", "Zoë", *(f"n{number}" for number in range(3, NODES))]
GROUP = np.arange(NODES) % GROUPS
QUICK = "dimensions=16", "skipgram=shared", "threads=1"


def planted_edges(seed=0):
    chance = np.where(GROUP[:, None] == GROUP, 0.25, 0.003)
    return np.argwhere(np.triu(np.random.default_rng(seed).random(chance.shape) < chance, 1))


def write_edges(name, pairs, more=""):
    lines = "".join(f"{IDS[a]},{IDS[b]}\n" for a, b in pairs)
    Path(name).write_text(f"source,target\n{lines}{more}", encoding="utf-8")


def walk_here(*overrides):
    return walk(load(WalkSettings, ["dataset.edges=edges.csv", *QUICK, *overrides]))

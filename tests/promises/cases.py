"""What users of release 0.1.0 typed. The samples were made by these commands, so never edit one."""

import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

SAMPLES = Path(__file__).parent / "samples"
# The folder in which the samples were made, as their saved paths name it.
PROJECT = Path("/tmp/project")
NAMED = "runs/mine"


def bigs2v(*arguments):
    """The `bigs2v` command, in this process. A failure raises SystemExit."""
    with mock.patch.object(sys, "argv", ["bigs2v", *" ".join(map(str, arguments)).split()]):
        runpy.run_module("bigs2v", run_name="__main__")


@dataclass(frozen=True)
class Case:
    name: str
    keys: str
    new_nodes: str | None = None
    """The keys of `infer`, for a model whose results are compared."""
    maker: str = "train"
    edges: str = "edges.csv"
    more_epochs: int = 11
    updated: bool = False
    """The run was first trained on early_edges.csv. Only a named run can be updated."""
    stopped: bool = False

    def command(self, edges=None):
        change = "on_change=update" * self.updated
        # The default is bf16 on some CPUs, so its results cannot be compared.
        precision = "precision=fp32" * bool(self.new_nodes)
        graph = f"dataset=files dataset.edges={edges or self.edges}"
        return f"{self.maker} {graph} dimensions=6 threads=1 {precision} {self.keys} {change}"

    @property
    def run_keys(self):
        return [f"run={NAMED}"] if self.updated else [f"run={NAMED}", ""]


WORDS = "dataset.attributes=words.csv", "edges=new_edges.csv attributes=new_words.csv"
NUMBERS = "dataset.attributes=numbers.csv", "edges=new_edges.csv attributes=new_numbers.csv"
CASES = [
    Case("sparse", f"{WORDS[0]} dataset.labels=labels.csv", WORDS[1]),
    Case("dense", *NUMBERS),
    Case("no-attributes", "", "edges=new_edges.csv"),
    Case("deep", f"{WORDS[0]} topology=deep topology.hidden=[7]", WORDS[1]),
    Case("paper", f"{WORDS[0]} recipe=paper", WORDS[1], more_epochs=105),
    Case(
        "two-kinds",
        f"dataset.node_types=[user,item] {WORDS[0]} dataset.second_attributes=numbers.csv",
        "edges=new_ratings.csv attributes=new_words.csv second_attributes=new_numbers.csv",
        edges="ratings.csv",
    ),
    Case("stopped", *WORDS, stopped=True),
    Case("updated", *WORDS, updated=True),
    Case("stopped-update", *NUMBERS, updated=True, stopped=True),
    Case("any-precision", WORDS[0]),
    Case("deepwalk", "", maker="walk"),
    Case("node2vec", "method=node2vec p=4 q=0.5", maker="walk"),
]

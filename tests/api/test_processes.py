"""BigS2V in programs that fork, or have ranks of their own."""

from pathlib import Path

import numpy as np

from tests.api.test_estimator import GRAPH, model
from tests.graphs import run_command

START = """
import sys
import numpy as np
from bigs2v import BigS2V, UserError
from tests.graphs import random_graph

graph = random_graph(3, attributes="dense")
model = BigS2V(8, epochs=1, batch_size=20, precision="fp32", device="cpu", threads=2)
"""

FORKING = """
import multiprocessing

def answers():
    return model.transform(graph.adjacency[[5]]), model.most_similar(5)

model.fit(graph.adjacency, graph.attributes)
vectors, similar = answers()
with multiprocessing.get_context("fork").Pool(1) as pool:
    in_child = pool.apply_async(answers).get(120)
assert np.allclose(in_child[0], vectors, atol=1e-5) and in_child[1] == similar
print("answered")
"""

IN_A_GROUP = """
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for threads in (1, 2):
    model.set_params(threads=threads).fit(graph.adjacency, graph.attributes)
try:
    BigS2V(8, device="cpu").fit(random_graph(dist.get_rank()).adjacency)
except UserError as error:
    print(error)
dist.all_reduce(total := torch.ones(1))
assert total == 2
model.save(f"saved-{dist.get_rank()}")
np.save(f"rank-{dist.get_rank()}", model.embeddings_)
dist.destroy_process_group()
"""


def test_a_forked_process_answers():
    Path("program.py").write_text(START + FORKING)
    assert run_command(module="program").stdout == "answered\n"


def test_ranks_fit_twice_within_their_own_group():
    Path("program.py").write_text(START + IN_A_GROUP)
    said = run_command(module="program", ranks=2).stdout
    assert said.count("must pass the same graph") == 2
    alone = model().fit_transform(GRAPH.adjacency, GRAPH.attributes)
    for rank in (0, 1):
        assert np.allclose(np.load(f"rank-{rank}.npy"), alone, atol=1e-4)

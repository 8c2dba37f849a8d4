"""The sampled Gram term, from far fewer columns than the default takes."""

import numpy as np
import scipy.sparse as sp

from bigs2v.model import grams
from bigs2v.run.metrics import read_metrics
from tests.graphs import Graph, train_here

NODES, EDGES, GROUPS = 12_000, 50_000, 10


def heavy_tailed():
    rng = np.random.default_rng(0)
    pull = np.minimum(rng.pareto(1.1, NODES) + 1, 2000)
    sources, targets = rng.choice(NODES, (2, EDGES), p=pull / pull.sum())
    inside = rng.random(EDGES) < 0.6
    targets = np.where(inside, targets - targets % GROUPS + sources % GROUPS, targets)
    edges = sp.csr_array((np.ones(EDGES), (sources, targets)), (NODES, NODES))
    return Graph((edges + edges.T > 0).astype(np.float32), None)


def test_one_column_in_six_hundred_trains_as_well_as_all_despite_hubs(monkeypatch):
    graph, sample, norms = heavy_tailed(), grams.of_table, []
    assert np.diff(graph.adjacency.indptr).max() > 100 * graph.adjacency.nnz / NODES

    def exact_ratio(columns):
        def exact_at_last(table, sampled, step):
            norms[:] = [table.value.float().square().sum(1)]
            return sample(table, None if step == 47 else sampled, step)

        monkeypatch.setattr(grams, "of_table", exact_at_last)
        keys = "dimensions=32", "epochs=3", "recipe.reach=4", f"recipe.gram_columns={columns}"
        run = train_here(f"dataset.path={graph.save('graph.npz')}", *keys)
        return read_metrics(run.metrics)[47]["ratio"]["structure"]

    exact, sampled = exact_ratio("null"), exact_ratio(NODES // 600)
    assert exact < 0.95 and 1 - sampled > 0.9 * (1 - exact)
    # Why it holds: a hub's column is not much longer than others, so no sample misses much.
    assert norms[0].max() < 20 * norms[0].mean()

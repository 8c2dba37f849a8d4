"""usage: python -m benchmarks.answers RUN

Time the calls of a loaded model, each against one plain NumPy search of its vectors. The run must
have one kind of node.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import ours
from bigs2v import BigS2V

CALLS, EDGES, BATCH, K = 200, 10, 1000, 10
NEW_ID = "9" * 12


def milliseconds(call: Callable[[int], object], calls: int = CALLS) -> float:
    """The median, with another node each time."""
    times = []
    for number in range(calls):
        began = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def main(run: str) -> None:
    for title in ("load, the first time", "load"):
        began = time.perf_counter()
        model = BigS2V.load(run)
        print(f"  {title:<40}{time.perf_counter() - began:8.2f} s")
    vectors, ids = model.embeddings_, model.ids_
    rows = np.random.default_rng(0).integers(len(ids), size=(CALLS, BATCH))
    pairs = [[(NEW_ID, other) for other in ids[own[:EDGES]]] for own in rows]
    shape = 1, len(ids)
    matrices = [sp.csr_array((np.ones(EDGES), own[:EDGES], [0, EDGES]), shape) for own in rows]

    def plain(number: int) -> np.ndarray:
        scores = vectors @ vectors[rows[number, 0]]
        best = np.argpartition(scores, -K)[-K:]
        return ids[best[np.argsort(-scores[best])]]

    calls = {
        "a NumPy search": plain,
        "most_similar": lambda n: model.most_similar(ids[rows[n, 0]], K),
        "  with exclude_edges": lambda n: model.most_similar(ids[rows[n, 0]], exclude_edges=True),
        "  of a vector": lambda n: model.most_similar(vectors=vectors[rows[n, 0]]),
        f"transform of {EDGES} pairs of ids": lambda n: model.transform(pairs[n]),
        "  as a row of a matrix": lambda n: model.transform(matrices[n]),
        "recommend": lambda n: model.recommend(ids[rows[n, 0]], K),
    }
    print(f"{len(ids):,} nodes of {vectors.shape[1]} dimensions")
    took = {title: milliseconds(call) for title, call in calls.items()}
    batch = milliseconds(lambda n: model.most_similar(ids[rows[n]], K), 5)
    took[f"most_similar of {BATCH:,} ids, for each"] = batch / BATCH
    for title, each in took.items():
        print(f"  {title:<40}{each:8.2f} ms {each / took['a NumPy search']:6.1f}×")
    print(f"  {'bigs2v similar id=':<40}{ours('similar', f'run={run}', f'id={ids[0]}')}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

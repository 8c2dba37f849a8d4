"""usage: python -m benchmarks.walks DATA [--graphs NAME ...] [--walks 10] [--length 80]

DeepWalk and node2vec beside PecanPy, at the same settings: the time from an edge list to a file of
vectors, and the AUC of the 10% of edges that the list lacks. DATA is as for benchmarks.denoising.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.denoising import GRAPHS
from benchmarks.harness import ours, peer, row, store_of
from bigs2v.evaluation.links import predict_links
from bigs2v.evaluation.residual import write_residual
from bigs2v.run.vectors.files import aligned
from bigs2v.store.holdout import Holdout
from bigs2v.walks.settings import WalkSettings

BIASES = {"deepwalk": [], "node2vec": ["p=4", "q=0.5"]}
AS_PECANPY = "window=10", "alpha=0.025"


def compare(graph: Path, shape: list[str], folder: Path) -> None:
    holdout = Holdout.draw(store_of([f"dataset.edges={graph}"], folder), seed=0)
    write_residual(holdout, edges := folder / "edges.csv")

    def auc(vectors: Path) -> str:
        return f"AUC {predict_links(aligned(vectors, holdout.store), holdout)['auc']:.2f}"

    for method, bias in BIASES.items():
        theirs = peer("pecanpy", edges, folder / "theirs.npy", *shape, *bias)
        row(f"{method}, PecanPy", theirs, auc(folder / "theirs.npy"))
        for skipgram in WalkSettings.CHOICES["skipgram"]:
            run = folder / f"{method}-{skipgram}"
            keys = f"dataset.edges={edges}", f"run={run}", f"stores={run}-stores", *shape, *bias
            took = ours("walk", f"method={method}", f"skipgram={skipgram}", *keys, *AS_PECANPY)
            ratio = f"{theirs.seconds / took.seconds:.2f}x PecanPy's speed"
            row(f"{method}, skipgram={skipgram}", took, auc(run / "embeddings.parquet"), ratio)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("data", type=Path)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=["astro"])
    parser.add_argument("--walks", type=int, default=10)
    parser.add_argument("--length", type=int, default=80)
    options = parser.parse_args()
    shape = [f"walks={options.walks}", f"length={options.length}"]
    for name in options.graphs:
        print(name, *shape)
        with tempfile.TemporaryDirectory() as folder:
            compare(options.data / GRAPHS[name], shape, Path(folder))


if __name__ == "__main__":
    main()

"""usage: python -m benchmarks.reproduce [--data FOLDER] [GRAPH ...] [key=value ...]

Print the three tables of the SAGE2VEC paper (Sheikh, Kefato and Montresor) beside what
`bigs2v evaluate` gives for both recipes. FOLDER holds GRAPH.npz, in place of the downloads.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from bigs2v.cli.common.command import load
from bigs2v.evaluation.job import evaluate
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.tables import Table
from bigs2v.evaluation.verdict import MODEL
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings

HEADERS = {
    "Node classification": [f"{f1} {n}%" for f1 in ("micro", "macro") for n in (10, 30, 50)],
    "Link prediction": ["AUC", "AP"],
    "Network reconstruction": ["P@100", "1,000", "3,000", "5,000", "10,000"],
}
# In percent, in the order of HEADERS.
PUBLISHED = {
    "cora": ([79.97, 84.45, 85.67, 77.05, 83.15, 84.0], [92, 93], [43, 55, 52, 47, 36]),
    "citeseer": ([71.81, 73.74, 74.89, 62.75, 67.30, 69.42], [97, 97], [58, 58, 53, 49, 42]),
    "pubmed": ([85.60, 86.21, 86.55, 85.28, 85.89, 86.22], [96, 96], [26, 14, 14, 13, 12]),
    "wiki": ([68.79, 77.01, 79.42, 48.15, 57.80, 63.15], [95, 96], [87, 88, 83, 77, 66]),
}


def measure(keys: list[str], folder: str) -> list[list[float]]:
    with joined("auto", None) as world:
        train(load(Settings, [*keys, f"run={folder}/run", f"stores={folder}"]), world)
        asked = [f"run={folder}/run", "retrain=true", "tasks=[classification,reconstruction]"]
        scores = evaluate(load(EvaluateOptions, asked), world)
    trials, links = scores["classification"][MODEL].values(), scores["links"][MODEL]
    return [
        [trial[f1] for f1 in ("micro", "macro") for trial in trials],
        [links["auc"], links["ap"]],
        list(scores["reconstruction"][MODEL].values()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--recipes", nargs="+", default=["paper", "default"])
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_intermixed_args()
    keys = [word for word in arguments.words if "=" in word]
    rows = defaultdict(list)
    for graph in [word for word in arguments.words if "=" not in word] or PUBLISHED:
        path = [f"dataset.path={arguments.data / graph}.npz"] if arguments.data else []
        found = {"published": PUBLISHED[graph]}
        for recipe in arguments.recipes:
            with tempfile.TemporaryDirectory() as folder:
                chosen = [f"dataset={graph}", *path, f"recipe={recipe}", *keys]
                found[f"recipe={recipe}"] = measure(chosen, folder)
        for name, tables in found.items():
            for title, cells in zip(HEADERS, tables, strict=True):
                rows[title].append([f"{graph}, {name}", *(f"{cell:.1f}" for cell in cells)])
    for title, header in HEADERS.items():
        print(f"{Table(title, ['', *header], rows[title])}\n")


if __name__ == "__main__":
    main()

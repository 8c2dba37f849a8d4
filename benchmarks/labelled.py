"""usage: python -m benchmarks.labelled FOLDER ... [--edges-alone] [--noise] [--seeds N] [KEY ...]

Score the default recipe, and its `epochs=0`, on graphs that come with splits. A folder holds
edges.csv.gz, perhaps attributes.*, and splits.csv.gz: `id`, `label`, and a column for each split
that says train, val or test. --noise adds a relation of as many random edges as the graph has.

The probe is multinomial logistic regression, with C from 0.1, 1, 10 and 100 by the validation
nodes. The score is AUC with two classes; macro-F1 with typed edges and under 200 training nodes,
as those graphs' papers report; and otherwise accuracy. A node without a vector gets zeros.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

from benchmarks.quality import show
from bigs2v.cli.common.command import load
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings


def probe(folder: Path, embeddings: Path) -> float:
    splits = pd.read_csv(folder / "splits.csv.gz", dtype=str, keep_default_na=False, index_col="id")
    labels, table = splits.pop("label"), pd.read_parquet(embeddings)
    vectors = pd.DataFrame(np.stack(table["embedding"]), table["id"])
    typed = "type" in pd.read_csv(folder / "edges.csv.gz", nrows=0)
    scores = []
    for _, roles in splits.items():
        fitting, validation, test = (
            (vectors.reindex(ids, fill_value=0).to_numpy(), labels[ids].to_numpy())
            for ids in (roles.index[roles == role] for role in ("train", "val", "test"))
        )
        name = "f1_macro" if typed and len(fitting[1]) < 200 else "accuracy"
        scorer = get_scorer("roc_auc" if len(set(fitting[1])) == 2 else name)
        models = [
            LogisticRegression(alpha=10.0**-e, max_iter=200).fit(*fitting) for e in range(-1, 3)
        ]
        best = np.argmax([scorer(model, *validation) for model in models])
        scores.append(scorer(models[best], *test))
    return 100 * float(np.mean(scores))


def score(folder: Path, keys: list[str]) -> float:
    with tempfile.TemporaryDirectory() as run:
        settings = load(Settings, [f"run={run}", *keys])
        with joined(settings.device, settings.threads) as world:
            return probe(folder, train(settings, world).embeddings)


def with_noise(edges: Path, out: Path) -> Path:
    table = pd.read_csv(edges, dtype=str, keep_default_na=False)
    ids = pd.unique(table[["source", "target"]].to_numpy().ravel())
    sources, targets = np.random.default_rng(0).choice(ids, (2, len(table)))
    noise = pd.DataFrame({"source": sources, "target": targets, "type": "random"})
    pd.concat([table, noise]).to_csv(out, index=False)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="+")
    parser.add_argument("--edges-alone", action="store_true")
    parser.add_argument("--noise", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    options, rows = parser.parse_intermixed_args(), {}
    for folder in (Path(word) for word in options.words if "=" not in word):
        files = [] if options.edges_alone else folder.glob("attributes.*")
        keys = [f"dataset.attributes={file}" for file in files]
        with tempfile.TemporaryDirectory() as stores:
            edges = folder / "edges.csv.gz"
            edges = with_noise(edges, Path(stores, "edges.csv")) if options.noise else edges
            keys += [
                f"dataset.edges={edges}",
                f"stores={stores}",
                *(word for word in options.words if "=" in word),
            ]
            trained, untrained = (
                [score(folder, [*keys, *more, f"seed={seed}"]) for seed in range(options.seeds)]
                for more in ([], ["epochs=0"])
            )
        means = {"mean": np.mean(trained), "epochs=0": np.mean(untrained)}
        rows[folder.name] = {"seed 0": trained[0]} | means
        show(folder.name, {folder.name: rows[folder.name]})
    show("All", rows | {"mean": dict(pd.DataFrame(rows).mean(axis=1))})


if __name__ == "__main__":
    main()

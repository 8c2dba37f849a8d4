"""usage: python -m benchmarks.denoising table DATA [--cache FOLDER] [--whole-grid] [...]
       python -m benchmarks.denoising speed

`table` is the denoising paper's: 100 − AUC over five folds of edges. DATA holds the files named in
GRAPHS. `speed` times the command on generated vectors of Reddit's size.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from hashlib import sha256
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from scipy.stats import ttest_rel

from benchmarks.harness import ours, row, store_of
from bigs2v.cli.common.command import load
from bigs2v.denoiser.options import Search
from bigs2v.denoiser.selection import Links, auc, select
from bigs2v.denoiser.treatments import CENTRED, UNCHANGED, Vectors, candidates, unchecked_treatment
from bigs2v.distributed.world import World
from bigs2v.evaluation.tables import Table
from bigs2v.run.vectors.files import aligned
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings
from bigs2v.walks.job import walk
from bigs2v.walks.settings import WalkSettings

FOLDS, VALIDATION_PERCENT, SIGNIFICANCE = 5, 3, 0.01
GRAPHS = {
    "astro": "ca-AstroPh.txt.gz",
    "cit-HepPh": "cit-HepPh.txt.gz",
    "Deezer-HU": "deezer_HU/HU_edges.csv",
    "email-Enron": "email-Enron.txt.gz",
    "facebook": "ego-facebook/facebook_combined.txt",
}
# The paper's denoised errors, in the order of GRAPHS.
PUBLISHED = {
    "deepwalk": (1.28, 1.18, 7.96, 2.35, 0.34),
    "node2vec": (1.35, 1.45, 8.24, 2.37, 0.56),
    "nbne": (2.42, 2.13, 9.32, 3.94, 1.30),
}
# All else is at its default. With p = q = 1, node2vec would be DeepWalk again.
WALK_KEYS = {"deepwalk": [], "node2vec": ["p=4", "q=0.5"], "nbne": []}
# What `--tuned` adds. As in the paper, an embedder may have other settings on a graph.
_SHORT_WALKS = "length=40 window=3 alpha=0.15"
TUNED = {
    "deepwalk": f"walks=5 {_SHORT_WALKS}",
    "node2vec": f"walks=5 {_SHORT_WALKS}",
    "nbne": "permutations=10 alpha=0.1",
    "cit-HepPh deepwalk": "walks=15 length=40 window=3 alpha=0.18",
    "facebook deepwalk": f"walks=10 {_SHORT_WALKS}",
    "facebook node2vec": f"walks=10 {_SHORT_WALKS}",
    "facebook nbne": "permutations=30 k=3 alpha=0.2",
}
EMBEDDERS = *WALK_KEYS, "bigs2v"


def splits(store: Store, seed: int) -> Iterator[tuple[Holdout, Holdout]]:
    """Each fold's test links, and validation links from the rest, whose `kept` is to train on."""
    for test in Holdout.folds(store, FOLDS, seed):
        yield test, test.draw_more(VALIDATION_PERCENT, seed)


def embed(embedder: str, own: list[str], graph: Store, cache: Path, world: World) -> torch.Tensor:
    """A finished run in the cache is not trained again."""
    keys = [*own, f"run={cache / 'runs' / '-'.join([graph.path.stem, embedder, *own])}"]
    if embedder == "bigs2v":
        run = train(load(Settings, [*keys, "on_change=restart"]), world, graph)
    else:
        run = walk(load(WalkSettings, [*keys, f"method={embedder}"]), graph)
    return aligned(run.embeddings, graph)


def fold_errors(raw: torch.Tensor, validation: Holdout, test: Holdout, search: Search) -> dict:
    """100 − AUC on the test links. Every choice is made on the validation links."""
    vectors = Vectors(raw, search.steps, search.seed)
    chosen, scores = select(
        vectors, candidates(search), Links(validation.present, validation.absent)
    )

    def best(output: str):
        return max((each for each in scores if each.output == output), key=scores.get)

    plain = (each for each in scores if each.output == "reconstruction" and not each.mirror)
    columns = {
        "raw": UNCHANGED,
        "unchecked": unchecked_treatment(Search(), vectors),
        "centred": CENTRED,
        "denoised": chosen,
        "mirror alone": best("centred"),
        "code": best("code"),
        "reconstruction": max(plain, key=scores.get),
    }
    cosines = Links(test.present, test.absent).cosines(vectors, list(columns.values()))
    errors = {name: 100 - auc(cosines[each]) for name, each in columns.items()}
    return errors | {"chosen": str(chosen)}


def measure(name: str, options: argparse.Namespace, search: Search, world: World) -> dict:
    """By graph and embedder, the errors in each fold."""
    cache, found = options.cache, {(name, embedder): [] for embedder in options.embedders}
    store = store_of([f"dataset.edges={options.data / GRAPHS[name]}"], cache / "stores")
    for test, validation in islice(splits(store, search.seed), options.folds):
        graph = Store(validation.residual_store(cache / "stores"))
        for embedder in options.embedders:
            tuned = TUNED.get(f"{name} {embedder}", TUNED.get(embedder, "")) * options.tuned
            keys = [*WALK_KEYS.get(embedder, []), *tuned.split()]
            raw = embed(embedder, keys, graph, cache, world)
            key = sha256(raw.numpy().tobytes() + json.dumps(asdict(search)).encode()).hexdigest()
            saved = cache / f"errors-{key[:16]}.json"
            if not saved.exists():
                saved.write_text(json.dumps(fold_errors(raw, validation, test, search)))
            found[name, embedder].append(json.loads(saved.read_text()))
    return found


def verdict(errors: np.ndarray, raw: np.ndarray) -> str:
    """A paired t-test over the folds."""
    if np.array_equal(errors, raw) or ttest_rel(errors, raw).pvalue >= SIGNIFICANCE:
        return " "
    return "▼" if errors.mean() < raw.mean() else "▲"


def show(cells: dict[tuple[str, str], list[dict]]) -> None:
    main, parts = (
        ("raw", "unchecked", "denoised"),
        ("centred", "mirror alone", "code", "reconstruction"),
    )
    rows, part_rows, reached, worse = [], [], [], 0
    for (graph, embedder), folds in cells.items():
        errors = {name: np.array([fold[name] for fold in folds]) for name in (*main, *parts)}
        marks = {name: verdict(found, errors["raw"]) for name, found in errors.items()}
        paper = dict(zip(GRAPHS, PUBLISHED.get(embedder, ()), strict=False)).get(graph)
        texts = (f"{errors[n].mean():.2f} ± {errors[n].std(ddof=1):.2f} {marks[n]}" for n in main)
        rows.append([f"{graph} {embedder}", *texts, f"{paper:.2f}" if paper else ""])
        part_rows.append([rows[-1][0], *(f"{errors[n].mean():.2f} {marks[n]}" for n in parts)])
        reached += [errors["denoised"].mean() <= paper] if paper else []
        worse += marks["denoised"] == "▲"
    title = f"100 − AUC over the folds. ▼ below raw and ▲ above it, at p < {SIGNIFICANCE}"
    print(Table(title, ["", *main, "paper"], rows))
    print(f"\nAt or below the paper: {sum(reached)} of {len(reached)}. Above raw: {worse}.\n")
    print(Table("Its parts", ["", *parts], part_rows))
    chosen = Counter(fold["chosen"] for folds in cells.values() for fold in folds)
    print("\nChosen", *(f"{count:5}  {name}" for name, count in chosen.most_common()), sep="\n")


def table(options: argparse.Namespace) -> None:
    search, cells = Search() if options.whole_grid else Search(dropout=0.1, layers=2), {}
    with joined("cpu", None) as world:
        for graph in options.graphs:
            cells |= measure(graph, options, search, world)
    show(cells)


def speed(options: argparse.Namespace) -> None:
    """Each node is its community's vector plus noise, and links join nodes of one community."""
    rng, communities = np.random.default_rng(0), 41
    centres = rng.standard_normal((communities, 128), np.float32)
    vectors = 3 * rng.standard_normal((options.nodes, 128), np.float32)
    vectors += centres[np.arange(options.nodes) % communities]
    ends = rng.integers(options.nodes // communities, size=(50_000, 2)) * communities
    with tempfile.TemporaryDirectory() as name:
        given, links, out = (
            Path(name) / file for file in ("given.npy", "links.txt", "out.parquet")
        )
        np.save(given, vectors)
        np.savetxt(links, ends + rng.integers(communities, size=(len(ends), 1)), "%d")
        keys = f"embeddings={given}", f"out={out}"
        print(f"{options.nodes:,} generated vectors of 128 dimensions")
        row("unchecked, with mirror=1", ours("denoise", *keys, "mirror=1"))
        row("choosing from the whole grid", ours("denoise", *keys, f"validation={links}"))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.removeprefix("usage: "))
    commands = parser.add_subparsers(required=True)
    scoring, timing = commands.add_parser("table"), commands.add_parser("speed")
    scoring.set_defaults(work=table)
    scoring.add_argument("data", type=Path)
    scoring.add_argument("--cache", type=Path, default=Path("runs/denoising"))
    scoring.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    scoring.add_argument("--embedders", nargs="+", choices=EMBEDDERS, default=list(EMBEDDERS))
    scoring.add_argument("--folds", type=int, choices=range(2, FOLDS + 1), default=FOLDS)
    scoring.add_argument("--tuned", action="store_true", help="tuned walks, not the defaults")
    scoring.add_argument("--whole-grid", action="store_true", help="all 18 networks, not 3")
    timing.set_defaults(work=speed)
    timing.add_argument("--nodes", type=int, default=232_965)
    options = parser.parse_args()
    options.work(options)


if __name__ == "__main__":
    main()

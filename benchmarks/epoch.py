"""usage: python -m benchmarks.epoch [key=value ...]

Time an epoch of bigs2v, and of the same model in dense PyTorch, in one run. The keys are those
of `bigs2v train`; the graph is dataset=reddit_like unless they name another. Ours is timed
twice: as the recipe estimates the Gram term, and with the exact one, as the dense model has it.
"""

import gc
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import replace

import torch

from benchmarks.dense import dense_epoch_seconds
from bigs2v.cli.common.command import command
from bigs2v.distributed.hardware import PRECISIONS, choose_precision, describe
from bigs2v.distributed.world import World
from bigs2v.model.inputs import Inputs
from bigs2v.model.scaling import fit_scaling
from bigs2v.run.metrics import read_metrics
from bigs2v.store.reader import Store
from bigs2v.training.job import joined, train
from bigs2v.training.settings import Settings

# The dense batch size and the steps timed. A GPU needs a larger batch to be kept busy.
DENSE = {"cpu": (512, 2), "cuda": (4096, 5)}


def median_epoch(settings: Settings, world: World) -> tuple[float, Store]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        run = train(replace(settings, run=folder), world)
        steps, store = read_metrics(run.metrics), Store(run.config.store.path)
    epochs: Counter[int] = Counter()
    for step in steps:
        epochs[step["epoch"]] += step["seconds"]
    median, recipe = statistics.median(epochs.values()), settings.recipe
    estimates = [f"sampled from {recipe.gram_columns} columns"] * bool(recipe.gram_columns)
    if recipe.gram_columns and (turns := recipe.constants.gram_turns) > 1:
        estimates.append(f"taken in up to {turns} turns")
    estimates += [f"cut to rank {recipe.gram_rank} or less"] * bool(recipe.gram_rank)
    precision = choose_precision(settings.precision, world.device, recipe.optimiser)
    print(
        f"bigs2v {precision}, {recipe.optimiser}, "
        f"Gram term {' and '.join(estimates) or 'exact'}: median epoch {median:.2f} s, "
        f"of {len(steps) // len(epochs)} steps "
        f"(all: {', '.join(f'{seconds:.2f}' for seconds in epochs.values())}); last loss ratios "
        + ", ".join(f"{term} {ratio:.3f}" for term, ratio in steps[-1]["ratio"].items())
    )
    return median, store


def compare(settings: Settings) -> None:
    exact_recipe = replace(settings.recipe, gram_columns=None, gram_rank=None)
    with joined(settings.device, settings.threads) as world:
        ours, store = median_epoch(settings, world)
        exact = ours
        if exact_recipe != settings.recipe:
            exact, _ = median_epoch(replace(settings, recipe=exact_recipe), world)
    print(f"{store.nodes:,} nodes, widths {settings.widths}, on {describe(world.device)}")
    constants = settings.recipe.constants
    inputs = Inputs(store, fit_scaling(store, settings.recipe.tf_idf, constants), constants)
    for name in sorted({"fp32", choose_precision("auto", world.device, "adam")}, reverse=True):
        gc.collect()
        torch.cuda.empty_cache()
        dense = dense_epoch_seconds(
            inputs, settings.widths, world.device, PRECISIONS[name], *DENSE[world.device.type]
        )
        print(
            f"dense PyTorch {name}, Adam, exact: epoch {dense:,.2f} s, {dense / ours:,.1f}× ours "
            f"as set, and {dense / exact:,.1f}× ours with the exact Gram term"
        )


if __name__ == "__main__":
    command(compare, Settings, __doc__)(["dataset=reddit_like", *sys.argv[1:]])

"""The training loop: step, report, and save when a checkpoint is due."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import torch

from bigs2v.distributed.signals import stop_requests
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import ATTRIBUTES
from bigs2v.model.objective import Objective
from bigs2v.model.randomness import Dropout
from bigs2v.model.weights import Update
from bigs2v.support.allocator import Trimmer
from bigs2v.support.errors import Diverged, Stopped
from bigs2v.support.progress import progress
from bigs2v.support.ranges import length
from bigs2v.training import metrics
from bigs2v.training.settings import Settings
from bigs2v.training.stream import Schedule, Stream


def take_steps(
    model: Autoencoder,
    objective: Objective,
    stream: Stream,
    schedule: Schedule,
    steps: range,
    settings: Settings,
    metrics_path: Path,
    save: Callable[[int], None],
) -> None:
    """Train for `steps`. The last one is always saved."""
    world, recipe = model.world, settings.recipe
    # A node needs one input to be rebuilt from.
    both = model.architecture.reads_attributes * recipe.strength(ATTRIBUTES)
    without = both * recipe.without_structure, bool(both) * recipe.without_attributes
    with ExitStack() as resources:
        stop = resources.enter_context(stop_requests())
        reporter = None
        if world.rank == 0:
            shown = resources.enter_context(
                progress("Training", steps.stop, steps.start, always=True)
            )
            reporter = metrics.Reporter(
                metrics_path, steps, schedule.steps_per_epoch, settings.tensorboard, shown
            )
            resources.enter_context(closing(reporter))
        saved_at = began = time.monotonic()
        heap = Trimmer()
        for step, batch in zip(steps, stream.read(schedule.rows(steps)), strict=True):
            rows = length(batch.rows)
            share = rows / schedule.nodes
            weight_decay = 1 - (1 - recipe.decay) ** share
            gamma = settings.gamma * share
            update = Update(
                step, settings.learning_rate, gamma, weight_decay, recipe.constants, settings.seed
            )
            dropout = Dropout(recipe.dropout, settings.seed, step, *without)
            losses = model.step(batch, objective, dropout, update)
            heap.trim_if_grown()

            # The flags travel with the losses, so that all ranks act at the same step.
            due = time.monotonic() - saved_at >= 60 * settings.checkpoint_minutes
            parts = [torch.stack([loss.value, loss.at_zero]) for loss in losses.values()]
            flags = parts[0].new_tensor([stop.signal, due])
            *totals, (stopping, saving) = world.sum(torch.stack([*parts, flags])).tolist()

            epoch, seconds = step // schedule.steps_per_epoch + 1, time.monotonic() - began
            record = metrics.record(
                step + 1, epoch, rows, seconds, dict(zip(losses, totals, strict=True))
            )
            if not metrics.is_finite(record):
                stream.settle()
                raise Diverged(f"the loss is no longer finite at step {step + 1}")
            if reporter:
                reporter.add(record)
            if stopping or saving or step == steps[-1]:
                world.on_first(reporter.flush if reporter else lambda: None)
                save(step + 1)
                saved_at = time.monotonic()
            if stopping:
                stream.settle()
                raise Stopped(f"stopped and saved at step {step + 1}: run again to continue")
            began = time.monotonic()

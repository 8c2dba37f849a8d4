"""The control that shows what training adds: the run's own settings and choices, with no epochs."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.run.folder import RunConfig
from bigs2v.run.vectors.files import aligned
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.nested import build
from bigs2v.support.progress import progress
from bigs2v.training.job import train
from bigs2v.training.settings import Settings

log = logging.getLogger(__name__)


def settled(config: RunConfig | None) -> Settings | None:
    """The settings of a run of `train`, with what it chose."""
    if config is None or config.maker != Settings.MAKER:
        return None
    return build(Settings, config.settings).with_choices(config.choices)


def start_vectors(
    settings: Settings | None, store: Store, scratch: Path, world: World
) -> Tensor | None:
    """All ranks build the start, and rank 0 gets it. A run without epochs is its own start."""
    if not (settings and settings.epochs):
        return None
    try:
        with ExitStack() as stack, progress("Building the untrained start"), _training_unsaid():
            folder = world.on_first(
                lambda: stack.enter_context(tempfile.TemporaryDirectory(None, ".start-", scratch))
            )
            untrained = settings.with_values({"epochs": 0, "run": folder, "on_change": "restart"})
            run = train(untrained, world, store)
            return None if world.rank else aligned(run.embeddings, store)
    except UserError as error:
        # A model from a cluster may not fit the machine that scores it.
        log.warning(f"The untrained start is left out: {error}")
        return None


@contextmanager
def _training_unsaid() -> Iterator[None]:
    """Its lines would name files that are gone a moment later."""
    training = logging.getLogger("bigs2v.training")
    level = training.level
    training.setLevel(logging.WARNING)
    try:
        yield
    finally:
        training.setLevel(level)

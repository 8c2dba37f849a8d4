"""The control that shows what training adds: the run's own settings and choices, with no epochs."""

import numpy as np
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.run.folder import RunConfig
from bigs2v.store.reader import Store
from bigs2v.support.nested import build
from bigs2v.support.progress import progress
from bigs2v.training.job import untrained
from bigs2v.training.settings import Settings


def settled(config: RunConfig | None) -> Settings | None:
    """The settings of a run of `train`, with what it chose."""
    if config is None or config.maker != Settings.MAKER:
        return None
    return build(Settings, config.settings).with_choices(config.choices)


@progress("Building the untrained start")
def start_vectors(
    settings: Settings, store: Store, rows: np.ndarray | slice, world: World
) -> Tensor | None:
    """All ranks build the start, and rank 0 gets those rows of it."""
    whole = world.gather(untrained(settings, store, world), store.nodes)
    return None if world.rank else whole[rows].to("cpu", torch.float32)

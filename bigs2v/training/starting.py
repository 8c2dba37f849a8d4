"""What comes before the first step: the held-out edges, the run's choices and the first weights."""

import logging
from collections.abc import Callable
from typing import Any

from bigs2v.distributed import hardware
from bigs2v.distributed.world import World
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.calibration import Calibration
from bigs2v.model.held_out import HeldOut
from bigs2v.model.inputs import Inputs
from bigs2v.model.recipe.choices import choose
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import Sketch
from bigs2v.model.recipe.start import start_at_random, start_warm
from bigs2v.model.recipe.weighing import weigh_relations
from bigs2v.model.scaling import Scaling, count_holders
from bigs2v.model.terms import WeighedTerms
from bigs2v.store.reader import Store
from bigs2v.support.allocator import release_memory
from bigs2v.training.plan import Plan
from bigs2v.training.settings import Settings

log = logging.getLogger(__name__)

Choices = dict[str, Any]


class Start:
    def __init__(
        self,
        settings: Settings,
        choices: Choices,
        store: Store,
        plan: Plan,
        world: World,
        remember: Callable[[Choices], object] = lambda _: None,
    ) -> None:
        """`choices` are those that a resumed or updated run has made. `remember` gets new ones."""
        self.store, self.plan, self.world, self._remember = store, plan, world, remember
        self._given, self._choices, recipe = settings, choices, settings.recipe
        self.settings = settings.with_choices(choices)
        """With what has been chosen so far."""
        self.held_out = world.on_first(
            lambda: HeldOut.draw(store, recipe.held_out, settings.seed, recipe.constants)
        )
        self._weighed: WeighedTerms | None = None
        if store.relations:
            self._weigh_relations()

    def inputs(self, scaling: Scaling) -> Inputs:
        """What the start and the training see."""
        constants = self.settings.recipe.constants
        return Inputs(self.store, scaling, constants, self.held_out, self._weighed)

    def begin(self, model: Autoencoder | None) -> Calibration:
        """Settle the keys that are null, and give any model its first weights."""
        calibration, recipe, seed = self._calibrate(), self.settings.recipe, self.settings.seed
        if (model and recipe.warm_start) or recipe.undecided:
            sketch = Sketch.of(self._graph(calibration.scaling), min(self.settings.widths), seed)
        if recipe.undecided:
            chosen = self._choose(choose(sketch, recipe, seed))
            log.info(f"Chose {' '.join(f'{key}={value:g}' for key, value in chosen.items())}")
        release_memory()
        if model and recipe.warm_start:
            objective = calibration.objective(self.settings.recipe, self.settings.beta)
            start_warm(model, sketch, self.settings.recipe, calibration, objective, seed)
        elif model:
            start_at_random(model, seed)
        return calibration

    def _weigh_relations(self) -> None:
        """An update weighs only those that are new."""
        store, known = self.store, self.settings.recipe.relation_strengths or []

        def graph_with(strengths: list[float]) -> ShardedGraph:
            self._weighed = WeighedTerms.of(store, strengths, self.world)
            return self._graph({})

        is_open = self.settings.recipe.relation_strengths is None
        is_open |= known == self._choices.get("recipe.relation_strengths")
        if is_open and len(known) < len(store.relations):
            several = len(store.relations) > 1
            found = weigh_relations(store, graph_with, self.settings.seed) if several else [1.0]
            self._choose({"relation_strengths": known + found[len(known) :]})
        strengths = self.settings.recipe.relation_strengths or []
        self._weighed = WeighedTerms.of(store, strengths, self.world)

    def _choose(self, values: Choices) -> Choices:
        values = self.world.on_first(lambda: {f"recipe.{key}": values[key] for key in values})
        self._choices = self._choices | values
        self._remember(self._choices)
        self.settings = self._given.with_choices(self._choices)
        return values

    def _calibrate(self) -> Calibration:
        """One rank reads the sample, whose size does not depend on the graph's."""
        tf_idf = self.settings.recipe.tf_idf and self.store.attribute_layout == "sparse"
        holders = count_holders(self.store, self.world) if tf_idf else None

        def measure() -> Calibration:
            with hardware.using_threads(hardware.solo_threads()):
                return Calibration.measure(self.inputs({}), tf_idf, holders)

        return self.world.on_first(measure)

    def _graph(self, scaling: Scaling) -> ShardedGraph:
        return ShardedGraph(self.inputs(scaling), self.world, self.plan.precision)

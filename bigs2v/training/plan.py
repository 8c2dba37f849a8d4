"""What a job is to train, and whether its run folder allows that."""

from dataclasses import dataclass, replace

import torch

from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import ENCODER, Run, RunConfig, finished_checkpoints
from bigs2v.run.placing import Placement, place
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.training import memory, updating
from bigs2v.training.settings import Settings
from bigs2v.training.stream import Schedule


def place_job(settings: Settings, store: Store | None) -> Placement[Settings]:
    placement = place(settings, store)
    settings, store = placement.settings, placement.store
    epochs = settings.epochs_for(store.nonzeros + store.attribute_nonzeros, store.attributes)
    follows = settings.on_change != "restart" and not settings.is_given("epochs")
    if follows and placement.run.exists() and not placement.changes():
        epochs = max(epochs, placement.run.config.settings["epochs"])
    return replace(placement, settings=replace(settings, epochs=epochs))


@dataclass(frozen=True)
class Plan:
    """What is to be trained, and for how long."""

    architecture: Architecture
    schedule: Schedule
    epochs: int
    precision: torch.dtype
    optimiser: str

    @classmethod
    def of(cls, settings: Settings, store: Store, precision: torch.dtype) -> "Plan":
        architecture = Architecture(
            nodes=store.nodes,
            attributes=store.attributes,
            dense_attributes=store.attribute_layout == "dense",
            widths=settings.widths,
            attribute_route=settings.recipe.attribute_route,
            terms=len(store.terms),
        )
        optimiser = settings.recipe.optimiser
        schedule = Schedule(store.nodes, settings.rows_per_batch(store.nodes), settings.seed)
        return cls(architecture, schedule, settings.epochs or 0, precision, optimiser)

    def model(self, world: World) -> Autoencoder:
        return Autoencoder(self.architecture, world, self.precision, self.optimiser)

    @property
    def steps(self) -> int:
        return self.epochs * self.schedule.steps_per_epoch

    def check_memory(self, settings: Settings, store: Store, world: World) -> memory.Room:
        sizes = self.architecture, settings.recipe, self.schedule.batch_size
        estimate = memory.Estimate.of(store, *sizes, world, self.precision)
        return memory.check_fits(estimate, store.nodes, world, caches=self.epochs > 1)


def claim(placement: Placement[Settings], plan: Plan) -> RunConfig:
    run, settings, earlier = placement.run, placement.settings, None
    beyond = [f"it has trained for more than epochs={plan.epochs}"] * _is_beyond(run, plan)
    anew = placement.begins_anew(beyond)
    if anew and settings.on_change == "update":
        if earlier := Encoder.find(run):
            if not settings.allow_loss:
                updating.check_losses(earlier, placement.store)
            updating.check_updatable(earlier, settings, plan.architecture, placement.store)
        elif run.is_finished() and lacks_encoder(run):
            raise UserError(
                f"{run.path} has lost its {ENCODER}: before the update, export it anew with "
                f"bigs2v train run={run.path} dataset.store={run.config.store.path}"
            )
        elif run.embeddings.exists():
            raise UserError(
                f"the model behind {run.embeddings} is gone from its checkpoints, so it "
                "cannot be updated: pass on_change=restart for vectors in a new space"
            )
    return placement.claim(anew, earlier is not None, plan.schedule.batch_size)


def _steps_saved(run: Run) -> list[int]:
    found = finished_checkpoints(run.checkpoints)
    return [step for generation, step in found if generation == run.config.generation]


def lacks_encoder(run: Run) -> bool:
    """Whether the model can be exported again. Without checkpoints, a run is only its vectors."""
    return bool(_steps_saved(run)) and not Encoder.find(run)


def _is_beyond(run: Run, plan: Plan) -> bool:
    if not run.exists():
        return False
    longer = run.is_finished() and run.config.settings["epochs"] > plan.epochs
    return longer or max(_steps_saved(run), default=0) > plan.steps

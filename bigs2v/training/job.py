"""A training job, from settings to a finished run folder."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch

from bigs2v.distributed import hardware
from bigs2v.distributed.sharing import check_shared, open_store
from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.calibration import Calibration
from bigs2v.model.inputs import Inputs
from bigs2v.model.start import start_at_random, start_warm
from bigs2v.run.checkpoints import Checkpoints
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run, source
from bigs2v.run.users import note_user
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import Diverged, UserError
from bigs2v.support.ranges import length
from bigs2v.training import memory, updating
from bigs2v.training.exporting import Export
from bigs2v.training.loop import take_steps
from bigs2v.training.settings import Settings
from bigs2v.training.stream import Schedule, Stream

log = logging.getLogger(__name__)

T = TypeVar("T")


@contextmanager
def joined(device: str, threads: int | None, timeout_minutes: float = 10) -> Iterator[World]:
    """This rank's place in the job, on its device and with its part of the cores."""
    chosen = hardware.choose_device(device)
    with (
        hardware.using_threads(hardware.rank_threads(threads)),
        World.join(chosen, timedelta(minutes=timeout_minutes)) as world,
    ):
        yield world


def train(settings: Settings, world: World, store: Store | None = None) -> Run:
    """Train or continue the run that `settings` describe, on `store` or else on their dataset."""
    if store is None:
        stores = Path(settings.stores).expanduser()
        earlier = world.on_first(lambda: updating.earlier_columns(settings))
        store = open_store(world, lambda: ensure_store(settings.dataset, stores, earlier))
    job = Job(settings, store, world)
    with ExitStack() as lock:
        if world.on_first(job.is_finished):
            log.info(f"{job.run.path} is already finished: see {job.run.embeddings}")
            return job.run
        cached_rows = min(world.on_each(job.check_memory))
        world.on_first(lambda: lock.enter_context(job.run.locked()))
        check_shared(job.run.path, world)
        job.claim_run()
        try:
            job.export(*job.train(cached_rows))
        except Diverged as error:
            kept = job.checkpoints.steps()
            checkpoint = (
                f"the checkpoint of step {kept[0]} is kept" if kept else "nothing was saved"
            )
            raise Diverged(f"{error}, and {checkpoint}: lower learning_rate or beta") from error
    return job.run


class Job:
    def __init__(self, settings: Settings, store: Store, world: World) -> None:
        self.epochs = settings.epochs_for(store.nonzeros + store.attribute_nonzeros)
        settings = replace(settings, epochs=self.epochs)
        self.settings, self.store, self.world = settings, store, world
        self.run = Run.of(settings, store)
        self.schedule = Schedule(store.nodes, settings.rows_per_batch(store.nodes), settings.seed)
        self.steps = self.epochs * self.schedule.steps_per_epoch
        self.source = source(settings, store.fingerprint)
        self.precision_name = world.on_first(
            lambda: hardware.choose_precision(settings.precision, world.device)
        )
        self.precision = hardware.PRECISIONS[self.precision_name]
        self.architecture = Architecture(
            nodes=store.nodes,
            attributes=store.attributes,
            dense_attributes=store.attribute_layout == "dense",
            widths=settings.widths,
            attribute_route=settings.recipe.attribute_route,
        )

    def is_finished(self) -> bool:
        return self.run.config.exists() and self.run.finished_source() == self.source

    def check_memory(self) -> int:
        estimate = memory.Estimate.of(
            self.store, self.architecture, self.schedule.batch_size, self.world, self.precision
        )
        return memory.check_fits(estimate, self.store.nodes, self.world)

    def claim_run(self) -> None:
        config = self.world.on_first(self._claim)
        self.checkpoints = Checkpoints(self.run.checkpoints, config["generation"], self.world)
        self.updates = config["updates"]

    def _claim(self) -> dict[str, Any]:
        settings, earlier = self.settings, None
        anew = bool(self.run.changes(settings, self.store, self.steps))
        if anew and settings.on_change == "update":
            if earlier := Encoder.find(self.run):
                updating.check_updatable(earlier, settings, self.architecture, self.store)
            elif self.run.embeddings.exists():
                raise UserError(
                    f"the model behind {self.run.embeddings} is gone from its checkpoints, so it "
                    "cannot be updated: pass on_change=restart for vectors in a new space"
                )
        config = self.run.claim(settings, self.store, anew, updates=earlier is not None)
        note_user(self.store.path, self.run.path)
        return config

    def train(self, cached_rows: int) -> tuple[list[torch.Tensor], Inputs]:
        """Returns the codes. The model ends with this call, which leaves room for the export."""
        settings, world = self.settings, self.world
        log.info(
            f"Training {self.architecture} in {self.run.path}: {hardware.describe(world.device)}, "
            f"{self.precision_name}, {world.size} rank(s) of {torch.get_num_threads()} thread(s), "
            f"{settings.epochs} epochs of {self.schedule.steps_per_epoch} steps"
        )
        model = Autoencoder(self.architecture, world, self.precision)
        if restored := self.checkpoints.restore(model.weights):
            first_step, calibration = restored[0], Calibration(restored[1])
            log.info(f"Resuming from step {first_step}")
        else:
            first_step, calibration = self._start(model)
        inputs = Inputs(self.store, calibration.scaling)
        objective = calibration.objective(settings.recipe, settings.beta)

        def save(step: int) -> None:
            self.checkpoints.save(step, model.weights, calibration.arrays)

        stream = Stream(inputs, world, self.precision, cached_rows)
        if steps := range(first_step, self.steps):
            take_steps(
                model, objective, stream, self.schedule, steps, settings, self.run.metrics, save
            )
        elif not restored:
            save(0)
        return self._codes(model, stream), inputs

    def export(self, codes: list[torch.Tensor], inputs: Inputs) -> None:
        def write() -> None:
            anchors = None
            if self.updates:
                anchors = updating.anchors_of(Encoder.of(self.run), self.store, self.world.device)
            checkpoint = self.checkpoints.path(self.steps)
            about = self.settings, self.architecture, self.precision, self.source
            Export(self.run, checkpoint, *about).write(codes, inputs, anchors)
            self.checkpoints.prune_after_export()

        self._alone(write)
        log.info(f"Wrote {self.run.embeddings}")

    def _start(self, model: Autoencoder) -> tuple[int, Calibration]:
        """Give the model its first weights. Returns the step that they stand for."""
        settings, store = self.settings, self.store
        calibration = self._alone(lambda: Calibration.measure(store, settings.recipe))
        if self.updates:
            calibration = self.world.on_each(
                lambda: updating.inherit(model, Encoder.of(self.run), store, calibration)
            )[0]
            skipped = self.epochs - updating.update_epochs(self.epochs)
            return skipped * self.schedule.steps_per_epoch, calibration
        if settings.recipe.warm_start:
            inputs = Inputs(store, calibration.scaling)
            objective = calibration.objective(settings.recipe, settings.beta)
            start_warm(model, inputs, calibration, objective, settings.seed, self._alone)
        else:
            start_at_random(model, settings.seed)
        return 0, calibration

    def _alone(self, work: Callable[[], T]) -> T:
        """Run on rank 0 with all of the machine's cores, while the other ranks wait."""

        def with_all_cores() -> T:
            with hardware.using_threads(hardware.solo_threads()):
                return work()

        return self.world.on_first(with_all_cores)

    def _codes(self, model: Autoencoder, stream: Stream) -> list[torch.Tensor]:
        """Every node's codes, on rank 0."""
        shape = self.store.nodes if self.world.rank == 0 else 0, self.settings.dimensions
        views = 1 + self.architecture.reads_attributes
        codes = list(torch.empty(views, *shape, device=self.world.device))
        for batch in stream.read(self.schedule.batches):
            for whole, share in zip(codes, model.encode(batch), strict=True):
                gathered = self.world.gather(share, length(batch.rows))
                if len(whole):
                    whole[batch.rows] = gathered
        return codes

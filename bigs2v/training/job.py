"""A training job, from settings to a finished run folder."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import safetensors.numpy
import torch

from bigs2v.errors import Diverged
from bigs2v.files import replacing
from bigs2v.model.architecture import Architecture
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.calibration import Calibration
from bigs2v.model.finishing import finish
from bigs2v.model.inputs import Inputs
from bigs2v.model.start import start
from bigs2v.model.world import World, length
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.training import hardware, memory
from bigs2v.training.checkpoints import Checkpoints
from bigs2v.training.embeddings import write_embeddings
from bigs2v.training.loop import take_steps
from bigs2v.training.run import Run, source
from bigs2v.training.settings import Settings
from bigs2v.training.sharing import check_shared, open_store
from bigs2v.training.stream import Schedule, Stream
from bigs2v.training.users import note_user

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
        store = open_store(world, lambda: ensure_store(settings.dataset, stores))
    job = Job(settings, store, world)
    with ExitStack() as lock:
        if world.on_first(job.is_finished):
            log.info(f"{job.run.path} is already finished: see {job.run.embeddings}")
            return job.run
        cached_rows = min(world.on_each(job.check_memory))
        world.on_first(lambda: lock.enter_context(job.run.locked()))
        check_shared(job.run.path, world)
        world.on_first(job.claim_run)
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
        self.settings, self.store, self.world = settings, store, world
        self.run = Run.of(settings, store)
        self.checkpoints = Checkpoints(self.run.checkpoints, world)
        self.schedule = Schedule(store.nodes, settings.rows_per_batch(store.nodes), settings.seed)
        self.steps = settings.epochs * self.schedule.steps_per_epoch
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
        self.run.claim(
            self.settings, self.store, max(self.checkpoints.steps(), default=0) > self.steps
        )
        note_user(self.store.path, self.run.path)

    def train(self, cached_rows: int) -> tuple[torch.Tensor, Inputs]:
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
            first_step, calibration = (
                0,
                self._alone(lambda: Calibration.measure(self.store, settings.recipe)),
            )
        inputs = Inputs(self.store, calibration.scaling)
        objective = calibration.objective(settings.recipe, settings.beta)
        if not restored:
            start(
                model, inputs, calibration, objective, settings.recipe, settings.seed, self._alone
            )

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

    def export(self, codes: torch.Tensor, inputs: Inputs) -> None:
        self._alone(lambda: self._export(codes, inputs))
        log.info(f"Wrote {self.run.embeddings}")

    def _alone(self, work: Callable[[], T]) -> T:
        """Run on rank 0 with all of the machine's cores, while the other ranks wait."""

        def with_all_cores() -> T:
            with hardware.using_threads(hardware.solo_threads()):
                return work()

        return self.world.on_first(with_all_cores)

    def _codes(self, model: Autoencoder, stream: Stream) -> torch.Tensor:
        """Every node's code, on rank 0."""
        height = self.store.nodes if self.world.rank == 0 else 0
        codes = torch.empty(height, self.settings.dimensions, device=self.world.device)
        for batch in stream.read(self.schedule.batches):
            gathered = self.world.gather(model.encode(batch), length(batch.rows))
            if height:
                codes[batch.rows] = gathered
        return codes

    def _export(self, codes: torch.Tensor, inputs: Inputs) -> None:
        vectors, state = finish(codes, inputs, self.settings.recipe)
        state["codes"] = codes.cpu().numpy()
        if not vectors.isfinite().all():
            raise Diverged("the embeddings are not finite")
        # Both are whole before either is replaced. The embeddings go last: they mark the end.
        with replacing(self.run.embeddings) as embeddings, replacing(self.run.encoder) as encoder:
            write_embeddings(embeddings, vectors.cpu().numpy(), self.store, self.source)
            encoder.write_bytes(safetensors.numpy.save(state, {"source": self.source}))

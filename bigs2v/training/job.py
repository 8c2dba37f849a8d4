"""A training job, from settings to a finished run folder."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import torch

from bigs2v.distributed import hardware
from bigs2v.distributed.limits import GIB, rank_threads
from bigs2v.distributed.sharing import check_shared, open_store
from bigs2v.distributed.world import World
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.calibration import Calibration
from bigs2v.model.inputs import Inputs
from bigs2v.model.kernels import try_kernels
from bigs2v.model.recipe.finishing import WholeGraph, finish
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.run.checkpoints import Checkpoints
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run
from bigs2v.store.reader import Store
from bigs2v.support.allocator import release_memory
from bigs2v.support.errors import Diverged, UserError
from bigs2v.support.progress import progress
from bigs2v.support.ranges import length
from bigs2v.training import updating
from bigs2v.training.exporting import Export, finished
from bigs2v.training.loop import take_steps
from bigs2v.training.plan import Plan, claim, lacks_encoder, place_job
from bigs2v.training.settings import Settings
from bigs2v.training.starting import Choices, Start
from bigs2v.training.stream import Stream

log = logging.getLogger(__name__)


@contextmanager
def joined(device: str, threads: int | None, timeout_minutes: float = 10) -> Iterator[World]:
    """This rank's place in the job, on its device and with its part of the cores."""
    chosen = hardware.choose_device(device)
    with (
        hardware.using_threads(rank_threads(threads)),
        hardware.summing_in_fp32(),
        World.join(chosen, timedelta(minutes=timeout_minutes)) as world,
    ):
        if chosen.type == "cuda":
            world.on_each(lambda: try_kernels(chosen))
        world.try_exchanges()
        yield world


def train(settings: Settings, world: World, store: Store | None = None) -> Run:
    """Train or continue the run that `settings` describe, on `store` or else on their dataset."""
    placement = world.on_first(lambda: place_job(settings, store))
    run, settings = placement.run, placement.settings
    store = open_store(world, lambda: placement.store.path)
    if world.on_first(lambda: placement.is_finished() and not lacks_encoder(run)):
        world.on_first(placement.leave_finished)
        return run
    precision = _precision(settings, world)
    plan = Plan.of(settings, store, hardware.PRECISIONS[precision])
    peaks, cached_rows = zip(
        *world.on_each(lambda: plan.check_memory(settings, store, world)), strict=True
    )
    with ExitStack() as lock:
        if lease := world.on_first(lambda: lock.enter_context(run.locked())):
            lock.enter_context(lease.guarding())
        check_shared(run.path, world)
        run.config = world.on_first(lambda: claim(placement, plan))
        job = Job(run, settings, store, plan, world)
        log.info(
            f"Training {plan.architecture} in {run.path}: {hardware.describe(world.device)}, "
            f"{precision}, {world.size} rank(s) of {torch.get_num_threads()} thread(s), "
            f"{plan.epochs} epochs of {plan.schedule.steps_per_epoch} steps, "
            f"up to {max(peaks) / GIB:,.2f} GiB a rank"
        )
        try:
            job.export(*job.train(min(cached_rows)))
        except Diverged as error:
            kept = job.checkpoints.steps()
            checkpoint = (
                f"the checkpoint of step {kept[0]} is kept" if kept else "nothing was saved"
            )
            raise Diverged(f"{error}, and {checkpoint}: lower learning_rate or beta") from error
    return run


class Job:
    """The work on a run whose folder is claimed."""

    def __init__(
        self, run: Run, settings: Settings, store: Store, plan: Plan, world: World
    ) -> None:
        self.run, self.store, self.plan, self.world = run, store, plan, world
        self.settings = settings
        self.checkpoints = Checkpoints(
            run.checkpoints, run.config.generation, world, settings.timeout_minutes
        )

    def train(self, cached_rows: int) -> tuple[list[torch.Tensor], Inputs]:
        """Returns the codes. The model ends with this call, which leaves room for the export."""
        plan, world, config = self.plan, self.world, self.run.config
        model = plan.model(world)
        with progress("Starting"):
            start = Start(self.settings, config.choices, self.store, plan, world, self._remember)
            if restored := self.checkpoints.restore(model.weights):
                first_step, calibration = restored[0], Calibration(restored[1])
                log.info(f"Resuming from step {first_step}")
            elif config.updates:
                first_step, calibration = self._inherit(model, start.begin(None))
            else:
                first_step, calibration = 0, start.begin(model)
        self.settings = settings = start.settings
        inputs = start.inputs(calibration.scaling)
        objective = calibration.objective(settings.recipe, settings.beta)

        def save(step: int) -> None:
            self.checkpoints.save(step, model.weights, calibration.arrays)

        release_memory()
        stream = Stream(inputs, world, plan.precision, cached_rows)
        if steps := range(first_step, plan.steps):
            take_steps(
                model, objective, stream, plan.schedule, steps, settings, self.run.metrics, save
            )
        elif not restored:
            save(0)
        if len(start.held_out.pairs):
            stream = Stream(replace(inputs, held_out=None), world, plan.precision, cached_rows=0)
        release_memory()
        with progress("Encoding"):
            return _codes(model, stream, plan), stream.inputs

    def export(self, codes: list[torch.Tensor], inputs: Inputs) -> None:
        run, world, anchors = self.run, self.world, None
        if run.config.updates:
            anchors = updating.anchors_of(run, self.store, world)
        checkpoint = self.checkpoints.path(self.plan.steps)
        export = Export(run, checkpoint, self.settings, self.plan.architecture, world)
        release_memory()
        with progress("Finishing the vectors"):
            graph = ShardedGraph(inputs, world, self.plan.precision)
            vectors, state = finished(codes, graph, self.settings.recipe, anchors, export)
        del graph, codes[:]
        release_memory()

        def prune() -> None:
            self.checkpoints.prune_after_export({checkpoint, self._previous_model()})
            self.run.prune_generations()

        with progress("Writing the vectors"):
            export.write(vectors, state, self.store)
        world.on_first(prune)
        log.info(f"Wrote {self.run.embeddings}")

    def _previous_model(self) -> Path | None:
        previous = self.run.config.previous
        with suppress(UserError):  # a damaged one is of no more use
            if previous and (encoder := Encoder.find(self.run, previous)):
                return encoder.folder
        return None

    def _remember(self, choices: Choices) -> None:
        config = replace(self.run.config, choices=choices)
        self.world.on_first(lambda: self.run.write_config(config))

    def _inherit(self, model: Autoencoder, calibration: Calibration) -> tuple[int, Calibration]:
        """Give the model its predecessor's weights. Returns the step that they stand for."""
        calibration = self.world.on_each(
            lambda: updating.inherit(model, self.run, self.store, calibration)
        )[0]
        epochs, share = self.plan.epochs, self.settings.recipe.constants.update_share
        skipped = max(0, epochs - max(1, int(epochs * share)))
        return skipped * self.plan.schedule.steps_per_epoch, calibration


def untrained(settings: Settings, store: Store, world: World) -> torch.Tensor:
    """This rank's share of the vectors that `epochs=0` would give. Nothing is written."""
    precision = _precision(settings, world)
    plan = Plan.of(replace(settings, epochs=0), store, hardware.PRECISIONS[precision])
    world.on_each(lambda: plan.check_memory(settings, store, world))
    start = Start(settings, {}, store, plan, world)
    model = plan.model(world)
    inputs = replace(start.inputs(start.begin(model).scaling), held_out=None)
    codes = _codes(model, Stream(inputs, world, plan.precision, cached_rows=0), plan)
    del model
    graph = WholeGraph(ShardedGraph(inputs, world, plan.precision), keep=lambda *_: None)
    return finish(codes, graph, start.settings.recipe, {})


def _precision(settings: Settings, world: World) -> str:
    asked = settings.precision, world.device, settings.recipe.optimiser
    return world.on_first(lambda: hardware.choose_precision(*asked))


def _codes(model: Autoencoder, stream: Stream, plan: Plan) -> list[torch.Tensor]:
    """This rank's share of the nodes' codes. The model loses its decoder, to make room."""
    world, architecture = model.world, plan.architecture
    for term in architecture.sparse_terms:
        del model.weights[f"{term}_output"]
    own = world.share(architecture.nodes)
    shape = length(own), architecture.widths[-1]
    codes = [
        torch.empty(shape, dtype=plan.precision, device=world.device)
        for _ in range(1 + architecture.reads_attributes)
    ]
    for batch in stream.read(plan.schedule.batches):
        for share, part in zip(codes, model.encode(batch), strict=True):
            world.deliver(part, batch.rows, share, architecture.nodes)
    return codes

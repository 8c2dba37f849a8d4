"""Scoring a run or an embeddings file on the paper's three tasks, beside the controls."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from bigs2v.distributed import hardware
from bigs2v.distributed.sharing import open_store
from bigs2v.distributed.world import World
from bigs2v.evaluation.classification import FEWEST_LABELLED, score_classes
from bigs2v.evaluation.controls import control_vectors
from bigs2v.evaluation.links import score_links
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.recommending import Trial, score_recommending
from bigs2v.evaluation.reconstruction import score_reconstruction
from bigs2v.evaluation.report import render_report
from bigs2v.evaluation.residual import write_residual
from bigs2v.evaluation.start import settled, start_vectors
from bigs2v.evaluation.verdict import MODEL, RAW_CODES, START, verdict
from bigs2v.run.folder import Run, RunConfig
from bigs2v.run.generation import Generation
from bigs2v.run.metrics import read_metrics
from bigs2v.run.outputs import Outputs
from bigs2v.run.placing import place
from bigs2v.run.stores import NO_DATASET, graph_store, is_graph_of
from bigs2v.run.vectors.files import aligned
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, replacing
from bigs2v.support.nested import build
from bigs2v.support.progress import progress
from bigs2v.training.job import train
from bigs2v.training.settings import Settings
from bigs2v.walks.job import walk
from bigs2v.walks.settings import WalkSettings

log = logging.getLogger(__name__)

Scores = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """Vectors to score and the graph that they saw, with their run's settings and its start."""

    source: Generation | Path
    store: Store
    settings: Settings | None = None
    start: Tensor | None = None

    def with_controls(self, vectors: Tensor, seed: int) -> dict[str, Tensor]:
        recipe = self.settings.recipe if self.settings else None
        with progress("Building the controls"):
            controls = control_vectors(self.store, vectors.shape[1], seed, recipe)
        return {MODEL: vectors} | ({} if self.start is None else {START: self.start}) | controls


@progress("Evaluating")
def evaluate(options: EvaluateOptions, world: World) -> Scores | None:
    """All ranks train, and rank 0 alone scores. None where there is nothing to show."""
    run = _opened(options) if options.run else None
    report, edges = world.on_first(lambda: _outputs(options, run))
    store = open_store(world, lambda: graph_store(options.dataset, options.stores, run))
    holdout: Holdout | None = None
    trial: Trial | None = None

    def read_test_edges() -> None:
        nonlocal trial
        dataset = run.config.dataset if run and options.dataset == NO_DATASET else options.dataset
        trial = Trial.read(str(options.test_edges), store, dataset)

    def hold_out() -> None:
        nonlocal holdout
        holdout = Holdout.draw(store, options.seed)
        if edges:
            _write_residual(holdout, edges)

    if options.test_edges:
        world.on_first(read_test_edges)
    if options.retrain or edges or options.residual_embeddings:
        world.on_first(hold_out)
    if not report:
        return None

    def subject(source: Generation | Path, graph: Store, config: RunConfig | None) -> Subject:
        settings = settled(config)
        return Subject(
            source, graph, settings, start_vectors(settings, graph, report.parent, world)
        )

    whole = unseen = None
    if options.retrain or options.residual_embeddings:
        residual = open_store(world, lambda: holdout.residual_store(store.path.parent))  # type: ignore[union-attr]
        if run:
            # Its own choices: the whole run's were made with the held-out edges.
            path = retrained(run, residual, options.seed, world)
            unseen = subject(path, residual, Run(path.parent).config)
        else:
            unseen = Subject(expanded(str(options.residual_embeddings)), residual)
    if source := run or _path(options.embeddings):
        whole = subject(source, store, run.config if run and _compares(options, store) else None)

    def score() -> Scores:
        named = str((whole or unseen).source)  # type: ignore[union-attr]
        scores: Scores = {"graph": store.name, "nodes": store.nodes, "embeddings": named}
        scores |= {"source": run.source} if run else {}
        vectors = None
        if whole:
            vectors = aligned(whole.source, store)
            scores["without_vector"] = int((~vectors.any(1)).sum())
            scores |= _score_whole_graph(whole, vectors, options)
        if holdout and unseen:
            blind = aligned(unseen.source, store)
            scores |= score_links(unseen.with_controls(blind, options.seed), holdout)
        if chosen := trial or (holdout and options.retrain and Trial.held_out(holdout)):
            scores |= score_recommending(chosen, store, bool(run and settled(run.config)))
        scores |= {"choices": run.config.choices if run else {}, "verdict": verdict(scores)}
        steps = read_metrics(run.metrics) if run else []
        with progress("Drawing the report"):
            page = render_report(scores, steps, vectors, store, "map" in options.tasks)
        _write(report, page, scores)
        return scores

    # The other ranks wait in on_first, whose heartbeat keeps them from timing out.
    with hardware.using_threads(hardware.solo_threads()):
        scores = world.on_first(score)
    return None if world.rank else scores


def _opened(options: EvaluateOptions) -> Generation:
    """Only reconstruction reads the model."""
    has_model = Run(str(options.run)).checkpoints.exists()
    return Generation(str(options.run), has_model and "reconstruction" in options.tasks)


def _outputs(options: EvaluateOptions, run: Generation | None) -> tuple[Path | None, Path | None]:
    """The report and the residual edges, checked before any work."""
    files = [
        path for text in (options.embeddings, options.residual_embeddings) if (path := _path(text))
    ]
    outputs = Outputs(run, options.dataset, options.test_edges, *files)
    edges = outputs.named("residual", options.residual) if options.residual else None
    if edges and edges.exists():
        raise UserError(f"{edges} exists, and residual= would overwrite it: name a new file")
    if not (run or files):
        return None, edges
    if options.out:
        report = outputs.named("out", options.out)
    else:
        default = run.run.path / "report.html" if run else Path(f"{files[0]}.report.html")
        report = outputs.implied(
            default, lambda page: b"bigs2v report</title>" in page.read_bytes()
        )
    outputs.implied(report.with_suffix(".json"), _holds_scores)
    return report, edges


def _holds_scores(path: Path) -> bool:
    with suppress(ValueError, TypeError):
        return list(json.loads(path.read_bytes()))[:3] == ["graph", "nodes", "embeddings"]
    return False


def retrained(run: Generation, residual: Store, seed: int, world: World) -> Path:
    """The embeddings that the run's settings give without the held-out edges."""
    schema = Settings if run.config.maker == Settings.MAKER else WalkSettings
    own = {"run": str(run.run.path / f"links-{seed}"), "on_change": "error"}
    settings: Any = build(schema, run.config.settings | own)
    if not world.on_first(lambda: place(settings, residual).is_finished()):
        settings = replace(settings, on_change="restart")
    if isinstance(settings, Settings):
        return train(settings, world, residual).embeddings
    walks = replace(settings, threads=hardware.solo_threads())
    return world.on_first(lambda: walk(walks, residual).embeddings)


def _path(text: str | None) -> Path | None:
    return expanded(text) if text else None


def _compares(options: EvaluateOptions, store: Store) -> bool:
    """Whether any task needs the whole graph's controls."""
    classifies = "classification" in options.tasks and store.labels() is not None
    return classifies or "reconstruction" in options.tasks


def _score_whole_graph(whole: Subject, vectors: Tensor, options: EvaluateOptions) -> Scores:
    run, store = whole.source, whole.store
    methods = whole.with_controls(vectors, options.seed) if _compares(options, store) else {}
    scores: Scores = {}
    if "classification" in options.tasks:
        scores = score_classes(methods, store, options.repeats, options.seed)
        if not scores:
            log.info(
                f"No classification: it needs {FEWEST_LABELLED} nodes in dataset.labels, and two "
                "classes, with several nodes in one"
            )
    if "reconstruction" in options.tasks:
        if isinstance(run, Generation) and _has_codes(run, store):
            methods = {MODEL: vectors, RAW_CODES: run.encoder.tensor("codes").float()} | methods
        scores |= score_reconstruction(methods, store, options.exact)
    return scores


def _has_codes(run: Generation, store: Store) -> bool:
    own = run.has_model and run.source == run.config.source
    return own and is_graph_of(run.location, run.config, store)


def _write_residual(holdout: Holdout, path: Path) -> None:
    write_residual(holdout, path)
    log.info(f"Wrote {path}, without {len(holdout.present):,} held-out edges")


def _write(path: Path, page: str, scores: Scores) -> None:
    with replacing(path, path.with_suffix(".json")) as draft:
        draft.write_text(page, encoding="utf-8")
        draft.with_suffix(".json").write_text(json.dumps(scores, indent=2))
    log.info(f"Wrote {path} and {path.with_suffix('.json').name}")

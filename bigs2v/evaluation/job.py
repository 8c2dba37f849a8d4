"""Scoring a run or an embeddings file on the paper's three tasks, beside the controls."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bigs2v.distributed import hardware
from bigs2v.distributed.sharing import open_store
from bigs2v.distributed.world import World
from bigs2v.evaluation.links import score_links
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.recommending import Trial, score_recommending
from bigs2v.evaluation.report import render_report
from bigs2v.evaluation.residual import write_residual
from bigs2v.evaluation.start import settled
from bigs2v.evaluation.subjects import Sample, Scores, Subject
from bigs2v.evaluation.verdict import verdict
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.metrics import read_metrics
from bigs2v.run.outputs import Outputs
from bigs2v.run.placing import place
from bigs2v.run.stores import NO_DATASET, graph_store
from bigs2v.run.vectors.files import in_store_order
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import ALL, Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, replacing
from bigs2v.support.nested import build
from bigs2v.support.progress import progress
from bigs2v.training.job import train
from bigs2v.training.settings import Settings
from bigs2v.walks.job import walk
from bigs2v.walks.settings import WalkSettings

log = logging.getLogger(__name__)


@progress("Evaluating")
def evaluate(options: EvaluateOptions, world: World) -> Scores | None:
    """All ranks train, and rank 0 alone scores. None where there is nothing to show."""
    run = _opened(options) if options.run else None
    report, edges = world.on_first(lambda: _outputs(options, run))
    store = open_store(world, lambda: graph_store(options.dataset, options.stores, run))
    if edges:
        world.on_first(lambda: _write_residual(Holdout.draw(store, options.seed), edges))
    if not report:
        return None
    source = run or _path(options.embeddings)
    named = str(source or _path(options.residual_embeddings))
    scores: Scores = {"graph": store.name, "nodes": store.nodes, "embeddings": named}
    scores |= {"source": run.source} if run else {}
    if run and options.test_edges:
        scores |= _alone(world, lambda: _score_test_edges(run, store, options))
    if options.retrain or options.residual_embeddings:
        scores |= _score_unseen(run, store, options, world)
    whole = Subject.of(source, store) if source else None
    sample = _alone(world, lambda: Sample.of(store, options)) if whole else None
    if whole and sample and len(sample.rows):
        whole.build_start(sample.rows, options, world)

    def finished() -> Scores:
        vectors = in_store_order(source, store) if source else None
        found = scores | (
            sample.scores(whole, vectors, options) if whole and sample and vectors else {}
        )
        found |= {"choices": run.config.choices if run else {}, "verdict": verdict(found)}
        steps = read_metrics(run.metrics) if run else []
        with progress("Drawing the report"):
            page = render_report(found, steps, vectors, store, "map" in options.tasks)
        _write(report, page, found)
        return found

    written = _alone(world, finished)
    return None if world.rank else written


def _alone[T](world: World, work: Callable[[], T]) -> T:
    """The other ranks wait in on_first, whose heartbeat keeps them from timing out."""
    with hardware.using_threads(hardware.solo_threads()):
        return world.on_first(work)


def _score_test_edges(run: Generation, store: Store, options: EvaluateOptions) -> Scores:
    dataset = run.config.dataset if options.dataset == NO_DATASET else options.dataset
    trial = Trial.read(str(options.test_edges), store, dataset)
    return score_recommending(trial, store, bool(settled(run.config)))


def _score_unseen(
    run: Generation | None, store: Store, options: EvaluateOptions, world: World
) -> Scores:
    """The hold-out is drawn again after the training, which then has its memory."""
    draw = partial(Holdout.draw, store, options.seed)
    residual = open_store(world, lambda: draw().residual_store(store.path.parent))
    source: Generation | Path = expanded(str(options.residual_embeddings))
    if run:
        # With its own choices: the whole run's were made with the held-out edges.
        source = retrained(run, residual, options.seed, world)
    unseen = Subject.of(source, residual)
    unseen.build_start(ALL, options, world)

    def score() -> Scores:
        vectors, holdout = in_store_order(source, store), draw()
        scores = score_links(unseen.methods(vectors, ALL, options.seed), holdout)
        if run and not options.test_edges:
            scores |= score_recommending(Trial.held_out(holdout), store, bool(unseen.settings))
        return scores | ({"start_left_out": why} if (why := unseen.start_left_out) else {})

    return _alone(world, score)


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
        default = run.run.path / "report.html" if run else expanded(f"{files[0]}.report.html")
        report = outputs.implied(
            default, lambda page: b"bigs2v report</title>" in page.read_bytes()
        )
    outputs.implied(report.with_suffix(".json"), _holds_scores)
    return report, edges


def _holds_scores(path: Path) -> bool:
    with suppress(ValueError, TypeError):
        return list(json.loads(path.read_bytes()))[:3] == ["graph", "nodes", "embeddings"]
    return False


def retrained(run: Generation, residual: Store, seed: int, world: World) -> Generation:
    """The vectors that the run's settings give without the held-out edges."""
    schema = Settings if run.config.maker == Settings.MAKER else WalkSettings
    own = {"run": str(run.run.path / f"links-{seed}"), "on_change": "error"}
    settings: Any = build(schema, run.config.settings | own)
    if not world.on_first(lambda: place(settings, residual).is_finished()):
        settings = replace(settings, on_change="restart")
    if isinstance(settings, Settings):
        return Generation(train(settings, world, residual).path)
    walks = replace(settings, threads=hardware.solo_threads())
    return Generation(world.on_first(lambda: walk(walks, residual).path))


def _path(text: str | None) -> Path | None:
    return expanded(text) if text else None


def _write_residual(holdout: Holdout, path: Path) -> None:
    write_residual(holdout, path)
    log.info(f"Wrote {path}, without {len(holdout.present):,} held-out edges")


def _write(path: Path, page: str, scores: Scores) -> None:
    with replacing(path, path.with_suffix(".json")) as draft:
        draft.write_text(page, encoding="utf-8")
        draft.with_suffix(".json").write_text(json.dumps(scores, indent=2))
    log.info(f"Wrote {path} and {path.with_suffix('.json').name}")

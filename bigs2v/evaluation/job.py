"""Scoring a run or an embeddings file on the paper's three tasks, beside the controls."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from bigs2v.distributed import hardware
from bigs2v.distributed.sharing import open_store
from bigs2v.distributed.world import World
from bigs2v.evaluation.classification import FEWEST_LABELLED, classify
from bigs2v.evaluation.controls import control_vectors
from bigs2v.evaluation.links import predict_links
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.reconstruction import reconstruct
from bigs2v.evaluation.report import render_report
from bigs2v.evaluation.residual import write_residual
from bigs2v.run.folder import Run
from bigs2v.run.generation import Generation
from bigs2v.run.metrics import read_metrics
from bigs2v.run.outputs import Outputs
from bigs2v.run.placing import place
from bigs2v.run.stores import graph_store, is_graph_of
from bigs2v.run.vector_files import aligned, ids_file
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing
from bigs2v.support.nested import build
from bigs2v.training.job import train
from bigs2v.training.settings import Settings
from bigs2v.walks.job import walk
from bigs2v.walks.settings import WalkSettings

log = logging.getLogger(__name__)

MODEL = "model"

Scores = dict[str, Any]


def evaluate(options: EvaluateOptions, world: World) -> Scores | None:
    """All ranks retrain, and rank 0 alone scores. None where there is nothing to show."""
    run = _opened(options) if options.run else None
    report, edges = world.on_first(lambda: _outputs(options, run))
    store = open_store(world, lambda: graph_store(options.dataset, options.stores, run))
    stores = store.path.parent
    holdout: Holdout | None = None

    def hold_out() -> None:
        nonlocal holdout
        holdout = Holdout.draw(store, options.seed)
        if edges:
            _write_residual(holdout, edges)

    if options.retrain or options.residual or options.residual_embeddings:
        world.on_first(hold_out)
    unseen = _path(options.residual_embeddings)
    if options.retrain or unseen:
        residual = open_store(world, lambda: holdout.residual_store(stores))  # type: ignore[union-attr]
    if run and options.retrain:
        unseen = retrained(run, residual, options.seed, world)
    whole = run or _path(options.embeddings)
    if not (report and (subject := whole or unseen)):
        return None

    def score() -> Scores:
        scores: Scores = {"graph": store.name, "nodes": store.nodes, "embeddings": str(subject)}
        vectors = aligned(whole, store) if whole else None
        if vectors is not None:
            scores |= _score_whole_graph(vectors, store, run, options)
        if holdout and unseen:
            log.info("Predicting links")
            methods = _with_controls(aligned(unseen, store), residual, options.seed)
            scores["held_out_edges"] = len(holdout.present)
            scores["links"] = {name: predict_links(v, holdout) for name, v in methods.items()}
        mapped = vectors if "map" in options.tasks else None
        page = render_report(scores, read_metrics(run.metrics) if run else [], mapped, store)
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
    outputs = Outputs(run, options.dataset, *files, *map(ids_file, files))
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
    return Path(text).expanduser() if text else None


def _with_controls(vectors: Tensor, store: Store, seed: int) -> dict[str, Tensor]:
    return {MODEL: vectors} | control_vectors(store, vectors.shape[1], seed)


def _score_whole_graph(
    vectors: Tensor, store: Store, run: Generation | None, options: EvaluateOptions
) -> Scores:
    scores: Scores = {}
    if not {"classification", "reconstruction"} & set(options.tasks):
        return scores
    methods = _with_controls(vectors, store, options.seed)
    if "classification" in options.tasks:
        labels, _ = store.labels() or (None, [])
        if labels is None or np.count_nonzero(np.diff(labels.indptr)) < FEWEST_LABELLED:
            log.info(f"No classification: it needs {FEWEST_LABELLED} nodes in dataset.labels")
        else:
            log.info("Classifying nodes")
            scores["classification"] = {
                name: classify(v, labels, store.splits(), options.repeats, options.seed)
                for name, v in methods.items()
            }
    if "reconstruction" in options.tasks:
        log.info("Reconstructing the network")
        own = run and run.has_model and run.source == run.config.source
        if run and own and is_graph_of(run.location, run.config, store):
            codes = run.encoder.tensor("codes").float()
            methods = {MODEL: vectors, "model, raw codes": codes} | methods
        structure = store.structure_rows(0, store.nodes)
        scores["reconstruction"] = {name: reconstruct(v, structure) for name, v in methods.items()}
    return scores


def _write_residual(holdout: Holdout, path: Path) -> None:
    write_residual(holdout, path)
    log.info(f"Wrote {path}, without {len(holdout.present):,} held-out edges")


def _write(path: Path, page: str, scores: Scores) -> None:
    with replacing(path, path.with_suffix(".json")) as draft:
        draft.write_text(page, encoding="utf-8")
        draft.with_suffix(".json").write_text(json.dumps(scores, indent=2))
    log.info(f"Wrote {path} and {path.with_suffix('.json').name}")

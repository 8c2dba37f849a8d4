"""Scoring a run or an embeddings file on the paper's three tasks, beside the controls."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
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
from bigs2v.readers.nodes import match, node_names
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run
from bigs2v.run.vector_files import read_embeddings
from bigs2v.store.build import ensure_store
from bigs2v.store.holdout import Holdout
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing
from bigs2v.tables.options import DatasetOptions
from bigs2v.training.job import train
from bigs2v.training.metrics import read_metrics
from bigs2v.training.settings import Settings
from bigs2v.walks.job import walk

log = logging.getLogger(__name__)

MODEL = "model"
NO_DATASET = DatasetOptions(name="files")

Scores = dict[str, Any]


def evaluate(options: EvaluateOptions, world: World) -> Scores | None:
    """All ranks retrain, and rank 0 alone scores. None where there is nothing to show."""
    run = Run(Path(options.run).expanduser()) if options.run else None
    store = open_store(world, lambda: graph_store(options.dataset, options.stores, run))
    stores = store.path.parent
    holdout = None
    if world.rank == 0 and (options.retrain or options.residual or options.residual_embeddings):
        holdout = Holdout.draw(store, options.seed)
    if holdout and options.residual:
        _write_residual(holdout, Path(options.residual).expanduser())
    unseen = _path(options.residual_embeddings)
    if options.retrain or unseen:
        residual = open_store(world, lambda: holdout.residual_store(stores))  # type: ignore[union-attr]
    if run and options.retrain:
        unseen = retrained(run, residual, options.seed, world)
    whole = run.embeddings if run else _path(options.embeddings)
    if world.rank or not (subject := whole or unseen):
        return None

    with hardware.using_threads(hardware.solo_threads()):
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
    default = run.path / "report.html" if run else subject.with_name(f"{subject.name}.report.html")
    _write(_path(options.out) or default, page, scores)
    return scores


def graph_store(dataset: DatasetOptions, stores: str, run: Run | None) -> Path:
    """The store of the graph that is given, or else of the one that the run was trained on."""
    folder = Path(stores).expanduser()
    if run and not run.finished_source():
        raise UserError(
            f"{run.path} is not finished: continue it with bigs2v {run.maker()} run={run.path}"
        )
    if run is None or dataset != NO_DATASET:
        return ensure_store(dataset, folder)
    return run.find_store(folder)


def retrained(run: Run, residual: Store, seed: int, world: World) -> Path:
    """The embeddings that the run's settings give without the held-out edges."""
    folder = str(run.path / f"links-{seed}")
    settings = replace(run.settings(), run=folder, on_change="restart")
    if isinstance(settings, Settings):
        return train(settings, world, residual).embeddings
    walks = replace(settings, threads=hardware.solo_threads())
    return world.on_first(lambda: walk(walks, residual).embeddings)


def require_a_row_for_each_node(path: Path, rows: int, store: Store) -> None:
    if rows != store.nodes:
        raise UserError(f"{path} has no ids and {rows:,} rows, for {store.nodes:,} nodes")


def aligned(path: Path, store: Store) -> Tensor:
    """A file's vectors in the store's order. A node that the file lacks gets zeros."""
    nodes, vectors = read_embeddings(path)
    if nodes is None:
        require_a_row_for_each_node(path, len(vectors), store)
        return torch.from_numpy(vectors[store.positions()])
    rows = match(store.node_table(), nodes)
    missing = rows < 0
    if missing.any():
        example = node_names(store.node_table())[int(missing.argmax())]
        lack = f"{path} lacks {missing.sum():,} of the {store.nodes:,} nodes, such as {example}"
        if missing.mean() > 0.5:
            first = node_names(nodes)[0]
            raise UserError(f"{lack}: its ids look like {first}, so is it this graph's?")
        log.warning(f"{lack}: they are scored as zero vectors")
    return torch.from_numpy(np.where(missing[:, None], 0, vectors[rows]))


def _path(text: str | None) -> Path | None:
    return Path(text).expanduser() if text else None


def _with_controls(vectors: Tensor, store: Store, seed: int) -> dict[str, Tensor]:
    return {MODEL: vectors} | control_vectors(store, vectors.shape[1], seed)


def _score_whole_graph(
    vectors: Tensor, store: Store, run: Run | None, options: EvaluateOptions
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
        has_model = run and run.maker() == "train"
        if run and has_model and run.read_config()["store"]["fingerprint"] == store.fingerprint:
            codes = Encoder.of(run).tensor("codes").float()
            methods = {MODEL: vectors, "model, raw codes": codes} | methods
        structure = store.structure_rows(0, store.nodes)
        scores["reconstruction"] = {name: reconstruct(v, structure) for name, v in methods.items()}
    return scores


def _write_residual(holdout: Holdout, path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists, and residual= would overwrite it: name a new file")
    holdout.write_residual(path)
    log.info(f"Wrote {path}, without {len(holdout.present):,} held-out edges")


def _write(path: Path, page: str, scores: Scores) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, text in ((path, page), (path.with_suffix(".json"), json.dumps(scores, indent=2))):
        with replacing(target) as draft:
            draft.write_text(text, encoding="utf-8")
    log.info(f"Wrote {path} and {path.with_suffix('.json').name}")

"""Node classification: how well a linear probe reads the labels from the vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bigs2v.answers.logistic import fit_logistic
from bigs2v.distributed import hardware
from bigs2v.store.reader import ALL, Store
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks
from bigs2v.support.seeds import generator

GUESSING = "guessing"
PERCENTS = 10, 30, 50
STRENGTHS = 10.0, 1.0  # the first wins a tie
FOLDS = 3
# Cross-validation uses at most this many of the training nodes.
SELECTION_NODES = 3000
TRAIN, TEST = 1, 3
FEWEST_LABELLED, MOST_CLASSES = 10, 500
MOST_LABELLED = 250_000
# By default the splits together cover about this many pairs of a labelled node and a class.
MOST_REPEATS, REPEATED_PAIRS = 10, 1 << 23
THREADED_PAIRS = 1 << 16
# No dense array of nodes by classes is larger.
BLOCK_PAIRS = 1 << 25


def labelled_rows(store: Store, exact: bool) -> tuple[np.ndarray, int]:
    """The rows to score on, which are a fair sample if there are many, and how many there are."""
    found = store.labels()
    rows = np.flatnonzero(np.diff(found[0].indptr)) if found else np.empty(0, int)
    return rows[: None if exact else MOST_LABELLED], len(rows)


def score_classes(
    methods: Mapping[str, Tensor],
    store: Store,
    repeats: int | None,
    seed: int,
    rows: np.ndarray | slice = ALL,
) -> dict[str, Any]:
    """The report's part on classes, from vectors of `rows`. Empty if the labels allow no test."""
    if not (found := store.labels()):
        return {}
    labels, names, splits = found[0][rows], found[1], store.splits()
    splits = None if splits is None else splits[rows]
    sizes = np.bincount(labels.indices, minlength=len(names))
    common = np.argsort(-sizes, kind="stable")[:MOST_CLASSES]
    common = common[sizes[common] > (len(names) > MOST_CLASSES)]
    labels = labels[:, common]
    labelled = int(np.count_nonzero(np.diff(labels.indptr)))
    if labelled < FEWEST_LABELLED or len(common) < 2 or sizes.max() < 2:
        return {}
    # Below 32 classes, reading the vectors is most of the work.
    affordable = REPEATED_PAIRS // (labelled * max(len(common), 32))
    repeats = repeats or min(MOST_REPEATS, max(1, affordable))
    scores, by_class = {}, {}
    # With nothing to read, the probe gives every node the commonest classes.
    methods = {**methods, GUESSING: torch.zeros(labels.shape[0], 1)}
    # Small fits spend longer in handing work to threads than they gain.
    threads = 1 if labelled * len(common) < THREADED_PAIRS else torch.get_num_threads()
    with progress("Classifying nodes", len(methods)) as work, hardware.using_threads(threads):
        for method, vectors in methods.items():
            scores[method] = classify(vectors, labels, splits, repeats, seed)
            *_, by_class[method] = [trial.pop("by_class") for trial in scores[method].values()]
            work.advance()
    classes = {
        names[column]: {"nodes": int(sizes[column])} | {m: f1[n] for m, f1 in by_class.items()}
        for n, column in enumerate(common)
    }
    return {
        "labelled_nodes": labelled,
        "repeats": repeats,
        "classes_left_out": int(np.count_nonzero(sizes)) - len(common),
        "classification": scores,
        "classes": classes,
    }


def classify(
    vectors: Tensor,
    labels: sp.csr_array,
    splits: np.ndarray | None,
    repeats: int,
    seed: int,
    percents: tuple[int, ...] = PERCENTS,
) -> dict[str, Any]:
    """F1 in percent, for each share of labelled nodes and for the data set's own split."""
    labelled = np.flatnonzero(np.diff(labels.indptr))
    vectors, labels = normalize(vectors[labelled], dim=1), labels[labelled].astype(np.float32)
    orders = [generator(seed, "labels", n).permutation(len(labelled)) for n in range(repeats)]
    trials = {
        f"{percent}%": [np.split(order, [len(order) * percent // 100]) for order in orders]
        for percent in percents
    }
    if splits is not None:
        own = [np.flatnonzero(splits[labelled] == part) for part in (TRAIN, TEST)]
        if all(map(len, own)):
            trials["own split"] = [own]
    scores = {}
    for name, pairs in trials.items():
        tallies = [_trial(vectors, labels, *pair) for pair in pairs]
        found = np.array([f1_scores(*each) for each in tallies])
        (micro, macro), (micro_sd, macro_sd) = found.mean(0).tolist(), found.std(0).tolist()
        scores[name] = {"micro": micro, "micro_sd": micro_sd, "macro": macro, "macro_sd": macro_sd}
        scores[name]["by_class"] = [
            float(200 * hits / count) if count else None for hits, count in np.sum(tallies, 0).T
        ]
    return scores


def f1_scores(hits: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Micro- and macro-F1, from each class's hits and its true plus predicted labels.

    The macro average is over classes that are present or predicted.
    """
    seen = counts > 0
    return float(200 * hits.sum() / counts.sum()), float(200 * (hits[seen] / counts[seen]).mean())


def _trial(
    vectors: Tensor, labels: sp.csr_array, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    strength = _choose_strength(vectors, labels, train[:SELECTION_NODES])
    return _tally(vectors, labels, train, test, strength)


def _choose_strength(vectors: Tensor, labels: sp.csr_array, nodes: np.ndarray) -> float:
    if len(nodes) < FOLDS:
        return STRENGTHS[0]
    folds = [(np.setdiff1d(nodes, fold), fold) for fold in np.array_split(nodes, FOLDS)]
    return max(
        STRENGTHS, key=lambda c: sum(f1_scores(*_tally(vectors, labels, *f, c))[0] for f in folds)
    )


def _tally(
    vectors: Tensor, labels: sp.csr_array, train: np.ndarray, test: np.ndarray, strength: float
) -> np.ndarray:
    """The two arguments of `f1_scores`."""
    classes, inputs, known = labels.shape[1], vectors[train], labels[train]
    parts = [
        fit_logistic(inputs, torch.from_numpy(known[:, columns].toarray()), strength)
        for columns in blocks(classes, max(1, BLOCK_PAIRS // len(train)))
    ]
    weights, intercepts = (torch.cat(part, -1) for part in zip(*parts, strict=True))
    tally = np.zeros((2, classes))
    for rows in blocks(len(test), max(1, BLOCK_PAIRS // classes)):
        truth = labels[test[rows]].toarray() > 0
        # A node with k labels is given its k likeliest, as is usual for multi-label graphs.
        wanted = truth.sum(1, keepdims=True)
        likeliest = (vectors[test[rows]] @ weights + intercepts).topk(int(wanted.max())).indices
        given = np.zeros_like(truth)
        np.put_along_axis(given, likeliest.numpy(), np.arange(likeliest.shape[1]) < wanted, 1)
        tally += (truth & given).sum(0), truth.sum(0) + given.sum(0)
    return tally

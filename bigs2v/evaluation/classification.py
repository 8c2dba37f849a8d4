"""Node classification: how well a linear probe reads the labels from the vectors."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bigs2v.answers.logistic import fit_logistic
from bigs2v.support.seeds import generator

PERCENTS = 10, 30, 50
STRENGTHS = 10.0, 1.0  # the first wins a tie
FOLDS = 3
# Cross-validation uses at most this many of the training nodes.
SELECTION_NODES = 3000
TRAIN, TEST = 1, 3
FEWEST_LABELLED = 10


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
    vectors = normalize(vectors[labelled], dim=1)
    targets = torch.from_numpy(labels[labelled].astype(np.float32).toarray())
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
        found = np.array([_trial(vectors, targets, *pair) for pair in pairs])
        (micro, macro), (micro_sd, macro_sd) = found.mean(0).tolist(), found.std(0).tolist()
        scores[name] = {"micro": micro, "micro_sd": micro_sd, "macro": macro, "macro_sd": macro_sd}
    return scores


def f1_scores(truth: Tensor, predicted: Tensor) -> tuple[float, float]:
    """Micro- and macro-F1. The macro average is over classes that are present or predicted."""
    hits, counts = (truth * predicted).sum(0).double(), (truth + predicted).sum(0).double()
    return float(200 * hits.sum() / counts.sum()), float((200 * hits / counts).nanmean())


def _trial(
    vectors: Tensor, targets: Tensor, train: np.ndarray, test: np.ndarray
) -> tuple[float, float]:
    strength = _choose_strength(vectors, targets, train[:SELECTION_NODES])
    return _score(vectors, targets, train, test, strength)


def _choose_strength(vectors: Tensor, targets: Tensor, nodes: np.ndarray) -> float:
    if len(nodes) < FOLDS:
        return STRENGTHS[0]
    folds = [(np.setdiff1d(nodes, fold), fold) for fold in np.array_split(nodes, FOLDS)]
    return max(STRENGTHS, key=lambda c: sum(_score(vectors, targets, *f, c)[0] for f in folds))


def _score(
    vectors: Tensor, targets: Tensor, train: np.ndarray, test: np.ndarray, strength: float
) -> tuple[float, float]:
    weights, intercepts = fit_logistic(vectors[train], targets[train], strength)
    truth = targets[test]
    # A node with k labels is given its k likeliest, as is usual for multi-label graphs.
    wanted = truth.sum(1, keepdim=True)
    likeliest = (vectors[test] @ weights + intercepts).topk(int(wanted.max())).indices
    given = (torch.arange(likeliest.shape[1]) < wanted).float()
    return f1_scores(truth, torch.zeros_like(truth).scatter_(1, likeliest, given))

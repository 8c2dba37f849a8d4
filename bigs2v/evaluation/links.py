"""Link prediction: do vectors that never saw an edge place its ends together?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import normalize

from bigs2v.model.kernels import kernels_for
from bigs2v.store.holdout import Holdout
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks
from bigs2v.support.seeds import generator

NEAREST = 10
MATCHED, RECALL = "matched auc", f"recall@{NEAREST}"
# Recall is exact up to this many nodes with a held-out edge, and is a fair sample of more.
QUERIES = 10_000
BLOCK_SCORES = 1 << 24


def score_links(methods: Mapping[str, Tensor], holdout: Holdout) -> dict[str, Any]:
    """The report's part on links."""
    scores = {}
    with progress("Predicting links", len(methods)) as work:
        for name, vectors in methods.items():
            scores[name] = predict_links(vectors, holdout)
            work.advance()
    nodes, kinds = holdout.store.nodes, holdout.kinds
    others = nodes - (1 if kinds is None else np.bincount(kinds)[kinds])
    candidates = others - np.bincount(np.r_[holdout.kept.coords], minlength=nodes)
    chance = 100 * float(np.minimum(1, NEAREST / candidates[holdout.present]).mean())
    return {"held_out_edges": len(holdout.present), "recall_by_chance": chance, "links": scores}


def predict_links(vectors: Tensor, holdout: Holdout) -> dict[str, float]:
    """By cosine, in percent: AUC and AP against uniform non-edges, AUC against matched ones."""
    vectors = normalize(vectors, dim=1)

    def cosines(pairs: np.ndarray) -> np.ndarray:
        ends = (vectors[pairs[rows]] for rows in blocks(len(pairs), 1 << 14))
        return torch.cat([(end[:, 0] * end[:, 1]).sum(1) for end in ends]).numpy()

    present = cosines(holdout.present)

    def against(absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = np.r_[present, cosines(absent)]
        return np.arange(len(scores)) < len(present), scores

    uniform = against(holdout.absent)
    found = {"auc": roc_auc_score(*uniform), "ap": average_precision_score(*uniform)}
    if len(matched := matched_non_edges(holdout)):
        found[MATCHED] = roc_auc_score(*against(matched))
    found[RECALL] = _recall(vectors, holdout)
    return {name: 100 * float(score) for name, score in found.items()}


def matched_non_edges(holdout: Holdout) -> np.ndarray:
    """The held-out edges with their second ends shuffled, so that degree alone tells little."""
    first, second = holdout.present.T
    if holdout.kinds is not None:
        first, second = np.where(holdout.kinds[first], [second, first], [first, second])
    pairs = np.sort(np.c_[first, generator(0, "matched non-edges").permutation(second)])
    held = sp.csr_array((np.ones(len(first)), holdout.present.T), holdout.kept.shape)
    edges = (holdout.kept + held).tocsr()
    return pairs[(pairs[:, 0] != pairs[:, 1]) & (edges[pairs[:, 0], pairs[:, 1]] == 0)]


def _recall(vectors: Tensor, holdout: Holdout) -> float:
    """The share of held-out neighbours among the nearest that a node could yet be linked to."""
    nodes = len(vectors)
    known = (holdout.kept + holdout.kept.T + sp.eye_array(nodes)).tocsr()
    held = sp.csr_array((np.ones(len(holdout.present)), holdout.present.T), (nodes, nodes))
    held = held + held.T
    queries = np.flatnonzero(np.diff(held.indptr))[:QUERIES]  # store rows are shuffled
    hits = 0.0
    for rows in blocks(len(queries), max(1, BLOCK_SCORES // nodes)):
        scores = kernels_for(vectors.device).matmul(vectors[queries[rows]], vectors.T)
        scores.numpy()[known[queries[rows]].nonzero()] = -np.inf
        if (kinds := holdout.kinds) is not None:
            scores.masked_fill_(torch.from_numpy(kinds[queries[rows], None] == kinds), -np.inf)
        nearest = scores.topk(min(NEAREST, nodes)).indices.numpy()
        hits += held[np.repeat(queries[rows], nearest.shape[1]), nearest.ravel()].sum()
    return float(hits / held[queries].nnz)

"""Link prediction: do vectors that never saw an edge place its ends together?"""

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import normalize

from bigs2v.model.kernels import kernels_for
from bigs2v.store.holdout import Holdout
from bigs2v.support.ranges import blocks

NEAREST = 10
# Recall is exact up to this many nodes with a held-out edge, and is a fair sample of more.
QUERIES = 10_000
BLOCK_SCORES = 1 << 24


def predict_links(vectors: Tensor, holdout: Holdout) -> dict[str, float]:
    """AUC, AP and recall@10 by cosine, in percent."""
    vectors, pairs = normalize(vectors, dim=1), np.r_[holdout.present, holdout.absent]
    ends = (vectors[pairs[rows]] for rows in blocks(len(pairs), 1 << 14))
    cosines = torch.cat([(end[:, 0] * end[:, 1]).sum(1) for end in ends]).numpy()
    truth = np.arange(len(pairs)) < len(holdout.present)
    return {
        "auc": 100 * float(roc_auc_score(truth, cosines)),
        "ap": 100 * float(average_precision_score(truth, cosines)),
        f"recall@{NEAREST}": 100 * _recall(vectors, holdout),
    }


def _recall(vectors: Tensor, holdout: Holdout) -> float:
    """The share of held-out neighbours among a node's nearest, less itself and known ones."""
    nodes = len(vectors)
    known = (holdout.kept + holdout.kept.T + sp.eye_array(nodes)).tocsr()
    held = sp.csr_array((np.ones(len(holdout.present)), holdout.present.T), (nodes, nodes))
    held = held + held.T
    queries = np.flatnonzero(np.diff(held.indptr))[:QUERIES]  # store rows are shuffled
    hits = 0.0
    for rows in blocks(len(queries), max(1, BLOCK_SCORES // nodes)):
        scores = kernels_for(vectors.device).matmul(vectors[queries[rows]], vectors.T)
        scores.numpy()[known[queries[rows]].nonzero()] = -np.inf
        nearest = scores.topk(min(NEAREST, nodes)).indices.numpy()
        hits += held[np.repeat(queries[rows], nearest.shape[1]), nearest.ravel()].sum()
    return float(hits / held[queries].nnz)

"""Link prediction: do vectors that never saw an edge place its ends together?"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import normalize

from bigs2v.answers.search import Index
from bigs2v.store.holdout import Holdout
from bigs2v.store.pairs import by_kinds, linked
from bigs2v.store.relations import TypedEdges
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks
from bigs2v.support.seeds import generator

NEAREST = 10
MATCHED, RECALL = "matched auc", f"recall@{NEAREST}"
# Recall is exact up to this many nodes with a held-out edge, and is a fair sample of more. Beyond
# a million nodes it takes fewer, down to a tenth.
QUERIES, QUERY_PAIRS = 10_000, 10**10
# AUC is of at most so many edges.
MOST_PAIRS = 1 << 21
# The relations with most test edges get scores of their own, if they have enough.
MAIN_RELATIONS, FEWEST_EDGES = 5, 10


def main_relations(edges: TypedEdges) -> list[int]:
    counts = np.bincount(edges.codes[edges.codes >= 0], minlength=len(edges.relations))
    order = np.argsort(-counts, kind="stable")[:MAIN_RELATIONS]
    enough = np.clip(counts.max(initial=0), 1, FEWEST_EDGES)
    return list(order[counts[order] >= enough].tolist()) if len(counts) > 1 else []


def score_links(methods: Iterable[tuple[str, Tensor]], holdout: Holdout) -> dict[str, Any]:
    """The report's part on links. Only one method's vectors need exist at a time."""
    test, scores, by_relation = LinkTest(holdout), {}, {}
    with progress("Predicting links"):
        for name, vectors in methods:
            scores[name], by_relation[name] = test.scores(vectors)
            del vectors
    found = {"held_out_edges": len(holdout.present), "recall_by_chance": test.chance()}
    return (
        found | {"links": scores} | ({"links_by_relation": by_relation} if test.relations else {})
    )


def predict_links(vectors: Tensor, holdout: Holdout) -> dict[str, float]:
    return LinkTest(holdout).scores(vectors)[0]


class LinkTest:
    def __init__(self, holdout: Holdout) -> None:
        self.holdout, self._kept, self._kinds = holdout, holdout.kept.tocsr(), holdout.kinds
        self._held = _marked(holdout.present, self._kept.shape)
        self._present, self._absent = map(_thinned, (holdout.present, holdout.absent))
        self.matched = self._matched(by_kinds(self._present, holdout.kinds).values())
        self.relations = {}
        if len(holdout.store.relations) > 1:
            edges = holdout.held_edges
            for code in main_relations(edges):
                own = _thinned(np.c_[edges.sources, edges.targets][edges.codes == code])
                relation = edges.relations[code]
                if len(others := self._matched([own])):
                    self.relations[relation.name] = own, others

    def scores(self, vectors: Tensor) -> tuple[dict[str, float], dict[str, float]]:
        """By cosine, in percent: over all edges, and the matched AUC of each main relation."""
        vectors = normalize(vectors, dim=1)

        def against(present: np.ndarray, absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            pairs = np.r_[present, absent]
            ends = (vectors[pairs[rows]].float() for rows in blocks(len(pairs), 1 << 14))
            cosines = torch.cat([(end[:, 0] * end[:, 1]).sum(1) for end in ends]).numpy()
            return np.arange(len(pairs)) < len(present), cosines

        uniform = against(self._present, self._absent)
        found = {"auc": roc_auc_score(*uniform), "ap": average_precision_score(*uniform)}
        if len(self.matched):
            found[MATCHED] = roc_auc_score(*against(self._present, self.matched))
        found[RECALL] = self._recall(vectors.float().numpy())
        own = {name: roc_auc_score(*against(*pairs)) for name, pairs in self.relations.items()}
        return _in_percent(found), _in_percent(own)

    def chance(self) -> float:
        """The recall of vectors that say nothing."""
        shares = [
            np.minimum(1, NEAREST / (len(candidates) - np.diff(known.indptr)))[held.nonzero()[0]]
            for _, candidates, known, held in self._questions
        ]
        return 100 * float(np.concatenate(shares).mean())

    def _matched(self, groups: Iterable[np.ndarray]) -> np.ndarray:
        """Each group's edges with their second ends shuffled, so that degree alone tells little."""
        rng = generator(0, "matched non-edges")
        pairs = np.vstack([np.c_[own[:, 0], rng.permutation(own[:, 1])] for own in groups])
        is_edge = linked(self._kept, pairs) | linked(self._held, pairs)
        return np.sort(pairs[(pairs[:, 0] != pairs[:, 1]) & ~is_edge])

    @cached_property
    def _questions(self) -> list[tuple[np.ndarray, np.ndarray, sp.csr_array, sp.csr_array]]:
        """For each kind: who lost an edge to it, its nodes, and of those the known and the lost."""
        nodes, kinds = self._kept.shape[0], self._kinds
        count = min(QUERIES, max(QUERIES // 10, QUERY_PAIRS // nodes))
        queries = np.unique(self.holdout.present)[:count]  # store rows are shuffled
        known, held = (
            (each[queries] + each[:, queries].T).tocsr() for each in (self._kept, self._held)
        )
        known += _marked(np.c_[np.arange(len(queries)), queries], known.shape)
        found = []
        for kind in [0] if kinds is None else np.unique(kinds[held.indices]):
            candidates = np.arange(nodes) if kinds is None else np.flatnonzero(kinds == kind)
            asking = np.flatnonzero(np.diff(held[:, candidates].indptr))
            own = (each[asking][:, candidates] for each in (known, held))
            found.append((queries[asking], candidates, next(own), next(own)))
        return found

    def _recall(self, vectors: np.ndarray) -> float:
        """The share of held-out neighbours among the nearest of their kind that are not linked."""
        hits = total = 0
        for queries, candidates, known, held in self._questions:
            index = Index(vectors if self._kinds is None else vectors[candidates])
            _, nearest = index.nearest(vectors[queries], NEAREST, known, exact=True)
            owners, columns = held.nonzero()
            hits, total = hits + (nearest[owners] == columns[:, None]).sum(), total + held.nnz
        return hits / total


def _marked(pairs: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array((np.ones(len(pairs), bool), pairs.T), shape)


def _thinned(pairs: np.ndarray) -> np.ndarray:
    return pairs[:: -(-len(pairs) // MOST_PAIRS)]


def _in_percent(scores: dict[str, float]) -> dict[str, float]:
    return {name: 100 * float(score) for name, score in scores.items()}

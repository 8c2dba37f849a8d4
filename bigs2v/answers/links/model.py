"""The link model of one question: one score, asked in two ways."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigs2v.answers.links.evidence import BY_ATTRIBUTES, Evidence, Pairs, Viewpoints
from bigs2v.answers.links.products import unit
from bigs2v.answers.links.queries import Described, Lists, Queries
from bigs2v.answers.links.ranker import Ranker
from bigs2v.answers.search import Index
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks

BLOCK_QUERIES, BLOCK_PAIRS = 128, 1 << 18
# A query's candidates: the best by paths of two and of three, and by degree.
CANDIDATES = 40, 100, 20
BY_SKETCH, FEW_EDGES, PROBES = 30, 20, 12


class Found(NamedTuple):
    """Each query's links, best first. The newcomers are numbered on from the graph's nodes."""

    owners: np.ndarray
    nodes: np.ndarray
    ranks: np.ndarray
    scores: np.ndarray

    @classmethod
    def best(cls, owners: np.ndarray, nodes: np.ndarray, scores: np.ndarray, k: int) -> "Found":
        """Equal scores keep their order."""
        bits = scores.view(np.int32).astype(np.int64)
        falling = np.where(bits < 0, bits + (1 << 32), 0x7FFFFFFF - bits)
        order = np.argsort((owners.astype(np.int64) << 32) + falling, kind="stable")
        sizes = np.bincount(owners)
        ranks = np.arange(1, len(order) + 1) - np.repeat(sizes.cumsum() - sizes, sizes)
        order, ranks = order[ranks <= k], ranks[ranks <= k].astype(np.int32)
        return cls(owners[order], nodes[order], ranks, scores[order])


class Newcomers(NamedTuple):
    """Targets that are not in the graph, and the queries' edges to them."""

    described: Described
    linked: Lists


class Lookalikes:
    """Candidates by attributes, for the queries whose few edges lead to few by paths."""

    def __init__(self, evidence: Evidence) -> None:
        targets = np.flatnonzero(evidence.slots >= 0)
        # A target is known by its own attributes and by its neighbours'.
        vectors = unit(evidence.described.sketches[targets] + evidence.profiles)
        self._evidence, self._targets = evidence, targets[has_some := vectors.any(1)]
        self._index = Index(vectors[has_some])

    def of(self, queries: Queries) -> np.ndarray:
        count = min(BY_SKETCH, len(self._targets))
        found = np.full((len(queries), count), -1, np.int32)
        few = np.flatnonzero(queries.edges.lengths <= FEW_EDGES)
        if count and len(few):
            leads = _leads(self._evidence, queries.take(few))
            few, leads = few[leads.any(1)], leads[leads.any(1)]
            _, rows = self._index.roughly_nearest(leads, count, PROBES)
            found[few] = np.where(rows < 0, -1, self._targets[rows])
        return found


def _leads(evidence: Evidence, queries: Queries) -> np.ndarray:
    return queries.described.sketches + evidence.profile_of(queries.edges)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class LinkModel:
    evidence: Evidence
    ranker: Ranker
    # For a target without edges, which no held-out edge can teach the other about.
    cold_ranker: Ranker

    @cached_property
    def lookalikes(self) -> Lookalikes:
        return Lookalikes(self.evidence)

    def recommend(
        self, queries: Queries, k: int, threads: int = 1, newcomers: Newcomers | None = None
    ) -> Found:
        count, suggested = len(self.evidence.slots), self.lookalikes.of(queries)
        wanted = tuple(max(min(k, count), least) for least in CANDIDATES)
        if newcomers:
            sketches, leads = newcomers.described.sketches, _leads(self.evidence, queries)
            barred = newcomers.linked.matrix(len(sketches)).astype(bool)
            _, alike = Index(sketches).nearest(leads, max(k, BY_SKETCH), barred)

        def best(rows: slice) -> Found:
            views = Viewpoints(self.evidence, queries.span(rows))
            pairs = views.candidates(suggested[rows], wanted)
            owners, nodes, scores = pairs.owners, pairs.nodes, self.scores(views, pairs)
            if newcomers:
                whose, new = np.nonzero(alike[rows] >= 0)[0], alike[rows][alike[rows] >= 0]
                scores = np.r_[scores, self._of_new(views, newcomers.described, whose, new)]
                owners, nodes = np.r_[owners, whose], np.r_[nodes, new + count]
            found = Found.best(owners, nodes, scores, k)
            return found._replace(owners=found.owners + rows.start)

        size = min(BLOCK_QUERIES, 1 + BLOCK_PAIRS // sum(wanted))
        parts = in_blocks("Recommending", best, len(queries), size, threads)
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def score(
        self, queries: Queries, asked: Lists, threads: int = 1, newcomers: Described | None = None
    ) -> np.ndarray:
        """Of each query's asked targets, in their order."""
        count = len(self.evidence.slots)

        def scored(rows: slice) -> np.ndarray:
            views, own = Viewpoints(self.evidence, queries.span(rows)), asked.span(rows)
            owners, new = own.owners, own.nodes >= count
            scores = np.empty(len(new), np.float32)
            scores[~new] = self.scores(views, views.asked(own.where(~new)))
            if newcomers:
                scores[new] = self._of_new(views, newcomers, owners[new], own.nodes[new] - count)
            return scores

        size = min(BLOCK_QUERIES, 1 + BLOCK_PAIRS * len(queries) // (1 + len(asked.nodes)))
        return np.concatenate(in_blocks("Scoring", scored, len(queries), size, threads))

    def scores(self, views: Viewpoints, pairs: Pairs) -> np.ndarray:
        """log(the chance that the source's next edge goes to the target × the source's degree)."""
        features = pairs.features
        scores, (targets, sources) = self.ranker(features), features[:2]
        blank = ~np.take(views.has_edges | views.sketches[:, 0].any(1), pairs.owners)
        scores[blank] = targets[blank] + self._least
        cold, whole = np.flatnonzero((targets == 0) & ~blank), self.evidence.routes.whole
        if len(cold := cold[self.evidence.roots[whole, pairs.nodes[cold]] == 1]):
            scores[cold] = self._cold(features[-len(BY_ATTRIBUTES) :].take(cold, 1))
        return scores + sources  # type: ignore[no-any-return]

    @cached_property
    def _least(self) -> np.float32:
        """The log of the share of popularity that a target without edges has."""
        roots = self.evidence.roots[self.evidence.routes.back, self.evidence.popular]
        return np.float32(-np.log((roots**-2).sum()))

    def _cold(self, features: np.ndarray) -> np.ndarray:
        if not self.evidence.has_attributes:
            return np.full(features.shape[1], self._least)
        return self.cold_ranker(features) + self._least

    def _of_new(
        self, views: Viewpoints, targets: Described, owners: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        features = views.by_attributes(targets, owners.astype(np.int32), rows.astype(np.int32))
        return self._cold(features) + views.log_degrees[0, owners]  # type: ignore[no-any-return]


def in_blocks[T](
    title: str, work: Callable[[slice], T], count: int, size: int, threads: int
) -> list[T]:
    if count <= size:
        return [work(slice(0, count))]
    results, pool = [], ThreadPoolExecutor(threads)
    try:
        with progress(title, count) as shown:
            for result in pool.map(work, blocks(count, size)):
                results.append(result)
                shown.advance(min(size, count - shown.done))
    finally:
        pool.shutdown(cancel_futures=True)
    return results

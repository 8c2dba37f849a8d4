"""Fitting a link model: hide some edges, learn to find them again, and put them back."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from bigs2v.answers.links.directions import leading_directions
from bigs2v.answers.links.evidence import BY_ATTRIBUTES, Evidence, Viewpoints, roots_of
from bigs2v.answers.links.factors import Factors
from bigs2v.answers.links.likeness import Describer
from bigs2v.answers.links.model import BLOCK_QUERIES, CANDIDATES, LinkModel, Lookalikes, in_blocks
from bigs2v.answers.links.products import outer_entries, unit, weighted_sums
from bigs2v.answers.links.queries import Described, Lists, Queries, Views
from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.ranker import Examples, fit_ranker
from bigs2v.answers.links.routes import WANTED, Routes
from bigs2v.answers.links.wiring import Wiring, has_edges
from bigs2v.store.reader import Store
from bigs2v.support.seeds import generator

HIDDEN_SHARE, MOST_HIDDEN, MOST_QUERIES = 0.1, 30_000, 6000
# A graph with fewer entries hides other edges in turn, to have enough to learn from.
WANTED_ENTRIES, MOST_TURNS = 200_000, 5
# Some queries come again as new nodes, with only so many of their edges.
NEW_SHARE, NEW_DEGREES = 0.3, (0, 1, 1, 2, 3, 5, 10)
# Targets drawn at random stand for all that are no candidates. Those count less.
DRAWN, DISTANT_WEIGHT = 12, 0.25
UNITS = 16
# A graph's size is its entries, and this many for each node. A large one has half the rank.
NODE_ENTRIES, SMALL_GRAPH, RANK = 20, 5_000_000, 256
# The rank falls further so that a table has at most so many numbers, and stays a multiple of this.
MOST_FACTORS, LEAST_RANK = 1 << 27, 32
# A node's budget for each route falls as a graph grows beyond small, and with more routes.
FEWEST_STEPS, MOST_STEPS = 4000, 20_000
RIDGE = 10.0

# The mix on a graph that is too small to say.
PRIOR = {
    "target's degree": 0.3,
    "share of rare": 0.5,
    "share through rare": 0.5,
    "attributes": 2.0,
    "profile": 2.0,
    "sketch": 1.0,
    "profile's sketch": 1.0,
}


def fit_links(
    wiring: Wiring, question: Question, store: Store | None
) -> tuple[LinkModel, Describer | None]:
    """The store gives only attributes."""
    is_source, is_target = wiring.sides(question)
    ends = np.flatnonzero(is_source), np.flatnonzero(is_target)
    routes, rng = Routes.usual(wiring, question), generator(0, "link model")
    views = wiring.views(routes.masks)
    size = len(views[routes.whole].nodes) + NODE_ENTRIES * len(wiring)
    rank = RANK // (1 + (size > SMALL_GRAPH))
    rank = min(rank, LEAST_RANK * max(1, MOST_FACTORS // LEAST_RANK // len(wiring)))
    describer, described = None, Described.blank(len(wiring))
    if attribute_count := store.attributes if store else 0:
        assert store is not None
        describer = Describer.fit(store, is_target, rank)
        described = describer.describe_store(store, is_target)
    turns = np.clip(WANTED_ENTRIES // (1 + len(views[WANTED].nodes) << routes.back), 1, MOST_TURNS)
    hidden = [hide_edges(routes, views, is_source, rng) for _ in range(turns)]
    del views
    first = hidden[0][is_source[hidden[0][:, 0]]]
    routes = routes.extended(wiring.without(first), rng.permutation(first))
    steps = MOST_STEPS * SMALL_GRAPH * 2 // (size * len(routes.steps))
    steps = min(max(steps, FEWEST_STEPS), MOST_STEPS)

    def evidence(graph: Wiring, start: np.ndarray | int) -> tuple[Evidence, np.ndarray]:
        views = graph.views(routes.masks)
        return _evidence(routes, views, *ends, steps, described, attribute_count, start)

    parts: list[tuple[Examples, Examples]] = []
    for turn, pairs in enumerate(hidden):
        partial, basis = evidence(wiring.without(pairs), min(rank, 1 + min(map(len, ends)) // 4))
        held = Lists.of_pairs(pairs, len(wiring))
        parts += _examples(partial, held, is_source, rng, 4 * MOST_QUERIES * turn)
    warm, cold = map(Examples.joined, zip(*parts, strict=True))
    names = partial.names
    del partial, parts
    ranker = fit_ranker(warm, _weights(PRIOR, names), UNITS)
    # It learns from targets with edges, and a contrast between features would hold only for those.
    cold_ranker = fit_ranker(cold, _weights(PRIOR, BY_ATTRIBUTES), 1, least=0)
    del warm, cold
    return LinkModel(evidence(wiring, basis)[0], ranker, cold_ranker), describer


def hide_edges(
    routes: Routes, views: Views, is_source: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Wanted edges as pairs, with their reverses that are wanted too. Each node keeps its first."""
    (indptr, nodes), whole = views[WANTED], views[routes.whole]
    # An undirected edge has two entries, of which one counts.
    is_undirected = routes.back == WANTED
    drawn = min(int(HIDDEN_SHARE * len(nodes)), MOST_HIDDEN << is_undirected)
    entries = rng.choice(len(nodes), drawn, replace=False)
    ends = np.stack([np.searchsorted(indptr, entries, "right") - 1, nodes[entries]])
    counts = ends[0] < ends[1] if is_undirected else is_source[ends[0]]
    ends = ends[:, counts & (whole.nodes[whole.indptr[ends]] != ends[::-1]).all(0)]
    return np.c_[ends, ends[::-1, has_edges((indptr, nodes), ends[1], ends[0])]].T


def _evidence(
    routes: Routes,
    views: Views,
    sources: np.ndarray,
    targets: np.ndarray,
    steps: int,
    described: Described,
    attribute_count: int,
    start: np.ndarray | int,
) -> tuple[Evidence, np.ndarray]:
    """And its singular vectors, for the next to start from."""
    leaving, arriving = roots_of(views)[[WANTED, routes.back]]
    count = len(leaving)
    slots, popularity = np.full(count, -1, np.int32), views[routes.back].lengths[targets]
    slots[targets] = np.arange(len(targets))

    def part(
        edges: Lists, rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> sp.csr_array:
        if min(len(rows), len(columns)) < count:
            edges = Lists.of_rows(
                edges.matrix(count, np.ones(len(edges.nodes), bool))[rows][:, columns]
            )
        return edges.matrix(len(columns), outer_entries(*edges, left[rows], right[columns]))

    quarter = np.sqrt(arriving)
    basis, strengths = leading_directions(
        part(views[WANTED], sources, targets, leaving, quarter),
        part(views[routes.back], targets, sources, quarter, leaving),
        start,
    )
    factors = Factors.of(basis, strengths, (popularity + 1).astype(np.float32))
    profiles = sketches = described.sketches[targets]
    expected = np.empty((0, basis.shape[1]))
    if sketches.shape[1]:
        back, ones = views[routes.back], np.ones(len(views[routes.back].nodes), np.float32)
        profiles = unit(weighted_sums(tuple(back), ones, described.sketches)[targets])
        sketches[popularity == 0] = 0
        covariance = sketches.T @ sketches + RIDGE * np.eye(sketches.shape[1])
        sketches /= quarter[targets, None]
        expected = np.linalg.solve(covariance, sketches.T @ basis)
        expected /= np.linalg.norm(expected) / len(expected.T) ** 0.5 + 1e-12
    evidence = Evidence(
        routes=routes,
        views=views,
        slots=slots,
        popular=targets[np.argsort(-popularity, kind="stable")].astype(np.int32),
        steps=np.array(steps),
        factors=factors,
        described=described,
        profiles=profiles,
        expected=expected.astype(np.float32),
        attribute_count=np.array(attribute_count),
    )
    return evidence, basis


def _examples(
    evidence: Evidence, hidden: Lists, is_source: np.ndarray, rng: np.random.Generator, first: int
) -> list[tuple[Examples, Examples]]:
    """For the ranker and the cold one, in blocks. Their queries are numbered from `first`."""
    nodes = rng.permutation(np.flatnonzero(is_source & (hidden.lengths > 0)))[:MOST_QUERIES]
    nodes = np.concatenate([nodes, nodes[: int(NEW_SHARE * len(nodes))]])
    limits = rng.choice(NEW_DEGREES, len(nodes))
    limits[: len(np.unique(nodes))] = len(is_source)
    order = rng.permutation(len(nodes))
    nodes, limits = nodes[order], limits[order]
    drawn = evidence.popular[rng.integers(len(evidence.popular), size=(len(nodes), DRAWN))]
    queries = _thinned(evidence.known(nodes), evidence.routes.whole, limits, rng)
    targets = len(evidence.popular)
    suggested, arrows = Lookalikes(evidence).of(queries), np.c_[hidden.owners, hidden.nodes]
    can_turn = is_source[arrows[:, 1]] & (evidence.slots[arrows[:, 0]] >= 0)
    arrows = rng.permutation(arrows[can_turn & ~has_edges(tuple(hidden), *arrows.T[::-1])])

    def examples(rows: slice) -> tuple[Examples, Examples]:
        held = hidden.take(nodes[rows])
        views = Viewpoints(evidence, queries.span(rows))
        negatives = Lists(np.arange(len(held.indptr)) * DRAWN, drawn[rows].ravel())
        asked = held.plus(negatives)
        owners, ends, features, apart = views.pairs(asked, suggested[rows], CANDIDATES)
        sources, is_asked = nodes[rows][owners], np.arange(len(ends)) < len(asked.nodes)
        is_held = has_edges(tuple(hidden), sources, ends)
        # A node of many edges has more that are hidden, and should not count as much more.
        weights = is_held * ((evidence.wanted.lengths_of(sources) + 5.0) ** -0.5).astype(np.float32)
        # What thinning took away is neither hidden nor absent, nor is the reverse of an edge.
        is_new = ~has_edges(tuple(evidence.views[evidence.routes.whole]), sources, ends)
        counted = (apart | ~is_asked) & is_new
        distance = np.where(is_asked, DISTANT_WEIGHT, 1).astype(np.float32)
        counts = distance * np.where(is_asked & ~is_held, targets / DRAWN, 1).astype(np.float32)
        warm = Examples(2 * owners, features, weights * distance, counts).take(counted)
        if len(own := arrows[rows]):
            warm = Examples.joined([warm, _contests(evidence, own, weights.sum() / len(own))])
        warm = warm.take(warm.owners.argsort(kind="stable"))
        warm.owners[:] += first + 2 * rows.start
        at = np.flatnonzero(is_asked & is_new & evidence.has_attributes)
        some = features[-len(BY_ATTRIBUTES) :, at]
        counts = np.full(len(at), 1 / DRAWN, np.float32)
        return warm, Examples(owners[at] + first + rows.start, some, weights[at], counts)

    return in_blocks("Fitting", examples, len(nodes), BLOCK_QUERIES, torch.get_num_threads())


def _contests(evidence: Evidence, arrows: np.ndarray, weight: float) -> Examples:
    """Each hidden edge beside its reverse, as the odd queries."""
    sources, count = arrows.ravel(), arrows.size
    asked = Lists(np.arange(count + 1), arrows[:, ::-1].ravel().astype(np.int32))
    features = Viewpoints(evidence, evidence.known(sources)).asked(asked).features
    weights = np.tile(np.array([weight, 0], np.float32), len(arrows))
    return Examples(np.arange(count, dtype=np.int32) | 1, features, weights, np.exp(features[1]))


def _thinned(queries: Queries, whole: int, limits: np.ndarray, rng: np.random.Generator) -> Queries:
    """With so many neighbours each, of those in the view `whole`."""
    edges = queries.views[whole]
    kept = Lists.of_codes(
        edges.first_by(rng.random(len(edges.nodes)), limits).codes(), len(queries)
    )
    views = [view.where(has_edges(tuple(kept), view.owners, view.nodes)) for view in queries.views]
    return replace(queries, views=views)


def _weights(by_name: dict[str, float], names: tuple[str, ...]) -> np.ndarray:
    return np.array([by_name.get(name, 0) for name in names], np.float32)

"""Fitting a link model: hide some edges, learn to find them again, and put them back."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from bigs2v.answers.links.directions import leading_directions, times
from bigs2v.answers.links.evidence import BY_ATTRIBUTES, Evidence, Viewpoints
from bigs2v.answers.links.factors import Factors
from bigs2v.answers.links.likeness import Describer
from bigs2v.answers.links.model import BLOCK_QUERIES, CANDIDATES, LinkModel, Lookalikes, in_blocks
from bigs2v.answers.links.products import unit
from bigs2v.answers.links.queries import Described, Lists, Queries
from bigs2v.answers.links.ranker import Examples, fit_ranker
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
# A node's budget for each length of path falls as a graph grows beyond small.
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
    edges: Lists, sides: tuple[np.ndarray, np.ndarray], store: Store | None
) -> tuple[LinkModel, Describer | None]:
    """`edges` are sorted, at both ends and without self loops. The store gives only attributes.

    `sides` says which nodes are sources, and which are targets.
    """
    is_source, is_target = sides
    describer, described = None, Described.blank(len(is_target))
    if attribute_count := store.attributes if store else 0:
        assert store is not None
        describer = Describer.fit(store, is_target)
        described = describer.describe_store(store, is_target)
    rng = generator(0, "link model")
    ends = np.flatnonzero(is_source), np.flatnonzero(is_target)
    rank = RANK // (1 + (_size(edges) > SMALL_GRAPH))
    rank = min(rank, 1 + min(map(len, ends)) // 4)
    parts: list[tuple[Examples, Examples]] = []
    for turn in range(np.clip(WANTED_ENTRIES // (1 + len(edges.nodes)), 1, MOST_TURNS)):
        kept, hidden = hide_edges(edges, rng)
        partial, basis = _evidence(kept, *ends, described, attribute_count, rank)
        parts += _examples(partial, hidden, is_source, rng, 2 * MOST_QUERIES * turn)
    warm, cold = (
        Examples(*(np.concatenate(arrays, -1) for arrays in zip(*side, strict=True)))
        for side in zip(*parts, strict=True)
    )
    names = partial.names
    ranker = fit_ranker(warm, _weights(PRIOR, names), UNITS)
    # It learns from targets with edges, and a contrast between features would hold only for those.
    cold_ranker = fit_ranker(cold, _weights(PRIOR, BY_ATTRIBUTES), 1, least=0)
    del partial, kept, parts, warm, cold
    whole, _ = _evidence(edges, *ends, described, attribute_count, basis)
    return LinkModel(whole, ranker, cold_ranker), describer


def hide_edges(edges: Lists, rng: np.random.Generator) -> tuple[Lists, Lists]:
    """The edges that stay, and those that are hidden. Each node keeps its first."""
    indptr, nodes = edges
    count = len(indptr) - 1
    # An edge has two entries, of which one counts.
    drawn = min(int(HIDDEN_SHARE * len(nodes)), 2 * MOST_HIDDEN)
    entries = rng.choice(len(nodes), drawn, replace=False)
    ends = np.stack([np.searchsorted(indptr, entries, "right") - 1, nodes[entries]])
    ends = ends[:, (ends[0] < ends[1]) & (nodes[indptr[ends]] != ends[::-1]).all(0)]
    hidden = sp.csr_array((np.ones(ends.size, np.int8), np.c_[ends, ends[::-1]]), (count, count))
    kept = edges.matrix(count, np.ones(len(nodes), np.int8)) - hidden
    return Lists.of_rows(kept), Lists.of_rows(hidden)


def _size(edges: Lists) -> int:
    return len(edges.nodes) + NODE_ENTRIES * len(edges.indptr)


def _evidence(
    edges: Lists,
    sources: np.ndarray,
    targets: np.ndarray,
    described: Described,
    attribute_count: int,
    start: np.ndarray | int,
) -> tuple[Evidence, np.ndarray]:
    """And its singular vectors, for the next to start from."""
    whole = edges.matrix(count := len(edges.indptr) - 1)
    degrees = (np.diff(edges.indptr) + 1).astype(np.float32)
    roots, slots = degrees ** np.float32(-0.5), np.full(count, -1, np.int32)
    slots[targets] = np.arange(len(targets))

    def part(
        rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
    ) -> sp.csr_array:
        block = whole if len(rows) == len(columns) == count else whole[rows][:, columns]
        values = left[rows].repeat(np.diff(block.indptr)) * right[columns][block.indices]
        return sp.csr_array((values, block.indices, block.indptr), block.shape)

    quarter = np.sqrt(roots)
    basis, strengths = leading_directions(
        part(sources, targets, roots, quarter), part(targets, sources, quarter, roots), start
    )
    factors = Factors.of(basis, strengths, degrees[targets])
    profiles = sketches = described.sketches[targets]
    if sketches.shape[1]:
        profiles = unit(times(whole, described.sketches)[targets])
    sketches[degrees[targets] == 1] = 0
    covariance = sketches.T @ sketches + RIDGE * np.eye(sketches.shape[1])
    expected = np.linalg.solve(covariance, sketches.T @ factors.rows)
    expected /= np.linalg.norm(expected) / len(expected.T) ** 0.5 + 1e-12
    evidence = Evidence(
        edges=edges,
        slots=slots,
        popular=targets[np.argsort(roots[targets], kind="stable")].astype(np.int32),
        roots=roots,
        steps=np.array(np.clip(MOST_STEPS * SMALL_GRAPH // _size(edges), FEWEST_STEPS, MOST_STEPS)),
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
    nodes = rng.permutation(np.flatnonzero(is_source & (np.diff(hidden.indptr) > 0)))[:MOST_QUERIES]
    nodes = np.concatenate([nodes, nodes[: int(NEW_SHARE * len(nodes))]])
    limits = rng.choice(NEW_DEGREES, len(nodes))
    limits[: len(np.unique(nodes))] = len(is_source)
    order = rng.permutation(len(nodes))
    nodes, limits = nodes[order], limits[order]
    drawn = evidence.popular[rng.integers(len(evidence.popular), size=(len(nodes), DRAWN))]
    queries, targets = _thinned(evidence.known(nodes), limits, rng), len(evidence.popular)
    suggested = Lookalikes(evidence).of(queries)

    def examples(rows: slice) -> tuple[Examples, Examples]:
        whole, held = evidence.known(nodes[rows]), hidden.take(nodes[rows])
        views = Viewpoints(evidence, queries.take(np.arange(rows.start, rows.stop)))
        negatives = Lists(np.arange(len(whole) + 1) * DRAWN, drawn[rows].ravel())
        asked = held.plus(negatives)
        owners, ends, features, apart = views.pairs(asked, suggested[rows], CANDIDATES)
        codes, is_asked = (
            (owners.astype(np.int64) << 32) + ends,
            np.arange(len(ends)) < len(asked.nodes),
        )
        is_held = np.isin(codes, held.codes())
        # A node of many edges has more that are hidden, and should not count as much more.
        weights = is_held * ((np.diff(whole.edges.indptr) + 5.0) ** -0.5).astype(np.float32)[owners]
        # The edges that thinning took away are neither hidden nor absent.
        is_new = ~np.isin(codes, whole.edges.codes())
        counted = (apart | ~is_asked) & is_new
        distance = np.where(is_asked, DISTANT_WEIGHT, 1).astype(np.float32)
        counts = distance * np.where(is_asked & ~is_held, targets / DRAWN, 1).astype(np.float32)
        at = np.flatnonzero(counted)[np.argsort(owners[counted], kind="stable")]
        warm = Examples(
            owners[at] + first + rows.start, features[:, at], (weights * distance)[at], counts[at]
        )
        at = np.flatnonzero(is_asked & is_new & evidence.has_attributes)
        own = features[-len(BY_ATTRIBUTES) :, at]
        counts = np.full(len(at), 1 / DRAWN, np.float32)
        return warm, Examples(owners[at] + first + rows.start, own, weights[at], counts)

    return in_blocks("Fitting", examples, len(nodes), BLOCK_QUERIES, torch.get_num_threads())


def _thinned(queries: Queries, limits: np.ndarray, rng: np.random.Generator) -> Queries:
    (indptr, nodes), owners = queries.edges, queries.edges.owners
    order = np.lexsort((rng.random(len(nodes)), owners))
    order = order[np.arange(len(nodes)) - indptr[owners] < limits[owners]]
    return replace(queries, edges=Lists.of(owners[order], nodes[order], len(queries)))


def _weights(by_name: dict[str, float], names: tuple[str, ...]) -> np.ndarray:
    return np.array([by_name.get(name, 0) for name in names], np.float32)

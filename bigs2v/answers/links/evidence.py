"""What speaks for a link: the features of pairs, from paths, factors, attributes and degrees."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigs2v.answers.links import factors
from bigs2v.answers.links.factors import Factors
from bigs2v.answers.links.paths import SUMS, THREE, TWO, follow_paths
from bigs2v.answers.links.products import dots, profile_cosines, unit
from bigs2v.answers.links.queries import Described, Lists, Queries

# Of a hub's own neighbours, only so many speak for it: the rarest.
MOST_NEIGHBOURS = 1000

BY_EDGES = (
    *("target's degree", "source's degree", "common neighbours", "two edges", "three edges"),
    *("share of near", "share of rare", "share through near", "share through rare"),
    *("share through nearest", *factors.FEATURES),
)
# These need no edge of the target. A profile is the sum of a node's neighbours' attributes.
BY_ATTRIBUTES = "attributes", "profile", "sketch", "profile's sketch", "expected sketch"
BY_BOTH = "sketch to profile", "profile to profile"


class Pairs(NamedTuple):
    owners: np.ndarray
    nodes: np.ndarray
    # A row for each feature.
    features: np.ndarray
    # Whether it was asked for, and is neither a candidate nor an edge.
    apart: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """A graph, ready to weigh links to the nodes of one kind: the targets."""

    edges: Lists
    # Each node's row among the targets, or -1.
    slots: np.ndarray
    # The targets by falling degree.
    popular: np.ndarray
    # (degree + 1)^-½
    roots: np.ndarray
    steps: np.ndarray
    factors: Factors
    described: Described
    # For each target, the unit sum of its neighbours' sketches.
    profiles: np.ndarray
    # From a sketch to the factors that targets with such attributes have.
    expected: np.ndarray
    attribute_count: np.ndarray

    @property
    def has_attributes(self) -> bool:
        return self.described.sketches.shape[1] > 0

    @property
    def names(self) -> tuple[str, ...]:
        return BY_EDGES + (BY_BOTH + BY_ATTRIBUTES) * self.has_attributes

    def known(self, nodes: np.ndarray) -> Queries:
        """Node -1 is one of which nothing is known."""
        return Queries(nodes.astype(np.int64), self.edges.take(nodes), self.described.take(nodes))

    def profile_of(self, neighbours: Lists) -> np.ndarray:
        return unit(neighbours.matrix(len(self.slots)) @ self.described.sketches)

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def scratch(self) -> threading.local:
        """Each thread's own, kept so that a call costs nothing for each node of the graph."""
        if not hasattr(local := self._local, "paths"):
            local.profile = np.zeros(int(self.attribute_count), np.float32)
            sums = np.zeros((2, len(self.slots), SUMS), np.float32)
            local.paths = sums, np.empty((2, 2 * int(self.steps)), np.int32), self.slots >= 0
        return local


class Viewpoints:
    """A block of queries, with all that their pairs have in common worked out."""

    def __init__(self, evidence: Evidence, queries: Queries) -> None:
        self.evidence, self.queries = evidence, queries
        (indptr, nodes), owners = queries.edges, queries.edges.owners
        self.degrees = (np.diff(indptr) + 1).astype(np.float32)
        order = np.lexsort((-evidence.roots[nodes], owners))
        order = order[np.arange(len(order)) - indptr[owners] < MOST_NEIGHBOURS]
        self.neighbours = Lists.of(owners[order], nodes[order], len(queries))
        nodes = self.neighbours.nodes
        slots = evidence.slots[nodes]
        weights = evidence.roots[nodes] * (slots >= 0)
        to_targets = Lists(self.neighbours.indptr, slots.clip(0))
        self.vectors = evidence.factors.fold_in(to_targets.matrix(len(evidence.popular), weights))
        own, profiles = queries.described.sketches, evidence.profile_of(self.neighbours)
        expected = np.einsum("qr,sr->qs", unit(self.vectors[:, 0]), evidence.expected)
        self.sketches = np.stack([own, profiles, expected], 1)

    def candidates(self, suggested: np.ndarray, wanted: tuple[int, ...]) -> Pairs:
        return self.pairs(Lists.of(np.empty(0), np.empty(0), len(self.queries)), suggested, wanted)

    def pairs(self, asked: Lists, suggested: np.ndarray, wanted: tuple[int, ...]) -> Pairs:
        """The asked pairs in their order, and then the candidates, as `follow_paths` picks them."""
        evidence, origins = self.evidence, self.queries.origins
        edges, known = self.queries.edges, origins >= 0
        barred = (
            edges.indptr + np.concatenate([[0], np.cumsum(known)]),
            np.insert(edges.nodes, edges.indptr[:-1][known], origins[known]),
        )
        graph = *evidence.edges, evidence.roots, evidence.popular
        lists = tuple(self.neighbours), barred, tuple(asked)
        owners, nodes, sums, apart, totals = follow_paths(
            graph, int(evidence.steps), origins, *lists, suggested, wanted, evidence.scratch().paths
        )
        features, slots = (
            np.empty((len(evidence.names), len(nodes)), np.float32),
            evidence.slots[nodes],
        )
        features[0], features[1] = -2 * np.log(evidence.roots[nodes]), np.log(self.degrees)[owners]
        features[2:5] = sums[:, TWO, 0], 30 * sums[:, TWO, 2], 30 * sums[:, THREE, 0]
        shares = 1000 / (totals + np.float32(1e-20))
        for row, (hop, column) in enumerate(((TWO, 1), (TWO, 2), *((THREE, c) for c in range(3)))):
            features[5 + row] = sums[:, hop, column] * shares[:, hop, column][owners]
        np.log1p(features[2:10], out=features[2:10])
        features[10:13] = evidence.factors.features(self.vectors, owners, slots)
        if evidence.has_attributes:
            features[13:15] = dots(self.sketches[:, :2].copy(), evidence.profiles, owners, slots)
            features[15:] = self.by_attributes(evidence.described, owners, nodes)
        return Pairs(owners, nodes, features, apart)

    def by_attributes(self, targets: Described, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        count, profile = len(self.queries), self.evidence.scratch().profile
        selves = np.arange(count + 1), np.arange(count, dtype=np.int32)
        cosines = (
            profile_cosines(tuple(members), described.rows, targets.rows, owners, rows, profile)
            for members, described in (
                (selves, self.queries.described),
                (self.neighbours, self.evidence.described),
            )
        )
        return np.vstack([*cosines, dots(self.sketches, targets.sketches, owners, rows)])

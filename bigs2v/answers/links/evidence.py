"""What speaks for a link: the features of pairs, from paths, factors, attributes and degrees."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigs2v.answers.links import factors
from bigs2v.answers.links.factors import Factors
from bigs2v.answers.links.paths import MOST_NEIGHBOURS, OF_THREE, OF_TWO, follow_paths
from bigs2v.answers.links.products import dots, profile_cosines, unit, weighted_sums
from bigs2v.answers.links.queries import Described, Lists, Queries, Views
from bigs2v.answers.links.routes import WANTED, Routes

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
    """A graph, ready to weigh the links that one question asks for."""

    routes: Routes
    views: Views
    # Each node's row among the targets, or -1.
    slots: np.ndarray
    # The targets by falling degree.
    popular: np.ndarray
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

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of routes of the same length, one has the bare names: that along the wanted edges."""
        steps, back = self.routes.steps.tolist(), self.routes.back
        usual = [WANTED, WANTED if [WANTED, WANTED, -1] in steps else back, -1]
        by_paths = (
            name if route in (usual, [WANTED, back, WANTED]) else f"{name} by {route}"
            for route in steps
            for name in (OF_TWO if route[2] < 0 else OF_THREE)
        )
        others = range(1, len(self.views))
        return (
            *("target's degree", "source's degree"),
            *(f"{end}'s other degree {at}" for at in others for end in ("target", "source")),
            *by_paths,
            *factors.FEATURES,
            *(BY_BOTH + BY_ATTRIBUTES) * self.has_attributes,
        )

    @property
    def wanted(self) -> Lists:
        return self.views[WANTED]

    @cached_property
    def roots(self) -> np.ndarray:
        """(degree + 1)^-½, in each view."""
        return roots_of(self.views)

    @cached_property
    def discounts(self) -> np.ndarray:
        return np.sqrt(self.roots[self.routes.back]) * (self.slots >= 0)  # type: ignore[no-any-return]

    def known(self, nodes: np.ndarray) -> Queries:
        """Node -1 is one of which nothing is known."""
        views = [view.take(nodes) for view in self.views]
        return Queries(nodes.astype(np.int64), views, self.described.take(nodes))

    def profile_of(self, neighbours: Lists) -> np.ndarray:
        ones = np.ones(len(neighbours.nodes), np.float32)
        return unit(weighted_sums(tuple(neighbours), ones, self.described.sketches))

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def scratch(self) -> threading.local:
        """Each thread's own, kept so that a call costs nothing for each node of the graph."""
        if not hasattr(local := self._local, "places"):
            local.profile = np.zeros(int(self.attribute_count), np.float32)
            local.places = np.zeros(len(self.slots), np.int32)
        return local


def roots_of(views: Views) -> np.ndarray:
    return np.stack([1 / np.sqrt(view.lengths + 1, dtype=np.float32) for view in views])


class Viewpoints:
    """A block of queries, with all that their pairs have in common worked out."""

    def __init__(self, evidence: Evidence, queries: Queries) -> None:
        self.evidence, self.queries, self.neighbours = evidence, queries, queries.edges
        lengths = np.stack([view.lengths for view in queries.views])
        self.log_degrees = np.log1p(lengths, dtype=np.float32)
        self.has_edges = lengths.any(0)
        roots = evidence.roots[evidence.routes.back]
        if (lengths[WANTED] > MOST_NEIGHBOURS).any():
            # Only hubs' lists move, so that a node's sums do not depend on those beside it.
            is_hub = (lengths[WANTED] > MOST_NEIGHBOURS).repeat(lengths[WANTED])
            rarity = roots[queries.edges.nodes] * is_hub
            self.neighbours = queries.edges.first_by(-rarity, MOST_NEIGHBOURS)
        indptr, nodes = self.neighbours
        slots = evidence.slots[nodes]
        self.vectors = evidence.factors.fold_in(
            Lists(indptr, slots.clip(0)), roots[nodes] * (slots >= 0)
        )
        own, profiles = queries.described.sketches, evidence.profile_of(self.neighbours)
        expected = np.einsum("qr,sr->qs", unit(self.vectors[:, 0]), evidence.expected)
        self.sketches = np.stack([own, profiles, expected], 1)

    def candidates(self, suggested: np.ndarray, wanted: tuple[int, ...]) -> Pairs:
        return self.pairs(Lists.of(np.empty(0), np.empty(0), len(self.queries)), suggested, wanted)

    def asked(self, asked: Lists) -> Pairs:
        return self.pairs(asked, np.empty((len(self.queries), 0), np.int32), (0, 0, 0))

    def pairs(self, asked: Lists, suggested: np.ndarray, wanted: tuple[int, ...]) -> Pairs:
        """The asked pairs in their order, and then the candidates, as `follow_paths` picks them."""
        evidence, routes = self.evidence, self.evidence.routes
        # Routes of the same length share their candidates.
        lengths = np.bincount(routes.steps[:, 2] >= 0)
        each = (int(np.ceil(some / n**0.7)) for some, n in zip(wanted, lengths, strict=False))
        owners, nodes, by_paths, apart = follow_paths(
            evidence.views.rows,
            evidence.roots,
            (evidence.discounts, evidence.popular),
            routes.steps,
            int(evidence.steps),
            self.queries.origins,
            Views.of(self.queries.views).rows,
            tuple(asked),
            suggested,
            (*each, wanted[2]),
            evidence.scratch().places,
        )
        features = np.empty((len(evidence.names), len(nodes)), np.float32)
        views, slots = len(routes.masks), evidence.slots[nodes]
        degrees, paths, low_rank, rest = np.split(
            features, np.cumsum([2 * views, 4 * len(by_paths), len(factors.FEATURES)])
        )
        for at in range(views):
            degrees[2 * at] = -2 * np.log(evidence.roots[(routes.back + at) % views, nodes])
            degrees[2 * at + 1] = self.log_degrees[at, owners]
        np.log1p(by_paths, out=paths.reshape(by_paths.shape))
        low_rank[:] = evidence.factors.features(self.vectors, owners, slots)
        if evidence.has_attributes:
            rest[:2] = dots(self.sketches[:, :2].copy(), evidence.profiles, owners, slots)
            rest[2:] = self.by_attributes(evidence.described, owners, nodes)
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

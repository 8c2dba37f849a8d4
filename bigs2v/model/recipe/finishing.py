"""The encoder's last part: from codes to the exported vectors.

    own        = the code from the node's attributes alone, centred and of unit length
    linked     = what its edges add to that code, likewise
    x          = unit(linked + own), each by its strength
    near       = unit(Σ_{k = 1…hops} Mᵏ x), or x itself
    far        = unit(the neighbours' mean of x, diffused for `reach` passes)
    neighbours = the neighbours' mean of own
    plain      = a few directions of own, of the neighbours' mean of that, and of theirs, whitened
    vector     = unit([principal components of those four by weight, plain, popularity])

The same function finishes a whole graph, where it measures what it needs and leaves that in
`state`, and new nodes, where it finds it there.
"""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.projection import gram, principal_projection, project, unit_
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.sharded import ShardedGraph, column_sums
from bigs2v.support.ranges import length

State = dict[str, Tensor]


class Surroundings(Protocol):
    """The graph around the nodes that are finished. Each name is a table that a run keeps."""

    world: World
    degrees: Tensor

    def hop(self, name: str, vectors: Tensor) -> Tensor:
        """M times the vectors."""

    def around(self, name: str, vectors: Tensor, reach: int = 0) -> Tensor:
        """The neighbours' mean of the vectors, or of their diffusion. Without any, a node's own."""


class Anchors(NamedTuple):
    """Some of this rank's nodes' vectors from an earlier model, whose space is to be kept."""

    rows: Tensor
    vectors: Tensor


class WholeGraph:
    """A rank's share of the trained nodes. `keep` gets the tables that new nodes will need."""

    def __init__(self, graph: ShardedGraph, keep: Callable[[str, Tensor], object]) -> None:
        self.graph, self.world, self.degrees = graph, graph.world, graph.degrees
        self.keep = keep

    def hop(self, name: str, vectors: Tensor) -> Tensor:
        return self.graph.times(self._keep(name, vectors))

    def around(self, name: str, vectors: Tensor, reach: int = 0) -> Tensor:
        graph, table = self.graph, vectors
        if reach:
            table = graph.settled(next(islice(graph.diffusing(vectors), reach - 1, None)))
        table = self._keep(name, table * graph.roots)
        return neighbours_mean(graph.times(table), table, self.degrees, vectors)

    def _keep(self, name: str, share: Tensor) -> Tensor:
        share = share.to(self.graph.precision, copy=True)
        self.keep(name, share)
        return share


def neighbours_mean(product: Tensor, own: Tensor, degrees: Tensor, otherwise: Tensor) -> Tensor:
    """From rows of M √d X and of √d X, the same rows of X's mean over the neighbours alone."""
    degrees = degrees[:, None]
    product.addcmul_(own, 1 / degrees, value=-1).mul_(degrees.sqrt() / (degrees - 1))
    alone = degrees[:, 0] < 1.001  # below this, the difference is mostly rounding
    product[alone] = otherwise[alone]
    return product


def finish(
    codes: Sequence[Tensor],
    graph: Surroundings,
    recipe: Recipe,
    state: State,
    anchors: Anchors | None = None,
) -> Tensor:
    """`codes` are overwritten. A node of which nothing is known gets zeros, bar its popularity."""
    world, degrees, constants = graph.world, graph.degrees, recipe.constants

    def fitted(name: str, measure: Callable[[], Tensor]) -> Tensor:
        if name not in state:
            state[name] = measure()
        return state[name]

    def mean(values: Tensor, present: Tensor) -> Tensor:
        return column_sums(values, world) / column_sums(present, world).clamp_min(1)

    def centred_(name: str, part: Tensor) -> Tensor:
        present = torch.linalg.vector_norm(part, dim=1, keepdim=True) != 0
        return part.sub_(fitted(f"{name}_centre", lambda: mean(part, present))).mul_(present)

    def components(name: str, parts: list[Tensor], place: slice, power: float) -> Tensor:
        """For those dimensions of the vectors, which are turned towards any anchors' own."""

        def measure() -> Tensor:
            overlap, whitening = None, (power, constants.whitening_floor)
            if anchors:
                own = torch.cat([part[anchors.rows] for part in parts], 1)
                overlap = world.sum(own.T.double() @ anchors.vectors[:, place].double())
            covariance, width = world.sum(gram(*parts)), parts[0].shape[1]
            return principal_projection(covariance, width, length(place), *whitening, overlap)

        return project(parts, fitted(name, measure))

    def plain(own: Tensor, count: int, place: slice) -> Tensor:
        axes = fitted(
            "plain_axes", lambda: principal_projection(world.sum(gram(own)), own.shape[1], count)
        )
        parts = [project([own], axes)]
        for name in ("plain.0", "plain.1"):
            parts.append(graph.around(name, parts[-1]))
        white = components("plain_projection", [torch.cat(parts, 1)], place, power=1)
        squares = white.square().sum(1, keepdim=True)
        size = fitted("plain_size", lambda: mean(squares, squares > 0).sqrt().clamp_min(1e-30))
        return white.mul_(constants.plain_weight / size)

    codes = [*map(centred_, ("linked", "own"), codes)]
    count = (recipe.plain_attributes or 0) * (len(codes) > 1)
    width = codes[0].shape[1] - 3 * count - bool(recipe.popularity)
    extras = [plain(codes[1], count, slice(width, width + 3 * count))] if count else []

    column = degrees[:, None]
    mean_degree = float(fitted("mean_degree", lambda: mean(column, column > 0)[0]))
    if recipe.popularity:
        extras.append(popularity(column, mean_degree, recipe))
    power = recipe.whitening * math.log(mean_degree / constants.neutral_degree)
    parts = _parts([unit_(code) for code in codes], graph, recipe)
    vectors = components("projection", parts, slice(0, width), min(power, constants.most_whitening))
    del parts
    return unit_(torch.cat([unit_(vectors), *extras], 1)) if extras else unit_(vectors)


def popularity(degrees: Tensor, mean_degree: float, recipe: Recipe) -> Tensor:
    share = degrees / (degrees + recipe.constants.popular_degree * mean_degree)
    return share.mul_(recipe.popularity or 0)


def _parts(codes: list[Tensor], graph: Surroundings, recipe: Recipe) -> list[Tensor]:
    """Those that have a weight, times it."""
    vectors, *own = codes
    structure, attributes = recipe.strength(STRUCTURE), recipe.strength(ATTRIBUTES)
    if own:
        unit_(vectors.mul_(structure).add_(own[0], alpha=attributes))
    parts = []
    if recipe.far_weight:
        far = unit_(graph.around("far", vectors, recipe.reach or 0))
        parts.append(far.mul_(structure * recipe.far_weight))
    if recipe.near_weight:
        near = torch.zeros_like(vectors) if recipe.hops else vectors
        for done in range(recipe.hops):
            vectors = graph.hop(f"hop.{done}", vectors)
            near += vectors
        parts.append(unit_(near).mul_(structure * recipe.near_weight))
    if own and recipe.neighbour_weight:
        neighbours = graph.around("own", own[0])
        parts.append(neighbours.mul_(structure * attributes * recipe.neighbour_weight))
    return parts + [part.mul_(attributes * recipe.own_weight) for part in own]

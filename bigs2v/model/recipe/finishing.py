"""The encoder's last part: from codes to the exported vectors.

    own        = the code from the node's attributes alone, centred and of unit length
    linked     = what its edges add to that code, likewise
    x          = unit(linked + own), each by its strength
    near       = unit(Σ_{k = 1…hops} Mᵏ x), or x itself
    far        = unit(the neighbours' mean of x, diffused for `reach` passes)
    neighbours = the neighbours' mean of own
    role       = the terms in which the node has edges, where the graph has relations
    plain      = a few directions of own, of the neighbours' mean of that, and of theirs, whitened
    vector     = unit([principal components of those five by weight, plain, popularity])

The same function finishes a whole graph, where it measures what it needs and leaves that in
`state`, and new nodes, where it finds it there.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE
from bigs2v.model.projection import (
    gram,
    present,
    principal_projection,
    product,
    project,
    row_blocks,
    rowwise,
    side_by_side,
    unit_,
)
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.sharded import ShardedGraph, column_sums
from bigs2v.model.terms import roles
from bigs2v.support.ranges import length

State = dict[str, Tensor]


class Surroundings(Protocol):
    """The graph around the nodes that are finished. Each name is a table that a run keeps."""

    world: World
    degrees: Tensor
    sample: slice
    """The rows to measure by."""

    def roles(self, width: int) -> Tensor | None: ...

    def hop(self, name: str, vectors: Tensor) -> Tensor:
        """M times the vectors."""

    def around(self, name: str, vectors: Tensor, reach: int = 0) -> Tensor:
        """The neighbours' mean of the vectors, or of their diffusion. Without any, a node's own."""


class Part(NamedTuple):
    vectors: Tensor
    weight: float = 1.0


class Anchors(NamedTuple):
    """Some of this rank's nodes' vectors from an earlier model, whose space is to be kept."""

    rows: Tensor
    vectors: Tensor


class WholeGraph:
    """A rank's share of the trained nodes. `keep` gets the tables that new nodes will need."""

    def __init__(self, graph: ShardedGraph, keep: Callable[[str, Tensor], object]) -> None:
        self.graph, self.world, self.degrees = graph, graph.world, graph.degrees
        self.sample, self.keep = graph.sample, keep

    def roles(self, width: int) -> Tensor | None:
        if not (weighed := self.graph.inputs.weighed):
            return None
        found, first = self.graph.empty(width), self.graph.rows.start
        for rows in row_blocks(found):
            edges = weighed.store.term_rows(first + rows.start, first + rows.stop)
            found[rows] = roles(edges, weighed.strengths, width)
        return found

    def hop(self, name: str, vectors: Tensor) -> Tensor:
        self.keep(name, vectors)
        return self.graph.times(vectors)

    def around(self, name: str, vectors: Tensor, reach: int = 0) -> Tensor:
        graph = self.graph
        if reach:
            table = graph.diffused(vectors, reach)
            graph.settled(table, torch.mul, out=table)
        else:
            table = rowwise(torch.mul, vectors, graph.roots, dtype=graph.precision)
        self.keep(name, table)
        return graph.times(
            table,
            lambda block, at: neighbours_mean(block, table[at], self.degrees[at[0]], vectors[at]),
        )


def neighbours_mean(product: Tensor, own: Tensor, degrees: Tensor, otherwise: Tensor) -> Tensor:
    """From rows of M √d X and of √d X, the same rows of X's mean over the neighbours alone."""
    degrees = degrees[:, None]
    product.addcmul_(own, 1 / degrees, value=-1).mul_(degrees.sqrt() / (degrees - 1))
    alone = degrees[:, 0] < 1.001  # below this, the difference is mostly rounding
    product[alone] = otherwise[alone].float()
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

    def mean(values: Tensor) -> Tensor:
        """Over the rows that are not zero."""
        count = column_sums(rowwise(present, values, dtype=torch.float32), world)
        return column_sums(values, world) / count.clamp_min(1)

    def centred_(name: str, part: Tensor, then: Callable[[Tensor], Tensor]) -> Tensor:
        centre = fitted(f"{name}_centre", lambda: mean(part))
        return rowwise(lambda x: then((x - centre).mul_(present(x))), part, out=part)

    def components(name: str, parts: list[Part], place: slice, power: float) -> Tensor:
        """From the parts to those dimensions, which are turned towards any anchors' own."""
        width = parts[0].vectors.shape[1]
        weights = degrees.new_tensor([part.weight for part in parts]).repeat_interleave(width)

        def measure() -> Tensor:
            overlap, whitening = None, (power, constants.whitening_floor)
            if anchors:
                own = torch.cat([part.vectors[anchors.rows] for part in parts], 1) * weights
                overlap = world.sum(own.T.double() @ anchors.vectors[:, place].double())
            covariance = world.sum(gram(*(part.vectors[graph.sample] for part in parts)))
            covariance *= weights.outer(weights)
            return principal_projection(covariance, width, length(place), *whitening, overlap)

        return weights[:, None] * fitted(name, measure)

    def plain(own: Tensor, count: int, place: slice) -> Tensor:
        axes = fitted(
            "plain_axes", lambda: principal_projection(world.sum(gram(own)), own.shape[1], count)
        )
        parts = [project([own], axes)]
        for name in ("plain.0", "plain.1"):
            parts.append(graph.around(name, parts[-1]))
        joined = torch.cat(parts, 1).float()
        white = project([joined], components("plain_projection", [Part(joined)], place, power=1))
        squares = white.square().sum(1, keepdim=True)
        size = fitted("plain_size", lambda: mean(squares).sqrt().clamp_min(1e-30))
        return white.mul_(constants.plain_weight / size)

    count = (recipe.plain_attributes or 0) * (len(codes) > 1)
    dimensions = codes[0].shape[1]
    width, extras = dimensions - 3 * count - bool(recipe.popularity), []
    centred_("linked", codes[0], unit_)
    if count:
        own = centred_("own", codes[1], lambda x: x)
        extras.append(plain(own, count, slice(width, width + 3 * count)))
        rowwise(unit_, own, out=own)
    elif len(codes) > 1:
        centred_("own", codes[1], unit_)

    mean_degree = float(fitted("mean_degree", lambda: mean(degrees[:, None])[0]))
    if recipe.popularity:
        extras.append(popularity(degrees[:, None], mean_degree, recipe))
    parts = _parts(codes, graph, recipe)
    if recipe.role_weight and (found := graph.roles(dimensions)) is not None:
        weight = recipe.strength(STRUCTURE) * recipe.role_weight
        parts.append(Part(centred_("role", found, lambda x: x), weight))
    power = recipe.whitening * math.log(mean_degree / constants.neutral_degree)
    matrix = components("projection", parts, slice(0, width), min(power, constants.most_whitening))

    def vectors(*blocks: Tensor) -> Tensor:
        main = unit_(product(side_by_side(blocks[: len(parts)]), matrix))
        return unit_(side_by_side([main, *blocks[len(parts) :]]))

    return rowwise(vectors, *(part.vectors for part in parts), *extras, dtype=torch.float32)


def popularity(degrees: Tensor, mean_degree: float, recipe: Recipe) -> Tensor:
    share = degrees / (degrees + recipe.constants.popular_degree * mean_degree)
    return share.mul_(recipe.popularity or 0)


def _parts(codes: Sequence[Tensor], graph: Surroundings, recipe: Recipe) -> list[Part]:
    """Those that have a weight."""
    vectors, *own = codes
    structure, attributes = recipe.strength(STRUCTURE), recipe.strength(ATTRIBUTES)
    if own:
        rowwise(
            lambda x, z: unit_(x.mul_(structure).add_(z, alpha=attributes)), *codes, out=vectors
        )
    parts = []
    if recipe.far_weight:
        far = graph.around("far", vectors, recipe.reach or 0)
        parts.append(Part(rowwise(unit_, far, out=far), structure * recipe.far_weight))
    if recipe.near_weight:
        near = torch.zeros_like(vectors) if recipe.hops else vectors
        for done in range(recipe.hops):
            vectors = graph.hop(f"hop.{done}", vectors)
            near += vectors
        near = rowwise(unit_, near, out=near) if recipe.hops else near
        parts.append(Part(near, structure * recipe.near_weight))
    if own and recipe.neighbour_weight:
        weight = structure * attributes * recipe.neighbour_weight
        parts.append(Part(graph.around("own", own[0]), weight))
    return parts + [Part(each, attributes * recipe.own_weight) for each in own]

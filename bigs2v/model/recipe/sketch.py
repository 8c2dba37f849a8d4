"""Cheap low-rank pictures of a graph's edges and of its attributes, to choose by and start from.

Both are subspace iterations with no spare directions: nothing is cut off where eigenvalues tie,
so rounding cannot change the result by more than rounding.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from bigs2v.model.projection import NEGLIGIBLE, gram, matrix_power, project, unit_
from bigs2v.model.randomness import fill_uniform
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.support.seeds import generator

# So many of the first rows, and at most a tenth, are kept from all rounds but the last.
CHECKED_ROWS = 1024


@dataclass(frozen=True)
class AttributeSketch:
    directions: Tensor
    """Attributes by width. Where the rows span fewer, the columns are dependent."""
    mean: Tensor
    covariance: Tensor
    """Of the rows that have attributes, in those directions."""
    vectors: Tensor
    """This rank's rows, centred and of unit length. Zero without attributes."""
    coverage: float
    """The share of the nodes whose vector is not zero."""
    unseen_rows: int
    unseen_axes: Tensor
    """Directions that were fitted without that many of the first rows, each times its spread."""

    @classmethod
    def of(cls, graph: ShardedGraph, width: int, seed: int) -> "AttributeSketch":
        matrix, world = graph.attributes, graph.world
        filled = matrix.filled()[:, None].float()
        unseen = min(CHECKED_ROWS, graph.nodes // 10)
        seen = filled.clone()
        seen[: max(0, unseen - graph.rows.start)] = 0

        def centred(directions: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
            vectors = matrix.times(directions).mul_(among)
            mean = graph.sum(vectors) / graph.sum(among).clamp_min(1)
            return vectors.sub_(mean).mul_(among), mean

        def pulled_by(vectors: Tensor) -> Tensor:
            pulled = world.sum(matrix.transposed_times(vectors))
            return _orthonormal(pulled, gram(pulled))

        drawn = generator(seed, "attribute sketch").standard_normal((matrix.width, width), "f4")
        first = torch.from_numpy(drawn).to(world.device)
        directions = first = _orthonormal(first, gram(first))
        rounds = graph.inputs.constants.attributes_iterations * (matrix.width > width)
        for _ in range(rounds - 1):
            directions = pulled_by(centred(directions, seen)[0])
        if graph.nodes < 10 * width:  # the seen rows may lack directions that the others have
            directions = directions + first
        vectors, mean = centred(directions, filled)
        axes = directions @ matrix_power(graph.gram(vectors * seen), 0.5)
        if rounds:
            vectors, mean = centred(directions := pulled_by(vectors), filled)
        count = float(graph.sum(filled))
        covariance = graph.gram(vectors).float() / max(count, 1)
        if covariance.trace() <= NEGLIGIBLE * mean.square().sum():
            # The attributes are constant, and what is left is rounding.
            directions, vectors, count = 0 * directions, 0 * vectors, 0
        return cls(directions, mean, covariance, unit_(vectors), count / graph.nodes, unseen, axes)

    @property
    def directions_spanned(self) -> int:
        variances = torch.linalg.eigvalsh(self.covariance.cpu())
        return int((variances > 10 * NEGLIGIBLE * variances[-1]).sum())


@dataclass(frozen=True)
class Sketch:
    graph: ShardedGraph
    structure: Tensor
    attributes: AttributeSketch | None

    @classmethod
    def of(cls, graph: ShardedGraph, width: int, seed: int) -> "Sketch":
        attributes = (
            AttributeSketch.of(graph, width, seed) if graph.inputs.store.attributes else None
        )
        return cls(graph, structure_sketch(graph, width, seed), attributes)


def structure_sketch(graph: ShardedGraph, width: int, seed: int) -> Tensor:
    """Rows of the leading eigenvectors of A + I, of unit length.

    It is normalised by the degrees plus their mean, which keeps the leading directions off small
    components and dangling trees.
    """
    damping = (graph.degrees / (graph.degrees + graph.mean_degree)).sqrt()[:, None]

    def times(vectors: Tensor) -> Tensor:
        return graph.times(vectors.mul_(damping)).mul_(damping)

    vectors = torch.empty(len(damping), width, device=damping.device)
    fill_uniform(vectors, graph.rows.start, 1.0, seed, "structure sketch")
    for _ in range(graph.inputs.constants.structure_iterations):
        vectors = times(times(vectors))
        vectors = _orthonormal(vectors, graph.gram(vectors))
    return unit_(times(vectors))


def _orthonormal(basis: Tensor, products: Tensor) -> Tensor:
    """The orthonormal basis that is nearest to this one, given its columns' `products`."""
    return project([basis], matrix_power(products, -0.5))

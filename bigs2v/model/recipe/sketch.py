"""Cheap low-rank pictures of a graph's edges and of its attributes, to choose by and start from.

Both are subspace iterations with no spare directions: nothing is cut off where eigenvalues tie,
so rounding cannot change the result by more than rounding.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from bigs2v.model.batch import ATTRIBUTES
from bigs2v.model.inputs import StreamedMatrix
from bigs2v.model.projection import (
    NEGLIGIBLE,
    gram,
    matrix_power,
    present,
    product,
    project,
    rowwise,
    unit_,
)
from bigs2v.model.randomness import fill_uniform
from bigs2v.model.recipe.sharded import Place, ShardedGraph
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
        """Most rounds see only the first rows: as many as it takes to have enough attributes."""
        inputs, world, constants = graph.inputs, graph.world, graph.inputs.constants
        whole = StreamedMatrix(inputs, ATTRIBUTES, world.device, graph.rows, keeps=False)
        first_rows = inputs.read_term(ATTRIBUTES, slice(0, min(graph.nodes, CHECKED_ROWS)))
        described = (abs(first_rows).sum(1) > 0).mean() + 1 / CHECKED_ROWS
        sampled = min(graph.nodes, int(constants.measured_rows / described) or graph.nodes)
        sample = StreamedMatrix(inputs, ATTRIBUTES, world.device, world.share(sampled))
        whole = sample if sampled == graph.nodes else whole
        unseen = min(CHECKED_ROWS, graph.nodes // 10)

        def centred(
            matrix: StreamedMatrix, directions: Tensor, skipped: int = 0
        ) -> tuple[Tensor, Tensor, float]:
            vectors = directions.new_empty(matrix.height, width, dtype=graph.precision)
            filled, total = directions.new_empty(matrix.height, 1), directions.new_zeros(width)
            for rows, block in matrix.products(directions):
                block[: max(0, skipped - matrix.first - rows.start)] = 0
                vectors[rows], filled[rows] = block, present(block)
                total += block.sum(0)
            count = float(graph.sum(filled))
            mean = world.sum(total) / max(count, 1)
            rowwise(lambda x, there: x.sub_(mean).mul_(there), vectors, filled, out=vectors)
            return vectors, mean, count

        def pulled(matrix: StreamedMatrix, directions: Tensor, skipped: int = 0) -> Tensor:
            found = world.sum(matrix.transposed_times(centred(matrix, directions, skipped)[0]))
            return _orthonormal(found)

        drawn = generator(seed, "attribute sketch").standard_normal((whole.width, width), "f4")
        directions = first = _orthonormal(torch.from_numpy(drawn).to(world.device))
        rounds = constants.attributes_iterations * (whole.width > width)
        for _ in range(rounds - 1):
            directions = pulled(sample, directions, unseen)
        if graph.nodes < 10 * width:  # the seen rows may lack directions that the others have
            directions = directions + first
        spread = world.sum(gram(centred(sample, directions, unseen)[0]))
        axes = directions @ matrix_power(spread, 0.5)
        if rounds:  # a rare word may be in none of the sampled rows
            directions = pulled(sample if whole.dense else whole, directions)
        vectors, mean, count = centred(whole, directions)
        covariance = world.sum(gram(vectors)).float() / max(count, 1)
        if covariance.trace() <= NEGLIGIBLE * mean.square().sum():
            # The attributes are constant, and what is left is rounding.
            directions, vectors, count = 0 * directions, vectors.zero_(), 0
        vectors = rowwise(unit_, vectors, out=vectors)
        return cls(directions, mean, covariance, vectors, count / graph.nodes, unseen, axes)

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
    damping = (graph.degrees / (graph.degrees + graph.mean_degree))[:, None]
    roots = damping.sqrt()

    def damped(block: Tensor, at: Place) -> Tensor:
        return block.mul_(damping[at[0]])

    # The vectors are held times `roots`, as the next product needs them.
    vectors, spare = graph.empty(width), graph.empty(width)
    fill_uniform(vectors, graph.rows.start, 1.0, seed, "structure sketch")
    rowwise(torch.mul, vectors, roots, out=vectors)
    for _ in range(graph.inputs.constants.structure_iterations):
        graph.times(graph.times(vectors, damped, spare), damped, vectors)
        products = graph.world.sum(gram(vectors[graph.sample] / roots[graph.sample]))
        rowwise(partial(product, right=matrix_power(products, -0.5)), vectors, out=vectors)
    return rowwise(unit_, graph.times(vectors, out=spare), out=spare)


def _orthonormal(basis: Tensor) -> Tensor:
    """The orthonormal basis that is nearest to this one."""
    return project([basis], matrix_power(gram(basis), -0.5))

"""The encoder's last part: from codes to the exported vectors.

    own      = the code from the node's attributes alone, centred and of unit length
    linked   = what its edges add to that code, likewise
    averaged = Σ_{k = 1…hops} Mᵏ unit(own + linked)
    vector   = unit([principal components of [unit(averaged), own_weight · own], popularity])

The same function finishes a whole graph, where it measures what it needs and leaves that in
`state`, and new nodes, where it finds it there.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bigs2v.model.kernels import kernels_for
from bigs2v.model.projection import gram, nearest_rotation, principal_axes, unit_
from bigs2v.model.recipe import Recipe

State = dict[str, Tensor]
# Given k and the nodes' vectors after k hops, their vectors after one more.
Hop = Callable[[int, Tensor], Tensor]


class Anchors(NamedTuple):
    """Some nodes' vectors from an earlier model, whose space the new ones are to share."""

    rows: Tensor
    vectors: Tensor


def finish(
    codes: Sequence[Tensor],
    degrees: Tensor,
    hop: Hop,
    recipe: Recipe,
    state: State,
    anchors: Anchors | None = None,
) -> Tensor:
    """`codes` are overwritten. A node of which nothing is known gets zeros, bar its popularity."""

    def fitted(name: str, measure: Callable[[], Tensor]) -> Tensor:
        if name not in state:
            state[name] = measure()
        return state[name]

    def standard_(name: str, part: Tensor) -> Tensor:
        absent = torch.linalg.vector_norm(part, dim=1) == 0
        part -= fitted(f"{name}_centre", lambda: part.sum(0) / (~absent).sum().clamp_min(1))
        part[absent] = 0
        return unit_(part)

    linked, *own = map(standard_, ("linked", "own"), codes)
    vectors = unit_(linked.add_(own[0])) if own else linked
    if recipe.hops:
        averaged = torch.zeros_like(vectors)
        for done in range(recipe.hops):
            vectors = hop(done, vectors)
            averaged += vectors
        vectors = unit_(averaged)
    vectors = torch.cat([vectors, *(part.mul_(recipe.own_weight) for part in own)], 1)

    mean_degree = float(fitted("mean_degree", degrees.mean))
    constants = recipe.constants
    power = recipe.whitening * math.log(mean_degree / constants.neutral_degree)
    whitening = min(power, constants.most_whitening), constants.whitening_floor
    width = linked.shape[1] - (recipe.popularity > 0)
    projection = fitted(
        "projection", lambda: _projection(vectors, len(codes), width, *whitening, anchors)
    )
    vectors = unit_(kernels_for(vectors.device).matmul(vectors, projection))
    if not recipe.popularity:
        return vectors
    popularity = recipe.popularity * degrees / (degrees + constants.popular_degree * mean_degree)
    return unit_(torch.cat([vectors, popularity[:, None]], 1))


def _projection(
    vectors: Tensor, parts: int, width: int, power: float, floor: float, anchors: Anchors | None
) -> Tensor:
    covariance = gram(vectors)
    variances, axes = principal_axes(covariance, width)
    scaled = axes * (variances / variances[0].clamp_min(1e-30) + floor) ** (-power / 2)
    # Rounding can swap or flip axes. Turned towards fixed vectors, only their span matters.
    if anchors is None:
        overlap = covariance.unflatten(1, (parts, -1)).sum(1)  # with the sum of the parts
    else:
        overlap = vectors[anchors.rows].T.double() @ anchors.vectors.double()
    return scaled @ nearest_rotation(scaled.T.double() @ overlap[:, :width])

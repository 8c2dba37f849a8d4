"""How well something predicts the held-out edges, or attributes that no fit saw.

Each held-out edge is compared with pairs of the same nodes in another order, so that degrees,
which would predict much and hide the rest, predict nothing.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.model.batch import ATTRIBUTES
from bigs2v.model.projection import unit_
from bigs2v.model.recipe.sharded import ShardedGraph
from bigs2v.model.recipe.sketch import AttributeSketch
from bigs2v.support.seeds import generator


@dataclass(frozen=True)
class Auc:
    value: float
    positives: int

    @classmethod
    def of(cls, positive: Tensor, negative: Tensor) -> "Auc":
        if not (len(positive) and len(negative)):
            return cls(0.5, 0)
        # Scores that differ by rounding alone must tie.
        positive, negative = positive.round(decimals=4), negative.round(decimals=4).sort().values
        below = sum(torch.searchsorted(negative, positive, right=right) for right in (False, True))
        return cls(float(below.double().mean()) / 2 / len(negative), len(positive))  # type: ignore[union-attr]

    @property
    def error(self) -> float:
        """The standard error where the scores say nothing."""
        return 0.35 / self.positives**0.5 if self.positives else np.inf

    @property
    def tells(self) -> bool:
        """Linked nodes may also be unlike each other."""
        return abs(self.value - 0.5) > max(0.02, 3 * self.error)

    def __str__(self) -> str:
        return f"{100 * self.value:.1f}"


class LinkCheck:
    def __init__(self, graph: ShardedGraph, seed: int, among: np.ndarray | None = None) -> None:
        assert graph.inputs.held_out
        pairs, device = graph.inputs.held_out.pairs, graph.world.device
        pairs = pairs if among is None else pairs[among]
        self.graph, self.count = graph, len(pairs)
        self._rows = torch.from_numpy(pairs.T.flatten()).to(device)
        self._seed = seed

    def ends(self, share: Tensor) -> Tensor:
        """The vectors of the first ends, and then of the second."""
        return self.graph.take(share, self._rows)

    def auc(
        self, vectors: Tensor, others: Tensor | None = None, among: np.ndarray | None = None
    ) -> Auc:
        """Of the product of one end's `vectors` and the other end's `others`, `among` the pairs."""
        first, second = vectors.tensor_split(2)
        if others is not None:
            ends = others.tensor_split(2)
            first, second = torch.cat([first, ends[0]], 1), torch.cat([ends[1], second], 1)
        if among is not None:
            first, second = first[among], second[among]
        rng = generator(self._seed, "matched pairs")
        orders = (torch.from_numpy(rng.permutation(len(first))) for _ in range(3))
        negative = [second.index_select(0, o.to(first.device)).mul_(first).sum(1) for o in orders]
        return Auc.of((first * second).sum(1), torch.cat(negative))


def hidden_attributes(graph: ShardedGraph, sketch: AttributeSketch, seed: int) -> Auc:
    """Whether half of a node's attributes point to its other half, in rows that no fit saw."""
    rows = graph.inputs.read_term(ATTRIBUTES, slice(0, sketch.unseen_rows))
    first = generator(seed, "hidden attributes").random(rows.shape[1]) < 0.5
    directions, halves = sketch.unseen_axes.cpu().numpy(), []
    for columns in (first, ~first):
        halves.append(torch.from_numpy(sp.csr_array(rows[:, columns]) @ directions[columns]))
    both = halves[0].any(1) & halves[1].any(1)
    shown, hidden = (unit_(half[both] - half[both].mean(0)) for half in halves)
    return Auc.of((shown * hidden).sum(1), (shown * hidden.roll(1, 0)).sum(1))

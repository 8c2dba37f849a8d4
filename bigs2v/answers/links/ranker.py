"""From a pair's features to its score: a linear mix, and a few units that correct it.

It is fitted so that a softmax over a query's targets finds its held-out edges:

    loss = Σ_queries weight · [Σ_held (log Z − s) + κ (log Z)²] + λ ‖weights − prior‖²

with Z = Σ exp s. The second term keeps Z near 1, so that scores compare between queries. A query
of two pairs is an edge and its reverse, and goes without it. The last term leaves a graph with few
edges to learn from near the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigs2v.answers.links.products import network
from bigs2v.support.seeds import generator

STEPS, BATCH_QUERIES, LEARNING_RATE = 600, 96, 0.04
NORMALISING, PENALTY = 0.05, 3.0


class Examples(NamedTuple):
    """Pairs in the order of their queries, which are shuffled."""

    owners: np.ndarray
    features: np.ndarray
    # Above 0 for a held-out edge: how much it counts.
    weights: np.ndarray
    # How many targets the pair stands for in Z.
    counts: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*(np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True)))

    def take(self, pairs: np.ndarray) -> "Examples":
        return Examples(*(array[..., pairs] for array in self))


@dataclass(frozen=True)
class Ranker:
    """The weights of `network`. Unit 0 is the linear mix."""

    first: np.ndarray
    second: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return network(features, self.first, self.second)  # type: ignore[no-any-return]


def fit_ranker(examples: Examples, prior: np.ndarray, units: int, least: float = -np.inf) -> Ranker:
    """No weight of the linear mix falls below `least`, which is 0 or minus infinity."""
    owners, features, weights, counts = examples
    rng = generator(0, "ranker")
    first, second = np.zeros((len(prior) + 1, units), np.float32), np.zeros(units, np.float32)
    first[:-1, 0], second[0] = prior, 1
    if not weights.any():
        return Ranker(first, second)
    mean, spread = features.mean(1), features.std(1) + np.float32(1e-2)
    inputs = np.ones((len(first), len(owners)), np.float32)
    np.divide(features - mean[:, None], spread[:, None], out=inputs[:-1])
    starts = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
    queries, offsets = len(starts) - 1, np.log(counts)
    weights = weights * np.float32(queries / weights.sum())
    # One matrix holds all weights: those of the features, the biases, and the second layer.
    anchor = np.vstack([first, second])
    anchor[:-2, 0] *= spread
    anchor[-2, 0] = -np.log(np.exp(anchor[:-1, 0] @ inputs + offsets).sum() / queries)
    values = anchor.copy()
    values[:-2, 1:] = rng.normal(0, 0.5 * len(prior) ** -0.5, (len(prior), units - 1))
    first_moment, second_moment = np.zeros_like(values), np.zeros_like(values)
    size = min(BATCH_QUERIES, queries)
    for step in range(1, STEPS + 1):
        batch = starts[(at := rng.integers(queries - size + 1)) : at + size + 1]
        rows = slice(batch[0], batch[-1])
        gradient = loss_gradient(
            values, inputs[:, rows], offsets[rows], weights[rows], batch - batch[0]
        )
        gradient = gradient / size + 2 * PENALTY / queries * (values - anchor)
        gradient[-1, 0] = 0
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient**2 - second_moment)
        rate = LEARNING_RATE * (1 - step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        values -= rate * first_moment / (np.sqrt(second_moment) + 1e-8)
        values[:-2, 0] = values[:-2, 0].clip(least)
    values[:-2] /= spread[:, None]
    values[-2] -= mean @ values[:-2]
    return Ranker(values[:-1], values[-1])


def loss_gradient(
    values: np.ndarray,
    inputs: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Of the loss without its penalty. Query q has the pairs from starts[q] to starts[q + 1]."""
    lengths, starts = np.diff(starts), starts[:-1]
    units = values[:-1].T @ inputs
    np.maximum(units[1:], 0, out=units[1:])
    scores = values[-1] @ units + offsets
    tops = np.maximum.reduceat(scores, starts)
    powers = np.exp(scores - tops.repeat(lengths))
    sums, held = np.add.reduceat(powers, starts), np.add.reduceat(weights, starts)
    pull = held * (1 + 2 * NORMALISING * (lengths > 2) * (np.log(sums) + tops)) / sums
    of_scores = powers * pull.repeat(lengths) - weights
    of_units = (units > 0) * of_scores
    of_units[0] = of_scores
    return np.vstack([inputs @ of_units.T * values[-1], units @ of_scores])

"""A method's sentences, made a block at a time and the same whenever they are asked for."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bigs2v.support.seeds import generator
from bigs2v.walks.sentences import Adjacency, Sentences, neighbourhoods, walks
from bigs2v.walks.settings import WalkSettings


def adapted(settings: WalkSettings, mean_degree: float) -> WalkSettings:
    """With the keys that were left open set by how much the corpus says of each node."""
    rule = settings.constants
    if settings.k:
        neighbours = min(settings.k, round(mean_degree))
        pairs_per_round = _pairs_in(neighbours + 1, settings.k) * mean_degree / neighbours
        enough = max(rule.fewest_permutations, math.ceil(rule.fewest_pairs / pairs_per_round))
        settings = replace(settings, permutations=settings.permutations or enough)
    else:
        pairs_per_round = _pairs_in(settings.length or 0, settings.reach)
    pairs = pairs_per_round * settings.rounds
    alpha = rule.alpha_at_fewest_pairs * math.sqrt(rule.fewest_pairs / pairs)
    alpha = round(min(max(alpha, rule.lowest_alpha), rule.highest_alpha), 3)
    return replace(settings, alpha=settings.alpha or alpha)


def _pairs_in(words: int, window: int) -> float:
    """On average in a sentence, as each word's reach is drawn from 1 to `window`."""
    gaps = range(1, min(words, window + 1))
    return sum(2 * (words - gap) * (window + 1 - gap) / window for gap in gaps)


class Corpus:
    """Each round starts once from every node that has an edge. A block is part of a round."""

    def __init__(self, graph: Adjacency, settings: WalkSettings) -> None:
        degrees = np.diff(graph.indptr)
        self.nodes, linked = len(degrees), np.flatnonzero(degrees)
        self.graph, self.settings = graph, adapted(settings, len(graph.indices) / len(linked))
        words = len(linked) * settings.length if settings.length else len(graph.indices)
        # A store's rows are shuffled, so every block is a fair sample.
        self.blocks_per_round = min(len(linked), -(-words // settings.constants.block_words))
        self._starts = np.array_split(linked, self.blocks_per_round)
        self.rounds = self.settings.rounds

    def __len__(self) -> int:
        return self.rounds * self.blocks_per_round

    def __iter__(self) -> Iterator[Sentences]:
        return map(self.block, range(len(self)))

    def block(self, number: int) -> Sentences:
        settings, rng = self.settings, generator(self.settings.seed, "sentences", number)
        starts = rng.permutation(self._starts[number % self.blocks_per_round])
        if settings.method == "nbne":
            return neighbourhoods(self.graph, starts, settings.k, rng)
        p, q = float(settings.p or 1), float(settings.q or 1)
        return walks(self.graph, starts, settings.length, p, q, rng)

    def counts(self) -> np.ndarray:
        """How often each row occurs in the first round, which stands for all of them."""
        counts = np.zeros(self.nodes, np.int64)
        for number in range(self.blocks_per_round):
            np.add.at(counts, self.block(number).rows, 1)
        return counts

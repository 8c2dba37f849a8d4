"""A method's sentences, made a block at a time and the same whenever they are asked for."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from bigs2v.support.seeds import generator
from bigs2v.walks.sentences import Adjacency, Sentences, neighbourhoods, walks
from bigs2v.walks.settings import WalkSettings


def adapted(
    settings: WalkSettings, mean_degree: float, lengths: Collection[int] = ()
) -> WalkSettings:
    """With the keys that were left open set by how much the corpus says of each node.

    `lengths` are those of some walks, where they may end early.
    """
    rule = settings.constants
    if settings.k:
        neighbours = min(settings.k, round(mean_degree))
        pairs_per_round = _pairs_in(neighbours + 1, settings.k) * mean_degree / neighbours
        enough = max(rule.fewest_permutations, math.ceil(rule.fewest_pairs / pairs_per_round))
        settings = replace(settings, permutations=settings.permutations or enough)
    else:
        pairs_per_round = fmean(
            _pairs_in(n, settings.reach) for n in lengths or [settings.length or 0]
        )
    pairs = pairs_per_round * settings.rounds
    alpha = rule.alpha_at_fewest_pairs * math.sqrt(rule.fewest_pairs / pairs)
    alpha = round(min(max(alpha, rule.lowest_alpha), rule.highest_alpha), 3)
    return replace(settings, alpha=settings.alpha or alpha)


def _pairs_in(words: int, window: int) -> float:
    """On average in a sentence, as each word's reach is drawn from 1 to `window`."""
    gaps = range(1, min(words, window + 1))
    return sum(2 * (words - gap) * (window + 1 - gap) / window for gap in gaps)


class Corpus:
    """Each round starts once from every node that has an edge. A block is part of a round.

    A node with no way out starts on the `ways_in`, so that no node depends on being reached.
    """

    def __init__(
        self, graph: Adjacency, settings: WalkSettings, ways_in: Adjacency | None = None
    ) -> None:
        degrees = np.diff(graph.indptr)
        if ways_in:
            degrees = np.where(degrees, degrees, np.diff(ways_in.indptr))
        self.nodes, linked = len(degrees), np.flatnonzero(degrees)
        self.graph, self._ways_in, self.settings = graph, ways_in, settings
        words = len(linked) * settings.length if settings.length else int(degrees.sum())
        # A store's rows are shuffled, so every block is a fair sample.
        self.blocks_per_round = min(len(linked), -(-words // settings.constants.block_words))
        self._starts = np.array_split(linked, self.blocks_per_round)
        lengths = np.diff(self.block(0).offsets).tolist() if ways_in and settings.length else []
        self.settings = adapted(settings, int(degrees.sum()) / len(linked), lengths)
        self.rounds = self.settings.rounds

    def __len__(self) -> int:
        return self.rounds * self.blocks_per_round

    def __iter__(self) -> Iterator[Sentences]:
        return map(self.block, range(len(self)))

    def block(self, number: int) -> Sentences:
        settings, rng = self.settings, generator(self.settings.seed, "sentences", number)
        starts = rng.permutation(self._starts[number % self.blocks_per_round])

        def sentences(graph: Adjacency, starts: np.ndarray) -> Sentences:
            if settings.method == "nbne":
                return neighbourhoods(graph, starts, settings.k, rng)
            p, q = float(settings.p or 1), float(settings.q or 1)
            return walks(graph, starts, settings.length, p, q, rng)

        if not self._ways_in:
            return sentences(self.graph, starts)
        is_end = self.graph.indptr[starts] == self.graph.indptr[starts + 1]
        arriving = sentences(self._ways_in, starts[is_end]).backwards()
        return sentences(self.graph, starts[~is_end]).then(arriving)

    def counts(self) -> np.ndarray:
        """How often each row occurs in the first round, which stands for all of them."""
        counts = np.zeros(self.nodes, np.int64)
        for number in range(self.blocks_per_round):
            np.add.at(counts, self.block(number).rows, 1)
        return counts

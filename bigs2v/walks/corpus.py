"""A method's sentences, made a block at a time and the same whenever they are asked for."""

from collections.abc import Iterator

import numpy as np

from bigs2v.support.seeds import generator
from bigs2v.walks.sentences import Adjacency, Sentences, neighbourhoods, walks
from bigs2v.walks.settings import WalkSettings

BLOCK_WORDS = 1 << 15


class Corpus:
    """Each round starts once from every node that has an edge. A block is part of a round."""

    def __init__(self, graph: Adjacency, settings: WalkSettings) -> None:
        self.graph, self.settings = graph, settings
        degrees = np.diff(graph.indptr)
        self.nodes, linked = len(degrees), np.flatnonzero(degrees)
        words = len(linked) * settings.length if settings.length else len(graph.indices)
        # A store's rows are shuffled, so every block is a fair sample.
        self._starts = np.array_split(linked, min(len(linked), -(-words // BLOCK_WORDS)))
        self.blocks_per_round = len(self._starts)
        self.rounds = settings.walks or settings.permutations or 0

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

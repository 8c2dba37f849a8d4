"""Skip-gram with negative sampling: gensim's, and a faster one that shares its negatives."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator

from bigs2v.model.kernels.intrinsics import prefetch
from bigs2v.support.compiling import compiled
from bigs2v.support.progress import progress
from bigs2v.support.seeds import generator
from bigs2v.walks.corpus import Corpus
from bigs2v.walks.sentences import Sentences

BLOCKS_IN_FLIGHT, AHEAD = 256, 2
# An unsigned index spares the check for a negative one.
_at = np.uintp


def with_gensim(corpus: Corpus, counts: np.ndarray, threads: int) -> np.ndarray:
    from gensim.models import Word2Vec

    settings, constants = corpus.settings, corpus.settings.constants
    model = Word2Vec(
        vector_size=settings.dimensions,
        window=settings.reach,
        sg=1,
        negative=settings.negatives,
        ns_exponent=constants.negative_exponent,
        alpha=settings.alpha,
        min_alpha=(settings.alpha or 0) * constants.last_alpha_share,
        min_count=0,
        sample=0,
        sorted_vocab=0,
        seed=int(generator(settings.seed, "gensim").integers(2**31)),
        workers=threads,
    )
    # gensim divides by each count, and that of an isolated node is 0.
    model.build_vocab_from_freq(dict(enumerate(counts.clip(1).tolist())))
    model.train(_AsLists(corpus), total_words=corpus.rounds * int(counts.sum()), epochs=1)
    return model.wv.vectors


class _AsLists:
    """gensim refuses a generator."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    def __iter__(self) -> Iterator[list[int]]:
        for block in _with_progress(self.corpus, len(self.corpus)):
            rows = block.rows.tolist()
            yield from (rows[start:stop] for start, stop in pairwise(block.offsets.tolist()))


def with_shared_negatives(corpus: Corpus, counts: np.ndarray, threads: int) -> np.ndarray:
    """As in word2vec, the threads update the same tables without locks."""
    settings, width = corpus.settings, corpus.settings.dimensions
    # torch's memory is aligned to cache lines, and NumPy's is not.
    vectors, outputs = (torch.zeros(corpus.nodes, width).numpy() for _ in range(2))
    generator(settings.seed, "first vectors").random(out=vectors, dtype=np.float32)
    vectors -= 0.5
    vectors *= 2 / width
    constants, first_alpha = settings.constants, settings.alpha or 0
    lots = _lots(counts**constants.negative_exponent, constants.lots_per_node)
    kernel = learner(width, settings.negatives, constants.sure_score, constants.sigmoid_steps)

    def learn(number: int) -> None:
        alpha = np.float32(first_alpha * max(1 - number / len(corpus), constants.last_alpha_share))
        rng = generator(settings.seed, "negatives", number)
        kernel(corpus.block(number), vectors, outputs, lots, settings.reach, alpha, rng)

    numbers = range(len(corpus))
    with ThreadPoolExecutor(threads) as pool:
        parts = (numbers[first : first + BLOCKS_IN_FLIGHT] for first in numbers[::BLOCKS_IN_FLIGHT])
        for _ in _with_progress((_ for part in parts for _ in pool.map(learn, part)), len(corpus)):
            pass
    return vectors


def _lots(weights: np.ndarray, per_node: int) -> np.ndarray:
    """Rows, each repeated in proportion to its weight."""
    bounds = np.round(np.cumsum(weights) * (per_node * len(weights) / weights.sum()))
    return np.repeat(
        np.arange(len(weights), dtype=np.int32), np.diff(bounds, prepend=0).astype(int)
    )


@cache
def learner(width: int, negatives: int, sure: int, entries: int) -> Callable[..., None]:
    """With both sizes known to the compiler, the inner loops unroll into vector registers."""
    sigmoid = (1 / (1 + np.exp(np.linspace(sure, -sure, entries + 1)))).astype("f4")
    sigmoid[[0, -1]] = 0, 1

    def learn(
        sentences: Sentences,
        vectors: np.ndarray,
        outputs: np.ndarray,
        lots: np.ndarray,
        window: int,
        alpha: np.float32,
        rng: Generator,
    ) -> None:
        """Ascend log σ(v·u) + Σ log σ(−v·n), for each v in the window around each u."""
        rows, offsets = sentences
        steps = np.empty(negatives + 1, np.float32)
        # All draws come first, so that their rows can be fetched before they are needed.
        drawn, reaches = (
            np.empty((len(rows), negatives + 1), np.int32),
            np.empty(len(rows), np.int32),
        )
        for centre in range(len(rows)):
            drawn[centre, 0] = rows[centre]
            for t in range(1, negatives + 1):
                drawn[centre, t] = lots[int(rng.random() * len(lots))]
            reaches[centre] = 1 + int(rng.random() * window)
        last = len(rows) - 1
        for sentence in range(len(offsets) - 1):
            first, stop = offsets[sentence], offsets[sentence + 1]
            for centre in range(first, stop):
                prefetch(vectors, rows[min(centre + window + AHEAD, last)], 4 * width)
                for t in range(negatives + 1):
                    prefetch(outputs, drawn[min(centre + AHEAD, last), t], 4 * width)
                reach = reaches[centre]
                for place in range(max(first, centre - reach), min(stop, centre + reach + 1)):
                    if place == centre:
                        continue
                    v = _at(rows[place])
                    for t in range(negatives + 1):
                        u, score = _at(drawn[centre, t]), np.float32(0)
                        for d in range(width):
                            score += vectors[v, d] * outputs[u, d]
                        entry = (score + sure) * (entries / 2 / sure) + 0.5
                        chance = sigmoid[_at(min(max(int(entry), 0), entries))]
                        steps[t] = alpha * (np.float32(t == 0) - chance)
                        if t and u == _at(rows[centre]):
                            steps[t] = 0
                    for t in range(negatives + 1):
                        u, step = _at(drawn[centre, t]), steps[t]
                        for d in range(width):
                            own, other = vectors[v, d], outputs[u, d]
                            outputs[u, d] = other + step * own
                            vectors[v, d] = own + step * other

    return compiled(learn)


def _with_progress[T](blocks: Iterable[T], count: int) -> Iterator[T]:
    with progress("Learning from the sentences", count) as shown:
        for block in blocks:
            yield block
            shown.advance()


SKIPGRAMS = {"gensim": with_gensim, "shared": with_shared_negatives}

"""What can be done to a set of vectors: nothing, centring, or denoising with one setting."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, product
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from bigs2v.denoiser.autoencoder import Denoiser, fit
from bigs2v.denoiser.options import Search
from bigs2v.distributed.hardware import using_threads
from bigs2v.model.projection import unit_
from bigs2v.support.errors import UserError
from bigs2v.support.progress import progress

# Below this spread, unit vectors differ by rounding alone.
LEAST_SPREAD = 1e-6
# A trained skip-gram's unit vectors have a mean of this length, and about the same cosine with it.
SKIPGRAM_MEAN_LENGTHS, SKIPGRAM_COSINE_DEVIATION = (0.4, 0.8), 0.12
# The deviation of its vectors' lengths, over their mean. Equal lengths are another tool's finish.
SKIPGRAM_LENGTH_VARIATIONS = 0.01, 0.4
# In fewer dimensions, centring can harm.
FEWEST_DIMENSIONS = 16


class Network(NamedTuple):
    noise: float
    dropout: float
    layers: int


@dataclass(frozen=True)
class Treatment:
    output: str
    """unchanged, centred, or a network's reconstruction or code."""
    mirror: float = 0.0
    network: Network | None = None

    def __str__(self) -> str:
        if self.network is None:
            return self.output + (f" with mirror={self.mirror:g}" if self.mirror else "")
        keys = " ".join(f"{key}={value:g}" for key, value in self.network._asdict().items())
        return f"{keys} output={self.output} mirror={self.mirror:g}"


UNCHANGED, CENTRED = Treatment("unchanged"), Treatment("centred")
MIRRORED = Treatment("centred", 1.0)


def unchecked_treatment(search: Search, vectors: "Vectors") -> Treatment:
    """What the keys ask for. Without any, only a change that is not known to harm such vectors."""
    if any(getattr(search, key) is not None for key in (*Network._fields, "output")):
        output, network = search.fixed("output"), Network(*map(search.fixed, Network._fields))
        return Treatment(output, 0.0 if output == "code" else search.fixed("mirror"), network)
    if search.mirror is not None:
        return Treatment("centred", search.mirror)
    return MIRRORED if vectors.resemble_a_trained_skipgram() else UNCHANGED


def candidates(search: Search) -> Iterator[Treatment]:
    """The simplest first, so that it wins a tie."""
    yield from (UNCHANGED, CENTRED)
    yield from (Treatment("centred", mirror) for mirror in search.values("mirror") if mirror)
    for network in product(*map(search.values, Network._fields)):
        for output in search.values("output"):
            for mirror in (0.0,) if output == "code" else search.values("mirror"):
                yield Treatment(output, mirror, Network(*network))


class Vectors:
    """Vectors that are ready for any treatment. A vector of zeros means unknown, and stays."""

    def __init__(self, raw: Tensor, steps: int, seed: int) -> None:
        self.raw, self.steps, self.seed = raw, steps, seed
        self.known = raw.any(1)
        inputs = raw[self.known]
        # By the largest entry first, so that no square overflows or vanishes.
        unit_(inputs.div_(torch.linalg.vector_norm(inputs, torch.inf, 1, keepdim=True)))
        self.mean = inputs.mean(0)
        self.spread = _mean_length(inputs.sub_(self.mean))
        if not self.spread > LEAST_SPREAD:
            raise UserError("there is nothing to denoise: the vectors do not differ in direction")
        # tanh cannot leave [-1, 1].
        self.scale = float(torch.linalg.vector_norm(inputs, torch.inf))
        self.inputs = inputs.div_(self.scale)
        self._places = self.known.cumsum(0) - 1
        # Each with the usual length of its reconstructions.
        self._models: dict[Network, tuple[Denoiser, float]] = {}

    def resemble_a_trained_skipgram(self) -> bool:
        """Its negative samples give all vectors one offset. Other tools' means carry popularity."""
        mean_length = float(self.mean.norm())
        lengths = torch.linalg.vector_norm(self.raw, dim=1, dtype=torch.float64)[self.known]
        shortest, longest = SKIPGRAM_MEAN_LENGTHS
        least, most = SKIPGRAM_LENGTH_VARIATIONS
        return bool(
            len(self.mean) >= FEWEST_DIMENSIONS
            and shortest < mean_length < longest
            and least < lengths.std() / lengths.mean() < most
            and (self.inputs @ self.mean).std() * self.scale / mean_length
            < SKIPGRAM_COSINE_DEVIATION
        )

    def treated(self, treatment: Treatment) -> Tensor:
        """Any change leaves the vectors at unit length."""
        return next(self.each_treated([treatment], torch.arange(len(self.raw))))

    def each_treated(self, treatments: Sequence[Treatment], rows: Tensor) -> Iterator[Tensor]:
        """The vectors of `rows`, under one treatment after another."""
        self._fit([each.network for each in treatments if each.network])
        known = self.known[rows]
        inputs = self.inputs[self._places[rows[known]]]
        for (output, network), alike in groupby(treatments, attrgetter("output", "network")):
            if output == UNCHANGED.output:
                yield from (self.raw[rows] for _ in alike)
                continue
            if network:
                model, length = self._models[network]
                outputs = model.outputs(inputs, output).div_(length)
            else:
                outputs = inputs * (self.scale / self.spread)
            for treatment in alike:
                # A skip-gram's rare nodes lean towards the mean, so hubs share its opposite.
                moved = unit_(outputs - treatment.mirror * self.mean)
                if not known.all():
                    moved = moved.new_zeros(len(rows), moved.shape[1]).index_put_((known,), moved)
                yield moved

    def _fit(self, networks: Sequence[Network]) -> None:
        """A step is too small to share among threads, so each takes a network of its own."""

        def fitted(network: Network) -> tuple[Denoiser, float]:
            model = fit(self.inputs, *network, self.steps, self.seed)
            sample = self.inputs[:: 1 + len(self.inputs) // 4096]
            return model, _mean_length(model.outputs(sample, "reconstruction"))

        new = [each for each in dict.fromkeys(networks) if each not in self._models]
        with (
            ThreadPoolExecutor(torch.get_num_threads()) as pool,
            using_threads(1),
            progress("Fitting networks", len(new)) as work,
        ):
            for network, model in zip(new, pool.map(fitted, new), strict=True):
                self._models[network] = model
                work.advance()


def _mean_length(vectors: Tensor) -> float:
    return float(vectors.norm(dim=1).mean())

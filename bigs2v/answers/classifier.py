"""Every node's classes from some nodes' labels: a probe of the vectors, mixed with propagation.

    probe      = logistic regression's logits
    smoothed   = the logits of the probe's probabilities, with the known labels put in, diffused
    propagated = the logits of the known labels alone, diffused
    logits     = Σ weight · signal, with the classes' prior as one more

The weights are fitted on labels that the signals were made without, fold by fold. Where linked
nodes are not alike, only the probe's stays above 0.
"""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.optimize import minimize
from torch import Tensor

from bigs2v.answers.logistic import fit_logistic, log_loss, probabilities
from bigs2v.model.kernels import kernels_for
from bigs2v.model.sparse import Csr
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.support.progress import progress
from bigs2v.support.ranges import blocks, length
from bigs2v.support.seeds import generator

STRENGTHS = 0.1, 1.0, 10.0, 100.0
# The probes of all strengths are averaged. One that loses this much more counts 1/e as much.
LOSS_SCALE = 4.0
# Folds are held out until they hold this many nodes, or have cost this many products a pass.
FOLDS, ENOUGH_NODES, ENOUGH_PRODUCTS = 10, 3000, 4e9
# The share that moves on in each pass.
SMOOTHING, PROPAGATION = 0.8, 0.7
# A dense graph mixes in few passes: this over the mean degree, within the bounds.
PASSES_BY_DEGREE, FEWEST_PASSES, MOST_PASSES = 200, 4, 12
# Propagation rules no class out: each keeps this probability.
FLOOR = 1e-3
WEIGHT_PENALTY = 0.3
THRESHOLDS = 0.5, 0.4, 0.3, 0.2, 0.1  # the first wins a tie
TINY = 1e-20
# More labelled nodes than these would change a probe, or the score of a fold, by next to nothing.
MOST_FITTED, MOST_HELD_OUT = 1 << 18, 1 << 16
# Classes are diffused in bands, of about this many numbers over all nodes.
BAND_NUMBERS, NARROWEST_BAND = 1 << 27, 15
BLOCK_ROWS = 1 << 16

Fold = tuple[Tensor, Tensor]
# Its weights, and then a row of intercepts.
Probe = Tensor


class Classified(NamedTuple):
    probabilities: np.ndarray
    threshold: float | None
    """For nodes with several labels, the probability from which a class is given."""
    expected: float
    """On the held-out nodes: accuracy, or with a `threshold` micro-F1. From 0 to 1."""
    held_out: int


def chosen(likelihoods: np.ndarray, threshold: float | None) -> np.ndarray:
    """Each node's likeliest class, and any other that reaches the threshold."""
    given = likelihoods >= (threshold or np.inf)
    given[np.arange(len(given)), likelihoods.argmax(1)] = True
    return given


def _applied(probe: Probe, vectors: Tensor) -> Tensor:
    return torch.addmm(probe[-1], vectors, probe[:-1])


def _thinned(places: Tensor, most: int) -> Tensor:
    return places[:: -(-len(places) // most)]


class Classifier:
    def __init__(
        self, matrix: sp.csr_array, rows: np.ndarray, vectors: Vectors, labels: sp.csr_array
    ) -> None:
        """`vectors` and `labels` are for these `rows` of M. An unlabelled node's row is empty."""
        self._matrix, self._size = Csr.from_scipy(matrix, torch.device("cpu")), matrix.shape[0]
        self._rows, self._vectors = torch.from_numpy(rows), vectors
        counts = np.diff(labels.indptr)
        self._exclusive, self._labelled = counts.max() == 1, torch.from_numpy(counts.nonzero()[0])
        self._targets = torch.from_numpy(labels[counts > 0].astype(np.float32).toarray())
        self._prior = self._logits(self._targets.mean(0))
        passes = PASSES_BY_DEGREE * self._size // matrix.nnz
        self._passes = min(max(passes, FEWEST_PASSES), MOST_PASSES)
        self._affordable = max(3, int(ENOUGH_PRODUCTS / matrix.nnz / labels.shape[1]))

    def classify(self) -> Classified:
        folds = self._folds()
        truth = torch.cat([self._targets[held] for _, held in folds])
        # The only node of a class would teach the weights to distrust everything.
        fair = (truth @ (self._targets.sum(0) < 2).float() == 0) | (not self._exclusive)

        everyone = torch.arange(len(self._targets))
        with progress("Predicting labels"):
            *probes, last = self._probes(folds, truth, fair)
            signals = torch.cat(list(map(self._held_out, folds, probes)))
            weights, _ = self._mix(signals[fair], truth[fair])
            found = self._probed(last)
            for band, whole in self._signals(everyone, found, slice(None)):
                mixed = torch.zeros(len(found), length(band))
                for weight, signal in zip(weights.tolist(), whole, strict=True):
                    mixed.add_(signal, alpha=weight)
                found[:, band] = mixed
        for block in found.split(BLOCK_ROWS):
            block.copy_(probabilities(block, self._exclusive))
        found[self._labelled] = self._targets
        tried = probabilities(signals @ weights, self._exclusive).numpy()

        def score(threshold: float | None) -> float:
            given = chosen(tried, threshold)
            return float(2 * truth.numpy()[given].sum() / (given.sum() + truth.numpy().sum()))

        threshold = None if self._exclusive else max(THRESHOLDS, key=score)
        return Classified(found.numpy(), threshold, score(threshold), len(truth))

    def _folds(self) -> list[Fold]:
        """The places among the labelled nodes of those known and those held out, by class."""
        order = torch.from_numpy(generator(0, "folds").permutation(len(self._targets)))
        order = order[self._targets[order].argmax(1).argsort(stable=True)]
        count = min(FOLDS, self._affordable, len(order))
        places = torch.arange(len(order)) % count
        needed = min(count, -(-ENOUGH_NODES * count // len(order)))
        held = (_thinned(order[places == n], MOST_HELD_OUT) for n in range(needed))
        return [(order[places != n], own) for n, own in enumerate(held)]

    def _probes(self, folds: list[Fold], truth: Tensor, fair: Tensor) -> list[Probe]:
        """One for each fold, and then one from all labels. Few labels cannot choose a strength."""

        def fitted(known: Tensor, strength: float) -> Tensor:
            known = _thinned(known, MOST_FITTED)
            vectors, targets = self._labelled_vectors(known), self._targets[known]
            return torch.vstack(fit_logistic(vectors, targets, strength, self._exclusive))

        trials = []
        for strength in STRENGTHS:
            probes = [fitted(known, strength) for known, _ in folds]
            held = (self._labelled_vectors(held) for _, held in folds)
            logits = torch.cat(list(map(_applied, probes, held)))
            signals = torch.stack([logits, self._prior.expand_as(truth)], -1)
            trials.append((*self._mix(signals[fair], truth[fair]), strength, probes))
        shares = torch.tensor([-loss / LOSS_SCALE for _, loss, _, _ in trials]).softmax(0)
        total = torch.zeros(len(folds) + 1, *trials[0][-1][0].shape)
        for share, (weights, _, strength, probes) in zip(shares, trials, strict=True):
            if share > FLOOR:
                last = fitted(torch.arange(len(self._targets)), strength)
                total += share * weights[0] * torch.stack([*probes, last])
                total[:, -1] += share * weights[1] * self._prior
        return list(total)

    def _labelled_vectors(self, places: Tensor) -> Tensor:
        return torch.from_numpy(self._vectors[self._labelled[places].numpy()])

    def _probed(self, probe: Probe) -> Tensor:
        """Every node's logits."""
        logits = torch.empty(len(self._vectors), probe.shape[1])
        for rows in blocks(len(logits), BLOCK_ROWS):
            logits[rows] = _applied(probe, torch.from_numpy(self._vectors[rows]))
        self._vectors.release()
        return logits

    def _held_out(self, fold: Fold, probe: Probe) -> Tensor:
        """Its nodes by classes by signals."""
        known, held = fold
        bands = self._signals(known, self._probed(probe), self._labelled[held])
        return torch.cat([torch.stack(list(signals), -1) for _, signals in bands], 1)

    def _signals(
        self, known: Tensor, logits: Tensor, wanted: Tensor | slice
    ) -> Iterator[tuple[slice, Iterator[Tensor]]]:
        """The `wanted` nodes', by band of classes. A band's `logits` may then be overwritten."""
        nodes, targets = self._labelled[known], self._targets[known]
        totals = torch.cat([block.logsumexp(1, True) for block in logits.split(BLOCK_ROWS)])
        places = self._rows[wanted]

        def signals(band: slice) -> Iterator[Tensor]:
            yield (own := logits[wanted, band])
            guesses = logits[:, band]
            guesses = (guesses - totals).exp_() if self._exclusive else guesses.sigmoid()
            guesses[nodes] = targets[:, band]
            yield self._logits(self._diffused(self._rows, guesses, SMOOTHING, places))
            del guesses
            sources = self._rows[nodes]
            yield self._logits(self._diffused(sources, targets[:, band], PROPAGATION, places))
            yield self._prior[band].expand_as(own)

        for band in blocks(logits.shape[1], max(NARROWEST_BAND, BAND_NUMBERS // self._size)):
            yield band, signals(band)

    def _diffused(self, rows: Tensor, values: Tensor, decay: float, wanted: Tensor) -> Tensor:
        """The wanted rows' mean of the values, by Σ decayᵏ Mᵏ. Out of reach, the values' mean."""
        current = torch.zeros(self._size, values.shape[1] + 1)
        current[rows, :-1], current[rows, -1] = values, 1
        total = current + TINY * current.sum(0) / len(rows)
        spare = torch.empty_like(current)
        for done in range(1, self._passes + 1):
            kernels_for(current.device).spmm(self._matrix, current, spare.zero_())
            current, spare = spare, current
            total.add_(current, alpha=decay**done)
        del current, spare
        own = total[wanted]
        return own[:, :-1].div_(own[:, -1:])

    def _logits(self, shares: Tensor) -> Tensor:
        return (shares + FLOOR).log_() if self._exclusive else shares.logit(FLOOR)

    def _mix(self, signals: Tensor, truth: Tensor) -> tuple[Tensor, float]:
        """The weights, and their loss. The first signal is the probe, and the last the prior."""
        count = signals.shape[-1]
        usual = torch.eye(count)[0]
        if not len(truth):
            return usual, 0
        # At a like scale the penalty treats the signals alike.
        centred = signals - signals.mean(1 if self._exclusive else 0, keepdim=True)
        scales = centred.square().mean((0, 1)).sqrt().clamp_min(FLOOR)
        scales[-1] = 1
        scaled = signals / scales

        def loss_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.from_numpy(flat).float()
            logits, shift = scaled @ weights, weights - usual
            loss = log_loss(logits, truth, self._exclusive) + WEIGHT_PENALTY * shift.square().sum()
            errors = probabilities(logits, self._exclusive) - truth
            gradient = errors.flatten() @ scaled.flatten(0, 1) + 2 * WEIGHT_PENALTY * shift
            return float(loss), gradient.double().numpy()

        bounds = [(0, None)] * (count - 1) + [(None, None)]
        found = minimize(loss_and_slope, usual.double(), jac=True, method="L-BFGS-B", bounds=bounds)
        return torch.from_numpy(found.x).float() / scales, float(found.fun)

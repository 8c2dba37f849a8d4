"""The terms of a graph with relations: its edges merged within a relation and a direction."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigs2v.dataflow.spill import Array, Joined, starts
from bigs2v.dataflow.workspace import Workspace
from bigs2v.store.entries import Cut
from bigs2v.store.relations import Relation, TermRows, terms_of

if TYPE_CHECKING:
    from bigs2v.store.arrays import ArrayWriter

# A weight's key is its relation, then the leading bits of its float64, which sort as it does.
WEIGHT_BITS = 47
FINE_BITS = 28


class TermBand(NamedTuple):
    lengths: np.ndarray
    neighbours: Array
    terms: Array
    weights: Array | None
    """In the input's units, and 0 in a relation that has none."""
    sizes: np.ndarray
    """The entries of each term."""
    counts: Counter[str]

    def scaled(self, units: np.ndarray) -> np.ndarray | None:
        return (
            None if self.weights is None else _scaled(self.weights, self.terms, units, slice(None))
        )


@dataclass
class Terms:
    bands: list[TermBand]
    relations: list[Relation]

    @classmethod
    def of(
        cls, work: Workspace, cut: Cut, spans: list[tuple[int, slice]], relations: list[Relation]
    ) -> "Terms":
        owners = _owners(relations)
        bands = work.map(partial(_merge_band, work, cut, len(owners)), spans, "Merging relations")
        sizes = np.bincount(owners, sum(band.sizes for band in bands)) // 2
        counted = zip(relations, sizes, strict=True)
        return cls(bands, [replace(own, edges=int(size)) for own, size in counted])

    def with_median_units(self, work: Workspace) -> "Terms":
        """Exact to 36 bits: one pass finds each median's leading bits, and a second the rest."""
        entries = 2 * np.array([own.edges for own in self.relations])
        present = np.flatnonzero(entries)
        ranks = (starts(entries)[:-1] + np.stack([entries - 1, entries]) // 2)[:, present]
        middles = np.zeros(0, np.int64)
        for _ in range(2):
            count = partial(_count_weights, _owners(self.relations), middles.ravel())
            keys, counts = zip(*work.map(count, self.bands, "Finding median weights"), strict=True)
            distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
            ends = np.cumsum(np.bincount(places, np.concatenate(counts)))
            middles = distinct[ends.searchsorted(ranks, side="right")]
        units = np.zeros(len(entries))
        bits = (middles & ((1 << WEIGHT_BITS) - 1)) << (63 - WEIGHT_BITS)
        units[present] = (bits.view(np.float64) / 2).sum(axis=0)
        found = zip(self.relations, units.tolist(), strict=True)
        return Terms(self.bands, [replace(own, weight_unit=unit or None) for own, unit in found])

    def units(self) -> np.ndarray:
        """One for each term."""
        return np.array([own.weight_unit or 1.0 for own in self.relations])[_owners(self.relations)]

    def rows(self) -> TermRows:
        """All of them, in memory."""
        indptr = starts(np.concatenate([band.lengths for band in self.bands]))
        neighbours = np.concatenate([band.neighbours[:] for band in self.bands])
        terms = np.concatenate([band.terms[:] for band in self.bands])
        weights = np.ones(len(terms), np.float32)
        if given := [band.weights[:] for band in self.bands if band.weights is not None]:
            weights[:] = _scaled(np.concatenate(given), terms, self.units(), slice(None))
        return TermRows(indptr, neighbours, terms, weights, len(indptr) - 1)

    def write(self, writer: "ArrayWriter") -> None:
        indptr = starts(np.concatenate([band.lengths for band in self.bands]))
        shape = (int(indptr[-1]),)
        neighbours = [band.neighbours for band in self.bands]
        terms = [band.terms for band in self.bands]
        weights = [band.weights for band in self.bands if band.weights is not None]
        writer.array("terms/indptr", indptr, "<i8")
        writer.computed("terms/neighbours", shape, "<i4", Joined(neighbours).__getitem__)
        writer.computed("terms/terms", shape, "<i2", Joined(terms).__getitem__)
        if weights:
            scaled = partial(_scaled, Joined(weights), Joined(terms), self.units())
            writer.computed("terms/weights", shape, "<f4", scaled)
        writer.work.discard(*neighbours, *terms, *weights)


def _owners(relations: list[Relation]) -> np.ndarray:
    return np.array([term.relation for term in terms_of(relations)], np.int64)


def _scaled(
    weights: Array | Joined, terms: Array | Joined, units: np.ndarray, span: slice
) -> np.ndarray:
    given = weights[span]
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(given == 0, 1, given / units.take(terms[span]))


def _merge_band(work: Workspace, cut: Cut, count: int, band: tuple[int, slice]) -> TermBand:
    number, span = band
    (keys, weights), counts = cut.merged(number)
    lengths = np.diff(cut.packing.row_starts(keys, span.stop - span.start))
    neighbours, terms = cut.packing.columns(keys), cut.packing.terms(keys)
    spilled = None if weights is None else work.spill(weights)
    sizes = np.bincount(terms, minlength=count)
    return TermBand(lengths, work.spill(neighbours), work.spill(terms), spilled, sizes, counts)


def _count_weights(
    owners: np.ndarray, wanted: np.ndarray, band: TermBand
) -> tuple[np.ndarray, np.ndarray]:
    """Keys are rounded down, but for those that round to a wanted one."""
    assert band.weights is not None
    keys = owners.take(band.terms[:]) << WEIGHT_BITS
    keys |= band.weights[:].view(np.int64) >> (63 - WEIGHT_BITS)
    rounded = keys >> FINE_BITS << FINE_BITS
    return np.unique(np.where(np.isin(rounded, wanted), keys, rounded), return_counts=True)

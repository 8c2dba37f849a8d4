"""From a graph's relations to the terms of M.

With a strength s_r for each relation, A = Σ s_r A_r and M = D^-1/2 (A + I) D^-1/2. A term is the
part of M that one side of one relation gives, so the terms add up to M.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from bigs2v.distributed.world import World
from bigs2v.model.held_out import HeldOut
from bigs2v.model.projection import unit_
from bigs2v.model.randomness import fill_uniform
from bigs2v.model.scaling import CHUNK_ROWS
from bigs2v.store.reader import Store
from bigs2v.store.relations import Term, TermRows
from bigs2v.support.ranges import blocks


@dataclass(frozen=True)
class WeighedTerms:
    store: Store
    strengths: np.ndarray
    """Of each term."""
    degrees: np.ndarray

    @classmethod
    def of(cls, store: Store, strengths: Sequence[float], world: World) -> "WeighedTerms":
        by_term, own = term_strengths(store.terms, strengths), world.share(store.nodes)
        degrees = np.ones(own.stop - own.start, np.float32)
        for rows in blocks(len(degrees), CHUNK_ROWS):
            edges = store.term_rows(own.start + rows.start, own.start + rows.stop)
            degrees[rows] += merged(strengthened(edges, by_term)).sum(1)
        whole = world.gather(torch.from_numpy(degrees).to(world.device), store.nodes)
        return cls(store, by_term, whole.cpu().numpy())

    def read(self, rows: slice, held_out: HeldOut | None) -> TermRows:
        """A held-out pair loses every edge between the two. Their weight goes to the loops."""
        edges = strengthened(self.store.term_rows(rows.start, rows.stop), self.strengths)
        places = np.arange(rows.start, rows.stop)
        loops = np.ones(len(places), np.float32)
        if held_out and (held := held_out.in_rows(rows)).nnz:
            owner = owners(edges)
            gone = np.flatnonzero(np.diff(held.indptr)[owner])
            gone = gone[held[owner[gone], edges.neighbours[gone]] > 0]
            np.add.at(loops, owner[gone], edges.weights[gone])
            left = [
                np.delete(each, gone) for each in (edges.neighbours, edges.terms, edges.weights)
            ]
            indptr = edges.indptr - gone.searchsorted(edges.indptr)
            edges = TermRows(indptr, left[0], left[1], left[2], edges.width)
        return normalised(edges, places, loops, self.degrees)


def term_strengths(terms: Sequence[Term], strengths: Sequence[float]) -> np.ndarray:
    """A relation beyond the end of `strengths` counts in full."""
    padded = [*strengths, *[1.0] * len(terms)]
    return np.array([padded[term.relation] for term in terms], np.float32)


def strengthened(edges: TermRows, strengths: np.ndarray) -> TermRows:
    return edges._replace(weights=edges.weights * strengths[edges.terms])


def normalised(
    edges: TermRows, places: np.ndarray, loops: np.ndarray, degrees: np.ndarray
) -> TermRows:
    """The terms of M for the nodes at `places`. They share a node's loop by their weight."""
    owner, counts = owners(edges), np.diff(edges.indptr)
    is_first = np.ones(len(owner), bool)
    is_first[1:] = (owner[1:] != owner[:-1]) | (edges.terms[1:] != edges.terms[:-1])
    starts, alone = np.flatnonzero(is_first), np.flatnonzero(counts == 0)
    earlier = np.r_[0, np.cumsum(edges.neighbours < places[owner])]
    # Where two loops are due at one place, the earlier row's must come first.
    looped = np.r_[owner[starts], alone]
    order = np.argsort(looped, stable=True)
    at = np.r_[starts + np.diff(earlier[np.r_[starts, len(owner)]]), edges.indptr[alone]][order]
    terms, looped = np.r_[edges.terms[starts], np.zeros(len(alone), np.int16)][order], looped[order]
    totals = np.r_[np.add.reduceat(edges.weights, starts), np.ones(len(alone))][order]
    shares, own = totals / np.bincount(looped, totals)[looped], degrees[places]
    weights = edges.weights / np.sqrt(np.repeat(own, counts) * degrees[edges.neighbours])
    return TermRows(
        edges.indptr + np.r_[0, np.cumsum(np.bincount(looped, minlength=len(places)))],
        np.insert(edges.neighbours, at, places[looped]),
        np.insert(edges.terms, at, terms),
        np.insert(weights.astype(np.float32, copy=False), at, shares * (loops / own)[looped]),
        edges.width,
    )


def owners(edges: TermRows) -> np.ndarray:
    counts = np.diff(edges.indptr)
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def merged(edges: TermRows) -> sp.csr_array:
    """The sum of the terms. An entry that several of them have is there several times."""
    shape = len(edges.indptr) - 1, edges.width
    return sp.csr_array((edges.weights, edges.neighbours, edges.indptr.astype(np.int32)), shape)


def one_term(matrix: sp.csr_array) -> TermRows:
    terms, weights = np.zeros(matrix.nnz, np.int16), matrix.data.astype(np.float32)
    return TermRows(matrix.indptr, matrix.indices, terms, weights, matrix.shape[1])


def take_rows(edges: TermRows, rows: np.ndarray) -> TermRows:
    counts = np.diff(edges.indptr)[rows]
    indptr = np.r_[0, np.cumsum(counts)]
    at = np.repeat(edges.indptr[rows] - indptr[:-1], counts) + np.arange(indptr[-1])
    return TermRows(indptr, edges.neighbours[at], edges.terms[at], edges.weights[at], edges.width)


def roles(edges: TermRows, strengths: np.ndarray, width: int) -> torch.Tensor:
    """In which terms each node has edges, and in how many, as a direction among `width`."""
    shape = len(edges.indptr) - 1, len(strengths)
    counts = sp.csr_array((np.ones(len(edges.terms), np.float32), edges.terms, edges.indptr), shape)
    counts = counts.copy()  # the next line works in place
    counts.sum_duplicates()
    counts.data = np.log1p(counts.data) * np.sqrt(strengths)[counts.indices]
    directions = torch.empty(len(strengths), width)
    fill_uniform(directions, 0, 1.0, 0, "roles")
    return unit_(torch.from_numpy(counts @ directions.sign().numpy()))

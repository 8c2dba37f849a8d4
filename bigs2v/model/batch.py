"""A batch of rows of [M, Z], as one rank holds it.

A step works on one block of the batch at a time. Each block takes the next few rows of every
rank's share, so a row's *place* in the batch is counted block by block, and then rank by rank.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.lines import Lines
from bigs2v.model.sparse import Entries
from bigs2v.store.relations import TermRows
from bigs2v.support.ranges import blocks, cut, length

STRUCTURE, ATTRIBUTES = "structure", "attributes"
# The most rows of a block: from one rank, and from all.
BLOCK_SHARE, BLOCK_ROWS = 1 << 13, 1 << 17
ENTRY_FIELDS = [("place", "i4"), ("column", "i4"), ("part", "i2"), ("term", "i2")]

type Rows = sp.csr_array | np.ndarray


def block_rows(ranks: int) -> int:
    """One process has the room for two ranks' rows, and a GPU needs them to be kept busy."""
    return max(2, ranks) * max(1, min(BLOCK_SHARE, BLOCK_ROWS // ranks))


@dataclass(frozen=True)
class Columns:
    """A sparse part of the whole batch, in the columns that this rank owns."""

    entries: Entries
    lines: list[Lines]
    """What the rows of `entries` stand for, block by block."""
    rows: Tensor | None
    """Each one's row of the batch, unless they are those rows in order."""


@dataclass(frozen=True)
class Block:
    number: int
    height: int
    own: slice
    """This rank's rows of it, counted within its share of the batch."""
    own_lines: Lines
    """The terms that those rows have, in any column."""


@dataclass(frozen=True)
class Batch:
    rows: slice
    blocks: list[Block]
    sparse: dict[str, Columns]
    # This rank's share of the rows of Z, where Z is dense.
    dense: Tensor | None

    @classmethod
    def route(
        cls,
        rows: slice,
        shares: Mapping[str, Rows | TermRows],
        world: World,
        precision: torch.dtype,
    ) -> Batch:
        """From each rank's share of the rows, send every non-zero to the owner of its column."""
        dense, matrices, terms = None, {}, {}
        for name, share in shares.items():
            if isinstance(share, np.ndarray):
                dense = torch.from_numpy(share).to(world.device).to(precision)
            elif isinstance(share, TermRows):
                shape = len(share.indptr) - 1, share.width
                matrices[name] = sp.csr_array(
                    (share.weights, share.neighbours, share.indptr), shape
                )
                terms[name] = share.terms
            else:
                matrices[name] = share

        spans = blocks(length(rows), block_rows(world.size))
        owns = [_piece(span, world.rank, world.size) for span in spans]
        own_lines, _ = Lines.of(matrices[STRUCTURE], terms.get(STRUCTURE), owns, world.device)
        order = None
        if world.distributed:
            places = np.concatenate([np.r_[world.share_of(span)] for span in spans])
            matrices, terms = _own_columns(matrices, terms, places, length(rows), world)
            order = _rows_by_place(spans, world)
        sparse = {
            name: _columns(matrix, terms.get(name), spans, order, world.device)
            for name, matrix in matrices.items()
        }
        parts = zip(range(len(spans)), map(length, spans), owns, own_lines, strict=True)
        return cls(rows, [Block(*part) for part in parts], sparse, dense)


def _piece(block: slice, rank: int, ranks: int) -> slice:
    """The rows of a rank's share that are in a block."""
    start = block.start // ranks
    return slice(start, start + length(cut(length(block), ranks)[rank]))


def _rows_by_place(spans: list[slice], world: World) -> Tensor:
    shares = cut(spans[-1].stop, world.size)
    pieces = [
        share.start + span.start // world.size + np.arange(length(piece))
        for span in spans
        for share, piece in zip(shares, cut(length(span), world.size), strict=True)
    ]
    return torch.from_numpy(np.concatenate(pieces)).to(world.device)


def _columns(
    matrix: sp.csr_array,
    terms: np.ndarray | None,
    spans: list[slice],
    order: Tensor | None,
    device: torch.device,
) -> Columns:
    lines, indptr = Lines.of(matrix, terms, spans, device)
    by_line = sp.csr_array(
        (matrix.data, matrix.indices, indptr), (len(indptr) - 1, matrix.shape[1])
    )
    if lines[0].rows is not None:
        places = torch.cat(
            [span.start + each.rows for span, each in zip(spans, lines, strict=True)]
        )
        order = places if order is None else order[places]
    return Columns(Entries.from_scipy(by_line, device), lines, order)


def _own_columns(
    shares: Mapping[str, sp.csr_array],
    terms: Mapping[str, np.ndarray],
    places: np.ndarray,
    height: int,
    world: World,
) -> tuple[dict[str, sp.csr_array], dict[str, np.ndarray]]:
    """One exchange for all parts, whose cost follows the non-zeros and not the ranks."""
    value = np.result_type(*(share.dtype for share in shares.values()))
    entry = np.dtype([*ENTRY_FIELDS, ("value", value)])
    parcels = []
    for part, (name, share) in enumerate(shares.items()):
        starts = np.array([columns.start for columns in cut(share.shape[1], world.size)])
        # The inverse of `cut`.
        owners = ((share.indices + np.int64(1)) * world.size - 1) // max(1, share.shape[1])
        entries = np.empty(share.nnz, entry)
        entries["place"] = np.repeat(places, np.diff(share.indptr))
        entries["column"], entries["value"] = share.indices - starts[owners], share.data
        entries["part"], entries["term"] = part, terms.get(name, 0)
        # NumPy sorts 16 bits by counting.
        entries = entries.take(np.argsort(owners.astype(np.uint16), kind="stable"))
        ends = np.bincount(owners, minlength=world.size).cumsum() * entry.itemsize
        parcels.append(np.split(entries.view(np.uint8), ends[:-1]))
    bound = [np.concatenate(each) for each in zip(*parcels, strict=True)]
    received = np.concatenate(world.exchange(bound)).view(entry)

    matrices, own_terms = {}, {}
    for part, (name, share) in enumerate(shares.items()):
        entries = received.compress(received["part"] == part) if len(shares) > 1 else received
        if height > block_rows(world.size):
            entries = entries.take(np.argsort(entries["place"], kind="stable"))
        counts = np.bincount(entries["place"], minlength=height)
        indptr = np.r_[0, counts.cumsum()].astype(np.int32 if len(entries) < 2**31 else np.int64)
        shape = height, length(world.share(share.shape[1]))
        matrices[name] = sp.csr_array(
            (entries["value"].copy(), entries["column"].copy(), indptr), shape
        )
        if name in terms:
            own_terms[name] = entries["term"]
    return matrices, own_terms

"""A batch of rows of [M, Z], as one rank holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.sparse import Entries
from bigs2v.support.ranges import cut

STRUCTURE, ATTRIBUTES = "structure", "attributes"

Rows: TypeAlias = sp.csr_array | np.ndarray


@dataclass(frozen=True)
class Batch:
    rows: slice
    # By term: every row of the batch, in the columns that this rank owns.
    sparse: dict[str, Entries]
    # This rank's share of the rows of Z, where Z is dense.
    dense: Tensor | None

    @classmethod
    def route(
        cls, rows: slice, shares: Mapping[str, Rows], world: World, precision: torch.dtype
    ) -> Batch:
        """From each rank's share of the rows, send every non-zero to the owner of its column."""
        sparse, dense = {}, None
        for term, share in shares.items():
            if isinstance(share, np.ndarray):
                dense = torch.from_numpy(share).to(world.device).to(precision)
            else:
                sparse[term] = Entries.from_scipy(_own_columns(share, world), world.device)
        return cls(rows, sparse, dense)


def _own_columns(share: sp.csr_array, world: World) -> sp.csr_array:
    if not world.distributed:
        return share
    parts = [share[:, columns] for columns in cut(share.shape[1], world.size)]
    counts, indices, values = (
        np.concatenate(world.exchange(parcels))
        for parcels in (
            [np.diff(part.indptr).astype(np.int32) for part in parts],
            [part.indices.astype(np.int32, copy=False) for part in parts],
            [part.data for part in parts],
        )
    )
    indptr = np.concatenate([[0], np.cumsum(counts)])
    return sp.csr_array((values, indices, indptr), (len(counts), parts[world.rank].shape[1]))

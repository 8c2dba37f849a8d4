"""Random numbers that depend on (seed, step, node), never on the rank or the device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.batch import STRUCTURE
from bigs2v.model.sparse import Csr
from bigs2v.support.ranges import blocks, length
from bigs2v.support.seeds import generator

BLOCK_ROWS = 1024


def fill_uniform(out: Tensor, first_row: int, limit: float, seed: int, purpose: str) -> None:
    """Fill `out` with its rows of one endless matrix that is uniform on (-limit, limit)."""
    skipped = first_row % BLOCK_ROWS
    for number, rows in enumerate(blocks(skipped + len(out), BLOCK_ROWS), first_row // BLOCK_ROWS):
        drawn = generator(seed, purpose, number).random((length(rows), out.shape[1]), np.float32)
        wanted = torch.from_numpy(drawn[max(skipped - rows.start, 0) :])
        out[max(rows.start - skipped, 0) : rows.stop - skipped] = wanted.sub_(0.5).mul_(2 * limit)


@dataclass(frozen=True)
class Dropout:
    """Drops entry (i, j) by the top bits of a[i] · b[j], where a and b are hashes.

    That costs one multiplication an entry, and needs no generator state shared among ranks.
    """

    rate: float
    seed: int
    step: int
    # The shares of nodes that lose their whole row of M, or else of Z.
    without_structure: float = 0.0
    without_attributes: float = 0.0

    def sparse(
        self, matrix: Csr, term: str, rows: slice, columns: slice, order: Tensor | None = None
    ) -> Tensor:
        """The values of `matrix`, which holds those columns of the rows, or of `rows[order]`."""
        if not self._drops:
            return matrix.values
        of_rows, of_columns = self._hashes(term, rows, columns, matrix.values.device)
        of_rows = of_rows if order is None else of_rows[order]
        spread = of_rows.repeat_interleave(matrix.indptr.diff(), output_size=len(matrix.values))
        return self._apply(matrix.values, spread * of_columns.index_select(0, matrix.indices))

    def dense(self, matrix: Tensor, term: str, rows: slice) -> Tensor:
        if not self._drops:
            return matrix
        of_rows, of_columns = self._hashes(term, rows, slice(0, matrix.shape[1]), matrix.device)
        return self._apply(matrix, of_rows[:, None] * of_columns)

    @property
    def _drops(self) -> bool:
        return bool(self.rate or self.without_structure or self.without_attributes)

    def _apply(self, values: Tensor, draws: Tensor) -> Tensor:
        # Unlike `where`, this has no branch for a CPU to mispredict.
        kept = draws.gt_(_quantile(self.rate)).to(values.dtype)
        return kept.mul_(values).mul_(1 / (1 - self.rate))

    def _hashes(
        self, term: str, rows: slice, columns: slice, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        keys = generator(self.seed, f"dropout of {term}", self.step).integers(2**62, size=2)
        lots = _hash(rows, int(generator(self.seed, "lots", self.step).integers(2**62)), device)
        # The two ends of one draw, so that no node loses both.
        if term == STRUCTURE:
            lost = lots < _quantile(self.without_structure)
        else:
            lost = -lots < _quantile(self.without_attributes)
        # The least int32, times any odd number, is itself.
        of_rows = _hash(rows, int(keys[0]), device).masked_fill_(lost, _quantile(0))
        return of_rows, _hash(columns, int(keys[1]), device)


def _quantile(share: float) -> int:
    """The int32 that has this share of them below it."""
    return int((share - 0.5) * 2**32)


def _hash(numbers: slice, key: int, device: torch.device) -> Tensor:
    """An odd int32 for each number. The products are meant to wrap."""
    state = torch.arange(key + numbers.start, key + numbers.stop, device=device)
    # On a CPU, a piece stays in cache through all of its passes.
    for piece in state.split(1 << 16) if device.type == "cpu" else [state]:
        for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x27BB2EE687B0B0FD):
            piece *= multiplier
            piece ^= (piece >> 32).bitwise_and_(0xFFFFFFFF)
    return state.to(torch.int32).bitwise_or_(1)

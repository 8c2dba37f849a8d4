"""Lines: the rows of a sparse matrix that holds a block, each one node's entries in one term.

In a plain graph a line is just a row of the block, and nothing here does any work.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.model.kernels import kernels_for
from bigs2v.model.sparse import Csr
from bigs2v.support.ranges import length


@dataclass(frozen=True)
class Lines:
    span: slice
    """These lines among those of all blocks."""
    rows: Tensor | None = None
    """Each line's row of the block. None where the lines are those rows."""
    # Sums over lines are kernels, since adding by index does not repeat on a GPU.
    by_row: Csr | None = None
    """Each row's lines, whose values are their terms, or ones where there are no terms."""
    by_term: Csr | None = None
    """Each term's lines, whose values are their rows."""

    @classmethod
    def of(
        cls,
        matrix: sp.csr_array,
        terms: np.ndarray | None,
        blocks: Sequence[slice],
        device: torch.device,
    ) -> tuple[list[Lines], np.ndarray]:
        """The lines in each block of the rows, and where each line's entries start.

        Among many ranks, most rows have no entry in a rank's columns. They then get no line, so
        that what a rank keeps of a batch falls with the number of ranks.
        """
        indptr = matrix.indptr
        if terms is None and 2 * matrix.nnz >= matrix.shape[0]:
            return [cls(block) for block in blocks], indptr
        begins = np.zeros(matrix.nnz + 1, bool)
        begins[indptr] = True
        if terms is not None:
            begins[1:-1] |= terms[1:] != terms[:-1]
        starts = np.flatnonzero(begins).astype(indptr.dtype)
        firsts, found = starts.searchsorted(indptr), []
        for block in blocks:
            span = slice(int(firsts[block.start]), int(firsts[block.stop]))
            offsets = firsts[block.start : block.stop + 1] - span.start
            rows = np.repeat(np.arange(length(block), dtype=np.int32), np.diff(offsets))
            lines, by_term = np.arange(len(rows), dtype=np.int32), None
            values = np.ones(len(rows), np.float32)
            if terms is not None:
                values = terms[starts[span]].astype(np.int32)
                shape = values.max(initial=0) + 1, len(rows)
                each = sp.csc_array((rows, values, np.arange(len(rows) + 1)), shape)
                by_term = Csr.from_scipy(each.tocsr(), device)
            by_row = sp.csr_array((values, lines, offsets), (length(block), len(rows)))
            own = torch.from_numpy(rows).to(device)
            found.append(cls(span, own, Csr.from_scipy(by_row, device), by_term))
        return found, starts

    def spread(self, by_row: Tensor, gains: Tensor | None) -> Tensor:
        """Each line's row, times its term's gains."""
        if self.rows is None or self.by_row is None:
            return by_row
        if gains is None:
            return by_row.index_select(0, self.rows)
        by_line, each = (
            self.accumulator(by_row),
            torch.arange(len(self.rows) + 1, device=gains.device),
        )
        pairs = Csr(each, self.rows, self.by_row.values)
        kernels_for(gains.device).hadamard(pairs, by_row.contiguous(), gains, by_line)
        return by_line

    def of_rows(self, by_line: Tensor, turn: slice) -> Tensor:
        """The lines of the rows whose turn it is."""
        if self.rows is None or turn.step == 1:
            return by_line[turn]
        return by_line[self.rows % turn.step == turn.start]

    def accumulator(self, by_row: Tensor) -> Tensor:
        """Where a kernel adds what `collect` is to bring to `by_row`."""
        return by_row if self.rows is None else by_row.new_zeros(len(self.rows), by_row.shape[1])

    def collect(self, by_line: Tensor, gains: Tensor | None, by_row: Tensor) -> None:
        """The transpose of `spread`, added to `by_row`."""
        kernels = kernels_for(by_row.device)
        if self.by_row is None:
            if by_line is not by_row:
                by_row += by_line
        elif gains is None:
            ones = self.by_row.with_values(self.by_row.values.to(by_row.dtype))
            kernels.spmm(ones, by_line, by_row)
        else:
            kernels.hadamard(self.by_row, by_line, gains, by_row)

    def add_gains_gradient(self, by_line: Tensor, by_row: Tensor, out: Tensor | None) -> None:
        """That of ⟨by_line, spread(by_row, gains)⟩."""
        if self.by_term is not None and out is not None:
            kernels_for(out.device).hadamard(self.by_term, by_line, by_row.contiguous(), out)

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
    terms: Tensor | None = None
    # Sums over lines are sparse products, since adding by index does not repeat on a GPU.
    of_rows: Csr | None = None
    of_terms: Csr | None = None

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
            rows = np.repeat(
                np.arange(length(block)), np.diff(firsts[block.start : block.stop + 1])
            )
            own, of_rows = _grouped(rows, length(block), device)
            term, of_terms = (
                (None, None) if terms is None else _grouped(terms[starts[span]], 0, device)
            )
            found.append(cls(span, own, term, of_rows, of_terms))
        return found, starts

    def spread(self, by_row: Tensor, gains: Tensor | None) -> Tensor:
        """Each line's row, times its term's gains."""
        if self.rows is None:
            return by_row
        by_line = by_row.index_select(0, self.rows)
        return by_line if gains is None else by_line.mul_(self._each(gains))

    def accumulator(self, by_row: Tensor) -> Tensor:
        """Where a kernel adds what `collect` is to bring to `by_row`."""
        return by_row if self.rows is None else by_row.new_zeros(len(self.rows), by_row.shape[1])

    def collect(self, by_line: Tensor, gains: Tensor | None, by_row: Tensor) -> None:
        """The transpose of `spread`, added to `by_row`."""
        if self.of_rows is not None:
            _add_sums(
                self.of_rows, by_line if gains is None else self._each(gains).mul_(by_line), by_row
            )
        elif by_line is not by_row:
            by_row += by_line

    def add_gains_gradient(self, by_line: Tensor, by_row: Tensor, out: Tensor | None) -> None:
        """That of ⟨by_line, spread(by_row, gains)⟩."""
        if self.of_terms is not None and out is not None:
            products = self.spread(by_row, None).to(out.dtype).mul_(by_line)
            _add_sums(self.of_terms, products, out[: self.of_terms.height])

    def _each(self, gains: Tensor) -> Tensor:
        assert self.terms is not None
        return gains.index_select(0, self.terms)


def _grouped(groups: np.ndarray, count: int, device: torch.device) -> tuple[Tensor, Csr]:
    """Each line's group, and a matrix of ones with a row for each of `count` or more groups."""
    ones, groups = np.ones(len(groups), np.float32), groups.astype(np.int32)
    shape = max(count, groups.max(initial=0) + 1), len(groups)
    members = sp.csc_array((ones, groups, np.arange(len(groups) + 1)), shape).tocsr()
    return torch.from_numpy(groups).to(device), Csr.from_scipy(members, device)


def _add_sums(members: Csr, by_line: Tensor, out: Tensor) -> None:
    members = members.with_values(members.values.to(out.dtype)).rows(slice(0, len(out)))
    kernels_for(out.device).spmm(members, by_line, out)

"""Sparse matrices as the kernels take them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor


@dataclass(frozen=True)
class Csr:
    """Compressed rows. `indptr` need not start at 0, so that a range of rows is a view."""

    indptr: Tensor
    indices: Tensor
    values: Tensor

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array | sp.csc_array, device: torch.device) -> Csr:
        """A CSR matrix as it is, or the transpose of a CSC matrix."""
        return cls(
            torch.as_tensor(matrix.indptr, dtype=torch.int64, device=device),
            torch.as_tensor(matrix.indices, dtype=torch.int32, device=device),
            torch.as_tensor(matrix.data, device=device),
        )

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def rows(self, rows: slice) -> Csr:
        return replace(self, indptr=self.indptr[rows.start : rows.stop + 1])

    def with_values(self, values: Tensor) -> Csr:
        return replace(self, values=values)


@dataclass(frozen=True)
class Entries:
    """The non-zeros of a matrix, reachable by row and by column."""

    by_row: Csr
    # The transpose. Its values are the entries' places in `by_row`.
    places: Csr

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array, device: torch.device) -> Entries:
        numbers = np.arange(matrix.nnz, dtype=matrix.indptr.dtype)
        places = sp.csr_array((numbers, matrix.indices, matrix.indptr), matrix.shape).tocsc()
        return cls(Csr.from_scipy(matrix, device), Csr.from_scipy(places, device))

    def by_column(self, values: Tensor) -> Csr:
        """The transposed pattern, holding `values`, which are in `by_row`'s order."""
        return self.places.with_values(values.index_select(0, self.places.values))

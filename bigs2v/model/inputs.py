"""The rows of [M, Z] as the model sees them, and products with them that stream the store."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.model.batch import ATTRIBUTES, STRUCTURE, Rows
from bigs2v.model.constants import Constants
from bigs2v.model.held_out import HeldOut
from bigs2v.model.kernels import kernels_for
from bigs2v.model.projection import GPU_FACTOR
from bigs2v.model.scaling import CHUNK_ROWS, Scaling, scale
from bigs2v.model.sparse import Csr
from bigs2v.model.terms import WeighedTerms, merged
from bigs2v.store.reader import Store
from bigs2v.support.ranges import blocks, length

# A matrix that is multiplied many times stays in memory up to so many bytes, or so many a row.
KEPT_BYTES, KEPT_ROW_BYTES = 1 << 29, 200


@dataclass(frozen=True)
class Inputs:
    store: Store
    scaling: Scaling
    constants: Constants
    held_out: HeldOut | None = None
    weighed: WeighedTerms | None = None
    """Without these, all relations are one, which has no direction."""

    @property
    def terms(self) -> tuple[str, ...]:
        return (STRUCTURE, ATTRIBUTES) if self.store.attributes else (STRUCTURE,)

    def columns(self, term: str) -> int:
        return self.store.nodes if term == STRUCTURE else self.store.attributes

    def degrees(self, rows: slice) -> np.ndarray:
        return self.weighed.degrees[rows] if self.weighed else self.store.degrees(rows)

    def read_term(self, term: str, rows: slice) -> sp.csr_array | np.ndarray:
        if term == STRUCTURE and self.weighed:
            return merged(self.weighed.read(rows, self.held_out))
        if term == STRUCTURE:
            whole = self.store.structure_rows(rows.start, rows.stop)
            return self.held_out.remove(whole, rows) if self.held_out else whole
        raw = self.store.attribute_rows(rows.start, rows.stop)
        return scale(raw, self.scaling, self.constants.largest_value)

    def read(self, rows: slice) -> dict[str, Rows]:
        def read(term: str) -> Rows:
            apart = self.weighed if term == STRUCTURE else None
            return apart.read(rows, self.held_out) if apart else self.read_term(term, rows)

        return {term: read(term) for term in self.terms}


class StreamedMatrix:
    """Some rows of M or Z, multiplied chunk by chunk in a fixed order."""

    def __init__(
        self, inputs: Inputs, term: str, device: torch.device, rows: slice, keeps: bool = True
    ) -> None:
        self.inputs, self.term, self.device = inputs, term, device
        self.first, self.height = rows.start, length(rows)
        self.width = inputs.columns(term)
        self.dense = term == ATTRIBUTES and inputs.store.attribute_layout == "dense"
        self._chunk_rows = CHUNK_ROWS * GPU_FACTOR ** (device.type == "cuda" and not self.dense)
        self._kernels = kernels_for(device)
        self._kept: dict[tuple[int, bool], Csr | Tensor] = {}
        self._room = keeps * kept_bytes(self.height)

    def products(self, right: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Blocks of the matrix times `right`, in float32. Each is overwritten by the next."""
        right = right.contiguous()
        out = torch.empty(min(self.height, self._chunk_rows), right.shape[1], device=self.device)
        for rows, chunk in self.chunks(transposed=False):
            self._add_product(chunk, right, block := out[: length(rows)].zero_())
            yield rows, block

    def transposed_times(self, right: Tensor) -> Tensor:
        out = torch.zeros(self.width, right.shape[1], device=self.device)
        for rows, chunk in self.chunks(transposed=True):
            self._add_product(chunk, right[rows], out)
        return out

    def _add_product(self, chunk: Csr | Tensor, right: Tensor, out: Tensor) -> None:
        if isinstance(chunk, Csr):
            self._kernels.spmm(chunk, right, out)
        else:
            out += self._kernels.matmul(chunk, right.float())

    def chunks(self, transposed: bool) -> Iterator[tuple[slice, Csr | Tensor]]:
        # A dense chunk serves both ways.
        for rows in blocks(self.height, self._chunk_rows):
            chunk = self._chunk(rows, transposed and not self.dense)
            yield rows, chunk.T if transposed and isinstance(chunk, Tensor) else chunk

    def _chunk(self, rows: slice, transposed: bool) -> Csr | Tensor:
        chunk = self._kept.get((rows.start, transposed))
        if chunk is not None:
            return chunk
        read = self.inputs.read_term(
            self.term, slice(self.first + rows.start, self.first + rows.stop)
        )
        if isinstance(read, np.ndarray):
            chunk, size = torch.from_numpy(read).to(self.device), read.nbytes
        else:
            chunk = Csr.from_scipy(read.tocsc() if transposed else read, self.device)
            size = 8 * (read.nnz + chunk.height)
        if size <= self._room:
            self._kept[rows.start, transposed] = chunk
            self._room -= size
        return chunk


def kept_bytes(rows: int) -> int:
    return max(KEPT_BYTES, KEPT_ROW_BYTES * rows)

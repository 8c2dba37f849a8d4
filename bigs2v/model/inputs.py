"""The rows of [M, Z] as the model sees them, and products with them that stream the store."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bigs2v.model.batch import ATTRIBUTES, STRUCTURE, Rows
from bigs2v.model.constants import Constants
from bigs2v.model.kernels import kernels_for
from bigs2v.model.scaling import CHUNK_ROWS, Scaling, scale
from bigs2v.model.sparse import Csr
from bigs2v.store.reader import Store
from bigs2v.support.ranges import blocks

KEPT_BYTES = 1 << 30


@dataclass(frozen=True)
class Inputs:
    store: Store
    scaling: Scaling
    constants: Constants

    @property
    def terms(self) -> tuple[str, ...]:
        return (STRUCTURE, ATTRIBUTES) if self.store.attributes else (STRUCTURE,)

    def columns(self, term: str) -> int:
        return self.store.nodes if term == STRUCTURE else self.store.attributes

    def read_term(self, term: str, rows: slice) -> Rows:
        if term == STRUCTURE:
            return self.store.structure_rows(rows.start, rows.stop)
        raw = self.store.attribute_rows(rows.start, rows.stop)
        return scale(raw, self.scaling, self.constants.largest_value)

    def read(self, rows: slice) -> dict[str, Rows]:
        return {term: self.read_term(term, rows) for term in self.terms}


class StreamedMatrix:
    """M or Z on one rank, multiplied chunk by chunk in a fixed order."""

    def __init__(
        self, inputs: Inputs, term: str, device: torch.device, rows: int | None = None
    ) -> None:
        """`rows` limits it to the first ones, which are a fair sample."""
        self.inputs, self.term, self.device = inputs, term, device
        self.height = min(inputs.store.nodes, rows or inputs.store.nodes)
        self.width = inputs.columns(term)
        self.dense = term == ATTRIBUTES and inputs.store.attribute_layout == "dense"
        self._kernels = kernels_for(device)
        self._kept: dict[tuple[int, bool], Csr | Tensor] = {}
        self._kept_bytes = 0

    def times(self, right: Tensor) -> Tensor:
        out = torch.zeros(self.height, right.shape[1], device=self.device)
        for rows, chunk in self._chunks(transposed=False):
            self._add_product(chunk, right, out[rows])
        return out

    def transposed_times(self, right: Tensor) -> Tensor:
        if self.term == STRUCTURE:
            return self.times(right)  # M is symmetric
        out = right.new_zeros(self.width, right.shape[1])
        for rows, chunk in self._chunks(transposed=True):
            self._add_product(chunk, right[rows], out)
        return out

    def dense_chunks(self) -> Iterator[Tensor]:
        return (chunk for _, chunk in self._chunks(False) if isinstance(chunk, Tensor))

    def _add_product(self, chunk: Csr | Tensor, right: Tensor, out: Tensor) -> None:
        if isinstance(chunk, Csr):
            self._kernels.spmm(chunk, right.contiguous(), out)
        else:
            out += self._kernels.matmul(chunk, right)

    def _chunks(self, transposed: bool) -> Iterator[tuple[slice, Csr | Tensor]]:
        # A dense chunk serves both ways.
        for rows in blocks(self.height, CHUNK_ROWS):
            chunk = self._chunk(rows, transposed and not self.dense)
            yield rows, chunk.T if transposed and isinstance(chunk, Tensor) else chunk

    def _chunk(self, rows: slice, transposed: bool) -> Csr | Tensor:
        chunk = self._kept.get((rows.start, transposed))
        if chunk is not None:
            return chunk
        read = self.inputs.read_term(self.term, rows)
        if isinstance(read, np.ndarray):
            chunk, size = torch.from_numpy(read).to(self.device), read.nbytes
        else:
            chunk = Csr.from_scipy(read.tocsc() if transposed else read, self.device)
            size = 8 * (read.nnz + chunk.height)
        if self._kept_bytes + size <= KEPT_BYTES:
            self._kept[rows.start, transposed] = chunk
            self._kept_bytes += size
        return chunk

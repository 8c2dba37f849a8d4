"""The only operations with an implementation per device.

Dense operands are contiguous matrices in bf16, fp32 or float64. Sums are kept in fp32 or better.
"""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor

from bigs2v.model.sparse import Csr


class AdamRates(NamedTuple):
    """The scalars of one update, with the bias corrections folded in."""

    step_size: float
    mean_gain: float
    square_gain: float
    epsilon: float
    decay: float


class Kernels(Protocol):
    # How many weights to update at once, so that their gradient stays in cache.
    BLOCK_WEIGHTS: int

    def spmm(self, sparse: Csr, dense: Tensor, out: Tensor) -> None:
        """out += sparse @ dense."""

    def sddmm(self, pattern: Csr, left: Tensor, right: Tensor, out: Tensor) -> None:
        """out[k] = left[i] · right[j], for the k-th non-zero (i, j) of `pattern`."""

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """left @ right. The operands may be strided."""

    def adam(
        self,
        value: Tensor,
        working: Tensor,
        mean: Tensor,
        square: Tensor,
        gradient: Tensor,
        penalised: int,
        rates: AdamRates,
        norms: Tensor,
    ) -> None:
        """One Adam step on `value`, copied to `working` if that has another type.

        The first `penalised` columns get `rates.decay * value` added to their gradient, and
        `norms` receives each row's sum of squares over those columns, before the step.
        """


def kernels_for(device: torch.device) -> Kernels:
    return cast(Kernels, import_module(f"{__name__}.{device.type}"))

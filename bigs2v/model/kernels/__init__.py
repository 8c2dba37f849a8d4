"""The only operations with an implementation per device.

Dense operands are contiguous matrices in bf16, fp32 or float64. Sums are kept in fp32 or better.
"""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor

from bigs2v.distributed.hardware import OTHER_BUILD
from bigs2v.model.sparse import Csr
from bigs2v.support.errors import UserError


class Rates(NamedTuple):
    """The scalars of one update, with the bias corrections folded in."""

    step_size: float
    first_gain: float
    second_gain: float
    epsilon: float
    l2_penalty: float
    weight_decay: float


class Kernels(Protocol):
    # How many weights to update at once, so that their gradient stays in cache.
    BLOCK_WEIGHTS: int

    def spmm(self, sparse: Csr, dense: Tensor, out: Tensor) -> None:
        """out += sparse @ dense."""

    def diffuse(
        self,
        sparse: Csr,
        dense: Tensor,
        source: Tensor,
        before: Tensor,
        gain: float,
        out: Tensor,
        first: int,
    ) -> None:
        """out = gain · (sparse @ dense + source) + (1 − gain) · before, from column `first` on.

        `out` may be `before`. In one kernel, a sparse graph's pass reads and writes each row once.
        """

    def sddmm(
        self,
        targets: Csr,
        left: Tensor,
        right: Tensor,
        a: float,
        b: float,
        found: Tensor,
        out: Tensor,
    ) -> None:
        """`found` gets S = left @ rightᵀ at the non-zeros, and out += (a·S − b·targets) @ right.

        The two products are one kernel so that each row of `right` is fetched from memory once.
        """

    def hadamard(self, pairs: Csr, left: Tensor, right: Tensor, out: Tensor) -> None:
        """out[i] += Σ left[index] ⊙ right[value], over the int32 entries of row i of `pairs`.

        `out` may be bf16 if no row has more than one entry.
        """

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """left @ right. The operands may be strided."""

    def adam(
        self,
        value: Tensor,
        working: Tensor,
        first_moment: Tensor,
        second_moment: Tensor,
        gradient: Tensor,
        penalised: int,
        rates: Rates,
        norms: Tensor,
    ) -> None:
        """One Adam step on `value`, copied to `working` if that has another type.

        The first `penalised` columns get `rates.l2_penalty * value` added to their gradient, and
        lose the share `rates.weight_decay`. `norms` gets their rows' squares before the step.
        """

    def rmsprop(
        self,
        value: Tensor,
        second_moment: Tensor,
        sparse: Csr,
        dense: Tensor,
        addend: Tensor | None,
        turn: slice,
        scales: Tensor,
        penalised: int,
        rates: Rates,
        key: int,
        norms: Tensor,
    ) -> None:
        """One step of row-wise RMSprop, with the gradient `sparse @ dense`, and `addend` in the
        rows of `turn`, whose start is less than its step.

        The penalty and the decay are as in `adam`, and so is `norms` where there is a penalty. The
        gradient's columns are then multiplied by `scales`. In bf16, row i is rounded by noise
        that comes from the number `key + i` alone.
        """


def kernels_for(device: torch.device) -> Kernels:
    return cast(Kernels, import_module(f"{__name__}.{device.type}"))


def try_kernels(device: torch.device) -> None:
    """Find out before a download or a build that torch's kernels or ours cannot run here."""
    problem = f"torch {torch.__version__} cannot run on this GPU", OTHER_BUILD
    try:
        ones = torch.ones(1, 16, device=device)
        (ones @ ones.T).cpu()
        problem = "Triton cannot run a kernel", "It needs gcc, and Python.h from python3-dev"
        indptr = torch.arange(2, device=device)
        one = Csr(indptr, indptr[:1].int(), ones[0, :1])
        kernels_for(device).spmm(one, ones, out := torch.zeros_like(ones))
        out.cpu()
    except Exception as error:  # Triton passes on whatever its tools raise
        cause = str(error).strip().partition("\n")[0]
        if "out of memory" in cause:
            raise UserError(f"the GPU is full ({cause}): free it, or pass device=cpu") from error
        raise UserError(f"{problem[0]} ({cause}). {problem[1]}; or pass device=cpu") from error

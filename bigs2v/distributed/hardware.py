"""Choosing the device, the precision and the number of threads for this rank."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import torch
from threadpoolctl import ThreadpoolController

from bigs2v.distributed.limits import local_ranks, machine_cores
from bigs2v.support.errors import UserError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}
# What to do about a torch that does not suit the GPU or its driver.
OTHER_BUILD = (
    "Its CUDA builds need driver 580 and a Turing or later GPU; make setup TORCH=cuda installs one"
)
# The processes that have run OpenMP's threads: this one, and any that it was forked from.
_threaded: set[int] = set()


def choose_device(wanted: str) -> torch.device:
    if wanted == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        if _has_nvidia_gpu():
            raise UserError(
                f"this machine has an NVIDIA GPU that torch {torch.__version__} cannot use: "
                f"pass device=cpu, or install another build. {OTHER_BUILD}"
            )
        if wanted == "cuda":
            raise UserError("device=cuda, but no GPU is visible: pass device=cpu")
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    if local_ranks() > gpus:
        raise UserError(
            f"{local_ranks()} ranks on this machine need a GPU each, and it has {gpus}: "
            f"pass --nproc_per_node {gpus} to torchrun, or device=cpu"
        )
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    return device


def _has_nvidia_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*"))


def choose_precision(wanted: str, device: torch.device, optimiser: str) -> str:
    """`auto` is bf16 where it is native. On other CPUs it pays where it halves the tables."""
    if wanted != "auto":
        return wanted
    is_lighter = device.type == "cpu" and optimiser != "adam"
    return "bf16" if is_lighter or multiplies_bf16(device) else "fp32"


def multiplies_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def solo_threads() -> int:
    """The threads for work that rank 0 does while the machine's other ranks wait."""
    own = torch.get_num_threads()
    return max(own, machine_cores()) if local_ranks() > 1 else own


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    # A fork leaves OpenMP's threads behind, and it would wait for them for ever.
    _threaded.add(os.getpid())
    torch.set_num_threads(count if len(_threaded) == 1 else 1)
    try:
        # Products go through torch. Idle OpenBLAS threads would only spin on its cores.
        with _openblas(len(sys.modules)).limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)


@lru_cache(1)
def _openblas(imported: int) -> ThreadpoolController:
    """Looking for the libraries takes milliseconds, and only an import can have loaded another."""
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def summing_in_fp32() -> Iterator[None]:
    """Unless told not to, cuBLAS may add the parts of a bf16 product in bf16."""
    matmul = torch.backends.cuda.matmul
    allowed = matmul.allow_bf16_reduced_precision_reduction
    if allowed:
        matmul.allow_bf16_reduced_precision_reduction = False
    try:
        yield
    finally:
        if allowed:
            matmul.allow_bf16_reduced_precision_reduction = True


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "cpu"

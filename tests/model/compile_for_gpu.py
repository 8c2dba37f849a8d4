"""Compile each kernel that a step launches for an H100, which takes no GPU, and name it."""

import os
from unittest import mock

os.environ["TRITON_INTERPRET"] = "0"

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from bigs2v.model.kernels import cuda
from tests.model.cases import Case


def compile_instead(kernel, *arguments, grid, warmup, **options):
    given = dict(zip(kernel.arg_names, arguments, strict=True))
    constants = {each.name: given[each.name] for each in kernel.params if each.is_constexpr}
    types = {name: "constexpr" if name in constants else mangle_type(given[name]) for name in given}
    source = ASTSource(kernel, types, constants)
    assert triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"]
    print(kernel.__name__)


if __name__ == "__main__":
    with mock.patch.object(JITFunction, "run", compile_instead):
        case = Case(0, "none", (128,), torch.bfloat16, terms=3, optimiser="rmsprop")
        with case.using(cuda):
            case.step()

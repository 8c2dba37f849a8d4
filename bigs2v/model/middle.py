"""The small layers between the wide tables, which every rank holds whole."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from bigs2v.distributed.world import World
from bigs2v.model.kernels import kernels_for
from bigs2v.model.weights import Weights


class _Product(torch.autograd.Function):
    """A matrix product by the device's kernel, forwards and backwards."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, matrix: Tensor) -> Tensor:
        context.save_for_backward(inputs, matrix)
        return kernels_for(inputs.device).matmul(inputs, matrix)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:  # type: ignore[override]
        (inputs, matrix), matmul = context.saved_tensors, kernels_for(gradient.device).matmul
        of_inputs = matmul(gradient, matrix.T) if context.needs_input_grad[0] else None
        return of_inputs, matmul(inputs.T, gradient)


class _Given(torch.autograd.Function):
    """A number whose gradients are given."""

    @staticmethod
    def forward(context: Any, gradients: Sequence[Tensor], *outputs: Tensor) -> Tensor:
        context.gradients = gradients
        return outputs[0].new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return None, *context.gradients


def backward(outputs: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
    """`torch.autograd.backward`, which with gradients would import all of SymPy to check shapes."""
    _Given.apply(gradients, *outputs).backward()


class Middle(nn.Module):
    """From the first layer's sparse sums to the last hidden vectors, and dense attributes' output.

    Its parameters share memory with the `Weights` that it is given.
    """

    def __init__(self, weights: Mapping[str, Weights], depth: int, precision: torch.dtype) -> None:
        super().__init__()
        self.matrices = nn.ParameterDict(
            {name: nn.Parameter(w.value) for name, w in weights.items()}
        )
        self.depth = depth
        self.precision = precision

    def first(self, sums: Tensor, dense: Tensor | None) -> Tensor:
        """The first layer, before its tanh."""
        first = sums + self._matrix("bias_0")
        if dense is not None and "attributes_input" in self.matrices:
            first += _Product.apply(dense, self._matrix("attributes_input"))
        return first

    def encode(self, first: Tensor) -> Tensor:
        """The codes, which are the output of the narrowest layer. `first` is overwritten."""
        return self._layers(first.tanh_(), range(1, self.depth + 1))

    def forward(self, sums: Tensor, dense: Tensor | None) -> tuple[Tensor, Tensor | None]:
        codes = self.encode(self.first(sums, dense))
        hidden = self._layers(codes, range(self.depth + 1, 2 * self.depth + 1))
        if dense is None:
            return hidden, None
        return hidden, self._affine(hidden, "attributes_output", "attributes_bias")

    def _layers(self, hidden: Tensor, numbers: range) -> Tensor:
        for number in numbers:
            hidden = self._affine(hidden, f"layer_{number}", f"bias_{number}").tanh_()
        return hidden

    def _affine(self, inputs: Tensor, matrix: str, bias: str) -> Tensor:
        return _Product.apply(inputs, self._matrix(matrix)).add_(self._matrix(bias))  # type: ignore[no-any-return]

    def _matrix(self, name: str) -> Tensor:
        return self.matrices[name].to(self.precision)  # type: ignore[no-any-return]


def replicate(middle: Middle, world: World) -> nn.Module:
    """`middle` under DistributedDataParallel, where there are ranks to keep in step."""
    if not world.distributed:
        return middle
    # One bucket, and so one sum a step.
    replicas = DistributedDataParallel(
        middle, process_group=world.tensors, init_sync=False, bucket_cap_mb=1024
    )
    replicas.register_comm_hook(world, _sum_gradients)
    return replicas


def _sum_gradients(world: Any, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """DDP would average, but the loss is a sum over rows."""
    done: torch.futures.Future[Tensor] = torch.futures.Future()
    done.set_result(world.sum(bucket.buffer()))
    return done

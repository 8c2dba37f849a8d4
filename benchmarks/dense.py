"""The baseline: SAGE2VEC in plain dense PyTorch, as one would first write it.

Its loss is exact. By default ours estimates the Gram term: it samples it and cuts its rank. So does
`recipe=paper` on Reddit. `recipe.gram_columns=null recipe.gram_rank=null` makes ours exact too.
"""

import statistics
import time
from itertools import pairwise

import torch
from torch import nn

from bigs2v.model.inputs import Inputs


def dense_epoch_seconds(
    inputs: Inputs,
    widths: tuple[int, ...],
    device: torch.device,
    precision: torch.dtype,
    batch_size: int,
    steps: int,
) -> float:
    """An epoch's time, from the median of a few steps. Reading and densifying rows is not timed."""
    nodes, columns = inputs.store.nodes, inputs.store.nodes + inputs.store.attributes
    batch_size = min(batch_size, nodes)
    layers: list[nn.Module] = []
    for shape in pairwise((nodes, *widths, *widths[-2::-1], columns)):
        layers += [nn.Linear(*shape, device=device), nn.Tanh()]
    model = nn.Sequential(*layers[:-1])
    adam = torch.optim.Adam(model.parameters(), weight_decay=1e-4, fused=True)

    seconds = []
    for step in range(steps + 1):  # the first one warms up
        start = step * batch_size % (nodes - batch_size + 1)
        parts = inputs.read(slice(start, start + batch_size)).values()
        arrays = [part.toarray() if hasattr(part, "toarray") else part for part in parts]
        rows = [torch.from_numpy(array).to(device).to(precision) for array in arrays]
        target = torch.cat(rows, 1)
        target[0, 0].item()  # waits for the device
        began = time.perf_counter()
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            error = model(rows[0]) - target
        loss = torch.where(target != 0, 3 * error, error).square().sum()
        adam.zero_grad()
        loss.backward()
        adam.step()
        loss.item()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:]) * nodes / batch_size

"""Estimating a job's memory before it allocates any, and sizing its batch cache."""

from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from bigs2v.distributed.hardware import local_ranks
from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import length

GIB = 1 << 30
# What a rank still needs after its imports: kernels, blocks of gradient, checkpoint pieces.
OVERHEAD_BYTES = GIB // 5
# Indices, values and places of a non-zero, by row and by column.
ENTRY_BYTES = 16
# On a CPU, reading a batch again is cheap beside a step. On a GPU it would be the whole time.
CPU_CACHE_BYTES = GIB * 2 // 3


@dataclass(frozen=True)
class Estimate:
    """Bytes for one rank, apart from `export`, which only rank 0 needs."""

    model: int
    batch: int
    export: int
    # The whole graph as batches, over all ranks.
    graph: int

    @classmethod
    def of(
        cls,
        store: Store,
        architecture: Architecture,
        batch_size: int,
        world: World,
        precision: torch.dtype,
    ) -> "Estimate":
        layouts = architecture.layouts(world).values()
        weights = sum(length(layout.rows) * layout.width for layout in layouts)
        dense = architecture.attributes * architecture.dense_attributes
        entries = store.nonzeros + (0 if dense else store.attribute_nonzeros)
        graph = entries * ENTRY_BYTES + store.nodes * dense * precision.itemsize
        # Four B×h arrays exist whole on every rank; the rest are per share of the batch.
        whole = batch_size * architecture.widths[0] * (8 + 2 * precision.itemsize)
        shared = batch_size * (24 * sum(architecture.widths) + 24 * dense)
        shared += 4 * graph * batch_size // store.nodes
        return cls(
            model=weights * (14 if precision == torch.bfloat16 else 12),
            batch=whole + shared // world.size + OVERHEAD_BYTES,
            export=store.nodes * architecture.widths[-1] * 32,
            graph=graph,
        )


def check_fits(estimate: Estimate, nodes: int, world: World) -> int:
    """Refuse a job that cannot fit. Returns how many rows this rank could keep in its cache."""
    on_gpu = world.device.type == "cuda"
    ranks = 1 if on_gpu else local_ranks()
    free = torch.cuda.mem_get_info(world.device)[0] if on_gpu else free_host_bytes()
    model, batch = ranks * estimate.model, ranks * estimate.batch
    needed = model + max(batch, estimate.export)
    if needed > free:
        advice = (
            "lower batch_size"
            if batch > max(model, estimate.export) and model + estimate.export < free
            else "use narrower layers (topology=shallow, or lower dimensions or topology.hidden), "
            f"or spread the model over more {'GPUs' if on_gpu else 'machines'} with torchrun"
        )
        raise UserError(
            f"this job needs about {needed / GIB:,.1f} GiB ({model / GIB:,.1f} for the model), and "
            f"the {'GPU' if on_gpu else 'machine'} has {free / GIB:,.1f} GiB free: {advice}"
        )
    spare = (free - needed) // 2
    if not on_gpu:
        spare = min(spare, CPU_CACHE_BYTES)
    return int(nodes * spare * world.size // ranks // estimate.graph)


def free_host_bytes() -> int:
    """What the system has free, or what is left of a container's or a Slurm job's limit."""
    free = int(psutil.virtual_memory().available)
    for group in _control_groups():
        limit = (group / "memory.max").read_text().strip()
        if limit != "max":
            usage = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
            free = min(free, int(limit) - int(usage["anon"]))
    return free


def _control_groups() -> list[Path]:
    listing = Path("/proc/self/cgroup")
    lines = listing.read_text().splitlines() if listing.exists() else []
    own = [Path("/sys/fs/cgroup" + line[3:]) for line in lines if line.startswith("0::")]
    return [p for group in own for p in (group, *group.parents) if (p / "memory.max").exists()]

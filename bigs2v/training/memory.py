"""Estimating a job's memory before it allocates any, and sizing its batch cache."""

import gc
from dataclasses import dataclass

import torch

from bigs2v.distributed.limits import GIB, free_host_bytes, local_ranks, require_room
from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.inputs import KEPT_BYTES
from bigs2v.model.scaling import CHUNK_ROWS
from bigs2v.store.reader import Store
from bigs2v.support.ranges import length

# What a rank still needs after its imports: kernels, blocks of gradient, checkpoint pieces.
OVERHEAD_BYTES = GIB // 5
# Indices, values and places of a non-zero, by row and by column.
ENTRY_BYTES = 16
# On a CPU, reading a batch again is cheap beside a step. On a GPU it would be the whole time.
CPU_CACHE_BYTES = GIB * 2 // 3
# In float32 arrays of N × dimensions: the start's and the finish's are shared out, and rank 0
# collects the export's.
START_ARRAYS, EXPORT_ARRAYS = 7, 4
# Copies of the sampled rows of dense attributes, while their scaling is fitted.
SAMPLE_COPIES = 6


@dataclass(frozen=True)
class Estimate:
    """Bytes for one rank, apart from the last three."""

    model: int
    batch: int
    start: int
    export: int
    """For rank 0's host."""
    reading: int
    """For rank 0's host, which samples and streams the store in the start and the export."""
    graph: int
    """The whole graph as batches, over all ranks."""

    @classmethod
    def of(
        cls,
        store: Store,
        architecture: Architecture,
        batch_size: int,
        world: World,
        precision: torch.dtype,
        sample_rows: int,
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
        vectors = 4 * store.nodes * architecture.widths[-1]
        sample, chunk = (4 * dense * min(store.nodes, rows) for rows in (sample_rows, CHUNK_ROWS))
        kept = min(KEPT_BYTES, 8 * entries + 4 * dense * store.nodes)
        return cls(
            model=weights * (14 if precision == torch.bfloat16 else 12),
            batch=whole + shared // world.size + OVERHEAD_BYTES,
            start=START_ARRAYS * vectors // world.size,
            export=EXPORT_ARRAYS * vectors,
            reading=max(SAMPLE_COPIES * sample, kept + 2 * chunk),
            graph=graph,
        )


def check_fits(estimate: Estimate, nodes: int, world: World) -> int:
    """Refuse a job that cannot fit. Returns how many rows this rank could keep in its cache."""
    ranks, free = local_ranks(), free_host_bytes()
    on_gpu = world.device.type == "cuda"
    start, export, reading = ranks * estimate.start, estimate.export, estimate.reading
    if on_gpu:
        # The host reads batches, and collects the export.
        on_host = ranks * OVERHEAD_BYTES + reading + export
        require_room(on_host, free, "machine", "use fewer attributes, or lower dimensions")
        # What an earlier job of this process left in torch's cache is free.
        gc.collect()
        torch.cuda.empty_cache()
        ranks, free = 1, torch.cuda.mem_get_info(world.device)[0]
        start, export, reading = estimate.start, 0, min(reading, KEPT_BYTES)
    model, batch = ranks * estimate.model, ranks * estimate.batch
    # The model is gone by the export.
    arrays = start + max(0, export - model)
    needed = model + max(batch, arrays + reading)
    if model + arrays + reading <= free:
        advice = "lower batch_size"
    elif reading > model + arrays:
        advice = "most is for reading the attributes, so use fewer of them or a larger machine"
    else:
        advice = (
            "use narrower layers (topology=shallow, or lower dimensions or topology.hidden), "
            f"or spread the model over more {'GPUs' if on_gpu else 'machines'} with torchrun"
        )
    require_room(needed, free, "GPU" if on_gpu else "machine", advice)
    spare = (free - needed) // 2
    if not on_gpu:
        spare = min(spare, CPU_CACHE_BYTES)
    return int(nodes * spare * world.size // ranks // estimate.graph)

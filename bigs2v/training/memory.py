"""Estimating a job's memory before it allocates any, and sizing its batch cache."""

import gc
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import psutil
import torch

from bigs2v.distributed.limits import GIB, free_host_bytes, local_ranks, require_room
from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.footprint import Footprint
from bigs2v.model.inputs import kept_bytes
from bigs2v.model.recipe import Recipe
from bigs2v.model.recipe.sharded import band_bytes
from bigs2v.model.scaling import CHUNK_ROWS
from bigs2v.model.terms import owners
from bigs2v.store.reader import Store

# What a rank still needs after its imports: kernels, blocks of vectors, checkpoint pieces.
OVERHEAD_BYTES = 170 << 20
# What DistributedDataParallel imports.
RANKS_BYTES = 100 << 20
# What the libraries hold on to after training on a large graph.
LEFT_BYTES = 128 << 20
# Peaks differ a little from run to run, and the estimate must not be below them.
MARGIN = 1.08
# Indices, values and places of a non-zero, by row and by column.
ENTRY_BYTES = 16
# On a CPU, reading a batch again is cheap beside a step. On a GPU it would be the whole time.
CPU_CACHE_BYTES = GIB * 2 // 3
# Degrees, ids, positions and the like: for each node of a rank's share, and for each of all.
OWN_NODE_BYTES, NODE_BYTES = 32, 8
# Copies of the sampled rows of dense attributes, while their scaling is fitted.
SAMPLE_COPIES = 6


@dataclass(frozen=True)
class Estimate:
    """The bytes that one rank needs at the peak of each phase."""

    start: int
    training: int
    """Without any cached batches."""
    finish: int
    weights: int
    reading: int
    """The part of the start that is for reading attributes."""
    graph: int
    """The whole graph as batches, over all ranks."""

    @classmethod
    def of(
        cls,
        store: Store,
        architecture: Architecture,
        recipe: Recipe,
        batch_size: int,
        world: World,
        precision: torch.dtype,
    ) -> "Estimate":
        constants, size, ranks = recipe.constants, precision.itemsize, world.size
        rows, dense = -(-store.nodes // ranks), store.attributes * architecture.dense_attributes
        structure = max(store.nonzeros, 2 * sum(relation.edges for relation in store.relations))
        sparse = 0 if dense else store.attribute_nonzeros
        entries = (structure + sparse) * batch_size // store.nodes
        sizes = batch_size, entries, _terms_per_node(store, constants.sample_rows)
        model = Footprint.of(architecture, world, precision, recipe.optimiser, *sizes)

        # The start and the finish hold a few arrays of vectors, M, and a band of all ranks' rows.
        array, described = rows * architecture.widths[-1] * size, bool(store.attributes)
        kept = min(kept_bytes(rows), 8 * (structure // ranks + rows))
        kept += min(ranks * array, band_bytes(store.nodes, world)) * (ranks > 1)
        sampled = min(store.nodes, constants.measured_rows or store.nodes) // ranks
        reading = min(kept_bytes(rows), 4 * dense * sampled + 16 * sparse // ranks)
        reading += 8 * dense * min(rows, CHUNK_ROWS) + 24 * store.attributes * min(
            architecture.widths
        )
        reading = max(reading, SAMPLE_COPIES * 4 * dense * min(store.nodes, constants.sample_rows))
        first_layer = rows * architecture.widths[0] * (size if recipe.optimiser == "rmsprop" else 4)
        start = kept + (1 + 2 * described) * array + max(array, first_layer) + array // 4
        parts = 2 + 2 * architecture.reads_attributes + bool(store.relations) + bool(recipe.hops)
        always = (
            OVERHEAD_BYTES
            + RANKS_BYTES * (ranks > 1)
            + OWN_NODE_BYTES * rows
            + NODE_BYTES * store.nodes
        )
        finish = parts * array + max(2 * array, array * 4 // size)
        # Each batch has one for every column.
        offsets = 8 * sum(architecture.sparse_terms.values()) * -(-store.nodes // batch_size)

        def padded(needed: int) -> int:
            return int(MARGIN * (always + needed))

        return cls(
            start=padded(max(start, array + reading)),
            training=padded(model.weights + model.step),
            finish=padded(kept + finish + min(LEFT_BYTES, 10 * array)),
            weights=model.weights,
            reading=reading,
            graph=(structure + sparse) * ENTRY_BYTES + store.nodes * dense * size + offsets,
        )


def _terms_per_node(store: Store, rows: int) -> float:
    if not store.relations:
        return 1
    edges = store.term_rows(0, rows := min(rows, store.nodes))
    return max(1, len(np.unique(owners(edges) * np.int64(len(store.terms)) + edges.terms)) / rows)


class Room(NamedTuple):
    peak: int
    """Of a rank's memory: on a CPU all of the process's, and otherwise the GPU's."""
    cached_rows: int
    """How many rows this rank could keep in its cache of batches."""


def check_fits(estimate: Estimate, nodes: int, world: World, caches: bool) -> Room:
    """Refuse a job that cannot fit."""
    ranks, free, used = local_ranks(), free_host_bytes(), psutil.Process().memory_info().rss
    on_gpu = world.device.type == "cuda"
    if on_gpu:
        on_host = ranks * (OVERHEAD_BYTES + estimate.reading + OWN_NODE_BYTES * nodes // world.size)
        require_room(on_host, free, "machine", "use fewer attributes")
        # What an earlier job of this process left in torch's cache is free.
        gc.collect()
        torch.cuda.empty_cache()
        ranks, free, used = 1, torch.cuda.mem_get_info(world.device)[0], 0
    others = max(estimate.start, estimate.finish)
    if ranks * max(others, estimate.weights) <= free:
        advice = "lower batch_size"
    elif 2 * estimate.reading > max(others, estimate.training):
        advice = "most is for reading the attributes, so use fewer of them or a larger machine"
    else:
        advice = (
            "use narrower layers (topology=shallow, or lower dimensions or topology.hidden), "
            f"or spread the model over more {'GPUs' if on_gpu else 'machines'} with torchrun"
        )
    require_room(
        ranks * max(others, estimate.training), free, "GPU" if on_gpu else "machine", advice
    )
    cache = caches * (free - ranks * estimate.training) // 2
    cache = min(
        cache if on_gpu else min(cache, CPU_CACHE_BYTES), ranks * estimate.graph // world.size
    )
    peak = used + max(others, estimate.training + cache // ranks)
    return Room(peak, math.ceil(nodes * cache * world.size / ranks / estimate.graph))

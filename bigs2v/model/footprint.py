"""The memory that a rank needs to train, worked out from sizes alone."""

from typing import NamedTuple

import torch

from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.batch import block_rows
from bigs2v.model.weights import weights_of
from bigs2v.support.ranges import length

# A non-zero is in this batch and the next, by row and by column, and has a dropped value and R.
ENTRY_BYTES, ROUTED_ENTRY_BYTES = 64, 48
# Both batches have an offset for each column of a shard, and a step has its hash and its norm.
COLUMN_BYTES = 32
# A block of a table's gradient, the sampled columns, and what the allocator holds on to.
SCRATCH_BYTES = 64 << 20


class Footprint(NamedTuple):
    weights: int
    """With the optimiser's state."""
    step: int
    """At its peak, with this batch and the one that is read ahead, but no cached ones."""

    @classmethod
    def of(
        cls,
        architecture: Architecture,
        world: World,
        precision: torch.dtype,
        optimiser: str,
        rows: int,
        entries: int,
        terms_per_node: float | None = None,
    ) -> "Footprint":
        """For a batch of `rows` that has so many sparse `entries`, over all ranks and terms.

        Unless `terms_per_node` gives the mean, each node is taken to have every term.
        """
        matrices = [
            weights_of(layout, world.device, precision, optimiser)
            for layout in architecture.layouts(world).values()
        ]
        weights = sum(length(each.layout.rows) * each.bytes_per_row for each in matrices)
        replicated = sum(m.layout.height * m.layout.width for m in matrices if not m.layout.shard)

        size, ranks, wide = precision.itemsize, world.size, architecture.table_width
        own_entries, own_columns = (
            entries // ranks,
            sum(architecture.sparse_terms.values()) // ranks,
        )
        dense = architecture.attributes * architecture.dense_attributes
        # A rank keeps only the lines in which it has entries.
        lines = min(rows, 2 * own_entries)
        if architecture.terms:
            lines *= len(architecture.sparse_terms) - 1
            lines += min(int(rows * (terms_per_node or architecture.terms)), own_entries)
        batch = (
            own_entries * (ENTRY_BYTES + ROUTED_ENTRY_BYTES * (ranks > 1))
            + own_columns * COLUMN_BYTES
            + lines * 2 * wide * size
            + rows // ranks * dense * (2 * size + 8)
        )
        height = min(rows, block_rows(ranks))
        by_line = 14 * lines * height // rows * bool(architecture.terms)
        block = wide * (by_line + height * (4 + 2 * size * (ranks > 1)))
        block += height // ranks * size * (6 * sum(architecture.widths) + 4 * dense)
        grams = wide * (40 * wide + size * min(own_columns, 1 << 14))
        return cls(weights, batch + block + grams + 12 * replicated + SCRATCH_BYTES)

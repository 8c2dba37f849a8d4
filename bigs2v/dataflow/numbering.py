"""Giving each distinct text a number, when only the distinct ones fit in memory.

Each block is sorted into buckets by a hash of its texts. A task then numbers a few buckets of all
blocks, with a table small enough for the processor's cache.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.spill import Array, Partitioned, grouping, starts
from bigs2v.dataflow.workspace import Workspace
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks

BUCKET_BITS = 10
BUCKETS = 1 << BUCKET_BITS
TEXTS_PER_TASK = 1 << 21
MAX_TEXT_BYTES = 2**31 - 1
MIX = np.uint64(0x9E3779B97F4A7C15)


class Scattered(NamedTuple):
    """A block of texts in the order of their buckets."""

    bounds: np.ndarray
    order: Array
    offsets: Array
    utf8: Array

    def texts(self, buckets: slice) -> pa.Array:
        offsets = self.offsets[self.bounds[buckets.start] : self.bounds[buckets.stop] + 1]
        buffers = offsets - offsets[0], self.utf8[offsets[0] : offsets[-1]]
        return pa.StringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, buffers))


def scatter(work: Workspace, texts: pa.Array) -> Scattered:
    order, bounds = grouping(_buckets(*buffers_of(texts)), BUCKETS)
    offsets, utf8 = buffers_of(texts.take(order))
    return Scattered(bounds, *map(work.spill, (order.astype(np.int32), offsets, utf8)))


def buffers_of(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets, from 0, and the bytes of a string array."""
    if not len(texts):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, offsets, utf8 = texts.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return offsets - offsets[0], np.frombuffer(utf8, np.uint8)[offsets[0] : offsets[-1]]


def concatenated(texts: list[pa.Array]) -> pa.Array:
    if sum(len(buffers_of(part)[1]) for part in texts) > MAX_TEXT_BYTES:
        raise UserError("the ids take over 2 GiB together, which is the limit; use shorter ones")
    return pa.concat_arrays(texts)


def _buckets(offsets: np.ndarray, utf8: np.ndarray) -> np.ndarray:
    """From each text's first, middle and last 8 bytes. Only the tasks' balance depends on it."""
    padded = np.concatenate([utf8, np.zeros(8, np.uint8)])
    words = np.ndarray(len(utf8) + 1, "<u8", padded, strides=(1,))
    first, lengths = offsets[:-1], np.diff(offsets)
    masks = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
    mixed = words[first]
    mixed &= masks.take(lengths, mode="clip")
    mixed *= MIX
    if lengths.max(initial=0) > 8:
        beyond = np.maximum(lengths - 8, 0)
        for skipped in (beyond // 2, beyond):
            mixed = np.where(beyond, (mixed ^ mixed >> 32 ^ words[first + skipped]) * MIX, mixed)
    return (mixed >> 64 - BUCKET_BITS).astype(np.uint16)


@dataclass(frozen=True)
class Codes:
    """The numbers of every block's texts."""

    work: Workspace
    orders: list[Array]
    found: list[Partitioned]
    """What each numbering task found, grouped by block."""
    first_codes: np.ndarray
    numbers: Array

    def of_block(self, block: int) -> np.ndarray:
        numbers, order = self.numbers[:], self.orders[block][:]
        pieces = zip(self.found, self.first_codes, strict=False)
        codes = np.empty(len(order), np.int32)
        codes[order] = np.concatenate(
            [numbers[first:].take(found.piece(block)[0]) for found, first in pieces]
        )
        return codes

    def renumbered(self, new_numbers: np.ndarray) -> "Codes":
        return replace(self, numbers=self.work.spill(new_numbers[self.numbers[:]].astype(np.int32)))

    def discard(self) -> None:
        self.work.discard(*self.orders, *(found.columns[0] for found in self.found))


def number_texts(work: Workspace, parts: list[Scattered], title: str) -> tuple[pa.Array, Codes]:
    """The distinct texts in natural order, and the place among them of every text."""
    total = sum(len(block.order) for block in parts)
    spans = blocks(BUCKETS, max(1, BUCKETS * TEXTS_PER_TASK // max(total, 1)))
    results = work.map(partial(_number_buckets, work, parts), spans, title)
    work.discard(*(array for block in parts for array in (block.offsets, block.utf8)))
    distinct = concatenated([texts for texts, _ in results])
    order = natural_sort(distinct)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    first_codes = starts([len(texts) for texts, _ in results])
    orders = [block.order for block in parts]
    codes = Codes(work, orders, [found for _, found in results], first_codes, work.spill(places))
    return distinct.take(order), codes


def _number_buckets(
    work: Workspace, parts: list[Scattered], span: slice
) -> tuple[pa.Array, Partitioned]:
    pieces = [block.texts(span) for block in parts]
    encoded = concatenated(pieces).dictionary_encode()
    bounds = starts([len(piece) for piece in pieces])
    return encoded.dictionary, Partitioned(bounds, [work.spill(encoded.indices.to_numpy())])


def natural_sort(texts: pa.Array) -> np.ndarray:
    """The order that puts whole numbers by size, then all other text by code point."""
    digits = pc.if_else(pc.ascii_is_decimal(texts), pc.binary_length(texts), 2**31 - 1)
    keys = pa.table({"digits": digits, "text": texts})
    return pc.sort_indices(keys, [("digits", "ascending"), ("text", "ascending")]).to_numpy()

"""Giving each distinct text a number, when only the distinct ones fit in memory.

Each block is sorted into buckets by a hash of its texts. A task then numbers a few buckets of all
blocks, with a table small enough for the processor's cache. Where all texts are whole numbers that
lie close together, they are their own places in one table, and nothing is hashed or moved.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.spill import Array, Exchange, Partitioned, grouping, starts
from bigs2v.dataflow.texts import as_texts, buffers_of, concatenated, from_buffers
from bigs2v.dataflow.workspace import Workspace
from bigs2v.support.ranges import blocks, cut

BUCKET_BITS = 10
BUCKETS = 1 << BUCKET_BITS
TEXTS_PER_TASK = 1 << 21
MIX = np.uint64(0x9E3779B97F4A7C15)
MOST_DIGITS = 9
# A table of numbers may always be this long, and else as long as there are texts.
SHORT_TABLE = 1 << 22


class Scattered(NamedTuple):
    """A block of texts that waits for `number_texts`."""

    keys: Array
    """The texts as whole numbers, or else the order that sorts them into their buckets."""
    largest: int = -1
    buckets: tuple[Partitioned, Partitioned] | None = None
    """The lengths and the bytes of texts that are not kept as numbers."""


def scatter(work: Workspace, texts: pa.Array) -> Scattered:
    """Integers stand for the texts that spell them."""
    if (numbers := _whole_numbers(texts)) is not None:
        return Scattered(work.spill(numbers), int(numbers.max(initial=-1)))
    return _in_buckets(work, texts.cast(pa.string()))


def _whole_numbers(texts: pa.Array) -> np.ndarray | None:
    """Only if each has its one plain spelling, as 007 is not 7."""
    if pa.types.is_integer(texts.type):
        values = texts.to_numpy()
        fits = values.min(initial=0) >= 0 and int(values.max(initial=0)) < 10**MOST_DIGITS
        return values.astype(np.int32, copy=False) if fits else None
    offsets, utf8 = buffers_of(texts)
    if utf8.max(initial=0) > ord("9") or utf8.min(initial=255) < ord("0"):
        return None
    lengths = np.diff(offsets)
    if lengths.min(initial=1) < 1 or lengths.max(initial=0) > MOST_DIGITS:
        return None
    if (lengths[utf8.take(offsets[:-1]) == ord("0")] > 1).any():
        return None
    return texts.cast(pa.int32()).to_numpy()


def _in_buckets(work: Workspace, texts: pa.Array) -> Scattered:
    order, bounds = grouping(_buckets(*buffers_of(texts)), BUCKETS)
    offsets, utf8 = buffers_of(texts.take(order))
    lengths = np.diff(offsets)
    lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
    buckets = work.partitioned(bounds, lengths), work.partitioned(offsets[bounds], utf8)
    return Scattered(work.spill(order.astype(np.int32)), buckets=buckets)


def _spelled(work: Workspace, block: Scattered) -> Scattered:
    return block if block.buckets else _in_buckets(work, as_texts(pa.array(block.keys[:])))


def _words(offsets: np.ndarray, utf8: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 8 bytes from each place of `utf8` on, and those that each text starts with."""
    padded = np.concatenate([utf8, np.zeros(8, np.uint8)])
    words = np.ndarray(len(utf8) + 1, "<u8", padded, strides=(1,))
    masks = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
    firsts = words[offsets[:-1]]
    firsts &= masks.take(np.diff(offsets), mode="clip")
    return words, firsts


def _buckets(offsets: np.ndarray, utf8: np.ndarray) -> np.ndarray:
    """From each text's first, middle and last 8 bytes. Only the tasks' balance depends on it."""
    first, lengths = offsets[:-1], np.diff(offsets)
    words, mixed = _words(offsets, utf8)
    mixed *= MIX
    if lengths.max(initial=0) > 8:
        beyond = np.maximum(lengths - 8, 0)
        for skipped in (beyond // 2, beyond):
            mixed = np.where(beyond, (mixed ^ mixed >> 32 ^ words[first + skipped]) * MIX, mixed)
    return (mixed >> 64 - BUCKET_BITS).astype(np.uint16)


class Found(NamedTuple):
    """What the numbering tasks found, grouped by block. Each task counts from 0."""

    codes: Exchange
    firsts: np.ndarray
    """Where each task's texts start among all distinct ones."""
    counts: np.ndarray
    """The texts of each block in each task."""


@dataclass(frozen=True)
class Codes:
    """The numbers of every block's texts."""

    work: Workspace
    keys: list[Array]
    numbers: Array
    found: Found | None = None
    are_keys: bool = False
    """Whether each text is its own number, as row numbers are."""

    def spilled(self, block: int) -> Array:
        return self.keys[block] if self.are_keys else self.work.spill(self.of_block(block))

    def of_block(self, block: int) -> np.ndarray:
        numbers, keys = self.numbers[:], self.keys[block][:]
        if self.found is None:
            return numbers.take(keys)
        (places,) = self.found.codes.gather(block)
        codes = np.empty(len(keys), np.int32)
        codes[keys] = numbers.take(places + self.found.firsts.repeat(self.found.counts[block]))
        return codes

    def seen(self, blocks: range, size: int) -> np.ndarray:
        """Whether each number is in any of these blocks."""
        total = sum(len(self.keys[block]) for block in blocks)
        return _seen(self.work, self.of_block, blocks, total, size, "Comparing columns")

    def renumbered(self, new_numbers: np.ndarray) -> "Codes":
        numbers = new_numbers.astype(np.int32).take(self.numbers[:])
        are_keys = self.found is None and np.array_equal(numbers, np.arange(len(numbers)))
        return replace(self, numbers=self.work.shared(numbers), are_keys=are_keys)

    def discard(self) -> None:
        """All but what `spilled` gave."""
        keys = () if self.are_keys else self.keys
        self.work.discard(*keys, *(self.found.codes.arrays() if self.found else ()))


def number_texts(work: Workspace, parts: Sequence[Scattered], title: str) -> tuple[pa.Array, Codes]:
    """The distinct texts in natural order, and the place among them of every text."""
    total, size = sum(len(block.keys) for block in parts), 1 + max(own.largest for own in parts)
    if not any(block.buckets for block in parts) and size <= max(total, SHORT_TABLE):
        return _number_whole_numbers(work, [block.keys for block in parts], size, title)
    if not all(block.buckets for block in parts):
        parts = work.map(partial(_spelled, work), parts, title)
    spans = blocks(BUCKETS, max(1, BUCKETS * TEXTS_PER_TASK // max(total, 1)))
    ends = [0, *(span.stop for span in spans)]
    lengths, utf8 = (
        [own._replace(bounds=own.bounds[:][ends]) for own in column]
        for column in zip(*(block.buckets or () for block in parts), strict=True)
    )
    counts = np.diff([own.bounds for own in lengths]).astype(np.int32)
    given = work.exchange(lengths), work.exchange(utf8)
    results = work.map(partial(_number_buckets, work, *given), list(enumerate(counts.T)), title)
    work.discard(*given[0].arrays(), *given[1].arrays())
    distinct = concatenated([texts for texts, _ in results])
    order = natural_sort(distinct)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    firsts = starts([len(texts) for texts, _ in results])[:-1]
    found = Found(work.exchange([codes for _, codes in results]), firsts, counts)
    keys = [block.keys for block in parts]
    return distinct.take(order), Codes(work, keys, work.shared(places), found)


def _number_buckets(
    work: Workspace, lengths: Exchange, utf8: Exchange, task: tuple[int, np.ndarray]
) -> tuple[pa.Array, Partitioned]:
    number, counts = task
    texts = from_buffers(starts(lengths.gather(number)[0]), utf8.gather(number)[0])
    encoded = texts.dictionary_encode()
    return encoded.dictionary, work.partitioned(starts(counts), encoded.indices.to_numpy())


def _number_whole_numbers(
    work: Workspace, keys: list[Array], size: int, title: str
) -> tuple[pa.Array, Codes]:
    distinct = np.flatnonzero(
        _seen(work, itemgetter(slice(None)), keys, sum(map(len, keys)), size, title)
    )
    places = np.zeros(size, np.int32)
    places[distinct] = np.arange(len(distinct))
    return as_texts(pa.array(distinct)), Codes(work, keys, work.shared(places))


def _seen(
    work: Workspace,
    load: Callable[[Any], np.ndarray],
    items: Sequence[Any],
    total: int,
    size: int,
    title: str,
) -> np.ndarray:
    # Each task fills a whole table, so they are no more than can run at once.
    tasks = 1 if total <= TEXTS_PER_TASK else min(len(items), work.runner.threads())
    shares = [items[own] for own in cut(len(items), tasks)]
    found = work.map(partial(_marked, load, size), shares, title)
    return np.unpackbits(np.bitwise_or.reduce(found), count=size).view(bool)


def _marked(load: Callable[[Any], np.ndarray], size: int, items: Sequence[Any]) -> np.ndarray:
    seen = np.zeros(size, bool)
    for item in items:
        seen[load(item).astype(np.intp)] = True
    return np.packbits(seen)


def natural_sort(texts: pa.Array) -> np.ndarray:
    """The order that puts whole numbers by size, then all other text by code point."""
    offsets, utf8 = buffers_of(texts)
    is_number = pc.ascii_is_decimal(texts).to_numpy(zero_copy_only=False)
    digits = np.where(is_number, np.diff(offsets), 2**31 - 1)
    # Integers sort many times faster than texts, and the first 7 bytes settle most places.
    keys = _words(offsets, utf8)[1].byteswap() >> 8
    keys[is_number & (digits >= 254)] = 0
    keys |= np.where(is_number, digits.clip(max=254), 255).astype(np.uint64) << 56
    order = keys.argsort()
    keys = keys.take(order)
    is_same = keys[1:] == keys[:-1]
    if len(ties := np.flatnonzero(np.r_[is_same, False] | np.r_[False, is_same])):
        tied = order[ties]
        rest = pa.table({"key": keys[ties], "digits": digits[tied], "text": texts.take(tied)})
        by_all = [(name, "ascending") for name in rest.column_names]
        order[ties] = tied[pc.sort_indices(rest, by_all).to_numpy()]
    return order

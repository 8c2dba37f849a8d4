"""Handing freed memory back to the system."""

import ctypes
from contextlib import suppress

import psutil
import pyarrow as pa

_M_ARENA_MAX = -8
TOLERATED_BYTES = 192 << 20


def use_one_heap() -> None:
    """glibc gives each thread a heap, and cannot hand back what is free at the end of those."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Arrow's allocator and glibc's keep what threads have freed, of no use to the next phase."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


class Trimmer:
    """For a long loop: glibc hardly reuses torch's aligned blocks, so its heap keeps growing."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._settled = self._process.memory_info().rss

    def trim_if_grown(self) -> None:
        if self._process.memory_info().rss > self._settled + TOLERATED_BYTES:
            release_memory()
            self._settled = self._process.memory_info().rss

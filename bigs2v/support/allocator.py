"""Reusing freed memory, and handing it back to the system."""

import ctypes
from contextlib import suppress

import psutil
import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Freed blocks up to this size are used again, and twice as much may lie idle.
REUSED_BYTES = 32 << 20
TOLERATED_BYTES = 192 << 20


def tune_heap() -> None:
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        # glibc gives each thread a heap, and cannot hand back what is free at the end of those.
        mallopt(_M_ARENA_MAX, 1)
        # It would map torch's aligned temporaries anew each time, at ten times the cost of a copy.
        mallopt(_M_MMAP_THRESHOLD, REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * REUSED_BYTES)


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

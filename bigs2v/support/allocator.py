"""Handing freed memory back to the system, between the phases of a job."""

import ctypes
from contextlib import suppress

import pyarrow as pa

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """glibc gives each thread a heap, and cannot hand back what is free at the end of those."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Arrow's allocator and glibc's keep what threads have freed, of no use to the next phase."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)

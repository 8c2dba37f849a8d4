"""A long loop's freed memory goes back to the system."""

import platform

import numpy as np
import psutil
import pytest

from bigs2v.support import allocator


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_holes_in_the_heap_are_handed_back_once_it_has_grown(monkeypatch):
    monkeypatch.setattr(allocator, "TOLERATED_BYTES", 50 << 20)
    allocator.release_memory()
    heap, process = allocator.Trimmer(), psutil.Process()
    blocks = [np.ones(1 << 16, np.uint8) for _ in range(2000)]
    pinning = blocks[::-50]
    del blocks
    grown = process.memory_info().rss
    heap.trim_if_grown()
    assert process.memory_info().rss < grown - (80 << 20) and pinning

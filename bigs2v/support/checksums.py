"""The checksum that stores and checkpoints keep beside their contents."""

import json
from typing import Any

import google_crc32c
import numpy as np


def checksum(content: bytes | np.ndarray, before: int = 0) -> int:
    """CRC-32C of some bytes, or of a contiguous array's, going on from that of those `before`."""
    view = np.frombuffer(content, np.uint8)
    view.flags.writeable = False  # the library takes only read-only buffers
    return int(google_crc32c.extend(before, view))


def json_checksum(values: Any, separators: tuple[str, str] | None = None) -> int:
    return checksum(json.dumps(values, sort_keys=True, separators=separators).encode())

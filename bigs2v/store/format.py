"""What the writer and the reader of a store agree on. docs/store-format.md specifies it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bigs2v.support.checksums import json_checksum
from bigs2v.support.errors import UserError
from bigs2v.support.files import forget, is_remote

FORMAT_VERSION = 2
CHECKSUM_BYTES = 4


def chunk_file(store: Path, array: str, number: int, dimensions: int) -> Path:
    return store / array / ".".join(["c", str(number), *["0"] * (dimensions - 1)])


def shuffled_positions(nodes: int) -> np.ndarray:
    """The input position of each store row.

    Sorting by SplitMix64, unlike NumPy's generators, gives the same order in every version.
    """
    key = np.arange(1, nodes + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.argsort(key ^ (key >> 31)).astype(np.int64)


def sealed(manifest: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a store's root group."""
    # Only what a reader of format 1 would get wrong is marked as later.
    is_first = not manifest.get("relations") and len(manifest.get("node_types", [])) <= 2
    return {
        "format": "bigs2v-store",
        "version": 1 if is_first else FORMAT_VERSION,
        "manifest": manifest,
        "crc32c": json_checksum(manifest, separators=(",", ":")),
    }


def read_manifest(store: Path) -> dict[str, Any]:
    file = store / "zarr.json"
    if not store.is_dir():
        raise UserError(f"there is no store at {store}")
    try:
        found = json.loads(file.read_bytes())["attributes"]
        if found["version"] > FORMAT_VERSION:
            raise UserError(
                f"{file} has store format {found['version']}, and this bigs2v reads up to "
                f"{FORMAT_VERSION}; upgrade bigs2v"
            )
        if found != sealed(found["manifest"]):
            raise damaged(store, file, "fails its checksum")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(store, file, "is missing or unreadable") from error
    return found["manifest"]


def damaged(store: Path, file: Path, problem: str) -> UserError:
    forget(file)
    advice = "run again, which fetches it anew, or " * is_remote(file)
    return UserError(f"{file} {problem}; {advice}delete {store} and run again to rebuild the store")

"""Arrays that are worked out from a generation once, kept in its folder, and mapped from there."""

import json
import logging
import mmap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from bigs2v.support.checksums import checksum
from bigs2v.support.files import replacing

if TYPE_CHECKING:
    from bigs2v.run.generation import Generation

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]
NUMBER_KINDS = {"F": "f", "I": "i", "U": "u"}
# NumPy has no bf16, so it comes as its bits.
OTHER_TYPES = {"BOOL": "?", "BF16": "<u2"}


def kept(generation: "Generation", name: str, make: Callable[[], Arrays]) -> Arrays:
    """Where the run cannot be written to, they stay in memory."""
    path = kept_file(generation.folder, name)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return _verified(path)
    arrays = make()
    try:
        keep(path, arrays)
        return _verified(path)
    except OSError as error:
        log.info(f"Cannot keep {path}, so it is made again next time: {error.strerror}")
        return arrays


def kept_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def keep(path: Path, arrays: Arrays) -> None:
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    # No higher, so that a run which was deleted does not come back.
    for folder in (path.parents[1], path.parent):
        folder.mkdir(exist_ok=True)
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file(arrays, draft, _seals(arrays))
        except safetensors.SafetensorError as error:
            raise OSError(0, str(error)) from error
        # safetensors makes a private file. The folder is new, so its mode follows the umask.
        draft.chmod(draft.parent.stat().st_mode & 0o666)


def views(content: Any) -> tuple[Arrays, dict[str, str]]:
    """A safetensors file's arrays and metadata. The library's own reader would copy them."""
    content = np.frombuffer(content, np.uint8)
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())
    metadata, arrays = header.pop("__metadata__", {}), {}
    for name, entry in header.items():
        code, (first, last) = entry["dtype"], entry["data_offsets"]
        dtype = OTHER_TYPES.get(code) or f"<{NUMBER_KINDS[code[0]]}{int(code[1:]) // 8}"
        arrays[name] = content[start + first : start + last].view(dtype).reshape(entry["shape"])
    return arrays, metadata


def _verified(path: Path) -> Arrays:
    with path.open("rb") as file:
        # Private pages are writable, as torch and numba prefer, and the file never changes.
        arrays, seals = views(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    if seals != _seals(arrays):
        raise ValueError(f"{path} is damaged")
    return arrays


def _seals(arrays: Arrays) -> dict[str, str]:
    return {name: f"{a.dtype} {a.shape} {checksum(a.ravel())}" for name, a in arrays.items()}

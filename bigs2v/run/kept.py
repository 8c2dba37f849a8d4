"""Arrays that are worked out from a generation once, kept in its folder, and mapped from there."""

import json
import logging
import math
import mmap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bigs2v.support.checksums import checksum
from bigs2v.support.files import replacing

if TYPE_CHECKING:
    from bigs2v.run.generation import Generation

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]
NUMBER_KINDS = {"F": "f", "I": "i", "U": "u"}
# NumPy has no bf16, so it comes as its bits.
OTHER_TYPES = {"BOOL": "?", "BF16": "<u2"}


class Blocks(NamedTuple):
    """An array that is written as its parts come, and so is never in memory."""

    dtype: np.dtype
    shape: tuple[int, ...]
    parts: Iterable[np.ndarray]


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


def keep(path: Path, arrays: Mapping[str, np.ndarray | Blocks]) -> None:
    """As a safetensors file. The library's own writer would copy the arrays."""
    # No higher, so that a run which was deleted does not come back.
    for folder in (path.parents[1], path.parent):
        folder.mkdir(exist_ok=True)
    # The widest types go first, so that all are aligned.
    names = sorted(arrays, key=lambda name: -arrays[name].dtype.itemsize)
    header, end = {}, 0
    for name in names:
        dtype, shape = arrays[name].dtype, arrays[name].shape
        code = "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        span = end, (end := end + math.prod(shape) * dtype.itemsize)
        header[name] = {"dtype": code, "shape": shape, "data_offsets": span}

    def encoded(checksums: dict[str, int]) -> bytes:
        seals = {name: _seal(arrays[name], checksums[name]) for name in names}
        return json.dumps(header | {"__metadata__": seals}).encode()

    room, checksums = (
        len(encoded(dict.fromkeys(names, 2**32))) // 8 * 8 + 8,
        dict.fromkeys(names, 0),
    )
    with replacing(path) as draft, draft.open("wb") as file:
        file.seek(8 + room)
        for name in names:
            for part in own.parts if isinstance(own := arrays[name], Blocks) else [own]:
                file.write((flat := part.ravel()).data)
                checksums[name] = checksum(flat, checksums[name])
        file.seek(0)
        file.write(room.to_bytes(8, "little") + encoded(checksums).ljust(room))


def views(content: Any) -> tuple[Arrays, dict[str, str]]:
    """A safetensors file's arrays and metadata. The library's own reader would copy them."""
    content = np.frombuffer(content, np.uint8)
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].reshape(start - 8).tobytes())  # fails if it is cut short
    metadata, arrays = header.pop("__metadata__", {}), {}
    for name, entry in header.items():
        code, (first, last) = entry["dtype"], entry["data_offsets"]
        dtype = OTHER_TYPES.get(code) or f"<{NUMBER_KINDS[code[0]]}{int(code[1:]) // 8}"
        arrays[name] = content[start + first : start + last].view(dtype).reshape(entry["shape"])
    return arrays, metadata


def _verified(path: Path) -> Arrays:
    with Path(path).open("rb") as file:  # of a URL, the local copy
        # Private pages are writable, as torch and numba prefer, and the file never changes.
        arrays, seals = views(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    if seals != {name: _seal(array, checksum(array.ravel())) for name, array in arrays.items()}:
        raise ValueError(f"{path} is damaged")
    return arrays


def _seal(array: np.ndarray | Blocks, crc: int) -> str:
    return f"{array.dtype} {array.shape} {crc}"

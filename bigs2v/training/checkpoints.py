"""Checkpoints: each rank writes its rows, and a manifest written last makes them count.

Matrices are cut into pieces of consecutive rows, so any number of ranks can read them back.
"""

import json
import logging
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import safetensors.numpy
import torch

from bigs2v.errors import Diverged, UserError
from bigs2v.files import flush, replacing
from bigs2v.model.weights import Weights
from bigs2v.model.world import World, blocks

log = logging.getLogger(__name__)

FORMAT = 1
MANIFEST = "manifest.json"
PARTS = "value", "mean", "square"
PIECE_WEIGHTS = 1 << 21
KEPT = 2
# Enough to checksum one piece while others wait for the disk.
WRITERS = 4

Piece = dict[str, Any]
Arrays = dict[str, np.ndarray]


class DamagedCheckpoint(UserError):
    pass


class Checkpoints:
    def __init__(self, folder: Path, world: World) -> None:
        self.folder, self.world = folder, world

    def steps(self) -> list[int]:
        """The steps that have a finished checkpoint, newest first."""
        names = (path.parent.name for path in self.folder.glob(f"step-*/{MANIFEST}"))
        return sorted((int(name.removeprefix("step-")) for name in names), reverse=True)

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}"

    def save(self, step: int, weights: Mapping[str, Weights], constants: Arrays) -> None:
        folder = self.path(step)
        self.world.on_first(lambda: self._make_room(step))
        try:
            written = self.world.on_each(lambda: self._write_pieces(folder, weights))
        except UserError:
            # On a full disk, give the space back.
            shutil.rmtree(folder, ignore_errors=True)
            raise
        manifest = {
            "format": FORMAT,
            "step": step,
            "shapes": _shapes(weights),
            "paces": {name: matrix.pace for name, matrix in weights.items()},
            "pieces": [piece for pieces in written for piece in pieces],
        }
        self.world.on_first(lambda: self._commit(step, manifest, constants))

    def restore(self, weights: Mapping[str, Weights]) -> tuple[int, Arrays] | None:
        """Load the newest checkpoint that is whole on all ranks. Returns its step and constants."""
        steps = self.world.on_first(self.steps)
        for step in steps:
            try:
                return step, self.world.on_each(partial(self._read, step, weights))[0]
            except DamagedCheckpoint as damage:
                if step == steps[-1]:
                    raise UserError(
                        f"{damage}, and there is no earlier checkpoint: "
                        f"restore the file, or delete {self.folder} to train from the start"
                    ) from damage
                log.warning("%s: falling back to the checkpoint before it", damage)
        return None

    def _make_room(self, step: int) -> None:
        """Remove unfinished checkpoints, and the damaged ones that a fallback passed over."""
        self._keep_only([earlier for earlier in self.steps() if earlier < step])
        self.path(step).mkdir(parents=True)

    def _commit(self, step: int, manifest: dict[str, Any], constants: Arrays) -> None:
        manifest["constants"] = _write(self.path(step) / "constants.safetensors", constants)
        with replacing(self.path(step) / MANIFEST) as draft:
            draft.write_text(json.dumps(manifest | {"crc32c": _seal(manifest)}))
        flush(self.folder)
        self._keep_only(self.steps()[:KEPT])

    def _keep_only(self, steps: list[int]) -> None:
        for folder in set(self.folder.glob("step-*")) - {self.path(step) for step in steps}:
            # The manifest goes first, so that a half-removed checkpoint does not count.
            (folder / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(folder)

    def _write_pieces(self, folder: Path, weights: Mapping[str, Weights]) -> list[Piece]:
        with ThreadPoolExecutor(WRITERS) as pool:
            jobs = [
                pool.submit(_write_piece, folder, name, matrix, rows)
                for name, matrix in weights.items()
                if matrix.layout.shard is not None or self.world.rank == 0
                for rows in blocks(len(matrix.value), max(1, PIECE_WEIGHTS // matrix.layout.width))
            ]
            try:
                return [job.result() for job in jobs]
            finally:
                pool.shutdown(cancel_futures=True)

    def _read(self, step: int, weights: Mapping[str, Weights]) -> Arrays:
        folder = self.path(step)
        manifest = read_manifest(folder)
        if manifest["shapes"] != _shapes(weights):
            raise UserError(f"{folder} holds another model than this run's")
        with ThreadPoolExecutor(WRITERS) as pool:
            jobs = [
                pool.submit(_read_piece, folder, piece, weights[piece["matrix"]])
                for piece in manifest["pieces"]
            ]
            for job in jobs:
                job.result()
        for name, matrix in weights.items():
            matrix.pace = manifest["paces"][name]
            matrix.refresh()
        return _load(folder, manifest["constants"])


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        whole = manifest.pop("crc32c") == _seal(manifest)
    except (ValueError, KeyError):
        whole = False
    if not whole:
        raise DamagedCheckpoint(f"{path} is damaged")
    if manifest["format"] > FORMAT:
        raise UserError(f"{folder} has checkpoint format {manifest['format']}: upgrade bigs2v")
    return manifest


def _seal(manifest: Mapping[str, Any]) -> int:
    return int(google_crc32c.value(json.dumps(manifest, sort_keys=True).encode()))


def _shapes(weights: Mapping[str, Weights]) -> dict[str, list[int]]:
    return {name: [matrix.layout.height, matrix.layout.width] for name, matrix in weights.items()}


def _write_piece(folder: Path, name: str, matrix: Weights, rows: slice) -> Piece:
    tensors = {part: getattr(matrix, part)[rows] for part in PARTS}
    if not (tensors["value"].sum() + tensors["square"].sum()).isfinite():
        raise Diverged(f"the weights {name} are no longer finite")
    start, stop = (matrix.layout.rows.start + end for end in (rows.start, rows.stop))
    arrays = {part: tensor.cpu().numpy() for part, tensor in tensors.items()}
    file = _write(folder / f"{name}.{start}.safetensors", arrays)
    return file | {"matrix": name, "start": start, "stop": stop}


def _read_piece(folder: Path, piece: Piece, matrix: Weights) -> None:
    own = matrix.layout.rows
    start, stop = max(own.start, piece["start"]), min(own.stop, piece["stop"])
    if start >= stop:
        return
    for part, array in _load(folder, piece).items():
        rows = torch.from_numpy(array[start - piece["start"] : stop - piece["start"]])
        getattr(matrix, part)[start - own.start : stop - own.start] = rows


def _write(path: Path, arrays: Arrays) -> Piece:
    content = safetensors.numpy.save(arrays)
    try:
        path.write_bytes(content)
        flush(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    return {"file": path.name, "crc32c": google_crc32c.value(content)}


def _load(folder: Path, piece: Piece) -> Arrays:
    path = folder / piece["file"]
    if not path.exists():
        raise DamagedCheckpoint(f"{path} is missing")
    content = path.read_bytes()
    if google_crc32c.value(content) != piece["crc32c"]:
        raise DamagedCheckpoint(f"{path} is damaged")
    return safetensors.numpy.load(content)

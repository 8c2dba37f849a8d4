"""Checkpoints: each rank writes its rows, and a manifest written last makes them count.

Matrices are cut into pieces of consecutive rows, so any number of ranks can read them back.
docs/run-format.md specifies the files.
"""

import json
import logging
import shutil
from collections.abc import Callable, Container, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.weights import Layout, Weights
from bigs2v.run.folder import (
    CHECKPOINT_NAME,
    ENCODER,
    MANIFEST,
    checkpoint_name,
    finished_checkpoints,
)
from bigs2v.run.kept import Arrays, views
from bigs2v.support.background import in_background
from bigs2v.support.checksums import checksum, json_checksum
from bigs2v.support.errors import Diverged, UserError
from bigs2v.support.files import flush, remove, replacing
from bigs2v.support.ranges import blocks

log = logging.getLogger(__name__)

FORMAT = 1
# Each part has its own file, so that embedding new nodes need not read Adam's state.
# By its name on disk, the attribute of `Weights` that it holds.
PARTS = {"value": "value", "mean": "first_moment", "square": "second_moment"}
PIECE_WEIGHTS = 1 << 22
KEPT = 2
# Enough to checksum one piece while others wait for the disk.
WRITERS = 4

T = TypeVar("T")
Piece = dict[str, Any]
# By term: for each column of [M, Z], its column in a saved model, or -1.
Origins = Mapping[str, np.ndarray]


class DamagedCheckpoint(UserError):
    pass


class Checkpoint:
    """One finished checkpoint, for reading."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = _read_manifest(folder)
        self._held: dict[str, pa.Buffer] = {}
        self._verified: dict[str, Arrays] = {}

    def hold(self) -> None:
        """Map the weights and constants, which then outlive the folder."""
        values = (piece for piece in self.manifest["pieces"] if piece["part"] == "value")
        for piece in (self.manifest["constants"], *values):
            # A missing piece is named if it is ever needed.
            with (
                suppress(FileNotFoundError),
                pa.memory_map(bytes(self.folder / piece["file"])) as file,
            ):
                self._held[piece["file"]] = file.read_buffer()

    def constants(self) -> Arrays:
        return self._load(self.manifest["constants"])

    def load(
        self,
        weights: Mapping[str, Weights],
        origins: Origins | None = None,
        parts: Container[str] = PARTS,
    ) -> None:
        """Fill `weights`: as they were saved, or for other nodes and attributes, by `origins`."""
        if origins is None and self.manifest["shapes"] != _shapes(weights):
            raise UserError(f"{self.folder} holds another model than this run's")
        with ThreadPoolExecutor(WRITERS) as pool:
            jobs = [
                pool.submit(
                    self._fill,
                    getattr(matrix, PARTS[piece["part"]]),
                    matrix.layout,
                    piece,
                    origins or {},
                )
                for piece in self.manifest["pieces"]
                if (matrix := weights.get(piece["matrix"])) and piece["part"] in parts
            ]
            for job in jobs:
                job.result()
        for name, matrix in weights.items():
            matrix.rate_multiplier = self.manifest["paces"][name]
            matrix.refresh()

    def gather(self, matrix: str, rows: np.ndarray, out: np.ndarray) -> None:
        """Put these rows of a matrix's values in `out`, but for those that are -1."""
        for piece in self._values_of(matrix):
            inside = np.flatnonzero((rows >= piece["start"]) & (rows < piece["stop"]))
            if len(inside):
                out[inside] = self._load(piece)["rows"][rows[inside] - piece["start"]]

    def verify(self, matrix: str) -> None:
        for piece in self._values_of(matrix):
            self._load(piece)

    def _values_of(self, matrix: str) -> list[Piece]:
        pieces = self.manifest["pieces"]
        return [piece for piece in pieces if piece["matrix"] == matrix and piece["part"] == "value"]

    def _fill(self, whole: Tensor, layout: Layout, piece: Piece, origins: Origins) -> None:
        mapped = origins.get(layout.term or "")
        by_row = mapped if mapped is not None and layout.axis == 0 else np.arange(layout.height)
        sources = by_row[layout.rows]
        targets = np.flatnonzero((sources >= piece["start"]) & (sources < piece["stop"]))
        if not len(targets):
            return
        rows = self._load(piece)["rows"][sources[targets] - piece["start"]]
        if mapped is not None and layout.axis == 1:
            rows = rows[:, mapped] * (mapped >= 0)
        whole[targets] = torch.from_numpy(rows).to(whole)

    def _load(self, piece: Piece) -> Arrays:
        """What is held is verified once, and comes read-only."""
        if piece["file"] in self._verified:
            return self._verified[piece["file"]]
        path = self.folder / piece["file"]
        held = self._held.get(piece["file"])
        if held is None and not path.exists():
            raise DamagedCheckpoint(f"{path} is missing")
        content = path.read_bytes() if held is None else held
        if checksum(content) != piece["crc32c"]:
            raise DamagedCheckpoint(f"{path} is damaged")
        if held is None:
            return safetensors.numpy.load(content)
        return self._verified.setdefault(piece["file"], views(held)[0])


class Checkpoints:
    """The checkpoints of one generation of a run. A restart or an update begins another."""

    def __init__(self, folder: Path, generation: int, world: World, timeout_minutes: float) -> None:
        self.folder, self.generation, self.world = folder, generation, world
        self.timeout_minutes = timeout_minutes

    def steps(self) -> list[int]:
        """The steps that have a finished checkpoint, newest first."""
        found = finished_checkpoints(self.folder)
        return [step for generation, step in found if generation == self.generation]

    def path(self, step: int) -> Path:
        return self.folder / checkpoint_name(self.generation, step)

    def save(self, step: int, weights: Mapping[str, Weights], constants: Arrays) -> None:
        folder = self.path(step)
        self.world.on_first(lambda: self._unless_hung(self._make_room, step))
        try:
            written = self.world.on_each(lambda: self._write_pieces(folder, weights))
        except UserError:
            # On a full disk, give the space back.
            with suppress(UserError):
                self._unless_hung(shutil.rmtree, folder, True)
            raise
        manifest = {
            "format": FORMAT,
            "step": step,
            "shapes": _shapes(weights),
            "paces": {name: matrix.rate_multiplier for name, matrix in weights.items()},
            "pieces": [piece for pieces in written for piece in pieces],
        }
        self.world.on_first(lambda: self._unless_hung(self._commit, step, manifest, constants))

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

    def prune_after_export(self, published: Container[Path | None]) -> None:
        """`published` holds the models of the run's embeddings and of the generation before."""
        for folder in self._exported():
            if folder not in published:
                (folder / ENCODER).unlink()
        self._keep_only({self.path(step) for step in self.steps()[:KEPT]} | self._exported())

    def _unless_hung(self, write: Callable[..., T], *arguments: Any) -> T:
        """A rank's heartbeat goes on while its disk hangs, so the other ranks cannot tell."""
        written = in_background(write, *arguments)
        if not wait([written], 60 * self.timeout_minutes).done:
            raise UserError(
                f"a write to {self.folder} on rank {self.world.rank} has hung for "
                f"timeout_minutes={self.timeout_minutes:g}"
            )
        return written.result()

    def _folders(self) -> set[Path]:
        """Whatever else is there is the user's."""
        return {path for path in self.folder.glob("*") if CHECKPOINT_NAME.fullmatch(path.name)}

    def _read(self, step: int, weights: Mapping[str, Weights]) -> Arrays:
        checkpoint = Checkpoint(self.path(step))
        checkpoint.load(weights)
        return checkpoint.constants()

    def _exported(self) -> set[Path]:
        """The models behind the run's embeddings, which outlive newer checkpoints."""
        return {folder for folder in self._folders() if (folder / ENCODER).exists()}

    def _make_room(self, step: int) -> None:
        """Remove unfinished checkpoints, and the damaged ones that a fallback passed over."""
        earlier = {self.path(other) for other in self.steps() if other < step}
        passed_over = {self.path(other) for other in (step, *self.steps())} - earlier
        self._keep_only((earlier | self._exported()) - passed_over)
        self.path(step).mkdir(parents=True)

    def _commit(self, step: int, manifest: dict[str, Any], constants: Arrays) -> None:
        manifest["constants"] = _write(self.path(step) / "constants.safetensors", constants)
        with replacing(self.path(step) / MANIFEST) as draft:
            draft.write_text(json.dumps(manifest | {"crc32c": json_checksum(manifest)}))
        flush(self.folder)
        self._keep_only({self.path(step) for step in self.steps()[:KEPT]} | self._exported())

    def _keep_only(self, kept: set[Path]) -> None:
        for folder in self._folders() - kept:
            remove(folder)

    def _write_pieces(self, folder: Path, weights: Mapping[str, Weights]) -> list[Piece]:
        with ThreadPoolExecutor(WRITERS) as pool:
            jobs = [
                pool.submit(
                    self._unless_hung,
                    _write_piece,
                    folder,
                    name,
                    part,
                    getattr(matrix, PARTS[part])[rows],
                    first + rows.start,
                )
                for name, matrix in weights.items()
                if matrix.layout.shard is not None or self.world.rank == 0
                for first in [matrix.layout.rows.start]
                for rows in blocks(len(matrix.value), max(1, PIECE_WEIGHTS // matrix.layout.width))
                for part in PARTS
            ]
            try:
                return [job.result() for job in jobs]
            finally:
                pool.shutdown(cancel_futures=True)


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        whole = manifest.pop("crc32c") == json_checksum(manifest)
    except (ValueError, KeyError):
        whole = False
    if not whole:
        raise DamagedCheckpoint(f"{path} is damaged")
    if manifest["format"] > FORMAT:
        raise UserError(f"{folder} has checkpoint format {manifest['format']}: upgrade bigs2v")
    return manifest


def _shapes(weights: Mapping[str, Weights]) -> dict[str, list[int]]:
    return {name: [matrix.layout.height, matrix.layout.width] for name, matrix in weights.items()}


def _write_piece(folder: Path, name: str, part: str, rows: Tensor, start: int) -> Piece:
    array = rows.cpu().numpy()
    if not (np.isfinite(array.max()) and np.isfinite(array.min())):
        raise Diverged(f"the weights {name} are no longer finite")
    file = _write(folder / f"{name}.{part}.{start}.safetensors", {"rows": array})
    return file | {"matrix": name, "part": part, "start": start, "stop": start + len(rows)}


def _write(path: Path, arrays: Arrays) -> Piece:
    content = safetensors.numpy.save(arrays)
    try:
        path.write_bytes(content)
        flush(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    return {"file": path.name, "crc32c": checksum(content)}

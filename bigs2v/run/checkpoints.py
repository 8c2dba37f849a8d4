"""Checkpoints: each rank writes its rows, and a manifest written last makes them count.

docs/run-format.md specifies the files.
"""

import json
import logging
from collections.abc import Callable, Container, Mapping
from concurrent.futures import wait
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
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
from bigs2v.run.kept import Arrays
from bigs2v.run.pieces import (
    Entry,
    Piece,
    Table,
    in_pieces,
    in_threads,
    is_finite,
    tables_of,
    write_piece,
)
from bigs2v.support.background import in_background
from bigs2v.support.checksums import checksum, json_checksum
from bigs2v.support.errors import Diverged, UserError
from bigs2v.support.files import discard, flush, remove, replacing, write_new

log = logging.getLogger(__name__)

FORMAT = 2
KEPT = 2

# By term: for each column of [M, Z], its column in a saved model, or -1.
Origins = Mapping[str, np.ndarray]


class DamagedCheckpoint(UserError):
    pass


class Checkpoint:
    """One finished checkpoint, for reading."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = _read_manifest(folder)

    def hold(self) -> None:
        """Take hold of the weights and constants, which then outlive the folder."""
        for (_, part), table in self._tables.items():
            if part == "value":
                table.hold()
        with suppress(DamagedCheckpoint):  # named if they are ever needed
            _ = self._constants

    def constants(self) -> Arrays:
        return safetensors.numpy.load(self._constants)

    def values(self, matrix: str) -> Table:
        return self._tables[matrix, "value"]

    def load(
        self, weights: Mapping[str, Weights], origins: Origins | None = None, moments: bool = True
    ) -> None:
        """Fill `weights`: as they were saved, or for other nodes and attributes, by `origins`."""
        if origins is None and self.manifest["shapes"] != _shapes(weights):
            raise UserError(f"{self.folder} holds another model than this run's")
        jobs = []
        for name, matrix in weights.items():
            layout, rows, columns = matrix.layout, _sources(matrix.layout, origins), None
            if origins and layout.axis == 1:
                columns = origins.get(layout.term or "")
            for part, target in (matrix.state() if moments else {"value": matrix.value}).items():
                if table := self._tables.get((name, part)):
                    jobs += [partial(_fill, target, columns, *each) for each in table.locate(rows)]
                elif origins is None and layout.height:
                    raise UserError(f"{self.folder} has no {part} of {name}, which this run needs")
        in_threads(lambda job: job(), jobs)
        for name, matrix in weights.items():
            matrix.rate_multiplier = self.manifest["paces"].get(name, 1.0)
            matrix.refresh()

    @cached_property
    def _tables(self) -> dict[tuple[str, str], Table]:
        return tables_of(self.folder, self.manifest["pieces"], DamagedCheckpoint)

    @cached_property
    def _constants(self) -> bytes:
        entry = self.manifest["constants"]
        try:
            content = (path := self.folder / entry["file"]).read_bytes()
        except FileNotFoundError:
            raise DamagedCheckpoint(f"{path} is missing") from None
        if checksum(content) != entry["crc32c"]:
            raise DamagedCheckpoint(f"{path} is damaged")
        return content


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
            with suppress(UserError, OSError):
                self._unless_hung(discard, folder)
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
        self._keep_only(self._exported())

    def _unless_hung[T](self, write: Callable[..., T], *arguments: Any) -> T:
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
        content = safetensors.numpy.save(constants)
        write_new(path := self.path(step) / "constants.safetensors", content)
        manifest["constants"] = {"file": path.name, "crc32c": checksum(content)}
        with replacing(self.path(step) / MANIFEST) as draft:
            draft.write_text(json.dumps(manifest | {"crc32c": json_checksum(manifest)}))
        flush(self.folder)
        self._keep_only({self.path(step) for step in self.steps()[:KEPT]} | self._exported())

    def _keep_only(self, kept: set[Path]) -> None:
        for folder in self._folders() - kept:
            remove(folder)

    def _write_pieces(self, folder: Path, weights: Mapping[str, Weights]) -> list[Entry]:
        jobs = [
            partial(_write_finite, folder, name, part, *piece)
            for name, matrix in weights.items()
            if matrix.layout.shard is not None or self.world.rank == 0
            for part, values in matrix.state().items()
            for piece in in_pieces(values, matrix.layout.rows.start)
        ]
        return in_threads(self._unless_hung, jobs)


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
    if manifest["format"] == 1:
        manifest["pieces"] = [entry | {"whole": True} for entry in manifest["pieces"]]
    return manifest


def _shapes(weights: Mapping[str, Weights]) -> dict[str, list[int]]:
    return {name: [matrix.layout.height, matrix.layout.width] for name, matrix in weights.items()}


def _sources(layout: Layout, origins: Origins | None) -> np.ndarray | slice:
    """The saved row for each of this rank's."""
    moved = origins.get(layout.term or "") if origins and layout.axis == 0 else None
    return layout.rows if moved is None else moved[layout.rows]


def _fill(target: Tensor, columns: np.ndarray | None, piece: Piece, places: Any, own: Any) -> None:
    values = piece.passing(own)
    if columns is not None and values.shape[1] > columns.max(initial=0):
        values = values[:, columns.copy()] * values.new_tensor(columns >= 0)
    # An update may change optimisers, of which one has a second moment for each row.
    if target.shape[1] == 1 < values.shape[1]:
        values = values.float().mean(1, keepdim=True)
    target[places] = values.to(target)


def _write_finite(folder: Path, name: str, part: str, values: Tensor, rows: slice) -> Entry:
    if not is_finite(values):
        raise Diverged(f"the weights {name} are no longer finite")
    return write_piece(folder, name, part, values, rows)

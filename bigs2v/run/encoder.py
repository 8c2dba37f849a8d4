"""encoder.safetensors: what a checkpoint needs beside its weights to embed a new node."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from bigs2v.dataflow.texts import text_columns
from bigs2v.model.architecture import Architecture
from bigs2v.model.calibration import Calibration
from bigs2v.model.recipe import Recipe
from bigs2v.model.scaling import Scaling
from bigs2v.readers.new_nodes import KnownColumns
from bigs2v.run.checkpoints import Checkpoint
from bigs2v.run.folder import ENCODER, Run, checkpoint_name, finished_checkpoints
from bigs2v.run.pieces import Table, tables_of
from bigs2v.run.vectors.embeddings import source_of
from bigs2v.support.checksums import checksum
from bigs2v.support.errors import UserError
from bigs2v.support.files import for_each, forget
from bigs2v.support.nested import build
from bigs2v.tables.options import DatasetOptions

# In the names of the pieces of its tables, which have a row for each node.
TABLES = "encoder"


def remove_encoder(folder: Path) -> None:
    """With any tables that a stopped export has left."""
    (folder / ENCODER).unlink(missing_ok=True)
    for_each(lambda path: path.unlink(), folder.glob(f"{TABLES}.*.safetensors"))


def write_encoder(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    parts = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    parts["about"] = torch.frombuffer(bytearray(json.dumps(about).encode()), dtype=torch.uint8)
    try:
        safetensors.torch.save_file(parts, path, {name: _seal(parts[name]) for name in parts})
    except safetensors.SafetensorError as error:
        raise UserError(f"cannot write {path}: {error}") from error
    # safetensors makes a private file. The folder is new, so its mode follows the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)


class Encoder:
    """An exported model. Each part is verified at its first use, and shared: never change it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / ENCODER
        self._verified: dict[str, Tensor] = {}
        self._tables: dict[str, Table] = {}
        try:
            # Held open, so that it outlives an update that replaces it.
            self._file = safetensors.safe_open(os.fspath(self.path), "pt")
        except safetensors.SafetensorError as error:
            raise self._damaged() from error
        self.about: dict[str, Any] = json.loads(self.tensor("about").numpy().tobytes())
        # In format 1 the tables are tensors of this file.
        tables = tables_of(folder, self.about.pop("pieces", ()), self._damaged)
        self._tables = {name: table for (_, name), table in tables.items()}

    @classmethod
    def find(cls, run: Run, source: str | None = None) -> "Encoder | None":
        """The model with this mark, or else that of the run's embeddings.

        Where those have been moved away, it is the last one that was published.
        """
        marks = [source or source_of(run.embeddings)]
        if marks == [None]:
            marks = [run.config.source, run.config.previous, None]
        folders = [
            run.checkpoints / checkpoint_name(*c) for c in finished_checkpoints(run.checkpoints)
        ]
        damage = None
        for mark in marks if run.config.previous else marks[-1:]:
            for folder in (folder for folder in folders if (folder / ENCODER).exists()):
                try:
                    if mark in (None, (encoder := cls(folder)).about["source"]):
                        return encoder
                except UserError as error:  # it may be another generation's
                    damage = damage or error
            if damage:
                raise damage
        return None

    @classmethod
    def of(cls, run: Run, source: str | None = None) -> "Encoder":
        """With its weights held, so that it serves on after its files are gone."""
        run.require_maker("train")
        if encoder := cls.find(run, source):
            encoder.checkpoint.hold()
            for table in encoder._tables.values():
                table.hold()
            return encoder
        raise UserError(
            f"{run.path} has no finished model in {run.checkpoints.name}/: "
            f"continue it with bigs2v train run={run.path}"
        )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.folder)

    @cached_property
    def recipe(self) -> Recipe:
        return build(Recipe, self.about["settings"]["recipe"])

    @cached_property
    def dataset(self) -> DatasetOptions:
        return build(DatasetOptions, self.about["settings"]["dataset"])

    @cached_property
    def columns(self) -> KnownColumns:
        return KnownColumns(self.about["columns"])

    @cached_property
    def scaling(self) -> Scaling:
        return Calibration(self.checkpoint.constants()).scaling

    def rows(self, name: str, rows: np.ndarray) -> Tensor:
        """Some nodes' rows of a table, with zeros for -1. No more is read than their blocks."""
        if name in self._tables:
            return self._tables[name].take(rows)
        taken = self.tensor(name)[rows]
        taken[torch.from_numpy(rows < 0)] = 0
        return taken

    def tensor(self, name: str) -> Tensor:
        if name in self._tables:
            return self._tables[name].whole()
        if name not in self._verified:
            self._verified[name] = self._read(name)
        return self._verified[name]

    def _read(self, name: str) -> Tensor:
        try:
            tensor: Tensor = self._file.get_tensor(name)
        except safetensors.SafetensorError as error:
            raise self._damaged() from error
        if _seal(tensor) != self._file.metadata().get(name):
            raise self._damaged()
        return tensor

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        names = (name for name in (*self._file.keys(), *self._tables) if name.startswith(prefix))
        return {name.removeprefix(prefix): self.tensor(name) for name in names if name != "nodes"}

    @cached_property
    def architecture(self) -> Architecture:
        saved = self.about["architecture"]
        return Architecture(**saved | {"widths": tuple(saved["widths"])})

    @cached_property
    def precision(self) -> torch.dtype:
        if "codes" in self._tables:
            return self.rows("codes", np.zeros(0, int)).dtype
        return self._file.get_slice("codes")[:1].dtype  # type: ignore[no-any-return]

    @cached_property
    def nodes(self) -> pa.Table:
        """In the order of the weights' rows."""
        if "nodes" not in self._tables:
            return as_table(self.tensor("nodes").numpy())
        pieces = (as_table(each.verified()) for each in self._tables["nodes"].pieces)
        return text_columns(pa.concat_tables(pieces, promote_options="permissive"))

    def _damaged(self, cause: str | None = None) -> UserError:
        forget(self.path)
        problem = f"{cause}: delete {self.path}" if cause else f"{self.path} is damaged: delete it"
        return UserError(
            f"{problem}, and bigs2v train run={self.folder.parents[1]} exports it anew"
        )


def as_bytes(table: pa.Table) -> Tensor:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return torch.frombuffer(bytearray(sink.getvalue()), dtype=torch.uint8)


def as_table(content: np.ndarray) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()


def _seal(tensor: Tensor) -> str:
    content = tensor.reshape(-1).view(torch.uint8).numpy()
    return f"{tensor.dtype} {list(tensor.shape)} {checksum(content)}"

"""One generation of a run: the vectors of a finished job, with their model and their settings.

A reader opens one and keeps it. Its files stay readable, whatever later jobs replace or delete.
"""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigs2v.dataflow.texts import text_columns
from bigs2v.run.folder import Run
from bigs2v.run.vectors.embeddings import source_of
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.support.checksums import checksum
from bigs2v.support.errors import UserError
from bigs2v.support.files import second_name

if TYPE_CHECKING:
    from bigs2v.run.encoder import Encoder

ATTEMPTS = 3
STAMP_BYTES = 1 << 20


class Generation:
    def __init__(self, path: Path | str, model: bool = False, source: str | None = None) -> None:
        """The run's published generation, or the one with the mark `source`.

        Only with `model` is there an `encoder`, for which torch is imported.
        """
        # The process may change its working directory.
        self.location = Run(path).path.absolute()
        for left in reversed(range(ATTEMPTS)):
            self.run = Run(path)
            published = source_of(self.run.embeddings)
            try:
                self._open(model, source)
            except (UserError, FileNotFoundError):
                if not left or source_of(self.run.embeddings) == published:
                    raise
            else:
                if not left or source_of(self.run.embeddings) == published:
                    return

    def _open(self, model: bool, source: str | None) -> None:
        run, config = self.run, self.run.config
        path = run.embeddings
        if source and source != source_of(path) and run.kept(source).embeddings.exists():
            path = run.kept(source).embeddings
        self._file = pa.OSFile(os.fsencode(path)) if path.exists() else None
        mark = source_of(self._file) if self._file else None
        self._encoder = None
        if model:
            from bigs2v.run.encoder import Encoder

            # The model alone still embeds new nodes, where the vectors have been moved away.
            self._encoder = Encoder.of(run, mark)
            mark = self._encoder.about["source"]
        elif self._file is None:
            raise self._unfinished()
        if source not in (None, mark):
            raise UserError(f"{run.path} has been trained on since it was loaded: load it again")
        self.source: str = mark or config.source
        kept = run.kept(self.source)
        own = kept if self.source != config.source and kept.exists() else run
        self.config, self.metrics = own.config, own.metrics
        self.folder = kept.path.absolute()
        """For what is derived from this generation, and goes with it. It may not exist yet."""

    def __str__(self) -> str:
        return str(self.run.embeddings)

    @property
    def has_model(self) -> bool:
        return self._encoder is not None

    @property
    def encoder(self) -> "Encoder":
        if self._encoder is None:
            raise UserError(f"{self.run.path} was opened without a model: it has no checkpoints")
        return self._encoder

    def read(self) -> tuple[pa.Table, np.ndarray]:
        """The nodes and their vectors, which the caller may overwrite."""
        return self.read_nodes(), self.vectors()[:]

    def vectors(self) -> Vectors:
        """In the order of `read_nodes`."""
        if self._file is None:
            raise self._unfinished()
        try:
            return Vectors.of_file(self._file)
        except (pa.ArrowException, ValueError) as error:
            raise UserError(f"cannot read embeddings from {self}: {error}") from error

    def read_nodes(self) -> pa.Table:
        return text_columns(self._columns("id", "type"))

    def _columns(self, *names: str) -> pa.Table:
        """Only a graph with two kinds of node has `type`."""
        if self._file is None:
            raise self._unfinished()
        try:
            table = pq.ParquetFile(self._file).read(names)
            return table.select([n for n in names if n != "type" or n in table.column_names])
        except (pa.ArrowException, KeyError) as error:
            raise UserError(f"cannot read embeddings from {self}: {error}") from error

    @cached_property
    def stamp(self) -> str:
        """From the two ends of the embeddings' file: its first ids, last vectors and footer."""
        if self._file is None:
            raise self._unfinished()
        size = self._file.size()
        count = min(size, STAMP_BYTES)
        ends = self._file.read_at(count, 0) + self._file.read_at(count, size - count)
        return f"{checksum(ends):08x}"

    def _unfinished(self) -> UserError:
        return UserError(
            f"{self.run.path} is not finished, and has no {self.run.embeddings.name} yet: "
            f"continue it with bigs2v {self.run.config.maker} run={self.run.path}"
        )


def roll_back(run: Run) -> None:
    """Publish the generation before again. Call it with the run's lock."""
    now = run.config
    before = run.kept(now.previous or now.source)
    if not (now.previous and before.exists() and before.embeddings.exists()):
        raise UserError(f"{run.path} keeps no earlier generation")
    config = before.config
    if run.is_finished():
        run.keep_published()
        config = replace(config, previous=now.source)
    # From here the run counts as unfinished, so after a crash the same command completes this.
    second_name(before.embeddings, run.embeddings)
    run.metrics.unlink(missing_ok=True)
    if before.metrics.exists():
        second_name(before.metrics, run.metrics)
    run.write_config(config)

"""Fingerprints: equal for equal contents and reading options, wherever the files lie."""

import hashlib
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import xxhash

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import Graph
from bigs2v.readers.sources import Source
from bigs2v.support.errors import UserError
from bigs2v.support.files import is_remote
from bigs2v.tables.failures import reading
from bigs2v.tables.options import EXECUTION_KEYS, FILE_KEYS, DatasetOptions

# Raise it when any input gives another graph than before, so that old stores are not found again.
READER_REVISION = 2
# An input has one format, so a later format must not rename the stores of an earlier one.
FIRST_FORMAT = 1


def source_fingerprints(source: Source, options: DatasetOptions) -> list[str]:
    """Today's, then that of the bytes and keys alone, which named the first readers' stores."""
    digests = _file_digests(list(source.files.values()), options.scheduler)
    files = dict(zip(source.files, digests, strict=True))
    plain = _digest([source.revision, _reading_keys(options), files])
    # Without files, the source's own revision stands for its reader too.
    return [_digest([READER_REVISION, plain, source.forms]), plain] if files else [plain]


def tables_fingerprints(tables: Mapping[str, pa.Table], options: DatasetOptions) -> list[str]:
    digests = {key: _table_digest(table) for key, table in tables.items()}
    plain = _digest([_reading_keys(options), digests])
    return [_digest([READER_REVISION, plain]), plain]


def graph_fingerprint(graph: Graph) -> str:
    edges: list[object] = [block[:3] for block in graph.edges]
    if graph.relations:
        edges += [[block.relations for block in graph.edges], list(map(asdict, graph.relations))]
    contents = [graph.ids.to_pylist(), edges, graph.attributes, graph.labels, graph.splits]
    return _digest([*contents, graph.types, graph.attribute_names, graph.symbolic])


def _reading_keys(options: DatasetOptions) -> dict[str, object]:
    # Leaving defaults out keeps fingerprints, and so runs, valid when a release adds a key.
    defaults = asdict(DatasetOptions())
    options = options.with_paths(dict.fromkeys(options.paths(), "anywhere"))
    return {
        key: value
        for key, value in (asdict(options) | {"scale": float(options.scale)}).items()
        if key not in FILE_KEYS + EXECUTION_KEYS and value != defaults[key]
    }


class _Hashing(io.RawIOBase):
    def __init__(self) -> None:
        self.digest = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return len(data)


def _table_digest(table: pa.Table) -> str:
    table, sink = table.replace_schema_metadata(), _Hashing()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.digest.hexdigest()


def _file_digests(paths: list[Path], scheduler: str | None) -> list[str]:
    """A cluster's workers read remote files. A store that exists is found without them too."""
    if scheduler is not None and any(map(is_remote, paths)):
        from bigs2v.dataflow.cluster import attached

        paths = [path.absolute() for path in paths]
        with suppress(UserError), attached(scheduler, paths) as cluster:
            return Workspace(None, cluster).map(_file_digest, paths, "Reading the input")
    return list(map(_file_digest, paths))


def _file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def _digest(contents: list[object]) -> str:
    text = json.dumps([FIRST_FORMAT, contents], sort_keys=True, default=_describe_matrix)
    return xxhash.xxh3_128_hexdigest(text.encode())


def _describe_matrix(matrix: np.ndarray | sp.csr_array) -> list[object]:
    if isinstance(matrix, np.ndarray):
        return [matrix.shape, matrix.dtype.str, xxhash.xxh3_128_hexdigest(matrix.ravel().data)]
    return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]

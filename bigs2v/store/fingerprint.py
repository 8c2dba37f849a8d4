"""Fingerprints: equal for equal contents and reading options, wherever the files lie."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import xxhash

from bigs2v.readers.failures import reading
from bigs2v.readers.graph import Graph
from bigs2v.readers.options import FILE_KEYS, DatasetOptions
from bigs2v.readers.sources import Source
from bigs2v.store.format import FORMAT_VERSION


def source_fingerprint(source: Source, options: DatasetOptions) -> str:
    # Leaving defaults out keeps fingerprints, and so runs, valid when a release adds a key.
    defaults = asdict(DatasetOptions())
    chosen = {
        key: value
        for key, value in (asdict(options) | {"scale": float(options.scale)}).items()
        if key not in FILE_KEYS and value != defaults[key]
    }
    files = {role: _file_digest(path) for role, path in source.files.items()}
    return _digest([source.revision, chosen, files])


def graph_fingerprint(graph: Graph) -> str:
    return _digest(
        [graph.ids.to_pylist(), graph.edges, graph.attributes, graph.labels, graph.splits]
    )


def _file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def _digest(contents: list[object]) -> str:
    text = json.dumps([FORMAT_VERSION, contents], sort_keys=True, default=_describe_matrix)
    return xxhash.xxh3_128_hexdigest(text.encode())


def _describe_matrix(matrix: np.ndarray | sp.csr_array) -> list[object]:
    if isinstance(matrix, np.ndarray):
        return [matrix.shape, matrix.dtype.str, xxhash.xxh3_128_hexdigest(matrix.ravel().data)]
    return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]

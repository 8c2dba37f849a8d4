"""NumPy's files: single .npy arrays, and whole graphs in one .npz."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bigs2v.errors import UserError
from bigs2v.readers.failures import reading
from bigs2v.readers.graph import Graph, graph_from_arrays

CSR_PARTS = ("data", "indices", "indptr")


def load_array(path: Path) -> np.ndarray:
    with reading(path):
        return np.lib.format.open_memmap(path, mode="r")


def read_npz(path: Path) -> Graph:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        adjacency = _matrix(arrays, "adj")
        if adjacency is None:
            raise UserError(
                f"{path} has no adj_data, adj_indices, adj_indptr and adj_shape; "
                f"it holds {', '.join(arrays)}"
            )
        labels = _matrix(arrays, "labels") if "labels" not in arrays else arrays["labels"]
        graph = graph_from_arrays(
            str(path),
            adjacency,
            _matrix(arrays, "attr"),
            ids=arrays.get("node_names"),
            labels=None if labels is None else (labels, arrays.get("class_names")),
        )
        if graph.attributes is not None and "attr_names" in arrays:
            graph.attribute_names = arrays["attr_names"].astype(str).tolist()
        known = ("adj_", "attr_", "labels", "node_names", "class_names")
        if unused := [key for key in arrays if not key.startswith(known)]:
            graph.notes.append(f"arrays left out: {', '.join(unused)}")
        return graph


def _matrix(arrays: Mapping[str, np.ndarray], prefix: str) -> sp.csr_array | np.ndarray | None:
    if f"{prefix}_data" not in arrays:
        return arrays.get(f"{prefix}_matrix")
    parts = tuple(arrays[f"{prefix}_{part}"] for part in CSR_PARTS)
    return sp.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"]))

"""Whole graphs in one .npz or .mat file, and adjacencies without anything else."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import Graph, graph_from_arrays
from bigs2v.readers.matrix_files import Arrays, in_memory, load_adjacency, open_arrays
from bigs2v.support.errors import UserError
from bigs2v.tables.failures import reading
from bigs2v.tables.limits import check_unpacked

# In any case.
MATLAB_NAMES = {
    "adjacency": ("network", "w", "a", "adj", "adjacency", "net"),
    "attributes": ("attributes", "fea", "features", "feature", "attrb", "attr", "x"),
    "labels": ("label", "labels", "gnd", "group", "y"),
}


def read_adjacency(path: Path, work: Workspace) -> Graph:
    return graph_from_arrays(str(path), load_adjacency(work, path), work=work)


def read_npz(path: Path, work: Workspace) -> Graph:
    with open_arrays(work, path) as arrays:
        if "format" in arrays:
            return read_adjacency(path, work)
        adjacency = _matrix(arrays, "adj")
        if adjacency is None:
            raise UserError(
                f"{path} has no adj_data, adj_indices, adj_indptr and adj_shape; "
                f"it holds {', '.join(arrays)}"
            )
        ids, classes, names = (
            arrays.whole(key) if key in arrays else None
            for key in ("node_names", "class_names", "attr_names")
        )
        labels = arrays["labels"] if "labels" in arrays else _matrix(arrays, "labels")
        graph = graph_from_arrays(
            str(path),
            adjacency,
            in_memory(_matrix(arrays, "attr"), path),
            ids=ids,
            labels=None if labels is None else (in_memory(labels, path), classes),
            work=work,
        )
        if graph.attributes is not None and names is not None:
            graph.attribute_names = names.astype(str).tolist()
            if len(set(names)) < len(names):
                raise UserError(f"{path}: attr_names has a name twice")
        known = ("adj_", "attr_", "labels", "node_names", "class_names")
        if unused := [key for key in arrays if not key.startswith(known)]:
            graph.notes.append(f"arrays left out: {', '.join(unused)}")
        return graph


def _matrix(arrays: Arrays, prefix: str) -> Any:
    if f"{prefix}_data" in arrays:
        return arrays.sparse(f"{prefix}_")
    return arrays[f"{prefix}_matrix"] if f"{prefix}_matrix" in arrays.names else None


def read_matlab(path: Path, work: Workspace) -> Graph:
    import scipy.io

    with reading(path):
        try:
            listed = scipy.io.whosmat(path)
            keys = {role: _matlab_key(path, role, listed) for role in MATLAB_NAMES}
            used = [key for key in keys.values() if key]
            dense = [shape for key, shape, kind in listed if key in used and kind != "sparse"]
            check_unpacked(sum(int(np.prod(shape)) for shape in dense), path.stat().st_size, path)
            found = scipy.io.loadmat(path, variable_names=used, spmatrix=False)
        except NotImplementedError:
            raise UserError(f"{path} is in MATLAB's format 7.3; save it with -v7") from None
        except (scipy.io.matlab.MatReadError, TypeError, IndexError) as error:
            raise ValueError(error) from error
    if keys["adjacency"] is None:
        raise UserError(
            f"{path} has no adjacency called {', '.join(MATLAB_NAMES['adjacency'])}; "
            f"it holds {', '.join(key for key, _, _ in listed)}"
        )
    adjacency, attributes, labels = (found.get(key) for key in keys.values())
    if labels is not None and 1 in labels.shape:
        labels = (labels.toarray() if sp.issparse(labels) else labels).ravel()
    graph = graph_from_arrays(str(path), adjacency, attributes, labels=labels, work=work)
    graph.notes.append(f"arrays used: {', '.join(used)}")
    if unused := [key for key, _, _ in listed if key not in used]:
        graph.notes.append(f"arrays left out: {', '.join(unused)}")
    return graph


def _matlab_key(path: Path, role: str, listed: list[tuple[str, Any, str]]) -> str | None:
    found = [key for key, _, _ in listed if key.lower() in MATLAB_NAMES[role]]
    if len(found) > 1:
        raise UserError(f"{path}: {' and '.join(found)} could each be the {role}; keep one")
    return found[0] if found else None

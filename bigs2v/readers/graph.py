"""The graph as every reader returns it: in the input's order, before the graph rules apply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from bigs2v.errors import UserError

MAX_INDEX = 2**31 - 1
EDGES_PER_BLOCK = 1 << 20
TRAIN, VALIDATION, TEST = 1, 2, 3

Matrix: TypeAlias = np.ndarray | sp.csr_array


class EdgeBlock(NamedTuple):
    """Edges as listed, between node positions. Weights are finite and not negative."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None


class Labels(NamedTuple):
    """A 0/1 matrix of nodes by classes, in which an empty row is an unlabelled node."""

    matrix: sp.csr_array
    classes: list[str]


@dataclass
class Graph:
    origin: str
    """What error messages call the input."""
    ids: pa.Array
    edges: list[EdgeBlock]
    attributes: Matrix | None = None
    """May be memory-mapped. Nodes past its last row have no attributes."""
    attribute_names: list[str] | None = None
    labels: Labels | None = None
    splits: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    """What the reader used and left out, for the summary."""

    def __post_init__(self) -> None:
        if not 0 < len(self.ids) <= MAX_INDEX:
            raise UserError(
                f"{self.origin} has {len(self.ids):,} nodes; a graph needs 1 to {MAX_INDEX:,}"
            )


def graph_from_arrays(
    origin: str,
    adjacency: Any,
    attributes: Any = None,
    *,
    ids: Sequence[str] | np.ndarray | pa.Array | None = None,
    labels: Any = None,
    splits: np.ndarray | None = None,
) -> Graph:
    """Check that matrices with one row a node agree, and wrap them."""
    adjacency = as_csr(adjacency, f"{origin}: the adjacency")
    nodes = adjacency.shape[0]
    if adjacency.shape != (nodes, nodes):
        raise UserError(f"{origin}: the adjacency must be square, not {adjacency.shape}")
    return attach(
        Graph(origin, checked_ids(ids, nodes, origin), matrix_edges(adjacency, origin)),
        attributes,
        labels,
        splits,
    )


def attach(graph: Graph, attributes: Any, labels: Any, splits: np.ndarray | None) -> Graph:
    """Give a graph the arrays that have one row for each of its nodes."""
    nodes = len(graph.ids)
    if attributes is not None:
        graph.attributes = as_attributes(attributes, graph.origin)
        _check_rows("attributes", graph.attributes.shape[0], nodes, graph.origin)
    if labels is not None:
        graph.labels = as_labels(labels, graph.origin)
        _check_rows("labels", graph.labels.matrix.shape[0], nodes, graph.origin)
    if splits is not None:
        _check_rows("splits", len(splits), nodes, graph.origin)
        if not np.isin(splits, (0, TRAIN, VALIDATION, TEST)).all():
            raise UserError(f"{graph.origin}: splits must be 0, 1, 2 or 3")
        graph.splits = np.asarray(splits, np.int8)
    return graph


def _check_rows(what: str, rows: int, nodes: int, origin: str) -> None:
    if rows != nodes:
        raise UserError(f"{origin}: the {what} have {rows:,} rows, but there are {nodes:,} nodes")


def row_numbers(count: int) -> pa.Array:
    return pa.array(np.arange(count)).cast(pa.string())


def checked_ids(ids: Any, nodes: int, origin: str) -> pa.Array:
    if ids is None:
        return row_numbers(nodes)
    ids = (ids if isinstance(ids, pa.Array) else pa.array(ids)).cast(pa.string())
    _check_rows("ids", len(ids), nodes, origin)
    if pc.count_distinct(ids).as_py() != nodes:
        raise UserError(f"{origin}: every node needs an id of its own, but some repeat or are null")
    return ids


def natural_order(texts: pa.Array) -> pa.Array:
    """Whole numbers by size, then all other text by code point."""
    digits = pc.if_else(pc.ascii_is_decimal(texts), pc.binary_length(texts), MAX_INDEX)
    keys = pa.table({"digits": digits, "text": texts})
    return texts.take(pc.sort_indices(keys, [("digits", "ascending"), ("text", "ascending")]))


def find(texts: pa.Array, among: pa.Array) -> np.ndarray:
    """The place of each text in `among`, or -1."""
    return pc.index_in(texts, value_set=among).fill_null(-1).to_numpy()


def as_csr(matrix: Any, what: str) -> sp.csr_array:
    """A valid CSR matrix with sorted indices and no repeats. The argument is left as it is."""
    try:
        matrix = sp.csr_array(matrix)
        # SciPy's kernels trust the indices, and crash on bad ones.
        matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise UserError(f"{what} is not a valid matrix: {error}") from None
    if matrix.dtype.kind not in "biuf":
        raise UserError(f"{what} must hold real numbers, not {matrix.dtype}")
    if not matrix.has_canonical_format:
        matrix = matrix.astype(bool if matrix.dtype == bool else np.float64, copy=True)
        matrix.sum_duplicates()
    return matrix


def matrix_edges(adjacency: sp.csr_array, origin: str) -> list[EdgeBlock]:
    weights = adjacency.data
    sources = np.repeat(np.arange(adjacency.shape[0], dtype=np.int32), np.diff(adjacency.indptr))
    if (weights == 1).all():
        return edge_blocks(sources, adjacency.indices)
    for at in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise UserError(
            f"{origin}: the edge from row {sources[at]} to row {adjacency.indices[at]} has weight "
            f"{weights[at]}; weights must be finite and not negative"
        )
    return edge_blocks(sources, adjacency.indices, weights)


def edge_blocks(*columns: np.ndarray) -> list[EdgeBlock]:
    return [
        EdgeBlock(*(column[start : start + EDGES_PER_BLOCK] for column in columns))
        for start in range(0, len(columns[0]), EDGES_PER_BLOCK)
    ]


def as_attributes(values: Any, origin: str) -> Matrix:
    if sp.issparse(values):
        return as_csr(values, f"{origin}: the attribute matrix")
    values = np.asarray(values)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise UserError(
            f"{origin}: attributes must be a matrix of numbers with one row a node, "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values


def as_labels(labels: Any, origin: str) -> Labels:
    """From (matrix, class names), a 0/1 matrix, or one class a node (negative for none)."""
    classes = None
    if isinstance(labels, tuple):
        labels, classes = labels
    if not sp.issparse(labels):
        labels = np.asarray(labels)
        if labels.ndim == 1 or labels.shape[1:] == (1,):
            return _labels_from_vector(labels.ravel(), classes, origin)
    matrix = as_csr(labels, f"{origin}: the label matrix")
    if not np.isin(matrix.data, (0, 1)).all():
        raise UserError(f"{origin}: a label matrix must hold only 0 and 1")
    classes = [str(name) for name in (range(matrix.shape[1]) if classes is None else classes)]
    if len(classes) != matrix.shape[1]:
        raise UserError(f"{origin}: {len(classes)} class names for {matrix.shape[1]} classes")
    nodes, codes = matrix.nonzero()
    return labels_from_pairs(nodes, codes, matrix.shape[0], classes)


def _labels_from_vector(values: np.ndarray, names: Any, origin: str) -> Labels:
    is_text = values.dtype.kind in "US"
    nodes = np.flatnonzero(values.astype(str) != "" if is_text else values >= 0)
    if not is_text and (values[nodes] % 1 != 0).any():
        raise UserError(f"{origin}: labels must be whole numbers or text")
    found, codes = np.unique(values[nodes].astype(str if is_text else int), return_inverse=True)
    if names is not None and not is_text:
        if found.max(initial=-1) >= len(names):
            raise UserError(f"{origin}: class {found.max()} is not among {len(names)} class names")
        found = np.asarray(names)[found]
    return labels_from_pairs(nodes, codes, len(values), found.astype(str).tolist())


def labels_from_pairs(
    nodes: np.ndarray, codes: np.ndarray, count: int, classes: list[str]
) -> Labels:
    member = sp.csr_array((np.ones(len(nodes), bool), (nodes, codes)), (count, len(classes)))
    return Labels(member.astype(np.int8), classes)

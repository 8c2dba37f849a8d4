"""SciPy, NetworkX and PyG graphs as plain matrices. Neither of the last two is imported."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch

from bigs2v.api.messages import warn
from bigs2v.readers.graph import as_csr, checked_ids
from bigs2v.support.errors import UserError


class Matrices(NamedTuple):
    adjacency: Any
    attributes: Any
    ids: pa.Array | None = None
    """None where the nodes are known by their row alone."""

    def all_ids(self) -> pa.Array:
        return checked_ids(self.ids, self.adjacency.shape[0], "the graph")

    def edge_table(self) -> pa.Table:
        """For joining a table of attributes by id. A self loop keeps a node without edges."""
        edges, ids = as_csr(self.adjacency, "the adjacency"), self.all_ids()
        if edges.shape[0] != edges.shape[1]:
            raise UserError(f"the adjacency must be square, not {edges.shape}")
        edges = (edges + sp.diags_array(1.0 * (np.diff(edges.indptr) == 0))).tocoo()
        columns = {"source": ids.take(edges.row), "target": ids.take(edges.col)}
        return pa.table(columns if (edges.data == 1).all() else columns | {"weight": edges.data})


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def is_matrix(given: Any) -> bool:
    return sp.issparse(given) or isinstance(given, np.ndarray)


def plain(given: Any) -> Any:
    """A torch tensor as a NumPy or SciPy array, and anything else as it is."""
    if not isinstance(given, torch.Tensor):
        return given
    # PyG's EdgeIndex is a subclass that NumPy cannot take.
    tensor = (given.as_tensor() if hasattr(given, "as_tensor") else given).detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if tensor.is_sparse or tensor.is_sparse_csr:
        entries = tensor.to_sparse_coo().coalesce()
        return sp.coo_array((entries.values().numpy(), entries.indices().numpy()), tensor.shape)
    return tensor.numpy()


def as_ids(given: Any) -> tuple[list[str], bool]:
    """As text, and whether a collection was given. A tuple is one id, as in NetworkX."""
    given = plain(given)
    if isinstance(given, np.ndarray) and given.dtype.kind == "f":
        raise UserError("these are not ids: pass vectors as vectors=")
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes | tuple | frozenset)
    is_many &= getattr(given, "ndim", 1) > 0
    return [str(each) for each in (given if is_many else [given])], is_many


def as_vectors(given: Any) -> np.ndarray:
    try:
        return np.asarray(plain(given), float)
    except (TypeError, ValueError) as error:
        raise UserError(f"vectors must be numbers, in rows of one length: {error}") from error


def as_matrices(graph: Any, attributes: Any) -> Matrices | None:
    """None for an edge list, as a file or a table."""
    graph, attributes = plain(graph), plain(attributes)
    if is_matrix(graph):
        return Matrices(graph, attributes)
    if hasattr(graph, "is_multigraph"):
        return _from_networkx(graph, attributes)
    if hasattr(graph, "node_types"):
        raise UserError("pass HeteroData as tables, with settings={'dataset.node_types': [a, b]}")
    if hasattr(graph, "edge_index") and hasattr(graph, "num_nodes"):
        return _from_pyg(graph, plain(graph.x) if attributes is None else attributes)
    return None


def _from_pyg(data: Any, attributes: Any) -> Matrices:
    if data.edge_index is None:
        if not is_matrix(transposed := plain(getattr(data, "adj_t", None))):
            raise UserError("the Data has no edge_index, and no adj_t that is a torch tensor")
        return Matrices(transposed.T, attributes)
    weights, others = plain(data.edge_weight), plain(data.edge_attr)
    if others is not None and weights is None and np.shape(others)[1:] in ((), (1,)):
        weights = others
        if not (np.asarray(weights) > 0).all():
            raise UserError(
                "edge_attr has one column, but not all of it is above 0 as weights would be: "
                "set edge_weight, or set edge_attr to None"
            )
    elif others is not None:
        warn(f"left out: edge_attr of shape {np.shape(others)}; an edge has only a weight")
    weights = None if weights is None else np.ravel(weights)
    return Matrices(_adjacency(plain(data.edge_index), weights, data.num_nodes), attributes)


def _from_networkx(graph: Any, attributes: Any) -> Matrices:
    """Node data is read only where `attributes` names it, as it often holds the labels."""
    rows = {node: row for row, node in enumerate(graph)}
    edges = list(graph.edges(data="weight"))
    ends = np.array([(rows[a], rows[b]) for a, b, _ in edges], np.int64).reshape(-1, 2).T
    weights = None
    if any(weight is not None for *_, weight in edges):
        weights = [1 if weight is None else weight for *_, weight in edges]
    ids = checked_ids([str(node) for node in graph], len(rows), "as text, the graph's nodes")
    if isinstance(attributes, list):
        attributes = _node_data(graph, ids, attributes)
    return Matrices(_adjacency(ends, weights, len(rows)), attributes, ids)


def _node_data(graph: Any, ids: pa.Array, names: list[str]) -> pa.Table:
    columns = {"node_id": ids}
    for name in names:
        values = [value for _, value in graph.nodes(data=name)]
        if all(value is None for value in values):
            raise UserError(f"no node of the graph has the attribute {name!r}")
        try:
            columns[str(name)] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError) as error:
            raise UserError(f"the node attribute {name!r} is not of one type: {error}") from error
    return pa.table(columns)


def _adjacency(ends: Any, weights: Any, nodes: int) -> sp.coo_array:
    """Booleans do not add up, so an unweighted pair counts once however often it is listed."""
    try:
        values = np.ones(ends.shape[1], bool) if weights is None else np.asarray(weights, float)
        return sp.coo_array((values, tuple(ends)), (nodes, nodes))
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"the graph's edges are not valid: {error}") from error

"""SciPy, NetworkX and PyG graphs as plain matrices. Neither of the last two is imported."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch

from bigs2v.api.messages import warn
from bigs2v.api.typed import by_relation, hetero_edges, one_relation, side_by_side
from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.attributes.schema import Known
from bigs2v.readers.graph import NodeTypes, checked_ids, row_numbers
from bigs2v.readers.relations import TypedEdges, in_earlier_order
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions


class Matrices(NamedTuple):
    adjacency: Any
    """A matrix, or TypedEdges."""
    attributes: Any
    ids: pa.Array | None = None
    """None where the nodes are known by their row alone."""
    types: NodeTypes | None = None
    attribute_names: list[str] | None = None

    def all_ids(self) -> pa.Array:
        edges = self.adjacency
        nodes = edges.nodes if isinstance(edges, TypedEdges) else edges.shape[0]
        return checked_ids(self.ids, nodes, "the graph", self.types)

    def edge_table(self, relation_column: str | None) -> pa.Table:
        """For joining a table of attributes by id. A self loop keeps a node without edges."""
        edges, ids = self.adjacency, self.all_ids()
        edges = edges if isinstance(edges, TypedEdges) else one_relation(edges, False)
        alone = np.flatnonzero(np.bincount(edges.sources, minlength=edges.nodes) == 0)
        sources, targets = np.r_[edges.sources, alone], np.r_[edges.targets, alone]
        columns = {"source": ids.take(sources), "target": ids.take(targets)}
        if edges.weights is not None and (edges.weights != 1).any():
            columns["weight"] = np.r_[edges.weights, np.ones(len(alone))]
        if relation_column is not None:
            names = pa.array([own.name for own in edges.relations])
            columns[relation_column] = names.take(np.r_[edges.codes, np.zeros_like(alone)])
        return pa.table(columns)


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


def as_matrices(
    graph: Any, attributes: Any, options: DatasetOptions, earlier: Known = None
) -> Matrices | None:
    """None for an edge list, as a file or a table. Kinds keep their `earlier` order."""
    graph, attributes = plain(graph), plain(attributes)
    if is_matrix(graph):
        if options.relation_column is not None:
            raise UserError("a matrix has one relation: pass a table with dataset.relation_column")
        return Matrices(graph, attributes)
    if hasattr(graph, "is_multigraph"):
        return _from_networkx(graph, attributes, options)
    if hasattr(graph, "node_types"):
        if attributes is not None:
            raise UserError("HeteroData holds its attributes: give each kind of node its x")
        return _from_hetero(graph, in_earlier_order(graph.node_types, earlier), options.directed)
    if hasattr(graph, "edge_index") and hasattr(graph, "num_nodes"):
        return _from_pyg(graph, plain(graph.x) if attributes is None else attributes, options)
    return None


def _from_hetero(data: Any, kinds: list[str], directed: bool) -> Matrices:
    """A node's id is its row within its kind."""
    if dotted := [kind for kind in kinds if set(kind) & set(".:")]:
        raise UserError(f"the name of a kind of node has no dots or colons, unlike {dotted[0]!r}")
    edges, types = hetero_edges(data, kinds, directed, _pyg_edges)
    sizes = {kind: data[kind].num_nodes for kind in kinds}
    attributes, names = side_by_side({kind: plain(data[kind].get("x")) for kind in kinds}, sizes)
    ids = concatenated([row_numbers(size) for size in sizes.values()])
    return Matrices(edges, attributes, ids, types, names)


def _from_pyg(data: Any, attributes: Any, options: DatasetOptions) -> Matrices:
    ends, weights = _pyg_edges(data)
    if (key := options.relation_column) is None:
        return Matrices(_adjacency(ends, weights, data.num_nodes), attributes)
    if np.shape(types := plain(getattr(data, key, None))) != ends.shape[1:]:
        raise UserError(
            f"dataset.relation_column: the Data has no {key} with a value for each edge"
        )
    return Matrices(by_relation(ends, weights, data.num_nodes, types, options.directed), attributes)


def _pyg_edges(data: Any) -> tuple[np.ndarray, np.ndarray | None]:
    ends, transposed, weights, others = (
        plain(getattr(data, key, None))
        for key in ("edge_index", "adj_t", "edge_weight", "edge_attr")
    )
    if ends is None:
        if not is_matrix(transposed):
            raise UserError("the Data has no edge_index, and no adj_t that is a torch tensor")
        edges = sp.coo_array(transposed)
        return np.stack([edges.col, edges.row]), None if (edges.data == 1).all() else edges.data
    if others is not None and weights is None and np.shape(others)[1:] in ((), (1,)):
        weights = others
        if not (np.asarray(weights) > 0).all():
            raise UserError(
                "edge_attr has one column, but not all of it is above 0 as weights would be: "
                "set edge_weight, or set edge_attr to None"
            )
    elif others is not None:
        warn(f"left out: edge_attr of shape {np.shape(others)}; an edge has only a weight")
    return ends, None if weights is None else np.ravel(weights)


def _from_networkx(graph: Any, attributes: Any, options: DatasetOptions) -> Matrices:
    """Node data is read only where `attributes` names it, as it often holds the labels."""
    if options.directed and not graph.is_directed():
        raise UserError(f"dataset.directed needs a DiGraph, not a {type(graph).__name__}")
    rows = {node: row for row, node in enumerate(graph)}
    edges = list(graph.edges(data="weight"))
    ends = np.array([(rows[a], rows[b]) for a, b, _ in edges], np.int64).reshape(-1, 2).T
    weights = None
    if any(weight is not None for *_, weight in edges):
        weights = [1 if weight is None else weight for *_, weight in edges]
    ids = checked_ids([str(node) for node in graph], len(rows), "as text, the graph's nodes")
    if isinstance(attributes, list):
        attributes = _node_data(graph, ids, attributes)
    adjacency = _adjacency(ends, weights, len(rows))
    if (key := options.relation_column) is not None:
        is_key = key == "key" and graph.is_multigraph()
        typed = list(graph.edges(keys=True) if is_key else graph.edges(data=key))
        for edge in (edge for edge in typed if edge[2] is None):
            raise UserError(f"dataset.relation_column: the edge {edge[:2]} has no {key!r}")
        types = [edge[2] for edge in typed]
        adjacency = by_relation(ends, weights, len(rows), types, options.directed)
    return Matrices(adjacency, attributes, ids)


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

"""Graph objects that keep their kinds and relations: PyG's HeteroData, and edges with a type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.spill import starts
from bigs2v.readers.graph import NodeTypes, as_csr, find, natural_order
from bigs2v.readers.relations import ONLY_RELATION, Relation, TypedEdges
from bigs2v.support.errors import UserError


def one_relation(adjacency: Any, directed: bool, name: str = ONLY_RELATION) -> TypedEdges:
    """A row's entries are the edges that lead from its node."""
    edges = as_csr(adjacency, "the adjacency").tocoo()
    if edges.ndim != 2 or edges.shape[0] != edges.shape[1]:
        raise UserError(f"the adjacency must be square, not {edges.shape}")
    codes, relations = np.zeros(edges.nnz, np.int16), [Relation(name, directed)]
    return TypedEdges(edges.shape[0], relations, edges.row, edges.col, codes, edges.data)


def by_relation(
    ends: np.ndarray, weights: Any, nodes: int, types: Sequence[Any], directed: bool
) -> TypedEdges:
    """`ends` has the shape 2×E, and `types` each edge's relation."""
    texts = pa.array([str(own) for own in types] if isinstance(types, list) else types)
    texts = texts.cast(pa.string())
    names = natural_order(texts.unique())
    relations = [Relation(name, directed) for name in names.to_pylist()]
    weights = None if weights is None else np.asarray(weights, float)
    return TypedEdges(nodes, relations, ends[0], ends[1], find(texts, names), weights)


def hetero_edges(
    data: Any, kinds: list[str], directed: bool, edges_of: Callable[[Any], tuple[Any, Any]]
) -> tuple[TypedEdges, NodeTypes | None]:
    """The kinds follow each other. `edges_of` gives the ends and weights of one of PyG's stores."""
    if unsized := [kind for kind in kinds if data[kind].num_nodes is None]:
        raise UserError(f"the HeteroData does not say how many {unsized[0]} nodes it has")
    sizes = {kind: data[kind].num_nodes for kind in kinds}
    firsts = dict(zip(kinds, starts(list(sizes.values())), strict=False))
    # ToUndirected adds a mirror of each relation, and an edge is in the rows of both ends anyway.
    mirrors = {(target, f"rev_{name}", source) for source, name, target in data.edge_types}
    listed = [own for own in data.edge_types if own not in mirrors]
    relations, found = [], []
    read = [edges_of(data[own]) for own in listed]
    has_weights = any(weights is not None for _, weights in read)
    for code, ((source, name, target), (ends, weights)) in enumerate(
        zip(listed, read, strict=True)
    ):
        for end, kind in zip(ends, (source, target), strict=True):
            if kind not in sizes or ((end < 0) | (end >= sizes[kind])).any():
                raise UserError(
                    f"the edges {source, name, target} name a {kind} node that the HeteroData lacks"
                )
        if weights is None:  # Beside weights, repeats would add up.
            ends = np.unique(ends, axis=1) if has_weights else ends
        if sum(own[1] == name for own in listed) > 1:
            name = f"{source}__{name}__{target}"
        relations.append(Relation(name, directed, *(source, target) * (len(kinds) > 1)))
        found.append((ends[0] + firsts[source], ends[1] + firsts[target], code, weights))
    if not found:
        raise UserError("the HeteroData has no edges")
    sources, targets = (np.concatenate([own[end] for own in found]) for end in (0, 1))
    codes = np.repeat([own[2] for own in found], [len(own[0]) for own in found])
    weights = None
    if has_weights:
        weights = np.concatenate(
            [np.ones(len(own[0])) if own[3] is None else own[3] for own in found]
        )
    types = NodeTypes(np.repeat(np.arange(len(kinds)), list(sizes.values())), kinds)
    edges = TypedEdges(len(types.codes), relations, sources, targets, codes, weights)
    return edges, types if len(kinds) > 1 else None


def side_by_side(matrices: dict[str, Any], sizes: dict[str, int]) -> tuple[Any, list[str] | None]:
    """Each kind's attributes in columns of their own, and their names. A kind may have None."""
    for kind, matrix in matrices.items():
        if matrix is not None and (matrix.ndim != 2 or matrix.shape[0] != sizes[kind]):
            raise UserError(f"x of {kind} needs a row for each node, not the shape {matrix.shape}")
    if len(matrices) == 1 or all(matrix is None for matrix in matrices.values()):
        return next(iter(matrices.values())), None
    parts = {
        kind: sp.csr_array((sizes[kind], 0) if own is None else own, dtype=np.float32)
        for kind, own in matrices.items()
    }
    names = [f"{kind}.{column}" for kind, own in parts.items() for column in range(own.shape[1])]
    return sp.block_diag(list(parts.values()), "csr"), names

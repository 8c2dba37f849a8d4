"""The graph as every reader returns it: in the input's order, before the graph rules apply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from bigs2v.dataflow.numbering import natural_sort
from bigs2v.dataflow.spill import Array, DiskArray, owners, view
from bigs2v.dataflow.texts import as_texts
from bigs2v.dataflow.workspace import IN_MEMORY, Workspace
from bigs2v.readers.matrices import PartedMatrix
from bigs2v.readers.relations import MOST_RELATIONS, Relation, TypedEdges
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks
from bigs2v.tables.limits import check_attributes, check_nodes

EDGES_PER_BLOCK = 1 << 20
TRAIN, VALIDATION, TEST = 1, 2, 3

type Matrix = Array | sp.csr_array | PartedMatrix


class EdgeBlock(NamedTuple):
    """Edges as listed, between node positions. Weights are finite and not negative."""

    sources: Array
    targets: Array
    weights: Array | None = None
    relations: Array | int = 0
    """Each edge's place in the graph's relations, or that of them all."""

    def codes(self) -> np.ndarray:
        if isinstance(self.relations, int):
            return np.full(len(self.sources), self.relations, np.int16)
        return self.relations[:]

    def unweighted(self, work: Workspace) -> "EdgeBlock":
        if self.weights is None:
            return self
        listed = self.weights[:] != 0
        ends = work.spill(self.sources[:][listed]), work.spill(self.targets[:][listed])
        return EdgeBlock(*ends, None, self.relations)


def without_weights(work: Workspace, edges: list[EdgeBlock]) -> list[EdgeBlock]:
    return work.map(partial(EdgeBlock.unweighted, work=work), edges, "Dropping weights")


class NodeTypes(NamedTuple):
    codes: np.ndarray
    """Each node's place in `names`."""
    names: list[str]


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
    attribute_names: list[str] | None = None
    symbolic: np.ndarray | None = None
    """Which attributes mark a category or count a word, where the input says so."""
    types: NodeTypes | None = None
    """With several kinds of node, an id is unique only within its kind."""
    reading: dict[str, Any] = field(default_factory=dict)
    """How the tables were read, so that more rows can be read in the same way."""
    labels: Labels | None = None
    splits: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    """What the reader used and left out, for the summary."""
    relations: list[Relation] = field(default_factory=list)
    """Empty for a plain graph, which has one relation without a direction."""
    may_be_directed: bool = False
    """Whether the summary is to say so, if some pairs are listed both ways and others are not."""

    def __post_init__(self) -> None:
        check_nodes(len(self.ids), self.origin)

    @property
    def weighted(self) -> bool:
        return any(block.weights is not None for block in self.edges)

    def attribute_matrix(self) -> sp.csr_array:
        """All attributes in memory, with one row a node."""
        if self.attributes is None:
            return sp.csr_array((len(self.ids), 0), dtype=np.float32)
        return PartedMatrix.of(IN_MEMORY, self.attributes).to_csr()


def graph_from_arrays(
    origin: str,
    adjacency: Any,
    attributes: Any = None,
    *,
    ids: Sequence[str] | np.ndarray | pa.Array | None = None,
    labels: Any = None,
    splits: np.ndarray | None = None,
    types: Any = None,
    work: Workspace = IN_MEMORY,
) -> Graph:
    """Check that matrices with one row a node agree, and wrap them."""
    relations = []
    if isinstance(adjacency, TypedEdges):
        nodes, edges = adjacency.nodes, _typed_blocks(work, adjacency, origin)
        relations = [own.bare() for own in adjacency.relations]
    else:
        nodes, edges = adjacency_edges(work, adjacency, origin)
    types = None if types is None else _checked_types(types, nodes, origin)
    graph = Graph(origin, checked_ids(ids, nodes, origin, types), edges, types=types)
    graph.relations = relations
    return attach(graph, attributes, labels, splits)


def _typed_blocks(work: Workspace, edges: TypedEdges, origin: str) -> list[EdgeBlock]:
    names, codes = [own.name for own in edges.relations], np.asarray(edges.codes)
    if not len(names) == len(set(names)) <= MOST_RELATIONS:
        raise UserError(
            f"{origin}: at most {MOST_RELATIONS:,} relations fit, each with its own name"
        )
    if len(codes) != len(edges.sources) or ((codes < 0) | (codes >= len(names))).any():
        raise UserError(f"{origin}: each edge needs the number of one of {len(names)} relations")
    weights = np.ones(len(codes), bool) if edges.weights is None else edges.weights
    sources, targets = np.ascontiguousarray(edges.sources), np.ascontiguousarray(edges.targets)
    stored = StoredMatrix((edges.nodes, edges.nodes), sources, targets, weights.copy())
    _, found = adjacency_edges(work, stored, origin)
    return [
        block._replace(relations=work.spill(codes[span].astype(np.int16)))
        for block, span in zip(found, blocks(len(codes), EDGES_PER_BLOCK), strict=True)
    ]


def _checked_types(types: Any, nodes: int, origin: str) -> NodeTypes:
    codes, names = np.asarray(types[0]), [str(name) for name in types[1]]
    _check_rows("types", len(codes), nodes, origin)
    if not np.isin(codes, np.arange(len(names))).all() or len(set(names[:127])) < len(names):
        raise UserError(f"{origin}: types must be (a code for each node, distinct names of codes)")
    return NodeTypes(codes.astype(np.int8), names)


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
    return as_texts(pa.array(np.arange(count)))


def checked_ids(ids: Any, nodes: int, origin: str, types: NodeTypes | None = None) -> pa.Array:
    if ids is None:
        return row_numbers(nodes)
    ids = as_texts(ids if isinstance(ids, pa.Array) else pa.array(ids))
    _check_rows("ids", len(ids), nodes, origin)
    kinds = [ids] if types is None else [ids.filter(types.codes == c) for c in set(types.codes)]
    if sum(pc.count_distinct(kind).as_py() for kind in kinds) != nodes:
        raise UserError(f"{origin}: every node needs an id of its own, but some repeat or are null")
    return ids


def natural_order(texts: pa.Array) -> pa.Array:
    return texts.take(natural_sort(texts))


def find(texts: pa.Array, among: pa.Array) -> np.ndarray:
    """The place of each text in `among`, or -1."""
    if pa.large_string() in (texts.type, among.type):
        texts, among = texts.cast(pa.large_string()), among.cast(pa.large_string())
    return pc.index_in(texts, value_set=among).fill_null(-1).to_numpy()


def as_csr(matrix: Any, what: str) -> sp.csr_array:
    """A valid CSR matrix with sorted indices and no repeats. The argument is left as it is."""
    try:
        # SciPy's kernels trust the indices, and crash on bad ones.
        if hasattr(matrix, "check_format"):
            type(matrix)(matrix).check_format(full_check=True)
        matrix = sp.csr_array(matrix[:] if isinstance(matrix, DiskArray) else matrix)
    except (ValueError, TypeError) as error:
        raise UserError(f"{what} is not a valid matrix: {error}") from None
    if matrix.dtype.kind not in "biuf":
        raise UserError(f"{what} must hold real numbers, not {matrix.dtype}")
    if not matrix.has_canonical_format:
        matrix = matrix.astype(bool if matrix.dtype == bool else np.float64, copy=True)
        matrix.sum_duplicates()
    return matrix


class StoredMatrix(NamedTuple):
    """A sparse matrix as a file holds it, which may be too large to load."""

    shape: tuple[int, int]
    rows: Array
    """One for each value, or in a `compressed` matrix where each row starts."""
    columns: Array
    values: Array
    compressed: bool = False


def adjacency_edges(
    work: Workspace, adjacency: Any, origin: str, weighted: bool = True
) -> tuple[int, list[EdgeBlock]]:
    """The number of nodes and the edges of a matrix, whose values are weights unless all are 1."""
    if not isinstance(adjacency, StoredMatrix):
        matrix = as_csr(adjacency, f"{origin}: the adjacency")
        adjacency = StoredMatrix(matrix.shape, matrix.indptr, matrix.indices, matrix.data, True)
    shape, rows, columns, values, compressed = adjacency
    if len(shape) != 2 or shape[0] != shape[1]:
        raise UserError(f"{origin}: the adjacency must be square, not {shape}")
    check_nodes(shape[0], origin)
    if compressed:
        rows = rows[:]
        fits = len(rows) == shape[0] + 1 and (rows[0], rows[-1]) == (0, len(values))
        fits = fits and bool((rows[1:] >= rows[:-1]).all())
    else:
        fits = len(rows) == len(values)
    kinds = {rows.dtype.kind, columns.dtype.kind} <= {"i", "u"} and values.dtype.kind in "biuf"
    if not (fits and kinds and len(columns) == len(values)):
        raise UserError(f"{origin}: the adjacency is not a valid matrix: its arrays do not agree")
    rows = work.shared(rows) if compressed else work.spill(rows)
    stored = StoredMatrix(shape, rows, work.spill(columns), work.spill(values), compressed)
    spans = blocks(len(values), EDGES_PER_BLOCK)
    found = work.map(
        partial(_stored_edges, work, stored, origin, weighted), spans, "Checking edges"
    )
    if any(has_weights for _, has_weights in found):
        edges = [block for block, _ in found]
        return shape[0], edges if weighted else without_weights(work, edges)
    return shape[0], [block._replace(weights=None) for block, _ in found]


def _stored_edges(
    work: Workspace, matrix: StoredMatrix, origin: str, is_used: bool, span: slice
) -> tuple[EdgeBlock, bool]:
    sources = owners(matrix.rows[:], span) if matrix.compressed else matrix.rows[span]
    targets, weights = matrix.columns[span], matrix.values[span]
    if any(end.min() < 0 or end.max() >= matrix.shape[0] for end in (sources, targets)):
        raise UserError(f"{origin}: the adjacency is not a valid matrix: an index is out of range")
    weighted = not (weights == 1).all()
    if weighted and is_used and (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
        at = is_bad.argmax()
        raise UserError(
            f"{origin}: the edge from row {sources[at]} to row {targets[at]} has weight "
            f"{weights[at]}; weights must be finite and not negative, so mend them, or give "
            "the matrix as dataset.edges with dataset.weight_column=none"
        )
    rows = work.spill(sources) if matrix.compressed else view(matrix.rows, span)
    return EdgeBlock(rows, view(matrix.columns, span), view(matrix.values, span)), weighted


def edge_blocks(work: Workspace, *columns: np.ndarray) -> list[EdgeBlock]:
    return [
        EdgeBlock(*(work.spill(column[span]) for column in columns))
        for span in blocks(len(columns[0]), EDGES_PER_BLOCK)
    ]


def as_attributes(values: Any, origin: str) -> Matrix:
    if sp.issparse(values):
        check_attributes(values.shape[-1], origin)
        return as_csr(values, f"{origin}: the attribute matrix")
    if isinstance(values, PartedMatrix):
        return values
    values = values if isinstance(values, DiskArray) else np.asarray(values)
    if len(values.shape) != 2 or values.dtype.kind not in "biuf":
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
        labels = labels[:] if isinstance(labels, DiskArray) else np.asarray(labels)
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

"""A graph from an edge list, with optional attribute and label files for each kind of node."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.spill import starts
from bigs2v.dataflow.texts import concatenated
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.attributes.files import read_attributes
from bigs2v.readers.attributes.labels import open_labels, read_labels
from bigs2v.readers.attributes.leaks import check_for_copies
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.attributes.node_table import numbered_nodes
from bigs2v.readers.attributes.schema import Known, TableSchema, schemas_of
from bigs2v.readers.edges import Edges, read_edges
from bigs2v.readers.graph import Graph, Labels, NodeTypes, as_labels, find, row_numbers
from bigs2v.readers.matrices import Part, PartedMatrix
from bigs2v.readers.matrix_files import is_matrix_file, load_matrix
from bigs2v.readers.relations import ONLY_RELATION, Relation
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.inputs import Input
from bigs2v.tables.options import KIND_PREFIXES, DatasetOptions


@dataclass
class Kind:
    """The nodes of one kind: those with a row of attributes, then the others."""

    ids: pa.Array
    attributes: NodeAttributes | None = None
    labels: Labels | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, edge_ids: pa.Array, attributes: NodeAttributes | None) -> "Kind":
        if attributes is None:
            return cls(edge_ids)
        others = edge_ids.filter(find(edge_ids, attributes.ids) < 0)
        return cls(concatenated([attributes.ids, others]), attributes)


def read_edge_list(
    inputs: Mapping[str, Input],
    options: DatasetOptions,
    earlier: Known,
    work: Workspace,
) -> Graph:
    """`inputs` has the edges, and whichever other keys of FILE_KEYS were given."""
    inputs = {key: replace(source, work=work) for key, source in inputs.items()}
    edges = read_edges(inputs["edges"], options)
    kinds: list[Kind] = []
    for prefix, ids in zip(KIND_PREFIXES, edges.ids, strict=False):
        attributes, labels = inputs.get(f"{prefix}attributes"), inputs.get(f"{prefix}labels")
        schema = schemas_of(earlier).get(len(kinds))
        kinds.append(_read_kind(ids, attributes, labels, options, edges, schema))
        _check_kind(kinds[-1], prefix, inputs, options)
    if options.label_column is not None and not any(kind.labels for kind in kinds):
        raise UserError(
            f"dataset.label_column: no attribute or label table has a column "
            f"{options.label_column!r}"
        )
    stated = {name for kind in kinds if kind.attributes for name in kind.attributes.stated}
    for name in options.stated_types().keys() - stated - {options.label_column}:
        if not any(key.endswith("labels") for key in inputs) or name in options.ignore_columns:
            key = "ignore_columns" if name in options.ignore_columns else "column_types"
            raise UserError(f"dataset.{key}: no attribute table has a column called {name!r}")
    origin = " with ".join(str(inputs[key]) for key in ("edges", "attributes") if key in inputs)
    graph = joined(origin, edges, kinds, options.node_types)
    ends = options.node_types if len(kinds) > 1 else [None, None]
    for name in edges.relations or [ONLY_RELATION] * options.directed:
        graph.relations.append(Relation(name, options.directed, ends[0], ends[1]))
    return graph


def _read_kind(
    edge_ids: pa.Array,
    attributes: Input | None,
    labels: Input | None,
    options: DatasetOptions,
    edges: Edges,
    earlier: TableSchema | None,
) -> Kind:
    label_table = None
    if labels is not None and not is_matrix_file(labels):
        label_table = open_labels(labels, options, edge_ids)
    elif labels is None and options.label_column and attributes and not is_matrix_file(attributes):
        label_table = open_labels(attributes, options, edge_ids, optional=True)

    found = None
    if attributes is not None:
        found = read_attributes(attributes, options, edge_ids, label_table, earlier)
    kind = Kind.of(edge_ids, found)
    if edges.is_numbered:
        # Matrix Market counts from 1, so a table that goes with it may be one off.
        numbered_nodes(Input(edges.origin), len(edge_ids), kind.ids)
    if label_table is not None:
        kind.labels, kind.notes, listed = read_labels(label_table, kind.ids)
        if edges.is_numbered:
            numbered_nodes(Input(edges.origin), len(edge_ids), listed)
    elif labels is not None:
        matrix, classes = as_labels(load_matrix(labels), labels.name)
        rows = find(kind.ids, numbered_nodes(labels, matrix.shape[0], kind.ids))
        kind.labels = Labels(matrix[rows], classes)
    if found and kind.labels and not options.allow_label_copies:
        check_for_copies(found, kind.labels, str(attributes), options.ignore_columns)
    return kind


def _check_kind(
    kind: Kind, prefix: str, inputs: Mapping[str, Input], options: DatasetOptions
) -> None:
    """Where ids overlap, the items' file would join the users without a fault."""
    if len(options.node_types) < 2:
        return
    place = KIND_PREFIXES.index(prefix)
    own, other = options.node_types[place], options.node_types[1 - place]
    for role, found in (("attributes", kind.attributes), ("labels", kind.labels)):
        if (source := inputs.get(prefix + role)) is None:
            continue
        clues = [Path(source.name).name]
        if isinstance(found, NodeAttributes) and found.schema.header:
            clues.insert(0, found.schema.header[found.schema.id_column])
        clue = next((c for c in clues if names.mentions(c, own) or names.mentions(c, other)), "")
        if clue and not names.mentions(clue, own):
            raise UserError(
                f"dataset.{prefix}{role} is for {own} nodes, but {clue!r} suggests that {source} "
                f"describes {other} nodes; pass it as dataset.{KIND_PREFIXES[1 - place]}{role}"
            )


def joined(origin: str, edges: Edges, kinds: list[Kind], type_names: list[str]) -> Graph:
    """The nodes of each kind follow those of the one before, and so do their attributes."""
    firsts = starts([len(kind.ids) for kind in kinds])
    positions = [
        first + find(ids, kind.ids)
        for ids, kind, first in zip(edges.ids, kinds, firsts, strict=False)
    ]
    ids = concatenated([kind.ids for kind in kinds])
    graph = Graph(origin, ids, edges.blocks(positions), notes=list(edges.notes))
    prefixes = [f"{name}." for name in type_names] if len(kinds) > 1 else [""]
    if len(kinds) > 1:
        codes = np.repeat(np.arange(len(kinds), dtype=np.int8), np.diff(firsts))
        graph.types = NodeTypes(codes, list(type_names))
    graph.reading = {
        "edges": edges.reading,
        "attributes": [kind.attributes and asdict(kind.attributes.schema) for kind in kinds],
    }
    for kind, prefix in zip(kinds, prefixes, strict=True):
        notes = (kind.attributes.notes if kind.attributes else []) + kind.notes
        graph.notes += [f"{prefix[:-1]} {note}".lstrip() for note in notes]
    _join_attributes(graph, kinds, prefixes, firsts)
    _join_labels(graph, kinds, prefixes)
    return graph


def _join_attributes(
    graph: Graph, kinds: list[Kind], prefixes: list[str], firsts: np.ndarray
) -> None:
    found = [(at, kind.attributes) for at, kind in enumerate(kinds) if kind.attributes]
    if not found:
        return
    graph.symbolic = np.concatenate([own.symbolic for _, own in found])
    shape = len(graph.ids), len(graph.symbolic)
    if len(kinds) == 1:
        graph.attributes = replace(found[0][1].matrix, shape=shape)
        graph.attribute_names = found[0][1].names
        return
    parts: list[Part] = []
    graph.attribute_names = []
    for at, own in found:
        rows, columns = map(np.arange, own.matrix.shape)
        parts += own.matrix.moved(
            firsts[at] + rows, len(graph.attribute_names) + columns, shape
        ).parts
        own_names = row_numbers(len(columns)).to_pylist() if own.names is None else own.names
        graph.attribute_names += [prefixes[at] + name for name in own_names]
    graph.attributes = PartedMatrix(shape, parts, found[0][1].matrix.work)


def _join_labels(graph: Graph, kinds: list[Kind], prefixes: list[str]) -> None:
    labelled = sum(kind.labels is not None for kind in kinds)
    if not labelled:
        return
    found = [kind.labels or Labels(sp.csr_array((len(kind.ids), 0)), []) for kind in kinds]
    classes = [
        prefix + name if labelled > 1 else name
        for prefix, labels in zip(prefixes, found, strict=True)
        for name in labels.classes
    ]
    matrix = sp.block_diag([labels.matrix for labels in found], "csr", np.int8)
    graph.labels = Labels(matrix, classes)

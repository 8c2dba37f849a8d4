"""Reading a few more nodes in the way that an earlier graph's files were read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.workspace import IN_MEMORY
from bigs2v.readers.attributes.files import read_table, resolve
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.attributes.node_table import open_node_table
from bigs2v.readers.attributes.schema import TableSchema, schemas_of
from bigs2v.readers.edge_list import Kind, joined
from bigs2v.readers.edges import Edges, read_edges
from bigs2v.readers.graph import Graph
from bigs2v.readers.matrices import PartedMatrix
from bigs2v.readers.matrix_files import is_matrix_file
from bigs2v.support.errors import UserError
from bigs2v.tables.inputs import Input, find_input, frame_input
from bigs2v.tables.options import KIND_PREFIXES, DatasetOptions
from bigs2v.tables.table import NAMES_IN_A_MESSAGE, Table


class KnownColumns:
    """From `Store.known_columns()`. There may be a million words, so each is looked at once."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.saved, self.kinds, self.names = saved, saved["node_types"], saved["attribute_names"]
        self.prefixes = [f"{kind}." for kind in self.kinds] or [""]
        self.names_by_kind = [
            [name.removeprefix(prefix) for name in self.names if name.startswith(prefix)]
            for prefix in self.prefixes
        ]
        self._places = {name: place for place, name in reversed(list(enumerate(self.names)))}

    def places(self, names: list[str]) -> np.ndarray:
        """Or -1."""
        return np.array([self._places.get(name, -1) for name in names], np.int32)


def read_new_nodes(
    options: DatasetOptions,
    edges: Any,
    attributes: Any,
    known: KnownColumns,
    second_attributes: Any = None,
) -> Graph:
    """Every node that the files name, old or new, with the attributes in their known order.

    Each file is a path, a table in memory or None. An unknown number is NaN.
    """
    if edges is None and attributes is None and second_attributes is None:
        raise UserError("new nodes need edges, attributes or both")
    type_names, prefixes = known.kinds, known.prefixes
    options = replace(options, node_types=type_names or ["node"])
    if second_attributes is not None and not type_names:
        raise UserError("second_attributes is only for a graph with two kinds of node")
    found = Edges([pa.array([], pa.string()) for _ in options.node_types], lambda _: [])
    if edges is not None:
        found = read_edges(as_input(edges, "edges"), options, known.saved["edges"] or {})

    kinds, origins, schemas = [], [found.origin], schemas_of(known.saved)
    for at, (ids, given) in enumerate(
        zip(found.ids, (attributes, second_attributes), strict=False)
    ):
        own = None
        if given is not None:
            source = as_input(given, f"{KIND_PREFIXES[at]}attributes")
            own = _read_attributes(source, options, ids, schemas.get(at), known.names_by_kind[at])
            origins.append(source.name)
        kinds.append(Kind.of(ids, own))
    graph = joined(" with ".join(filter(None, origins)), found, kinds, type_names)
    _put_in_known_order(graph, known)
    flags = [prefixes[at] + name for at, own in schemas.items() for name in own.flags]
    if isinstance(matrix := graph.attributes, sp.csr_array):
        is_zero = np.isin(matrix.indices, known.places(flags)) | (options.empty_numbers == "zero")
        matrix.data[np.isnan(matrix.data) & is_zero] = 0
        matrix.eliminate_zeros()
    return graph


def as_input(given: Any, key: str) -> Input:
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return find_input(str(given), key)
    return frame_input(given, key)


def _read_attributes(
    source: Input,
    options: DatasetOptions,
    edge_ids: pa.Array,
    earlier: TableSchema | None,
    wanted: list[str],
) -> NodeAttributes:
    if not wanted or earlier is None:
        raise UserError(f"{source} cannot be used: these nodes were trained without attributes")
    if is_matrix_file(source):
        raise UserError(f"{source} has no ids; give new nodes' attributes as a table or as JSON")
    # A matrix has no header, and its columns are numbers.
    outline = earlier.table or {"names": None, "width": 1 + len(wanted), "decimal": None}
    earlier.table = outline
    table, id_column = open_node_table(
        source, "attributes", options, edge_ids, earlier, is_whole=False
    )
    schema = resolve(table, id_column, options, [], earlier, closed=True)
    if schema.layout == "long":
        if earlier.layout == "long" and table.unit != "entry" and schema.values != earlier.values:
            shape = "(node, attribute, value)" if earlier.values else "(node, attribute)"
            raise UserError(f"{source} needs {shape} rows, as the training graph had")
    elif earlier.layout != "wide":
        return _read_as_matrix(table, schema, wanted)
    # Where the training table had no header, its last columns, such as the class, may be absent.
    elif table.names is None if earlier.header else len(table.columns) > outline["width"]:
        raise UserError(
            f"{table.path} has {len(table.columns)} columns, and the training table had "
            f"{outline['width']}; without a header in both, they are matched by position"
        )
    else:
        _require_columns(table, list(filter(earlier.uses, earlier.columns)), set(schema.columns))
    return read_table(table, schema)


def _read_as_matrix(table: Table, schema: TableSchema, wanted: list[str]) -> NodeAttributes:
    """The training attributes had no columns of their own, so these say what they are."""
    lists = [name for name, kind in schema.columns.items() if kind in ("list", "vector")]
    if len(lists) == 1:
        schema.columns = {
            "" if name in lists else name or "unnamed": kind
            for name, kind in schema.columns.items()
        }
    found = read_table(table, schema)
    if not found.symbolic.any() and found.names:
        is_numbered = wanted == [str(place) for place in range(len(wanted))]
        if len(found.names) == len(wanted) and set(found.names) != set(wanted):
            found.names = wanted if is_numbered or lists or not table.names else found.names
        _require_columns(table, wanted, set(found.names))
    return found


def _require_columns(table: Table, needed: list[str], present: set[str]) -> None:
    if missing := [name for name in needed if name not in present]:
        shown = ", ".join(missing[:NAMES_IN_A_MESSAGE]) or "the lists of a JSON object"
        raise UserError(
            f"{table.path} lacks {len(missing):,} of the trained attribute columns: {shown}"
        )


def _put_in_known_order(graph: Graph, known: KnownColumns) -> None:
    shape = len(graph.ids), len(known.names)
    matrix, own_names = PartedMatrix(shape, [], IN_MEMORY), graph.attribute_names or []
    if graph.attributes is not None:
        own = PartedMatrix.of(IN_MEMORY, graph.attributes)
        places = known.places(own_names)
        matrix = own.moved(np.arange(shape[0]), places, shape)
        used = np.unique(own.to_csr().indices)
        if unknown := [own_names[column] for column in used if places[column] < 0]:
            shown = ", ".join(unknown[:NAMES_IN_A_MESSAGE])
            graph.notes.append(
                f"attributes left out (new since training): {len(unknown):,}, {shown}"
            )
    graph.attributes = matrix.to_csr() if known.names else None
    graph.attribute_names, graph.symbolic = known.names, None

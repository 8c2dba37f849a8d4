"""Reading a few more nodes in the way that an earlier graph's files were read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.texts import concatenated, prefixed
from bigs2v.dataflow.workspace import IN_MEMORY
from bigs2v.readers.attributes.files import read_table, resolve
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.attributes.node_table import open_node_table
from bigs2v.readers.attributes.schema import TableSchema, schemas_of
from bigs2v.readers.edges.reading import Edges
from bigs2v.readers.graph import Graph
from bigs2v.readers.kinds.joining import Kind, ids_in, joined, united
from bigs2v.readers.kinds.mistakes import check_ends
from bigs2v.readers.kinds.outline import kind_files, own_options
from bigs2v.readers.matrices import PartedMatrix
from bigs2v.readers.matrix_files import is_matrix_file
from bigs2v.readers.new_edges import NewEdges, as_input, named_files
from bigs2v.readers.relations import relations_of
from bigs2v.support.errors import UserError
from bigs2v.tables.inputs import Input
from bigs2v.tables.named import ONLY_KIND
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import NAMES_IN_A_MESSAGE, Table


class OtherColumns(UserError):
    """A table that does not continue the one that it was read as."""


class KnownColumns:
    """From `Store.known_columns()`. There may be a million words, so each is looked at once."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.saved, self.kinds, self.names = saved, saved["node_types"], saved["attribute_names"]
        self.relations = relations_of(saved)
        prefixes = {kind: f"{kind}." for kind in self.kinds} or {"": ""}
        self.names_by_kind = {
            kind: [name.removeprefix(prefix) for name in self.names if name.startswith(prefix)]
            for kind, prefix in prefixes.items()
        }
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
    find_trained: Callable[[pa.Array], np.ndarray] | None = None,
) -> Graph:
    """Every node that the files name, old or new, with relations and attributes in the run's order.

    Each file is a path, a table in memory, several of those by name, or None. An unknown number is
    NaN. `find_trained` gives the rows of nodes named as `user:17`, or -1.
    """
    if edges is None and attributes is None and second_attributes is None:
        raise UserError("new nodes need edges, attributes or both")
    reader, schemas = NewEdges(options, known.saved), schemas_of(known.saved)
    lists, given = list(reader.read(edges)), _by_kind(options, known, attributes, second_attributes)
    origins, own_keys = [own.origin for own in lists], [own.options for own in kind_files(options)]
    keys = dict(zip(options.node_types or [""], own_keys, strict=True))
    tables: dict[str, list[NodeAttributes]] = {
        name or ONLY_KIND: [] for name in known.kinds or [""]
    }
    only = next(iter(keys))
    for kind, source in given:
        name, own = kind or ONLY_KIND, keys.get(kind or only, own_options(options))
        own, wanted = replace(own, node_types=known.kinds[:2]), known.names_by_kind[kind]
        found = _read_tables(source, own, ids_in(lists, name), schemas.get(kind, []), wanted)
        tables[name] += found
        origins.append(source.name)
        for file in reader.within_tables(kind or only):
            if file.name and file.options.target_column in (found[0].schema.header or ()):
                lists.append(reader.of_relation(file.name, source))
    kinds = [Kind.of(name, ids_in(lists, name), own) for name, own in tables.items()]
    if find_trained and len(kinds) > 1 and (options.relations or known.relations):
        _check_kinds(lists, kinds, find_trained, schemas)
    graph = joined(" with ".join(dict.fromkeys(origins)), lists, kinds, known.relations)
    put_in_known_order(graph, known)
    if isinstance(matrix := graph.attributes, sp.csr_array):
        zeros = []
        for kind, own_schemas in schemas.items():
            names = [name for schema in own_schemas for name in schema.flags]
            if keys.get(kind or only, options).empty_numbers == "zero":
                names = known.names_by_kind[kind]
            zeros += [f"{kind}.{name}" if kind else name for name in names]
        matrix.data[np.isnan(matrix.data) & np.isin(matrix.indices, known.places(zeros))] = 0
        matrix.eliminate_zeros()
    return graph


def _by_kind(
    options: DatasetOptions, known: KnownColumns, attributes: Any, second: Any
) -> list[tuple[str, Input]]:
    """The only kind of a graph is ""."""
    kinds, described = known.kinds or [""], list(schemas_of(known.saved))
    if second is not None and len(kinds) != 2:
        way = ": name each table's kind, as in attributes=KIND:FILE" * (len(kinds) > 2)
        raise UserError(f"second_attributes is only for a graph with two kinds of node{way}")
    found = []
    for name, table in named_files(attributes):
        source = as_input(table, "attributes")
        if name is None and len(described) == 1 and (options.relations or len(kinds) > 2):
            name = described[0]
        if name is None and len(kinds) > 2 and described:
            shown = ",".join(f"{kind}:FILE" for kind in described[:2])
            raise UserError(f"{source}: name each table's kind of node, as in attributes={shown}")
        if name is None or (not known.kinds and name in options.node_types):
            name = kinds[0]
        if name not in kinds:
            have = ", ".join(known.kinds) or "only one, without a name"
            raise UserError(f"{source}: the run has no kind of node {name!r}; it has {have}")
        found.append((name, source))
    return found + ([] if second is None else [(kinds[1], as_input(second, "second_attributes"))])


def _check_kinds(
    lists: list[Edges],
    kinds: list[Kind],
    find_trained: Callable[[pa.Array], np.ndarray],
    described: Collection[str],
) -> None:
    ids = united([kind.ids for kind in kinds])
    names = [prefixed(kind.name, ids) for kind in kinds]
    is_trained = find_trained(concatenated(names)).reshape(len(kinds), -1) >= 0
    known = {
        kind.name: united([ids.filter(trained), *(table.ids for table in kind.tables)])
        for kind, trained in zip(kinds, is_trained, strict=True)
    }
    for edges in lists:
        edges.notes += check_ends(edges, known, described)


def _read_tables(
    source: Input,
    options: DatasetOptions,
    edge_ids: pa.Array,
    schemas: list[TableSchema],
    wanted: list[str],
) -> list[NodeAttributes]:
    """Where a kind had several tables, a file may hold the columns of any of them."""
    if not wanted or not schemas:
        raise UserError(f"{source} cannot be used: these nodes were trained without attributes")
    found, failures = [], []
    for schema in schemas:
        try:
            found.append(
                _read_attributes(source, options, edge_ids, schema, wanted, len(schemas) > 1)
            )
        except OtherColumns as failure:
            failures.append(failure)
    if not found:
        raise min(failures, key=lambda failure: len(str(failure)))
    return found


def _read_attributes(
    source: Input,
    options: DatasetOptions,
    edge_ids: pa.Array,
    earlier: TableSchema,
    wanted: list[str],
    is_one_of_several: bool,
) -> NodeAttributes:
    if is_matrix_file(source):
        raise UserError(f"{source} has no ids; give new nodes' attributes as a table or as JSON")
    # A matrix has no header, and its columns are numbers.
    outline = earlier.table or {"names": None, "width": 1 + len(wanted), "decimal": None}
    earlier.table = outline
    table, id_column = open_node_table(
        source, "attributes", options, edge_ids, earlier, is_whole=False
    )
    # Any two columns would pass for a long table.
    if is_one_of_several and table.names and earlier.header:
        _require_columns(table, list(filter(earlier.uses, earlier.columns)), {*table.names})
    schema = resolve(table, id_column, options, [], earlier, closed=True)
    if schema.layout == "long":
        if earlier.layout == "long" and table.unit != "entry" and schema.values != earlier.values:
            shape = "(node, attribute, value)" if earlier.values else "(node, attribute)"
            raise OtherColumns(f"{source} needs {shape} rows, as the training graph had")
    elif earlier.layout != "wide":
        return _read_as_matrix(table, schema, wanted)
    # Where the training table had no header, its last columns, such as the class, may be absent.
    elif table.names is None if earlier.header else len(table.columns) > outline["width"]:
        raise OtherColumns(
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
        raise OtherColumns(
            f"{table.path} lacks {len(missing):,} of the trained attribute columns: {shown}"
        )


def put_in_known_order(graph: Graph, known: KnownColumns) -> None:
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

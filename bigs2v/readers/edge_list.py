"""A graph from edge lists, with optional attribute and label files for each kind of node."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigs2v.dataflow.texts import concatenated
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.attributes.files import read_attributes
from bigs2v.readers.attributes.gaps import fill_gaps
from bigs2v.readers.attributes.labels import LabelTable, open_labels, read_labels
from bigs2v.readers.attributes.leaks import check_for_copies
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.attributes.node_table import OtherIds, numbered_nodes
from bigs2v.readers.attributes.schema import Known, schemas_of
from bigs2v.readers.edges.reading import Edges, read_edges
from bigs2v.readers.graph import Graph, Labels, as_labels, find
from bigs2v.readers.kinds.joining import Kind, ids_in, joined, united
from bigs2v.readers.kinds.mistakes import check_ends
from bigs2v.readers.kinds.outline import KindFiles, OwnOptions, edge_files, kind_files, naming_keys
from bigs2v.readers.matrices import PartedMatrix
from bigs2v.readers.matrix_files import is_matrix_file, load_matrix
from bigs2v.readers.relations import Relation, continued, in_earlier_order
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.inputs import Input
from bigs2v.tables.numbers import is_number
from bigs2v.tables.options import KIND_PREFIXES, DatasetOptions

COLUMN_KEYS = ("id_column", "label_column", "ignore_columns", "column_types")


def read_edge_list(
    inputs: Mapping[str, Input], options: DatasetOptions, earlier: Known, work: Workspace
) -> Graph:
    """`inputs` has the keys of `options.paths()`. What is `earlier` keeps its place."""
    inputs = {key: replace(source, work=work) for key, source in inputs.items()}
    files = {own.name: own for own in kind_files(options)}
    lists = []
    for file in edge_files(options):
        keys = files[file.kinds()[0]].attributes if file.name else []
        is_node_table = any(inputs[file.key].same_as(inputs[key]) for key in keys)
        with naming_keys("relations", file.name):
            edges = read_edges(inputs[file.key], file.options, is_node_table=is_node_table)
        lists.append(edges.named(file.name))
    kinds = []
    for name in in_earlier_order(list(files), earlier):
        with naming_keys("nodes", name if options.relations else None):
            kinds.append(_read_kind(files[name], inputs, lists, earlier))
        if not options.relations:
            _check_kind(kinds[-1], inputs, options)
    if options.relations:
        tables = {own.name: [table.ids for table in own.tables] for own in kinds if own.tables}
        known = {name: united(ids) for name, ids in tables.items()}
        for edges in lists:
            edges.notes += check_ends(edges, known, known)
    _check_keys_were_used("dataset", options, kinds, list(inputs))
    for kind in kinds:
        keys = options.nodes.get(kind.name, {})
        own = OwnOptions(**{key: keys[key] for key in COLUMN_KEYS if key in keys})
        _check_keys_were_used(
            f"dataset.nodes.{kind.name}", own, [kind], [files[kind.name].labels or ""]
        )
    shown = [edges.origin for edges in lists] + [str(inputs.get("attributes") or "")]
    origin = " with ".join(filter(None, dict.fromkeys(shown)))
    relations = continued(_relations(lists, len(kinds) > 1), earlier, origin)
    graph = joined(origin, lists, kinds, relations)
    graph.may_be_directed = len(lists) == 1 and lists[0].may_be_directed
    return graph


def _relations(lists: list[Edges], has_kinds: bool) -> list[Relation]:
    found: dict[str, Relation] = {}
    for edges in lists:
        source, target = (edges.kinds[0], edges.kinds[-1]) if has_kinds else (None, None)
        for name in edges.relations:
            own = Relation(name, edges.directed, source, target)
            if found.setdefault(name, own) != own:
                raise UserError(
                    f"{edges.origin} has the relation {name}, which another file has with other "
                    "kinds or another direction; rename one of them"
                )
    return list(found.values())


def _read_kind(
    files: KindFiles, inputs: Mapping[str, Input], lists: list[Edges], earlier: Known
) -> Kind:
    options, edge_ids = files.options, ids_in(lists, files.name)
    sources, labels = [inputs[key] for key in files.attributes], inputs.get(files.labels or "")
    label_table = _label_table(labels, sources, options, edge_ids)
    schemas, tables = (
        schemas_of(earlier).get(files.name if len(options.node_types) > 1 else "", []),
        [],
    )
    for source, schema in zip(sources, [*schemas, *[None] * len(sources)], strict=False):
        # A column that gives edges is no attribute, or a held-out edge would still be seen.
        linked = [
            c for own in lists if own.source and source.same_as(own.source) for c in own.links
        ]
        own = replace(options, ignore_columns=options.ignore_columns + linked)
        try:
            tables.append(read_attributes(source, own, edge_ids, label_table, schema))
        except OtherIds as error:
            mixed = [e.origin for e in lists if files.name in e.kinds and len(e.kinds) > 1]
            if not (options.relations and mixed):
                raise
            raise UserError(f"{error}; are the source and target of {mixed[0]} swapped?") from error
    if len(tables) > 1:
        described = united([table.ids for table in tables])
        for source, table in zip(sources, tables, strict=True):
            _add_unknown_rows(table, described, options.empty_numbers or "mean", source.name)
    kind = Kind.of(files.name, edge_ids, tables)
    # Matrix Market counts from 1, so a table that goes with it may be one off.
    numbered = [own for own in lists if own.is_numbered and own.kinds == [kind.name]]
    for edges in numbered:
        numbered_nodes(Input(edges.origin), len(edges.ids[0]), kind.ids)
    if label_table is not None:
        kind.labels, kind.notes, listed = read_labels(label_table, kind.ids)
        for edges in numbered:
            numbered_nodes(Input(edges.origin), len(edges.ids[0]), listed)
    elif labels is not None:
        matrix, classes = as_labels(load_matrix(labels), labels.name)
        rows = find(kind.ids, numbered_nodes(labels, matrix.shape[0], kind.ids))
        kind.labels = Labels(matrix[rows], classes)
    if kind.labels and not options.allow_label_copies:
        for source, table in zip(sources, tables, strict=True):
            known = Labels(kind.labels.matrix[kind.rows_of(table)], kind.labels.classes)
            check_for_copies(table, known, source.name, options.ignore_columns)
    return kind


def _label_table(
    labels: Input | None, attributes: list[Input], options: DatasetOptions, ids: pa.Array
) -> LabelTable | None:
    if labels is not None:
        return None if is_matrix_file(labels) else open_labels(labels, options, ids)
    tables = [own for own in attributes if options.label_column and not is_matrix_file(own)]
    return next(
        filter(None, (open_labels(own, options, ids, optional=True) for own in tables)), None
    )


def _add_unknown_rows(table: NodeAttributes, ids: pa.Array, meaning: str, origin: str) -> None:
    """A node that only its kind's other tables list has unknown numbers here, and not zeros."""
    others, numbers = ids.filter(find(ids, table.ids) < 0), np.flatnonzero(~table.symbolic)
    if table.schema.layout != "wide" or not (len(others) and len(numbers)):
        return
    work, (height, width) = table.matrix.work, table.matrix.shape
    gaps = PartedMatrix.of(work, np.broadcast_to(np.float32("nan"), (len(others), len(numbers))))
    gaps = gaps.moved(height + np.arange(len(others)), numbers, (height + len(others), width))
    table.matrix = replace(gaps, parts=table.matrix.parts + gaps.parts)
    table.ids, table.gaps = concatenated([table.ids, others]), True
    fill_gaps(table, meaning, origin)


def _check_keys_were_used(
    place: str, options: DatasetOptions, kinds: list[Kind], keys: list[str]
) -> None:
    if options.label_column is not None and not any(kind.labels for kind in kinds):
        raise UserError(
            f"{place}.label_column: no attribute or label table has a column "
            f"{options.label_column!r}"
        )
    headers = [table.schema.header or () for kind in kinds for table in kind.tables]
    found = {own.lower().partition(":")[0] for header in headers for own in header}
    name = options.id_column or "1"
    if place != "dataset" and found and not is_number(name) and name.lower() not in found:
        raise UserError(f"{place}.id_column: no attribute table has a column called {name!r}")
    stated = {name for kind in kinds for table in kind.tables for name in table.stated}
    for name in options.stated_types().keys() - stated - {options.label_column}:
        if not any(key.endswith("labels") for key in keys) or name in options.ignore_columns:
            key = "ignore_columns" if name in options.ignore_columns else "column_types"
            raise UserError(f"{place}.{key}: no attribute table has a column called {name!r}")


def _check_kind(kind: Kind, inputs: Mapping[str, Input], options: DatasetOptions) -> None:
    """Where ids overlap, the items' file would join the users without a fault."""
    if len(options.node_types) < 2:
        return
    place = options.node_types.index(kind.name)
    prefix, own, other = KIND_PREFIXES[place], kind.name, options.node_types[1 - place]
    for role, tables in (("attributes", kind.tables), ("labels", [])):
        if (source := inputs.get(prefix + role)) is None:
            continue
        clues = [each.schema.header[each.schema.id_column] for each in tables if each.schema.header]
        clues.append(Path(source.name).name)
        clue = next((c for c in clues if names.mentions(c, own) or names.mentions(c, other)), "")
        if clue and not names.mentions(clue, own):
            raise UserError(
                f"dataset.{prefix}{role} is for {own} nodes, but {clue!r} suggests that {source} "
                f"describes {other} nodes; pass it as dataset.{KIND_PREFIXES[1 - place]}{role}"
            )

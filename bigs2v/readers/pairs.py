"""A table of pairs of nodes to ask about, in its own order and with its repeats."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bigs2v.dataflow.numbering import concatenated
from bigs2v.readers.edges.columns import edge_columns
from bigs2v.readers.graph import find
from bigs2v.readers.new_edges import as_input
from bigs2v.readers.relations import Relation
from bigs2v.support.errors import UserError, require
from bigs2v.tables.delimited.header import Doubt, Role
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Rows
from bigs2v.tables.table_formats import open_table


class Pairs(NamedTuple):
    sources: pa.Array
    targets: pa.Array
    relations: np.ndarray
    """Each one's place among the graph's relations, or -1 for any."""
    origin: str


def relation_named(relations: Sequence[Relation], name: str) -> int:
    if not relations:
        raise UserError(f"this graph has one relation, without a name: leave relation={name} out")
    names = [relation.name for relation in relations]
    require(name in names, "relation", name, " or ".join(names))
    return names.index(name)


def kinds_of_ends(relations: Sequence[Relation], trained: DatasetOptions) -> tuple[str, str] | None:
    """Where all of these relations have the same."""
    ends = {(each.source, each.target) for each in relations if each.source and each.target}
    if not ends and len(trained.node_types) == 2:
        return trained.node_types[0], trained.node_types[1]
    return ends.pop() if len(ends) == 1 else None


def read_typed_pairs(
    given: Any,
    key: str,
    trained: DatasetOptions,
    relations: Sequence[Relation],
    relation: str | None = None,
) -> Pairs:
    """Columns may have the edge list's names. `relation` stands for a column of relations."""
    source = as_input(given, key)
    number = -1 if relation is None else relation_named(relations, relation)
    meant = relations if relation is None else [relations[number]]
    kinds = kinds_of_ends(meant, trained) or ()
    options = DatasetOptions(
        name="files",
        edges=source.name,
        node_types=list(kinds) if len(set(kinds)) == 2 else [],
        weight_column="none",
        directed=any(each.directed for each in relations),
    )
    try:
        table = open_table(source, Role("edges", None), options)
    except Doubt as doubt:
        raise UserError(
            f"{source.name}: cannot tell whether its first row is a header: "
            "let it begin with the line source,target"
        ) from doubt
    if {trained.source_column, trained.target_column} <= set(table.names or ()):
        ends = {"source_column": trained.source_column, "target_column": trained.target_column}
        options = replace(options, **ends)  # type: ignore[arg-type]
    if table.names is None and len(table.columns) > 2:
        raise _unclear(source.name, len(table.columns))
    headers = ("relation", (trained.relation_column or "relation").lower())
    if relations and (named := table.named(lambda name: name.lower() in headers)):
        options = replace(options, relation_column=table.name(named[0]))
    try:
        (first, second), _, third = edge_columns(table, options)
    except UserError as error:
        if "dataset." not in str(error):  # those keys are not this command's
            raise
        raise _unclear(source.name, len(table.columns)) from error
    known, allowed = (
        pa.array([each.name for each in own], pa.string()) for own in (relations, meant)
    )

    def read(rows: Rows) -> tuple[pa.Array, pa.Array, np.ndarray]:
        sources, targets = table.ids(rows, first), table.ids(rows, second)
        if third is None:
            return sources, targets, np.full(len(sources), number)
        names = table.texts(rows, third)
        if len(wrong := np.flatnonzero(find(names, allowed) < 0)):
            choices, name = " or ".join(allowed.to_pylist()), names[wrong[0]].as_py()
            raise table.error(rows, wrong[0], f"the relation must be {choices}, not {name!r}")
        return sources, targets, find(names, known)

    sources, targets, numbers = map(list, zip(*table.map(read), strict=True))
    return Pairs(concatenated(sources), concatenated(targets), np.concatenate(numbers), source.name)


def _unclear(name: str, width: int) -> UserError:
    return UserError(
        f"{name}: cannot tell which of its {width} columns hold the pairs: "
        "name them source and target"
    )

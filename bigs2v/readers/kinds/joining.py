"""The nodes of each kind with their tables, and joining them into one graph."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.dataflow.spill import starts
from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.edges.reading import Edges
from bigs2v.readers.graph import EdgeBlock, Graph, Labels, NodeTypes, find, natural_order
from bigs2v.readers.matrices import Part, PartedMatrix
from bigs2v.readers.relations import Relation
from bigs2v.support.errors import UserError


@dataclass
class Kind:
    """The nodes of one kind: those with a row of attributes, then the others."""

    name: str
    ids: pa.Array
    tables: list[NodeAttributes] = field(default_factory=list)
    labels: Labels | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, edge_ids: pa.Array, tables: list[NodeAttributes]) -> "Kind":
        return cls(name, united([*(table.ids for table in tables), edge_ids]), tables)

    def rows_of(self, table: NodeAttributes) -> np.ndarray:
        return np.arange(len(table.ids)) if table is self.tables[0] else find(table.ids, self.ids)

    def places_of(self, ids: pa.Array) -> np.ndarray:
        return np.arange(len(ids)) if ids.equals(self.ids) else find(ids, self.ids)

    def attribute_names(self) -> list[str]:
        """Columns without a name are numbered through all tables."""
        names: list[str] = []
        for table in self.tables:
            numbers = range(len(names), len(names) + len(table.symbolic))
            names += map(str, numbers) if table.names is None else table.names
        if len(self.tables) > 1 and len(set(names)) < len(names):
            raise UserError(
                f"two attribute tables of the kind {self.name} have the attribute "
                f"{Counter(names).most_common(1)[0][0]!r}; rename one of the columns"
            )
        return names


def united(lists: list[pa.Array]) -> pa.Array:
    """Of lists without repeats, each id where it first comes."""
    ids = lists[0]
    for more in lists[1:]:
        ids = concatenated([ids, more.filter(find(more, ids) < 0)])
    return ids


def ids_in(lists: list[Edges], kind: str) -> pa.Array:
    """In natural order."""
    ends = [ids for own in lists for ids, of in zip(own.ids, own.kinds, strict=True) if of == kind]
    return natural_order(united(ends)) if len(ends) > 1 else [*ends, pa.array([], pa.string())][0]


def joined(origin: str, lists: list[Edges], kinds: list[Kind], relations: list[Relation]) -> Graph:
    """The nodes of each kind follow those of the one before, and so do their attributes."""
    firsts = starts([len(kind.ids) for kind in kinds])
    places = {kind.name: at for at, kind in enumerate(kinds)}
    numbers = {own.name: at for at, own in enumerate(relations)}
    blocks: list[EdgeBlock] = []
    for edges in lists:
        ends = zip(edges.ids, map(places.__getitem__, edges.kinds), strict=True)
        positions = [firsts[at] + kinds[at].places_of(ids) for ids, at in ends]
        own = [numbers[name] for name in edges.relations] if relations else [0]
        blocks += edges.blocks(positions, np.array(own, np.int16))
    graph = Graph(origin, concatenated([kind.ids for kind in kinds]), blocks, relations=relations)
    prefixes = [f"{kind.name}." for kind in kinds] if len(kinds) > 1 else [""]
    if len(kinds) > 1:
        codes = np.repeat(np.arange(len(kinds), dtype=np.int8), np.diff(firsts))
        graph.types = NodeTypes(codes, list(places))
    schemas = [[asdict(table.schema) for table in kind.tables] for kind in kinds]
    graph.reading = {
        "edges": lists[0].reading if len(lists) == 1 else None,
        "attributes": [own[0] if len(own) == 1 else own or None for own in schemas],
    }
    if len(lists) > 1:
        graph.reading["edge_files"] = {edges.name: edges.reading for edges in lists}
    for edges in lists:
        graph.notes += _headed(edges.name if len(lists) > 1 else "", edges.notes)
    for kind, prefix in zip(kinds, prefixes, strict=True):
        notes = [note for table in kind.tables for note in table.notes]
        graph.notes += [f"{prefix[:-1]} {note}".lstrip() for note in notes + kind.notes]
    _join_attributes(graph, kinds, prefixes, firsts)
    _join_labels(graph, kinds, prefixes)
    return graph


def _headed(name: str | None, notes: list[str]) -> list[str]:
    """A line that asks for a look still starts with `check:`."""
    if not name:
        return notes
    return [
        f"check: in {name},{note.removeprefix('check:')}"
        if note.startswith("check:")
        else f"{name} {note}"
        for note in notes
    ]


def _join_attributes(
    graph: Graph, kinds: list[Kind], prefixes: list[str], firsts: np.ndarray
) -> None:
    tables = [table for kind in kinds for table in kind.tables]
    if not tables:
        return
    graph.symbolic = np.concatenate([own.symbolic for own in tables])
    shape = len(graph.ids), len(graph.symbolic)
    if len(kinds) == len(tables) == 1:
        graph.attributes = replace(tables[0].matrix, shape=shape)
        graph.attribute_names = tables[0].names
        return
    parts: list[Part] = []
    graph.attribute_names, column = [], 0
    for kind, prefix, first in zip(kinds, prefixes, firsts, strict=False):
        graph.attribute_names += [prefix + name for name in kind.attribute_names()]
        for own in kind.tables:
            columns = column + np.arange(own.matrix.shape[1])
            parts += own.matrix.moved(first + kind.rows_of(own), columns, shape).parts
            column += len(columns)
    graph.attributes = PartedMatrix(shape, parts, tables[0].matrix.work)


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

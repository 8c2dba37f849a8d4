"""Edge lists."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from bigs2v.dataflow.numbering import Codes, Scattered, number_texts, scatter
from bigs2v.dataflow.spill import Array, view
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.edges import columns, hints
from bigs2v.readers.graph import EdgeBlock, adjacency_edges, checked_ids, find, natural_order
from bigs2v.readers.kinds.outline import with_own_keys
from bigs2v.readers.matrix_files import is_matrix_file, load_adjacency, pairs_table
from bigs2v.readers.relations import MOST_RELATIONS, ONLY_RELATION
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.delimited.header import Role
from bigs2v.tables.inputs import Input
from bigs2v.tables.lists import items_of
from bigs2v.tables.named import ONLY_KIND
from bigs2v.tables.numbers import is_number
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Rows, Table
from bigs2v.tables.table_formats import open_table

# How databases and pandas write a missing key. NA may be a region.
NO_LINK = ("", "NULL", "null", "\\N", "NaN", "nan")
NO_OUTLINE = {"names": None, "width": 0, "decimal": None}
NEGATIVE = (
    "is negative; pass dataset.weight_column=none to count every row as an edge, "
    "or remove the rows that are no links"
)


@dataclass
class Edges:
    """An edge list whose nodes have no positions yet, as the attributes decide their order."""

    ids: list[pa.Array]
    """For each kind of node, in natural order, so that the order of the lines does not matter."""
    blocks: Callable[[list[np.ndarray], np.ndarray], list[EdgeBlock]]
    """Takes the position of each of those ids, and the number of each relation. Call it once."""
    origin: str = ""
    notes: list[str] = field(default_factory=list)
    reading: dict[str, Any] | None = None
    is_numbered: bool = False
    """Whether the ids are the row numbers of a matrix."""
    relations: list[str] = field(default_factory=list)
    """The values of its relation column, or else its name."""
    kinds: list[str] = field(default_factory=list)
    """Those of `ids`."""
    directed: bool = False
    may_be_directed: bool = False
    name: str | None = None
    source: Input | None = None
    links: list[str] = field(default_factory=list)
    """In a table of nodes, the numbers of the columns that it has used beside their ids."""

    def named(self, name: str | None) -> "Edges":
        notes = [with_own_keys("relations", name, note) for note in self.notes]
        relations = self.relations or [name or ONLY_RELATION]
        return replace(self, name=name, notes=notes, relations=relations)


class BlockRelations(NamedTuple):
    names: pa.Array
    codes: Array | None


def read_edges(
    source: Input,
    options: DatasetOptions,
    earlier: Mapping[str, Any] | None = None,
    is_node_table: bool = False,
) -> Edges:
    """`earlier` is the `reading` of the edge list that this one adds to, empty for a matrix.

    In a table of nodes, a row with an empty target has no edge, and `weight` is the node's own.
    """
    if is_node_table:
        options = replace(options, weight_column=options.weight_column or "none")
    edges = _read_edges(source, options, earlier, is_node_table)
    edges.kinds, edges.source = options.node_types or [ONLY_KIND], source
    edges.directed = options.directed
    edges.may_be_directed = len(edges.kinds) == 1 and not options.relations
    return edges


def _read_edges(
    source: Input, options: DatasetOptions, earlier: Mapping[str, Any] | None, is_node_table: bool
) -> Edges:
    outline = None if earlier is None else earlier or NO_OUTLINE
    if earlier is not None:
        layout = None if options.edges_layout == "matrix" else options.edges_layout
        options = replace(options, edges_skip=None, edges_layout=layout)
    if is_matrix_file(source) and (source.suffix, options.edges_layout) != (".mtx", "pairs"):
        matrix = load_adjacency(source.work, source.one_file())
        if (table := pairs_table(source, matrix, options.edges_layout)) is None:
            return _matrix_edges(source, matrix, options)
    else:
        role = Role("edges", options.edges_header, earlier=outline, skip=options.edges_skip)
        stated = options.source_column, options.target_column, options.relation_column
        role.columns = {name for name in stated if name and not is_number(name)}
        table = open_table(source, role, options)
    if options.edges_layout == "neighbours" and not table.has_lone_ids:
        raise UserError(f"dataset.edges_layout=neighbours reads text, and {source} is none")
    if options.edges_layout == "matrix":
        return _written_matrix_edges(source, table, options)
    if earlier is not None:
        options = columns.for_further_file(table, options, earlier.get("names"))
    return _listed_edges(table, options, earlier is None, is_node_table)


def _listed_edges(
    table: Table, options: DatasetOptions, is_new: bool, is_node_table: bool
) -> Edges:
    ends, weight, relation = columns.edge_columns(table, options)
    if is_new and options.edges_layout is None and not table.has_lone_ids:
        columns.check_single_ids(table, ends)
    if not options.node_types and any(
        re.match(r"[%#]\s*bip(artite)?\b", line) for line in table.comments
    ):
        raise UserError(
            f"{table.path} says `% bip`, so its two columns number two kinds of node; "
            "name them, as in dataset.node_types=[user,item]"
        )
    read = partial(_read_block, table, ends, weight, relation, options.edges_layout == "lists")
    read = partial(_of_linked_rows, table, ends[1], read) if is_node_table else read
    table.key_columns = () if options.edges_layout == "lists" else ends
    found = table.map(read, [] if weight is None else [weight])
    sources, targets, weights, typed = map(list, zip(*found, strict=True))
    relations = natural_order(pc.unique(pa.concat_arrays([own.names for own in typed])))
    count = sum(len(own.codes) for own in typed if own.codes is not None)
    table.notes += hints.on_relations(table, relation, relations, count)
    groups = [sources, targets] if len(options.node_types) == 2 else [sources + targets]
    numbered = [number_texts(table.work, group, "Numbering nodes") for group in groups]
    ids, codes = [own for own, _ in numbered], [own for _, own in numbered]
    if table.names and not options.node_types:
        _check_one_kind(table, ends, codes[0], len(found), ids[0])
    is_open = options.edges_skip is None and options.edges_header is None and is_new
    if is_open and table.names is None and table.unit == "line" and not table.has_lone_ids:
        columns.check_first_row(table, sum(len(block.keys) for block in targets), ids)

    def blocks(positions: list[np.ndarray], numbers: np.ndarray) -> list[EdgeBlock]:
        placed = [own.renumbered(new) for own, new in zip(codes, positions, strict=True)]
        items = list(enumerate(zip(weights, typed, strict=True)))
        place = partial(_place_block, placed, relations, numbers, len(items))
        edges = table.work.map(place, items, "Placing edges")
        for own in placed:
            own.discard()
        return edges

    used = [column for column in (*ends, weight, relation) if column is not None]
    note = f"edge columns used: {table.listed(used)}"
    if unused := [column for column in table.columns if column not in used and not is_node_table]:
        note += f"; left out: {table.listed(unused)}"
    notes = [*table.notes, note]
    if is_new and not is_node_table:
        notes += hints.on_keys(table, options, ends, unused)
    notes += [odd for own in ids for odd in hints.on_ids(own, table.path)]
    links = [str(column + 1) for column in used[1:] if is_node_table]
    named = relations.to_pylist()
    return Edges(ids, blocks, table.path, notes, table.outline(), relations=named, links=links)


def _read_block(
    table: Table,
    ends: tuple[int, int],
    weight: int | None,
    relation: int | None,
    has_lists: bool,
    rows: Rows,
) -> tuple[Scattered, Scattered, Array | None, BlockRelations]:
    """Nodes that are alone on their row come last among the sources, and have no target."""
    sources = table.id_keys(rows, ends[0])
    if has_lists or table.has_lone_ids:
        owners, targets = (_listed_targets if has_lists else _filled)(table, rows, ends[1])
        alone = np.setdiff1d(np.arange(len(sources)), owners)
        sources, rows = sources.take(np.r_[owners, alone]), rows.take(owners)
        rows.columns[ends[1]] = targets
    texts = scatter(table.work, sources), scatter(table.work, table.id_keys(rows, ends[1]))
    weights = None if weight is None else table.work.spill(_weights(table, rows, weight))
    if relation is None:
        return *texts, weights, BlockRelations(pa.array([], pa.string()), None)
    found = table.texts(rows, relation).dictionary_encode()
    if "" in found.dictionary.to_pylist()[: MOST_RELATIONS + 1]:
        is_filled = pc.not_equal(found.dictionary_decode(), "")
        table.require(rows, relation, is_filled, "names no relation; fill it, or remove the row")
    codes = table.work.spill(found.indices.to_numpy().astype(np.int16))
    return *texts, weights, BlockRelations(found.dictionary, codes)


def _of_linked_rows(table: Table, column: int, read: Callable[[Rows], Any], rows: Rows) -> Any:
    is_gap = pc.is_in(table.texts(rows, column), pa.array(NO_LINK))
    return read(rows.take(np.flatnonzero(pc.invert(is_gap))))


def _filled(table: Table, rows: Rows, column: int) -> tuple[np.ndarray, pa.Array]:
    owners = np.flatnonzero(pc.binary_length(table.texts(rows, column)))
    return owners, rows.columns[column].take(owners)


def _listed_targets(table: Table, rows: Rows, column: int) -> tuple[np.ndarray, pa.Array]:
    """Spaces part the items only where nothing else does."""
    if any(set(cell) & set(",;|[{") for cell in table.sample[column]):
        return items_of(table, rows, column)
    lists = pc.utf8_split_whitespace(table.texts(rows, column))
    filled = np.flatnonzero(pc.binary_length(lists.flatten()))
    return pc.list_parent_indices(lists).to_numpy()[filled], lists.flatten().take(filled)


def _place_block(
    codes: list[Codes],
    relations: pa.Array,
    numbers: np.ndarray,
    count: int,
    block: tuple[int, tuple[Array | None, BlockRelations]],
) -> EdgeBlock:
    number, (weights, typed) = block
    # With one kind of node, the blocks of targets were numbered after those of sources.
    targets = codes[1].spilled(number) if len(codes) == 2 else codes[0].spilled(count + number)
    sources = view(codes[0].spilled(number), slice(len(targets)))
    spill, places = codes[0].work.spill, find(typed.names, relations)
    own = int(numbers[0]) if typed.codes is None else spill(numbers[places].take(typed.codes[:]))
    return EdgeBlock(sources, targets, weights, own)


def _written_matrix_edges(source: Input, table: Table, options: DatasetOptions) -> Edges:
    ids = columns.row_names(table)
    values = list(table.columns[bool(ids) :])
    matrix = sp.vstack(table.map(partial(_matrix_rows, table, values), values), "csr")
    edges = _matrix_edges(source, matrix, options, ids or table.names)
    return replace(edges, notes=table.notes)


def _matrix_rows(table: Table, values: list[int], rows: Rows) -> sp.csr_array:
    return sp.csr_array(np.nan_to_num([table.numbers(rows, column) for column in values]).T)


def _matrix_edges(
    source: Input, matrix: Any, options: DatasetOptions, ids: list[str] | None = None
) -> Edges:
    if len(options.node_types) == 2:
        raise UserError(f"dataset.node_types needs an edge list, and {source} is a matrix")
    if options.relation_column is not None:
        raise UserError(f"dataset.relation_column needs an edge list, and {source} is a matrix")
    work, is_weighted = source.work, (options.weight_column or "").lower() != "none"
    nodes, edges = adjacency_edges(work, matrix, source.name, is_weighted)

    def blocks(positions: list[np.ndarray], numbers: np.ndarray) -> list[EdgeBlock]:
        move = partial(_move_block, work, work.shared(positions[0]))
        placed = work.map(move, edges, "Placing edges")
        return [block._replace(relations=int(numbers[0])) for block in placed]

    return Edges([checked_ids(ids, nodes, source.name)], blocks, source.name, is_numbered=not ids)


def _move_block(work: Workspace, positions: Array, block: EdgeBlock) -> EdgeBlock:
    sources, targets = (work.spill(positions[:][end[:]]) for end in block[:2] if end is not None)
    return EdgeBlock(sources, targets, block.weights)


def _weights(table: Table, rows: Rows, column: int) -> np.ndarray:
    weights = table.numbers(rows, column)
    table.require(rows, column, ~np.isnan(weights), "is not a finite number")
    table.require(rows, column, weights >= 0, NEGATIVE)
    return weights


def _check_one_kind(
    table: Table, ends: tuple[int, int], codes: Codes, blocks: int, ids: pa.Array
) -> None:
    """User 17 must not merge with item 17."""
    kinds = [names.node_kind(table.name(column)) for column in ends]
    if not all(kinds) or kinds[0] == kinds[1]:
        return
    seen = [codes.seen(range(first, first + blocks), len(ids)) for first in (0, blocks)]
    if shared := pc.filter(ids, seen[0] & seen[1])[:1].to_pylist():
        types = ",".join(kind.replace(" ", "_") for kind in kinds)
        raise UserError(
            f"{table.path}: columns {table.listed([*ends])} seem to hold two kinds of node, yet "
            f"both have the id {shared[0]!r}; pass dataset.node_types=[{types}] if those are two "
            "nodes, or dataset.node_types=[node] if they are one"
        )

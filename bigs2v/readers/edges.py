"""Edge lists."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.numbering import Codes, Scattered, number_texts, scatter
from bigs2v.dataflow.spill import Array
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import EdgeBlock, adjacency_edges, row_numbers
from bigs2v.readers.matrix_files import is_matrix_file, load_adjacency
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.header import Role
from bigs2v.tables.inputs import Input
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Rows, Table
from bigs2v.tables.table_formats import open_table


@dataclass
class Edges:
    """An edge list whose nodes have no positions yet, as the attributes decide their order."""

    ids: list[pa.Array]
    """For each kind of node, in natural order, so that the order of the lines does not matter."""
    blocks: Callable[[list[np.ndarray]], list[EdgeBlock]]
    """Takes the position of each of those ids. It can be called once."""
    origin: str = ""
    notes: list[str] = field(default_factory=list)
    reading: dict[str, Any] | None = None


def read_edges(
    source: Input, options: DatasetOptions, earlier: Mapping[str, Any] | None = None
) -> Edges:
    """`earlier` is the `reading` of the edge list that this one adds to, empty for a matrix."""
    if is_matrix_file(source):
        return _matrix_edges(source, options)
    outline = None if earlier is None else earlier or {"names": None, "width": 0, "decimal": None}
    role = Role("edges", options.edges_header, id_cells=2, earlier=outline)
    table = open_table(source, role, options)
    if earlier is not None and table.names is None and len(table.columns) == 2:
        options = replace(options, source_column=None, target_column=None)
    weight = _weight_column(table, options)
    ends = _in_order_of_kinds(table, _end_columns(table, options, weight), options.node_types)
    _check_spelling(table, *ends)

    found = table.map(partial(_read_block, table, ends, weight), [] if weight is None else [weight])
    sources, targets, weights = map(list, zip(*found, strict=True))
    groups = [sources, targets] if len(options.node_types) == 2 else [sources + targets]
    numbered = [number_texts(source.work, group, "Numbering nodes") for group in groups]
    ids, codes = [own for own, _ in numbered], [own for _, own in numbered]
    if table.names and not options.node_types:
        _check_one_kind(table, ends, codes[0], len(found), ids[0])

    def blocks(positions: list[np.ndarray]) -> list[EdgeBlock]:
        placed = [own.renumbered(new) for own, new in zip(codes, positions, strict=True)]
        items = list(enumerate(weights))
        edges = source.work.map(partial(_place_block, placed, len(items)), items, "Placing edges")
        for own in placed:
            own.discard()
        return edges

    used = [*ends] if weight is None else [*ends, weight]
    note = f"edge columns used: {table.listed(used)}"
    if unused := [column for column in table.columns if column not in used]:
        note += f"; left out: {table.listed(unused)}"
    notes = [*table.notes, note, *(odd for own in ids for odd in _odd_ids(own))]
    return Edges(ids, blocks, source.name, notes, table.outline())


def _read_block(
    table: Table, ends: tuple[int, int], weight: int | None, rows: Rows
) -> tuple[Scattered, Scattered, Array | None]:
    sources, targets = (scatter(table.work, table.ids(rows, end)) for end in ends)
    return (
        sources,
        targets,
        None if weight is None else table.work.spill(_weights(table, rows, weight)),
    )


def _place_block(codes: list[Codes], count: int, block: tuple[int, Array | None]) -> EdgeBlock:
    number, weights = block
    # With one kind of node, the blocks of targets were numbered after those of sources.
    targets = codes[1].of_block(number) if len(codes) == 2 else codes[0].of_block(count + number)
    spill = codes[0].work.spill
    return EdgeBlock(spill(codes[0].of_block(number)), spill(targets), weights)


def _matrix_edges(source: Input, options: DatasetOptions) -> Edges:
    if len(options.node_types) == 2:
        raise UserError(f"dataset.node_types needs an edge list, and {source} is a matrix")
    work = source.work
    nodes, edges = adjacency_edges(work, load_adjacency(work, source.one_file()), source.name)

    def blocks(positions: list[np.ndarray]) -> list[EdgeBlock]:
        return work.map(
            partial(_move_block, work, work.spill(positions[0])), edges, "Placing edges"
        )

    return Edges([row_numbers(nodes)], blocks, source.name)


def _move_block(work: Workspace, positions: Array, block: EdgeBlock) -> EdgeBlock:
    sources, targets = (work.spill(positions[:][end[:]]) for end in block[:2] if end is not None)
    return EdgeBlock(sources, targets, block.weights)


def _in_order_of_kinds(table: Table, ends: tuple[int, int], kinds: list[str]) -> tuple[int, int]:
    """`node_types=[user,item]` also fits the header `item_id,user_id`."""

    def matches(order: tuple[int, int]) -> int:
        return sum(map(names.mentions, map(table.name, order), kinds))

    return max(ends, (ends[1], ends[0]), key=matches) if len(kinds) == 2 else ends


def _odd_ids(ids: pa.Array) -> list[str]:
    """Any text is an id, but a NaN or 1E+05 among whole numbers is worth a look."""
    odd = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
    if not 0 < len(odd) < len(ids) / 2:
        return []
    return [f"check: unlike the rest, {len(odd):,} ids are not numbers, such as {odd[0].as_py()!r}"]


def _weight_column(table: Table, options: DatasetOptions) -> int | None:
    if options.weight_column is not None:
        if options.weight_column.lower() == "none":
            return None
        return table.column(options.weight_column, "weight_column")
    if table.names is None and len(table.columns) > 2:
        raise UserError(
            f"{table.path} has {len(table.columns)} columns and no header, so column 3 "
            f"({table.sample[2][0]!r}, …) could be a weight or something else; "
            "pass dataset.weight_column=3 or dataset.weight_column=none"
        )
    found = table.named(lambda name: name.lower() in names.WEIGHT)
    if len(found) > 1:
        raise UserError(
            f"{table.path} has {len(found)} weight columns; give the number of one as "
            "dataset.weight_column"
        )
    return found[0] if found else None


def _end_columns(table: Table, options: DatasetOptions, weight: int | None) -> tuple[int, int]:
    if options.source_column is not None and options.target_column is not None:
        ends = [
            table.column(options.source_column, "source_column"),
            table.column(options.target_column, "target_column"),
        ]
    else:
        ends = _likely_ends(table, [column for column in table.columns if column != weight])
    if len({*ends} - {weight}) != 2:
        raise UserError(
            f"{table.path}: cannot tell which two of the columns {table.listed(table.columns)} "
            "are the ends of an edge; name them with dataset.source_column and "
            "dataset.target_column"
        )
    return ends[0], ends[1]


def _likely_ends(table: Table, columns: list[int]) -> list[int]:
    columns = [column for column in columns if column not in table.named(names.is_time)]
    if table.names is None or len(columns) == 2:
        return columns[:2]
    details = table.named(names.is_edge_detail)
    details += table.named(lambda name: name.lower() in ("id", "index"))
    columns = [column for column in columns if column not in details]
    words = {column: names.words(table.name(column)) for column in columns}
    sources = [column for column in columns if names.SOURCE.intersection(words[column])]
    targets = [column for column in columns if names.TARGET.intersection(words[column])]
    if len(sources) == len(targets) == 1:
        return sources + targets
    identifiers = [column for column in columns if words[column][-1:] == ["id"]]
    if len(identifiers) == 2:
        return identifiers
    twins = [column for column in columns if words[column] == words[columns[0]]]
    return twins if len(twins) == 2 else columns


def _check_spelling(table: Table, source: int, target: int) -> None:
    """pandas writes 7.0 in a column that had a gap, and 7.0 is another id than 7."""
    for whole, decimal in ((source, target), (target, source)):
        if all(cell.isdecimal() for cell in table.sample[whole]) and all(
            re.fullmatch(r"\d+\.0+", cell) for cell in table.sample[decimal]
        ):
            raise UserError(
                f"{table.path}: column {table.name(decimal)} has ids like "
                f"{table.sample[decimal][0]} and column {table.name(whole)} like "
                f"{table.sample[whole][0]}; ids are text, so write both without decimals"
            )


def _weights(table: Table, rows: Rows, column: int) -> np.ndarray:
    weights = table.numbers(rows, column)
    table.require(rows, column, weights >= 0, "is not a finite number from 0 up")
    return weights


def _check_one_kind(
    table: Table, ends: tuple[int, int], codes: Codes, blocks: int, ids: pa.Array
) -> None:
    """User 17 must not merge with item 17."""
    kinds = [names.node_kind(table.name(column)) for column in ends]
    if not all(kinds) or kinds[0] == kinds[1]:
        return
    seen = np.zeros((2, len(ids)), bool)
    for block in range(2 * blocks):
        seen[block // blocks, codes.of_block(block)] = True
    if shared := pc.filter(ids, seen.all(axis=0))[:1].to_pylist():
        types = ",".join(kind.replace(" ", "_") for kind in kinds)
        raise UserError(
            f"{table.path}: columns {table.listed([*ends])} seem to hold two kinds of node, yet "
            f"both have the id {shared[0]!r}; pass dataset.node_types=[{types}] if those are two "
            "nodes, or dataset.node_types=[node] if they are one"
        )

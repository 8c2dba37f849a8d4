"""Edge lists."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.errors import UserError
from bigs2v.readers import names
from bigs2v.readers.graph import EdgeBlock, Graph, find, natural_order
from bigs2v.readers.header import Role
from bigs2v.readers.options import DatasetOptions
from bigs2v.readers.table import Rows, Table
from bigs2v.readers.table_formats import open_table


def read_edges(path: Path, options: DatasetOptions) -> Graph:
    """Nodes come in the natural order of their ids, so the order of the lines does not matter."""
    table = open_table(path, Role("edges", options.edges_header, id_cells=2), options)
    weight = _weight_column(table, options)
    source, target = _end_columns(table, options, weight)
    _check_spelling(table, source, target)

    blocks = []
    dictionaries: list[pa.Array] = []
    for rows in table.blocks([] if weight is None else [weight]):
        ends = table.ids(rows, source), table.ids(rows, target)
        dictionaries.extend(end.dictionary for end in ends)
        weights = None if weight is None else _weights(table, rows, weight)
        blocks.append(EdgeBlock(ends[0].indices.to_numpy(), ends[1].indices.to_numpy(), weights))

    # Each block numbered its own ids; one pass over those short lists numbers them all.
    unified = pa.chunked_array(dictionaries).dictionary_encode()
    ids = natural_order(unified.chunk(0).dictionary)
    position = find(unified.chunk(0).dictionary, ids)
    positions = [position[chunk.indices.to_numpy()] for chunk in unified.chunks]
    of_sources, of_targets = positions[0::2], positions[1::2]
    for at, block in enumerate(blocks):
        blocks[at] = block._replace(
            sources=of_sources[at][block.sources], targets=of_targets[at][block.targets]
        )
    if table.names and not options.node_types:
        _check_one_kind(table, source, target, of_sources, of_targets, ids)

    used = [source, target] if weight is None else [source, target, weight]
    note = f"edge columns used: {table.listed(used)}"
    if unused := [column for column in table.columns if column not in used]:
        note += f"; left out: {table.listed(unused)}"
    return Graph(str(path), ids, blocks, notes=[*table.notes, note, *_odd_ids(ids)])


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
    table.require(rows, column, weights >= 0, "is not a weight, which is a number from 0 up")
    return weights


def _check_one_kind(
    table: Table,
    source: int,
    target: int,
    sources: list[np.ndarray],
    targets: list[np.ndarray],
    ids: pa.Array,
) -> None:
    """User 17 must not merge with item 17."""
    kinds = [names.node_kind(table.name(column)) for column in (source, target)]
    if not all(kinds) or kinds[0] == kinds[1]:
        return
    as_source, as_target = (
        np.bincount(np.concatenate(ends), minlength=len(ids)) > 0 for ends in (sources, targets)
    )
    if shared := pc.filter(ids, as_source & as_target)[:1].to_pylist():
        raise UserError(
            f"{table.path}: columns {table.listed([source, target])} seem to hold two kinds of "
            f"node, yet both have the id {shared[0]!r}; if that is one node, pass "
            "dataset.node_types=[node], and otherwise give each kind's ids a prefix"
        )

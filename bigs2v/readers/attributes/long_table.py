"""Attribute tables with one row an entry: (node, attribute) or (node, attribute, value)."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from bigs2v.dataflow.numbering import Codes, Scattered, number_texts, scatter
from bigs2v.dataflow.spill import Array, Exchange, Partitioned, starts
from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.attributes.node_attributes import NodeAttributes, vocabulary_of
from bigs2v.readers.attributes.node_table import Lines, as_float32, conflict
from bigs2v.readers.attributes.schema import TableSchema
from bigs2v.readers.matrices import Part, PartedMatrix, SparsePart, sparse_part
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.lists import holds_lists
from bigs2v.tables.numbers import is_number, mostly
from bigs2v.tables.table import Rows, Table

ENTRIES_PER_BAND = 1 << 21
# A wide table with a few conflicting rows must not pass for a long one.
ROWS_PER_NODE = 1.5


class Block(NamedTuple):
    nodes: Scattered
    attributes: Scattered
    values: Array
    lines: Lines
    gaps: bool


def looks_long(table: Table, id_column: int, others: list[int]) -> bool:
    if not (1 <= len(others) <= 2 or _named_columns(table, others)):
        return False
    key, *value = entry_columns(table, others)
    ids, keys = table.sample[id_column], table.sample[key]
    rows_per_node = len(set(zip(ids, keys, strict=True))) / len(set(ids))
    if len(others) > 2:
        return rows_per_node > 1
    if holds_lists(keys) or any(is_number(k) and not re.fullmatch(r"\d+(\.0)?", k) for k in keys):
        return False
    if table.names is None:
        return rows_per_node > ROWS_PER_NODE
    if value and not names.VALUE.intersection(names.words(table.name(value[0]))):
        return False
    if names.is_attribute_key(table.name(key)):
        # One column `feature` of whole numbers may well hold measurements.
        is_plain = mostly(is_number, keys) and not names.is_identifier(table.name(key))
        return rows_per_node > 1 or bool(value) or not is_plain
    is_symbol = names.is_identifier(table.name(key)) or not mostly(is_number, keys)
    return rows_per_node > ROWS_PER_NODE and is_symbol and table.unit != "entry"


def entry_columns(table: Table, others: list[int]) -> list[int]:
    """The column of attributes, then that of values if there is one."""
    if len(others) > 2 and (named := _named_columns(table, others)):
        return named
    if not 1 <= len(others) <= 2:
        raise UserError(
            f"{table.path}: long rows are (node, attribute) or (node, attribute, value), not "
            f"{table.listed(table.columns)}; list other columns in dataset.ignore_columns"
        )
    return sorted(others, key=lambda column: table.name(column).lower() in names.VALUE)


def _named_columns(table: Table, others: list[int]) -> list[int]:
    """The columns headed like `attribute` and `value`, if there is one of each."""
    keys = [column for column in others if names.is_attribute_key(table.name(column))]
    values = [column for column in others if table.name(column).lower() in names.VALUE]
    return keys + values if len(keys) == len(values) == 1 else []


def read_long_table(table: Table, schema: TableSchema) -> NodeAttributes:
    work, roles = table.work, {kind: column for column, kind in schema.types().items()}
    value = [roles["value"]] if schema.values else []
    read = partial(_read_block, table, schema.id_column, roles["attribute"], value)
    blocks = table.map(read, value)
    ids, nodes = number_texts(work, [block.nodes for block in blocks], "Numbering nodes")
    texts, columns = number_texts(work, [b.attributes for b in blocks], "Numbering attributes")
    found, places = vocabulary_of(texts)

    firsts = starts([len(block.values) for block in blocks])
    bands = int(firsts[-1]) // ENTRIES_PER_BAND + 1
    items = [(at, firsts[at], block.values) for at, block in enumerate(blocks)]
    sort = partial(_sort_block, nodes, columns.renumbered(places), bands)
    merge = partial(_merge_band, work, work.exchange(work.map(sort, items, "Sorting attributes")))
    merged = work.map(merge, range(bands), "Merging attributes")
    if conflicts := [result for result in merged if not isinstance(result, SparsePart)]:
        *rows, node, column = min(conflicts)
        problem = f"id {ids[node].as_py()!r} has another value for {found[column].as_py()!r}"
        raise conflict(table, [b.lines for b in blocks], rows, problem, "give each pair one row")

    parts: list[Part] = [part for part in merged if isinstance(part, SparsePart)]
    matrix = PartedMatrix((len(ids), len(found)), parts, work)
    symbolic, notes = np.full(len(found), not value), schema.summary(table)
    if unused := firsts[-1] - matrix.stored_values:
        notes.append(f"attribute rows that add no entry (repeated, or only an id): {unused:,}")
    gaps = any(block.gaps for block in blocks)
    return NodeAttributes(ids, matrix, found.to_pylist(), symbolic, schema, notes, gaps=gaps)


def _read_block(table: Table, id_column: int, key: int, value: list[int], rows: Rows) -> Block:
    work, values, keys = table.work, np.ones(len(rows.lines), np.float32), table.texts(rows, key)
    for column in value:
        values = as_float32(table, rows, column, table.numbers(rows, column))
        has_key = pc.binary_length(keys).to_numpy() > 0
        table.require(rows, column, has_key | ~(abs(values) > 0), "belongs to no attribute")
    texts = scatter(work, table.id_keys(rows, id_column)), scatter(work, keys)
    lines = rows.path, work.spill(rows.lines)
    return Block(*texts, work.spill(values), lines, bool(np.isnan(values).any()))


def _sort_block(
    nodes: Codes, columns: Codes, bands: int, block: tuple[int, int, Array]
) -> Partitioned:
    number, first, values = block
    row, column = nodes.of_block(number), columns.of_block(number)
    # A row without an attribute only names its node.
    kept = np.flatnonzero(column >= 0)
    keys = row[kept].astype(np.int64) << 32 | column[kept]
    return nodes.work.partition(row[kept] % bands, bands, keys, values[:][kept], first + kept)


def _merge_band(work: Workspace, blocks: Exchange, band: int) -> SparsePart | list[int]:
    """The entries, or two that give one cell different values, with its row and column."""
    keys, values, entries = blocks.gather(band)
    order = np.argsort(keys, kind="stable")
    keys, values, entries = keys[order], values[order], entries[order]
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    same = np.isclose(values[repeats], values[repeats - 1], 0, 0, equal_nan=True)
    if len(differing := repeats[~same]):
        at = differing[entries[differing].argmin()]
        return [entries[at], entries[at - 1], keys[at] >> 32, keys[at] & 0xFFFFFFFF]
    keys, values = np.delete(keys, repeats), np.delete(values, repeats)
    return sparse_part(work, keys >> 32, keys & 0xFFFFFFFF, values)

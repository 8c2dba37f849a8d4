"""Attribute tables with one row a node: numbers, categories, free text and lists."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.numbering import Codes, Scattered, number_texts, scatter
from bigs2v.dataflow.spill import Array, starts
from bigs2v.dataflow.texts import concatenated
from bigs2v.readers.attributes.columns import CELLS_TO_JUDGE_VARIETY
from bigs2v.readers.attributes.node_attributes import NodeAttributes, vocabulary_of
from bigs2v.readers.attributes.node_table import Lines, as_float32, conflict
from bigs2v.readers.attributes.schema import CATEGORY_OR_IDENTIFIER, TableSchema
from bigs2v.readers.matrices import DensePart, Part, PartedMatrix, SparsePart, sparse_part
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks
from bigs2v.tables.lists import Items, items_of, sample_items, vectors_of
from bigs2v.tables.names import is_attribute_key
from bigs2v.tables.table import Rows, Table

NOT_A_WORD = r"[^\pL\pM\pN]+"
# A column in which more than this share of the cells differ names nodes, and describes none.
IDENTIFIER_VARIETY = 0.9
COMPARED_VALUES = 1 << 24


class Block(NamedTuple):
    ids: pa.Array
    lines: Lines
    numbers: Array
    gaps: bool
    symbols: dict[int, tuple[Array, Scattered]]
    """For each column of categories, words or lists: the row and the text of every item."""


def read_wide_table(table: Table, schema: TableSchema) -> NodeAttributes:
    used = {column: name for column, name in schema.names().items() if schema.uses(name)}
    schema.vectors = {
        name: schema.vectors.get(name) or _vector_width(table, column)
        for column, name in used.items()
        if schema.columns[name] == "vector"
    }
    plain = [column for column, kind in schema.types().items() if kind == "number"]
    read = table.map(partial(_read_block, table, schema), plain)
    firsts = starts([len(block.ids) for block in read])
    names: list[str] = []
    numeric: list[int] = []
    spans: dict[str, range] = {}
    parts: list[Part] = []
    for column, name in used.items():
        first, kind = len(names), schema.columns[name]
        if kind == "number":
            names.append(name or "0")
        elif kind == "vector":
            names += [f"{name}[{at}]" if name else str(at) for at in range(schema.vectors[name])]
        else:
            owners, scattered = zip(*(block.symbols[column] for block in read), strict=True)
            texts, codes = number_texts(table.work, scattered, f"Numbering {name or 'attributes'}")
            if kind == CATEGORY_OR_IDENTIFIER:
                filled = sum(map(len, owners))
                if len(texts) > IDENTIFIER_VARIETY * filled and filled >= CELLS_TO_JUDGE_VARIETY:
                    schema.columns[name] = "identifier"
                    continue
                schema.columns[name] = "category"
            # Only a list without a name stands for a matrix's columns.
            texts, places = (texts, np.arange(len(texts))) if name else vocabulary_of(texts)
            mark = "" if not name else ":" if kind == "text" else "="
            names += [f"{name}{mark}{text}" for text in texts.to_pylist()]
            place = partial(_place_items, codes.renumbered(places + first), kind)
            items = [(at, firsts[at], own) for at, own in enumerate(owners)]
            parts += table.work.map(place, items, f"Placing {name or 'attributes'}")
        span = range(first, len(names))
        spans |= {table.name(column): span} if name else {}
        numeric += span if kind in ("number", "vector") else []

    for first, block in zip(firsts, read if numeric else [], strict=False):
        parts.append(DensePart(first + np.arange(len(block.ids)), np.array(numeric), block.numbers))
    matrix = PartedMatrix((int(firsts[-1]), len(names)), parts, table.work)
    ids, matrix = _without_repeats(table, read, matrix)
    notes = schema.summary(table)
    if repeats := firsts[-1] - len(ids):
        notes.append(f"attribute rows left out (repeated): {repeats:,}")
    symbolic = ~np.isin(np.arange(len(names)), numeric)
    gaps = any(block.gaps for block in read)
    return NodeAttributes(ids, matrix, names, symbolic, schema, notes, spans, gaps)


def _vector_width(table: Table, column: int) -> int:
    lengths = Counter(map(len, sample_items(table, column)))
    if not lengths:
        raise UserError(f"{table.path}: the first rows of column {table.name(column)} are empty")
    return lengths.most_common(1)[0][0]


def _read_block(table: Table, schema: TableSchema, rows: Rows) -> Block:
    work, numbers, symbols = table.work, [np.empty((0, len(rows.lines)), np.float32)], {}
    for column, name in schema.names().items():
        if schema.columns[name] == "number":
            key = f"dataset.column_types=[{table.name(column)}"
            advice = f"; if the column holds no numbers, pass {key}:category] or {key}:list]"
            numbers.append(as_float32(table, rows, column, table.numbers(rows, column, advice)))
        elif schema.columns[name] == "vector":
            vectors = vectors_of(table, rows, column, schema.vectors[name])
            numbers.append(as_float32(table, rows, column, vectors).T)
        elif schema.uses(name):
            owners, texts = _items(table, rows, column, schema.columns[name])
            symbols[column] = work.spill(owners.astype(np.int32)), scatter(work, texts)
    values = np.vstack(numbers).T
    ids, lines = table.ids(rows, schema.id_column), (rows.path, work.spill(rows.lines))
    return Block(ids, lines, work.spill(values), bool(np.isnan(values).any()), symbols)


def _items(table: Table, rows: Rows, column: int, kind: str) -> Items:
    if kind == "list":
        return items_of(table, rows, column)
    texts, owners = table.texts(rows, column), np.arange(len(rows.lines))
    if kind == "text":
        words = pc.split_pattern_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKC")), NOT_A_WORD)
        texts, owners = words.flatten(), pc.list_parent_indices(words).to_numpy()
    else:
        texts = pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFC"))
    filled = np.flatnonzero(pc.binary_length(texts))
    return Items(owners[filled], texts.take(filled))


def _place_items(codes: Codes, kind: str, block: tuple[int, int, Array]) -> SparsePart:
    """A word counts as often as it occurs, and any other item once."""
    number, first, owners = block
    keys = owners[:].astype(np.int64) << 32 | codes.of_block(number)
    keys, counts = np.unique(keys, return_counts=True)
    values = (counts if kind == "text" else np.ones(len(keys))).astype(np.float32)
    return sparse_part(codes.work, first + (keys >> 32), keys & 0xFFFFFFFF, values)


def _without_repeats(
    table: Table, read: list[Block], matrix: PartedMatrix
) -> tuple[pa.Array, PartedMatrix]:
    """From a row for each line to a row for each id. Two lines with one id must be equal."""
    encoded = concatenated([block.ids for block in read]).dictionary_encode()
    if len(encoded.dictionary) == len(encoded):
        return encoded.dictionary, matrix
    _, kept, nodes = np.unique(encoded.indices, return_index=True, return_inverse=True)
    repeats = np.delete(np.arange(len(nodes)), kept)
    for span in blocks(
        len(repeats), COMPARED_VALUES * len(nodes) // (matrix.stored_values + 1) + 1
    ):
        pairs = np.stack([repeats[span], kept[nodes[repeats[span]]]])
        rows = np.unique(pairs)
        values = matrix.take(rows, np.arange(matrix.shape[1])).to_csr()
        values.data[np.isnan(values.data)] = np.inf  # Unlike NaN, it equals itself.
        later, earlier = (values[rows.searchsorted(side)] for side in pairs)
        for at in (later != earlier).nonzero()[0][:1]:
            ways = "give each node one row, or name the column of ids with dataset.id_column"
            if (len(table.columns) <= 3 or table.named(is_attribute_key)) and table.unit != "entry":
                ways += "; for (node, attribute, value) rows, pass dataset.attributes_layout=long"
            problem = f"id {encoded[pairs[0, at]].as_py()!r} has other attributes"
            raise conflict(table, [block.lines for block in read], pairs[:, at], problem, ways)
    return encoded.dictionary, matrix.take(kept, np.arange(matrix.shape[1]))

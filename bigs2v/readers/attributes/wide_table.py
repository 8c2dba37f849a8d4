"""Attribute tables with one row a node: numbers, categories, free text and lists."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from bigs2v.dataflow.numbering import Codes, Scattered, number_texts, scatter
from bigs2v.dataflow.spill import Array, starts
from bigs2v.readers.attributes.columns import CELLS_TO_JUDGE_VARIETY, is_used
from bigs2v.readers.attributes.node_attributes import FLOAT32_MAX, NodeAttributes, vocabulary_of
from bigs2v.readers.graph import find
from bigs2v.readers.matrices import DROPPED, DensePart, Part, PartedMatrix, SparsePart, sparse_part
from bigs2v.support.errors import UserError
from bigs2v.tables.lists import Items, items_of, sample_items, vectors_of
from bigs2v.tables.names import is_attribute_key
from bigs2v.tables.table import Rows, Table

NOT_A_WORD = r"[^\pL\pM\pN]+"
# A column in which more than this share of the cells differ names nodes, and describes none.
IDENTIFIER_VARIETY = 0.9


class Block(NamedTuple):
    ids: pa.Array
    numbers: Array
    empty_cells: int
    symbols: dict[int, tuple[Array, Scattered]]
    """For each column of categories, words or lists: the row and the text of every item."""


class Cells:
    """Turns a block of rows into numbers and items."""

    def __init__(
        self, table: Table, id_column: int, types: Mapping[int, str], widths: Mapping[int, int]
    ) -> None:
        self.table, self.id_column, self.types = table, id_column, types
        self.widths = {
            column: 1 if kind == "number" else widths.get(column) or _vector_width(table, column)
            for column, kind in types.items()
            if kind in ("number", "vector")
        }
        self.plain = [column for column, kind in types.items() if kind == "number"]
        self.symbolic = [c for c, kind in types.items() if is_used(kind) and c not in self.widths]

    def read(self, rows: Rows) -> Block:
        work, (numbers, empty_cells) = self.table.work, self._numbers(rows)
        items = {column: self._items(rows, column) for column in self.symbolic}
        symbols = {
            column: (work.spill(owners.astype(np.int32)), scatter(work, texts))
            for column, (owners, texts) in items.items()
        }
        return Block(
            self.table.ids(rows, self.id_column), work.spill(numbers), empty_cells, symbols
        )

    def digests(self, wanted: pa.Array, rows: Rows) -> list[tuple[str, int, str]]:
        """The id, a hash of the attributes, and the place of each row with a wanted id."""
        rows = rows.take(np.flatnonzero(find(self.table.ids(rows, self.id_column), wanted) >= 0))
        if not len(rows.lines):
            return []
        hashes = [xxhash.xxh3_128((row + 0.0).tobytes()) for row in self._numbers(rows)[0]]
        for column in self.symbolic:
            owners, texts = self._items(rows, column)
            for owner, text in sorted(zip(owners, texts.to_pylist(), strict=True)):
                hashes[owner].update(f"{column}\0{text}\0".encode())
        ids = self.table.ids(rows, self.id_column).to_pylist()
        return [
            (node, digest.intdigest(), f"{rows.path}, {self.table.unit} {line}")
            for node, digest, line in zip(ids, hashes, rows.lines, strict=True)
        ]

    def _numbers(self, rows: Rows) -> tuple[np.ndarray, int]:
        values = np.empty((sum(self.widths.values()), len(rows.lines)), np.float32)
        firsts = starts(list(self.widths.values()))
        with np.errstate(over="ignore"):
            for (column, width), first in zip(self.widths.items(), firsts, strict=False):
                if self.types[column] == "vector":
                    values[first : first + width] = vectors_of(self.table, rows, column, width).T
                    continue
                advice = f"; if it holds none, pass dataset.column_types=[{self.table.name(column)}"
                values[first] = self.table.numbers(rows, column, f"{advice}:category]")
        if np.isfinite(values).all():
            return values.T, 0
        for place in np.flatnonzero(np.isinf(values).any(axis=1)):
            column = list(self.widths)[firsts.searchsorted(place, side="right") - 1]
            problem = f"is too large for float32, whose limit is {FLOAT32_MAX:.1e}"
            self.table.require(rows, column, ~np.isinf(values[place]), problem)
        empty = np.isnan(values)
        values[empty] = 0
        return values.T, int(empty.sum())

    def _items(self, rows: Rows, column: int) -> Items:
        if self.types[column] == "list":
            return items_of(self.table, rows, column)
        texts, owners = self.table.texts(rows, column), np.arange(len(rows.lines))
        if self.types[column] == "text":
            folded = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
            words = pc.split_pattern_regex(folded, NOT_A_WORD)
            texts, owners = words.flatten(), pc.list_parent_indices(words).to_numpy()
        else:
            texts = pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFC"))
        filled = np.flatnonzero(pc.binary_length(texts))
        return Items(owners[filled], texts.take(filled))


def _vector_width(table: Table, column: int) -> int:
    lengths = Counter(map(len, sample_items(table, column)))
    if not lengths:
        raise UserError(f"{table.path}: the first rows of column {table.name(column)} are empty")
    return lengths.most_common(1)[0][0]


class WideTable:
    """`names` has what to name the attributes of each column after."""

    def __init__(self, cells: Cells, names: Mapping[int, str]) -> None:
        self._cells, self._names, self._table = cells, names, cells.table
        self._blocks = self._table.map(cells.read, cells.plain)
        encoded = pa.concat_arrays([block.ids for block in self._blocks]).dictionary_encode()
        self.ids = encoded.dictionary
        self._codes = encoded.indices.to_numpy()

    def attributes(self, may_be_identifier: set[int]) -> NodeAttributes:
        cells, blocks, types = self._cells, self._blocks, dict(self._cells.types)
        nodes = np.split(self._nodes(), starts([len(block.ids) for block in blocks])[1:-1])
        work = self._table.work
        names: list[str] = []
        spans: dict[int, range] = {}
        parts: list[Part] = []
        for column in [column for column, kind in types.items() if is_used(kind)]:
            first, name = len(names), self._names[column]
            if column in cells.widths:
                names += _number_names(name, types[column], cells.widths[column])
            else:
                scattered = [block.symbols[column][1] for block in blocks]
                texts, codes = number_texts(work, scattered, f"Numbering {name or 'attributes'}")
                filled = sum(len(block.order) for block in scattered)
                is_varied = len(texts) > IDENTIFIER_VARIETY * filled
                if column in may_be_identifier and is_varied and filled >= CELLS_TO_JUDGE_VARIETY:
                    types[column] = "identifier"
                    continue
                # Only a list without a name stands for a matrix's columns.
                texts, places = (texts, np.arange(len(texts))) if name else vocabulary_of(texts)
                mark = "" if not name else ":" if types[column] == "text" else "="
                names += [f"{name}{mark}{text}" for text in texts.to_pylist()]
                place = partial(_place_items, codes.renumbered(places + first), types[column])
                items = [(at, nodes[at], b.symbols[column][0]) for at, b in enumerate(blocks)]
                parts += work.map(place, items, f"Placing {name or 'attributes'}")
            spans[column] = range(first, len(names))

        numeric = np.array([place for column in cells.widths for place in spans[column]], int)
        if len(numeric):
            parts += [DensePart(n, numeric, b.numbers) for n, b in zip(nodes, blocks, strict=True)]
        symbolic = np.ones(len(names), bool)
        symbolic[numeric] = False
        matrix = PartedMatrix((len(self.ids), len(names)), parts, work)
        by_name = {self._names[column]: span for column, span in spans.items()}
        return NodeAttributes(
            self.ids, matrix, names, symbolic, self._reading(types), self._notes(types), by_name
        )

    def _nodes(self) -> np.ndarray:
        """The node of each row, or DROPPED for a row that repeats an earlier one."""
        if len(self._codes) == len(self.ids):
            return self._codes
        repeated = self.ids.filter(np.bincount(self._codes) > 1)
        earlier: dict[str, tuple[int, str]] = {}
        for found in self._table.map(partial(self._cells.digests, repeated), self._cells.plain):
            for node, digest, place in found:
                first_digest, first_place = earlier.setdefault(node, (digest, place))
                if digest != first_digest:
                    raise self._conflict(node, place, first_place)
        nodes = np.full(len(self._codes), DROPPED)
        nodes[np.unique(self._codes, return_index=True)[1]] = np.arange(len(self.ids))
        return nodes

    def _conflict(self, node: str, place: str, first_place: str) -> UserError:
        table = self._table
        ways = "give each node one row, or name the column of ids with dataset.id_column"
        is_narrow = len(table.columns) <= 3 or table.named(is_attribute_key)
        if is_narrow and table.unit != "entry":
            ways += "; for (node, attribute, value) rows, pass dataset.attributes_layout=long"
        first_place = first_place.removeprefix(f"{table.path}, ")
        return UserError(
            f"{place}: id {node!r} (column {table.name(self._cells.id_column)}) has other "
            f"attributes on {first_place}; {ways}"
        )

    def _reading(self, types: Mapping[int, str]) -> dict[str, Any]:
        # Where a left-out column has the name of a used one, the used one counts.
        ordered = sorted(types, key=lambda column: is_used(types[column]))
        widths = self._cells.widths
        return {
            "layout": "wide",
            "columns": {self._names[column]: types[column] for column in ordered},
            "vectors": {self._names[c]: widths[c] for c in widths if types[c] == "vector"},
        }

    def _notes(self, types: Mapping[int, str]) -> list[str]:
        table, groups = self._table, dict[str, list[int]]()
        for column, kind in types.items():
            groups.setdefault(kind, []).append(column)
        used = [
            f"{table.listed(found)} ({kind})" for kind, found in groups.items() if is_used(kind)
        ]
        joined = f"joined on {table.name(self._cells.id_column)}"
        notes = [f"attribute columns used: {'; '.join([*used, joined])}"]
        for reason, columns in groups.items():
            if not is_used(reason):
                notes.append(f"attribute columns left out ({reason}): {table.listed(columns)}")
        if empty_cells := sum(block.empty_cells for block in self._blocks):
            notes.append(f"empty attribute cells, read as 0: {empty_cells:,}")
        return notes


def _number_names(name: str, kind: str, width: int) -> list[str]:
    if kind == "number":
        return [name or "0"]
    return [f"{name}[{place}]" if name else str(place) for place in range(width)]


def _place_items(codes: Codes, kind: str, block: tuple[int, np.ndarray, Array]) -> SparsePart:
    """A word counts as often as it occurs, and any other item once."""
    number, nodes, owners = block
    keys = owners[:].astype(np.int64) << 32 | codes.of_block(number)
    keys, counts = np.unique(keys, return_counts=True)
    values = counts if kind == "text" else np.ones(len(keys))
    return sparse_part(codes.work, nodes[keys >> 32], keys & 0xFFFFFFFF, values.astype(np.float32))

"""Parquet files, JSON objects and tables in memory as a Table."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import ijson
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.spill import starts
from bigs2v.support.errors import UserError
from bigs2v.support.files import arrow_file
from bigs2v.tables.delimited.records import FEWEST_HEAD_ROWS, HEAD_ROWS
from bigs2v.tables.failures import reading
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import check_columns, open_bytes
from bigs2v.tables.table import Rows, Table

CELLS_PER_BLOCK = 1 << 21
CELLS_IN_A_SAMPLE = 1 << 16
# What a cell with a list or a long text may weigh, in plain cells.
CELLS_IN_A_LIST = 64
# Each task reads its file's footer, which lists all row groups.
MOST_TASKS_IN_A_FILE = 256


class ArrowTable(Table):
    """A format whose own library cuts it into typed columns."""

    def __init__(
        self,
        source: Input,
        names: list[str],
        pieces: Sequence[Any],
        read: Callable[[Any, int], Iterator[Rows]],
        block_rows: int,
        unit: str = "row",
    ) -> None:
        """`read` gives the rows of a piece, in blocks of about so many."""
        first = min(HEAD_ROWS, block_rows)
        head = next(chain.from_iterable(read(piece, first) for piece in pieces), None)
        if head is None or not names:
            raise UserError(f"{source} has no rows")
        cells = sum(map(_cells_in_a_row, head.columns))
        count = min(HEAD_ROWS, max(FEWEST_HEAD_ROWS, CELLS_IN_A_SAMPLE // cells))
        sample = [_as_texts(column[:count]) for column in head.columns]
        super().__init__(source, names, sample)
        self._places, self._read_piece, self._block_rows = pieces, read, block_rows
        self.unit, self.is_all_sampled = unit, len(head.lines) < count
        for place, column in enumerate(head.columns):
            if unit == "row" and (kind := _declared_type(column.type)):
                self.declared[place] = kind

    def __getstate__(self) -> dict[str, Any]:
        # A task on another machine gets its own rows, and must not get the whole table too.
        return {**vars(self), "_places": None}

    def _pieces(self) -> AbstractContextManager[Sequence[Any]]:
        return nullcontext(self._places)

    def _read(self, piece: Any, numeric: Collection[int]) -> Iterator[Rows]:
        return self._read_piece(piece, self._block_rows)


def _cells_in_a_row(column: pa.Array) -> int:
    """A list counts as its items."""
    is_list = isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)
    is_list = is_list and not isinstance(column, pa.MapArray)
    return max(1, len(column.flatten()) // max(1, len(column))) if is_list else 1


def _declared_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return "category"
    if pa.types.is_temporal(kind):
        return "date"
    if pa.types.is_nested(kind):
        is_flat = hasattr(kind, "value_type") and not pa.types.is_nested(kind.value_type)
        return "" if is_flat and not pa.types.is_map(kind) else "records"
    return "string" if kind in (pa.string(), pa.large_string(), pa.string_view()) else ""


def _as_texts(column: pa.Array) -> list[str]:
    try:
        return list(map(_as_text, column.to_pylist()))
    except (OverflowError, ValueError):  # Python's dates end with the year 9999.
        return ["" if is_null else "date" for is_null in column.is_null().to_pylist()]


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def open_frame(source: Input, frame: pa.Table) -> Table:
    check_columns(frame.num_columns, source)
    size = _rows_per_block(frame.schema)
    batches = frame.to_batches(size)
    pieces = list(zip(batches, starts(list(map(len, batches))) + 1, strict=False))
    read = partial(_read_batch, source.name)
    return ArrowTable(source, frame.column_names, pieces, read, size)


def _read_batch(name: str, piece: tuple[pa.RecordBatch, int], _: int) -> Iterator[Rows]:
    return _numbered(iter(piece[:1]), name, piece[1])


class RowGroups(NamedTuple):
    path: Path
    numbers: list[int]
    first_row: int


def open_parquet(source: Input) -> Table:
    source.require_unpacked()
    with _parquet_file(source.parts[0]) as file:
        schema = file.schema_arrow
    check_columns(len(schema), source)
    names, size = _column_names(schema), _rows_per_block(schema)
    find = partial(_row_groups, names, source.parts[0].name, size)
    pieces = list(chain.from_iterable(source.work.map(find, source.parts, "Opening Parquet")))
    return ArrowTable(source, names, pieces, partial(_read_row_groups, names), size)


@contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    # Without these settings, Arrow holds the whole file or a whole row group in memory.
    with (
        reading(path),
        arrow_file(path) as stream,
        pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False) as file,
    ):
        yield file


def _row_groups(names: list[str], first_part: str, size: int, path: Path) -> list[RowGroups]:
    with _parquet_file(path) as file:
        if sorted(_column_names(file.schema_arrow)) != sorted(names):
            raise UserError(f"{path} has other columns than {first_part}")
        counts = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
    size = max(size, sum(counts) // MOST_TASKS_IN_A_FILE)
    found: list[RowGroups] = []
    for number, first in enumerate(starts(counts)[:-1].tolist()):
        if not found or first + counts[number] >= found[-1].first_row + size:
            found.append(RowGroups(path, [], first + 1))
        found[-1].numbers.append(number)
    return found


def _read_row_groups(names: list[str], piece: RowGroups, size: int) -> Iterator[Rows]:
    with _parquet_file(piece.path) as file:
        own_names, indexes = _column_names(file.schema_arrow), _range_indexes(file.schema_arrow)
        order = range(len(names)) if own_names == names else [*map(own_names.index, names)]
        batches = file.iter_batches(size, piece.numbers, use_threads=False)
        for rows in _numbered(batches, str(piece.path), piece.first_row):
            more = (own["start"] + own["step"] * (rows.lines - 1) for own in indexes)
            columns = [*rows.columns, *map(pa.array, more)]
            yield rows._replace(columns=[columns[place] for place in order])


def _column_names(schema: pa.Schema) -> list[str]:
    return [*schema.names, *(str(index["name"]) for index in _range_indexes(schema))]


def _range_indexes(schema: pa.Schema) -> list[dict[str, Any]]:
    """pandas saves evenly spaced ids that are its index in the metadata, and not as a column."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return [index for index in indexes if isinstance(index, dict) and index["name"]]


def _rows_per_block(schema: pa.Schema) -> int:
    cells = sum(CELLS_IN_A_LIST if pa.types.is_nested(kind) else 1 for kind in schema.types)
    return max(1, CELLS_PER_BLOCK // max(1, cells))


def _numbered(batches: Iterator[pa.RecordBatch], path: str, first: int) -> Iterator[Rows]:
    for batch in batches:
        if len(batch):
            yield Rows(list(map(_plain, batch.columns)), np.arange(first, first + len(batch)), path)
        first += len(batch)


def _plain(column: pa.Array) -> pa.Array:
    """UUIDs as the text that other tools show for them."""
    if column.type != pa.uuid():
        return column
    cells = column.storage.fill_null(bytes(16))
    digits = cells.buffers()[1].slice(16 * cells.offset, 16 * len(cells)).to_pybytes().hex()
    texts = pa.array(np.frombuffer(digits.encode(), "S32")).cast(pa.string())
    groups = (pc.utf8_slice_codeunits(texts, *ends) for ends in pairwise((0, 8, 12, 16, 20, 32)))
    return pc.if_else(column.is_valid(), pc.binary_join_element_wise(*groups, "-"), None)


def open_json(source: Input, encoding: str) -> Table:
    """One object that maps each id to a list, to {attribute: value}, or to a single value."""
    filled = (value for _, value in _members(source.parts[0], encoding) if value is not None)
    first = next(filled, None)
    if first is None:
        raise UserError(
            f'{source} must be one JSON object with an entry for each node, such as {{"7": '
            '["red", "tall"]}; save records or JSON lines as CSV or Parquet'
        )
    names = ["id", "attribute", "value"] if isinstance(first, dict) else ["id", ""]
    read = partial(_json_blocks, encoding, first)
    return ArrowTable(source, names, source.parts, read, CELLS_PER_BLOCK, unit="entry")


def _members(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with open_bytes(path) as stream:
            utf8 = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), codec, "utf-8")
            yield from ijson.kvitems(utf8, "")
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} is not one valid JSON object: {cause}") from error


def _json_blocks(encoding: str, first: Any, path: Path, size: int) -> Iterator[Rows]:
    nested = (list, dict)
    cell_type = pa.list_(pa.string()) if isinstance(first, list) else pa.string()
    rows: list[tuple[Any, ...]] = []
    cells = 0

    def block() -> Rows:
        numbers, *columns, last = zip(*rows, strict=True)
        arrays = [*(pa.array(column, pa.string()) for column in columns), pa.array(last, cell_type)]
        return Rows(arrays, np.array(numbers), str(path))

    for number, (node, value) in enumerate(_members(path, encoding), 1):
        if value is None and isinstance(first, nested):
            value = type(first)()
        inner = value.values() if isinstance(value, dict) else value
        items = list(inner) if isinstance(value, nested) else [value]
        differs = any(isinstance(value, kind) != isinstance(first, kind) for kind in nested)
        if differs or any(isinstance(item, nested) for item in items):
            raise UserError(
                f"{path}, entry {number}: every node needs a flat list, or every node a flat "
                f"object, and {node[:40]!r} has {str(value)[:40]}"
            )
        texts = ["" if item is None else str(item) for item in items]
        if isinstance(value, dict):
            pairs = list(zip(value, texts, strict=True)) or [("", "")]
            rows += [(number, node.strip(), *pair) for pair in pairs]
        else:
            rows.append((number, node.strip(), texts if isinstance(value, list) else texts[0]))
        cells += 1 + len(texts)
        if cells > CELLS_PER_BLOCK // 4 or len(rows) >= size:
            yield block()
            rows, cells = [], 0
    if rows:
        yield block()

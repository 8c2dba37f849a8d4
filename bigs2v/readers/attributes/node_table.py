"""What attribute and label tables share: an id column that joins them to the graph."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.spill import Array, starts
from bigs2v.readers.attributes.schema import TableSchema
from bigs2v.readers.graph import find, row_numbers
from bigs2v.readers.nodes import loosely
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.delimited.header import Role
from bigs2v.tables.inputs import Input
from bigs2v.tables.limits import check_nodes
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Rows, Table
from bigs2v.tables.table_formats import open_table

# Of the table's ids or the graph's, whichever are fewer.
LEAST_OVERLAP = 0.25
NEARLY_ALL = 0.9
COLUMNS_TO_SEARCH = 50
# Neo4j's headers, such as `born:int`, `tags:string[]` and `:ID(Person)`.
TYPED_NAME = re.compile(r"(.*):(\w+)(\[\])?(\(.*\))?(\{.*\})?")
HEADER_TYPES = {
    **dict.fromkeys(("int", "long", "short", "byte", "float", "double", "boolean"), "number"),
    **dict.fromkeys(("date", "time", "datetime", "localtime", "localdatetime", "duration"), "date"),
    **{"string": "string", "char": "string", "id": "identifier", "label": "label"},
    **{"token": "string", "token_seq": "text"},  # RecBole's
    **{"vector": "vector", "point": "place", "ignore": "ignored"},
}
# The file that a block of rows is from, and the line of each.
type Lines = tuple[str, Array]


class OtherIds(UserError):
    """A table whose ids are not those of the graph."""


def open_node_table(
    source: Input,
    key: str,
    options: DatasetOptions,
    graph_ids: pa.Array,
    earlier: TableSchema | None = None,
    is_whole: bool = True,
) -> tuple[Table, int]:
    """The table of dataset.attributes or dataset.labels, and its id column."""

    def in_graph(cell: str) -> bool:
        return pc.index(graph_ids, cell).as_py() >= 0

    header, outline = getattr(options, f"{key}_header"), earlier.table if earlier else None
    # The key holds for a whole table, while a few more rows may come without the header.
    continued = None if is_whole and header is not None else outline
    table = open_table(source, Role(key, header, in_graph, continued), options)
    table.usual_decimal = outline["decimal"] if outline else table.usual_decimal
    if table.unit == "entry":  # The keys of a JSON object.
        return table, 0
    typed_ids = _take_header_types(table)
    # One key serves several files, which may call their ids something else.
    is_shared = (key == "labels" and options.attributes) or options.has_many_tables or earlier
    if options.id_column is not None and (table.find(options.id_column) or not is_shared):
        return table, table.column(options.id_column, "id_column")
    if earlier and earlier.layout != "matrix":
        header = table.typed_names or table.names or []
        if earlier.header and earlier.header[earlier.id_column] in header:
            return table, header.index(earlier.header[earlier.id_column])
        if table.names is None and earlier.id_column in table.columns:
            return table, earlier.id_column
    if len(typed_ids) == 1:
        return table, typed_ids[0]
    others = table.named(names.is_label) + table.named(names.is_attribute_key)
    likely = [column for column in table.named(names.is_identifier) if column not in others]
    unnamed = table.named(names.is_unnamed)
    # Row numbers match numeric ids by accident, so on a tie they lose to a named column.
    likely.sort(key=lambda column: table.name(column).lower() in ("index", "idx"))
    first = next((column for column in table.columns if column not in unnamed), 0)
    candidates = [*likely, first, *unnamed]
    if key == "attributes" and options.attributes_layout == "long":
        return table, candidates[0]
    # Where the ids repeat, as in a long table, row numbers would match more of the graph.
    if likely and np.mean(find(pa.array(table.sample[likely[0]]), graph_ids) >= 0) > NEARLY_ALL:
        is_plain = not names.node_kind(table.name(likely[0]))
        candidates = likely[:1] if is_plain else [c for c in candidates if c not in unnamed]
    return table, _best_match(table, candidates, graph_ids)[1]


def _take_header_types(table: Table) -> list[int]:
    """Declare the types that the header has. Returns the columns that it marks as ids."""
    written = table.names or []
    plain, ids = list(written), []
    for column, typed in enumerate(map(TYPED_NAME.fullmatch, written)):
        if typed and (kind := HEADER_TYPES.get(typed[2].lower())):
            plain[column] = typed[1] or typed[2].lower()
            table.declared[column] = kind
            ids += [column] * (kind == "identifier")
            if typed[3] and kind in ("number", "string"):
                table.declared[column] = "vector" if typed[2] in ("float", "double") else "list"
    if plain != written:
        table.names, table.typed_names = plain, written
    return ids


def numbered_nodes(source: Input, count: int, graph_ids: pa.Array) -> pa.Array:
    """The ids of a matrix's rows, among which must be all of the graph's."""
    check_nodes(count, source)
    ids = row_numbers(count)
    for at in np.flatnonzero(find(graph_ids, ids) < 0)[:1]:
        raise UserError(
            f"{source} has no ids, so nodes must be its row numbers, 0 to {count - 1}, but "
            f"another file has the id {graph_ids[at].as_py()!r}; renumber it, or use ids in both"
        )
    return ids


def as_float32(table: Table, rows: Rows, column: int, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    if (overflows := np.isinf(values)).any():
        fits = ~overflows.reshape(len(values), -1).any(axis=1)
        table.require(rows, column, fits, "is too large for float32, whose limit is 3.4e+38")
    return values


def conflict(
    table: Table, blocks: list[Lines], rows: Iterable[int], problem: str, advice: str
) -> UserError:
    """For a later and an earlier row that disagree, numbered through all blocks."""
    firsts, places = starts([len(lines) for _, lines in blocks]), []
    for row in rows:
        at = firsts.searchsorted(row, side="right") - 1
        places.append(f"{blocks[at][0]}, {table.unit} {blocks[at][1][:][row - firsts[at]]}")
    earlier = places[1].removeprefix(f"{table.path}, ")
    return UserError(f"{places[0]}: {problem} on {earlier}; {advice}")


def check_overlap(table: Table, column: int, own_ids: pa.Array, graph_ids: pa.Array) -> None:
    """`own_ids` are the distinct ids in the table's column."""
    strangers = own_ids.filter(find(own_ids, graph_ids) < 0)
    shared = len(own_ids) - len(strangers)
    if shared >= LEAST_OVERLAP * min(len(own_ids), len(graph_ids)):
        if len(strangers):
            _check_near_misses(table, strangers, graph_ids.filter(find(graph_ids, own_ids) < 0))
        return
    others = [other for other in table.columns[:COLUMNS_TO_SEARCH] if other != column]
    matches, best = _best_match(table, others, graph_ids)
    advice = f"its ids look like {own_ids[0].as_py()!r} and the graph's like "
    advice += f"{graph_ids[0].as_py()!r}"
    if matches > len(table.sample[best]) / 2:
        advice = f"column {table.name(best)} does match: pass dataset.id_column={table.name(best)}"
    raise OtherIds(
        f"{table.path}: only {shared:,} of the {len(own_ids):,} ids in column "
        f"{table.name(column)} are in the edge list; {advice}"
    )


def _check_near_misses(table: Table, strangers: pa.Array, unmatched: pa.Array) -> None:
    """Ids are compared as typed, which a spreadsheet or another system may have changed."""
    numbered = r"^0*(\d+?)(\.0+)?$", r"\1"
    twins = find(
        *(pc.replace_substring_regex(loosely(ids), *numbered) for ids in (strangers, unmatched))
    )
    if len(found := np.flatnonzero(twins >= 0)):
        own, other = strangers[found[0]].as_py(), unmatched[twins[found[0]]].as_py()
        table.notes.append(
            f"check: {len(found):,} ids of {Path(table.path).name} are spelled almost like ids "
            f"of the edge list and were not joined, such as {own!a} and {other!a}"
        )


def _best_match(table: Table, columns: list[int], graph_ids: pa.Array) -> tuple[int, int]:
    """The most distinct graph ids in the sample of any column, and the first such column."""
    cells = pa.array({cell for column in columns for cell in table.sample[column]}, pa.string())
    known = set(graph_ids.filter(pc.is_in(graph_ids, cells)).to_pylist())
    scores = [(len(known.intersection(table.sample[column])), column) for column in columns]
    return max(scores, key=lambda score: score[0])

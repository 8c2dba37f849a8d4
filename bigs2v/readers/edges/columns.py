"""Which columns of an edge list are the ends and the weight, and the questions where it is open."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, permutations

import pyarrow as pa

from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.delimited.ragged_table import OR_NEIGHBOURS
from bigs2v.tables.delimited.top import counts_rows
from bigs2v.tables.named import ENDS
from bigs2v.tables.numbers import is_number, mostly
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table

BRACKETS = re.compile(r"(?s)\[.*\]|\{.*\}|c?\(.*,.*\)")
# With fewer, a first row equals the counts too often by chance.
FEWEST_COUNTED_EDGES = 3
# Two rows with more columns are sources above targets, and not two edges with their details.
MOST_DETAILED = 6
MOST_PAIRED = 100


def edge_columns(
    table: Table, options: DatasetOptions
) -> tuple[tuple[int, int], int | None, int | None]:
    """The two ends, in the order of dataset.node_types, the weights and the relations."""
    if all(re.fullmatch(r"\w*[(\[]+[^)\]]*", cell) for cell in table.sample[0]):
        raise UserError(f"{table.path} has cells cut in brackets; remove those, or quote the ids")
    if options.edges_layout is None and all(re.fullmatch(r"\d+:", c) for c in table.sample[0]):
        raise UserError(f"{table.path} has a colon after each row's first id{OR_NEIGHBOURS}")
    if options.directed and table.is_directed is False:
        raise UserError(
            f"{table.path} says that its edges have no direction; drop dataset.directed"
        )
    ends, weight, relation = [], None, None
    if options.relation_column is not None:
        relation = table.column(options.relation_column, "relation_column")
    if options.source_column is not None and options.target_column is not None:
        ends.append(table.column(options.source_column, "source_column"))
        ends.append(table.column(options.target_column, "target_column"))
    if options.weight_column is None:
        weight = _headed_weight(table)
    elif options.weight_column.lower() != "none":
        weight = table.column(options.weight_column, "weight_column")
    others = [column for column in table.columns if column not in (weight, relation)]
    if (
        not ends
        and len(others) == len(table.columns)
        and options.edges_layout is None
        and _is_square(table)
    ):
        raise UserError(
            f"{table.path} could be an adjacency matrix; pass dataset.edges_layout=matrix, or "
            "dataset.edges_layout=pairs if each row is an edge"
        )
    if table.names is None:
        ends = _numbered_ends(table, options, ends, others)
    if not ends:
        ends = _named_ends(table, others)
        if len(others) > 2 or options.directed:
            firsts = names.SOURCE | (names.ARROW_STARTS if options.directed else set())
            ends.sort(key=lambda end: firsts.isdisjoint(names.words(table.name(end))))
    if len({*ends} - {weight, relation}) != 2:
        raise UserError(
            f"{table.path}: cannot tell which two of the columns {table.listed(table.columns)} "
            "are the ends of an edge; name them with dataset.source_column and "
            f"dataset.target_column{_or_neighbours(table)}"
        )
    _check_spelling(table, *ends)

    def kinds_named(order: tuple[int, int]) -> int:
        return sum(map(names.mentions, map(table.name, order), options.node_types))

    orders = [(ends[0], ends[1]), (ends[1], ends[0])]
    return max(orders[: len(options.node_types) or 1], key=kinds_named), weight, relation


def for_further_file(
    table: Table, options: DatasetOptions, earlier: list[str] | None
) -> DatasetOptions:
    """More edges may come as plain pairs, whatever columns the `earlier` header had."""
    is_plain = {*ENDS} <= {*table.names} if table.names else len(table.columns) == 2
    header = set(table.names or ())
    if not is_plain or (table.names and table.names == earlier):
        return options
    if not {options.source_column, options.target_column} <= header:
        options = replace(options, source_column=None, target_column=None)
    is_absent = (options.weight_column or "none").lower() != "none" and not table.find(
        str(options.weight_column)
    )
    if is_absent and header and header <= {*ENDS, "weight", options.relation_column}:
        options = replace(options, weight_column=None)
    return options


def _headed_weight(table: Table) -> int | None:
    found = table.named(names.is_weight)
    if len(found) > 1:
        raise UserError(
            f"{table.path} has {len(found)} weight columns; give the number of one, such as "
            f"dataset.weight_column={found[0] + 1}"
        )
    return found[0] if found else None


def _named_ends(table: Table, columns: list[int]) -> list[int]:
    """Two columns if the header leaves no other reading, and otherwise none."""

    def without(test: Callable[[str], bool]) -> list[int]:
        return [column for column in columns if not (table.names and test(table.names[column]))]

    columns = without(lambda name: names.is_unnamed(name) or names.is_time(name))
    columns = without(lambda name: name.lower() in ("relation", "predicate"))
    if len(columns) > 2:
        columns = without(names.is_edge_detail)
    if len(columns) <= 2:
        return columns
    columns = without(lambda name: name.lower().lstrip("_~") in ("id", "index"))[:MOST_PAIRED]
    titles = {column: table.name(column) for column in columns}
    pairs = [pair for pair in combinations(columns, 2) if names.are_paired(*map(table.name, pair))]
    if not pairs:
        entities = [column for column in columns if names.node_kind(titles[column]) in names.COMMON]
        return entities if entities == columns[:2] else []
    source, target = pairs[0]
    if names.are_usual_ends(titles[source], titles[target]):
        return [source, target]
    # Beside two other columns, a pair such as `from` and `to` may as well be times or places.
    is_open = len(columns) > 3 and not names.is_node(titles[source])
    return [source, target] if pairs == [tuple(columns[:2])] and not is_open else []


def _numbered_ends(
    table: Table, options: DatasetOptions, stated: list[int], columns: list[int]
) -> list[int]:
    """Without a header, only two columns speak for themselves."""
    sample, weightless = table.sample, len(columns) == len(table.columns)
    ends, reason = stated or columns[:2], ""
    if not stated and weightless and len(columns) > 2:
        first, middle, last = map(set, sample[:3])
        is_chain = len(first & last) > len(first & middle)
        is_words = first.isdisjoint(middle) and not any(map(is_number, last))
        is_apart = first.isdisjoint(middle | last) and 3 * len(middle & last) > len(middle | last)
        if table.is_all_sampled and len(sample[0]) == 2 and len(columns) > MOST_DETAILED:
            raise UserError(f"{table.path} has two long rows; write one edge a row, or a .npy file")
        if is_apart or (counts_rows(sample[0]) and last & middle):
            ends, reason = [1, 2], "if column 1 holds row numbers, times or other details"
        elif len(middle) < len(last) and (is_chain or is_words):
            ends, reason = [0, 2], "if the rows are (head, relation, tail)"
    numeric = [c for c in columns if c not in ends and mostly(is_number, sample[c])]
    shown = f"{table.path} has {len(table.columns)} columns and no header"
    if reason:
        weights = f" dataset.weight_column=none (or {numeric[-1] + 1})" if numeric else ""
        raise UserError(
            f"{shown}; {reason}, pass dataset.source_column={ends[0] + 1} dataset.target_column="
            f"{ends[1] + 1}{weights}, and otherwise give these keys the right columns"
            f"{_or_neighbours(table)}{_with_relations(ends)}"
        )
    if options.weight_column is None and len(columns) > 2 and (numeric or not stated):
        extra = (numeric or columns[2:])[0]
        weights = f"dataset.weight_column={extra + 1} or " * bool(numeric)
        kinds = ", and two kinds of node dataset.node_types" * (not options.node_types)
        raise UserError(
            f"{shown}, so beside the ends in columns {table.listed(ends)}, column {extra + 1} "
            f"({sample[extra][0][:40]!r}, …) could be anything; pass {weights}"
            f"dataset.weight_column=none{_or_neighbours(table)}; other ends need "
            f"dataset.source_column and dataset.target_column{kinds}"
        )
    return ends


def _with_relations(ends: list[int]) -> str:
    keys = "dataset.relation_column=2 and dataset.directed=true"
    return f"; {keys} keep the relations and their direction" * (ends == [0, 2])


def _or_neighbours(table: Table) -> str:
    nodes = set(table.sample[0])
    if table.unit != "line" or len(nodes) < len(table.sample[0]) or len(table.columns) < 3:
        return ""
    if not all(mostly(nodes.__contains__, cells) for cells in table.sample[1:3]):
        return ""
    return OR_NEIGHBOURS


def row_names(table: Table) -> list[str]:
    """The ids of a matrix whose first column repeats its header. R heads column 7 with V7 or X7."""
    header, rows = (table.names or [])[1:], table.sample[0]
    spellings = header, [re.sub("^[VX]", "", name) for name in header]
    return next((ids for ids in spellings if ids[: len(rows)] == rows), [])


def _is_square(table: Table) -> bool:
    values, rows = table.sample[bool(row_names(table)) :], len(table.sample[0])
    if table.names and not row_names(table) and _named_ends(table, list(table.columns)):
        return False
    fits = len(values) == rows or (len(values) > rows and not table.is_all_sampled)
    return len(values) > 2 and fits and all(is_number(cells[0] or "0") for cells in values)


def _check_spelling(table: Table, source: int, target: int) -> None:
    """pandas writes 7.0 in a column that had a gap."""
    for whole, decimal in ((source, target), (target, source)):
        cells = list(filter(None, table.sample[decimal]))
        if (
            cells
            and all(cell.isdecimal() for cell in table.sample[whole])
            and all(re.fullmatch(r"\d+\.0+|\d\.\d+[eE]\+\d+", cell) for cell in cells)
        ):
            raise UserError(
                f"{table.path}: column {table.name(decimal)} has ids like "
                f"{cells[0]} and column {table.name(whole)} like "
                f"{table.sample[whole][0]}; ids are text, so write both without decimals"
            )


def check_single_ids(table: Table, ends: tuple[int, int]) -> None:
    """A cell such as `p1 p3` must not become one node."""
    for own, other in (ends[::-1], ends):
        if cell := _listing_cell(table.sample[own], table.sample[other]):
            keys = f" dataset.source_column={other + 1} dataset.target_column={own + 1}"
            raise UserError(
                f"{table.path}: {cell[:40]!r} in column {table.name(own)} could be a list of "
                f"nodes; pass dataset.edges_layout=lists{keys * (own == ends[0])}, or "
                "dataset.edges_layout=pairs if it is one id"
            )


def _listing_cell(cells: list[str], others: list[str]) -> str | None:
    if bracketed := [cell for cell in cells if BRACKETS.fullmatch(cell)]:
        is_usual = mostly(BRACKETS.fullmatch, cells) or "," in "".join(bracketed)
        if is_usual and not mostly(BRACKETS.fullmatch, others):
            return max(bracketed, key=len)
    nodes = set(others)
    for separator in (r"\s*[|;]\s*", r"\s*,\s*", r"\s+"):
        parts = {cell: re.split(separator, cell) for cell in cells}
        lists = [cell for cell in parts if len(parts[cell]) > 1]
        if not lists or not nodes.isdisjoint(lists):
            continue
        items = [item for cell in lists for item in parts[cell]]
        is_usual = "|" in separator and len(lists) > max(1, len(parts) / 2)
        if is_usual or all(re.fullmatch(r"\S*\d\S*", item) for item in items):
            return lists[0]
        # Titles share words too, but a node that has several of them has several rows.
        may_list = separator != r"\s+" or len(nodes) == len(others)
        seen = Counter([*nodes, *(item for own in parts.values() for item in set(own))])
        if may_list and sum(seen[item] > 1 for item in items) > len(items) / 2:
            return lists[0]
    return None


def check_first_row(table: Table, edges: int, ids: list[pa.Array]) -> None:
    """Many programs start a file with its counts. `ids` are in natural order, with that row's."""
    rows = list(zip(*table.sample[:2], strict=True))
    worded = [at for at, row in enumerate(rows) if not all(map(is_number, row))]
    if worded and worded[-1] < 2 and len(rows) > 2 + FEWEST_COUNTED_EDGES:
        raise _skip_question(table, worded[-1], "has words, unlike the rows below it")
    first, below = [cells[0] for cells in table.sample], edges - 1
    if below < FEWEST_COUNTED_EDGES or not all(map(str.isdecimal, first)):
        return
    lone = set(first[:2]) - {cell for cells in table.sample[:2] for cell in cells[1:]}
    nodes = sum(map(len, ids)) - len(lone)
    last = [cell for own in ids for cell in own[-3:].to_pylist() if cell not in lone]
    largest = max((int(cell) for cell in last if cell.isdecimal()), default=-1)
    for size, count in permutations(map(int, first[:3]), 2):
        is_exact = size in (largest, largest + 1, nodes)
        is_counted = below in (count, 2 * count) or 2 * below == count
        is_beyond = is_exact and len(first) == 2 and count > largest + 1 >= FEWEST_COUNTED_EDGES
        if is_beyond or (is_counted and (is_exact or size > largest >= 0)):
            raise _skip_question(table, 0, "could count the nodes and edges")


def _skip_question(table: Table, at: int, reason: str) -> UserError:
    row, line = " ".join(cells[at] for cells in table.sample), table.first_line + at
    return UserError(
        f"{table.path}, line {line}: {row[:40]!r} {reason}; pass dataset.edges_skip={line} to "
        "leave it out, or dataset.edges_skip=0 if it is an edge"
    )

"""What the summary says of an edge list: odd ids, and the keys that would keep more of it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.readers.nodes import twin_spellings
from bigs2v.readers.relations import KEEPS_DIRECTION, MOST_RELATIONS
from bigs2v.support.errors import UserError
from bigs2v.tables import names
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table import Table

# Knowledge graphs have over a thousand relations, but many edges in each.
FEWEST_EDGES_EACH = 10
MANY_RELATIONS, TOO_MANY_RELATIONS = 100, 1000


def on_ids(ids: pa.Array, origin: str) -> Iterator[str]:
    """Any text is an id, but a NaN among whole numbers, or `ANN` beside `ann`, is worth a look."""
    texts = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
    if 0 < len(texts) < len(ids) / 2:
        if (example := texts[0].as_py()).lower() in names.SUMS and len(texts) == 1:
            raise UserError(f"{origin} has a row of sums, {example!r}; remove that row")
        yield f"check: unlike the rest, {len(texts):,} ids are not numbers, such as {example!r}"
    twins, pair = twin_spellings(texts)
    if twins:
        yield f"check: {twins:,} ids have another spelling, such as {pair}"


def on_relations(table: Table, column: int | None, found: pa.Array, edges: int) -> Iterator[str]:
    if column is None:
        return
    is_thin = edges < FEWEST_EDGES_EACH * len(found)
    doubt = f"column {table.name(column)} has {len(found):,} different values in {edges:,} rows"
    if len(found) > (TOO_MANY_RELATIONS if is_thin else MOST_RELATIONS):
        raise UserError(
            f"{table.path}: {doubt}, such as {found[0].as_py()[:40]!r}, which are too many for "
            "relations; give dataset.relation_column another column, or leave it out"
        )
    if is_thin and len(found) > MANY_RELATIONS:
        yield f"check: {doubt}, and each is a relation"
    if pair := twin_spellings(found)[1]:
        yield f"check: {pair} are two relations"


def on_keys(
    table: Table, options: DatasetOptions, ends: tuple[int, int], unused: list[int]
) -> Iterator[str]:
    typed = [column for column in unused if table.names and names.is_relation(table.name(column))]
    values = {cell.lower() for cell in table.sample[typed[0]]} if typed else set()
    # The first rows of a sorted file show one relation. Gephi's `Type` is about direction.
    may_vary = len(values) > 1 or not table.is_all_sampled
    if options.relation_column is None and may_vary and values - {"directed", "undirected"}:
        key = f"dataset.relation_column={table.name(typed[0])}"
        yield f"relations: column {table.name(typed[0])} seems to name them; {key} keeps them"
    if options.directed or len(options.node_types) == 2:
        return
    rows = set(zip(*(table.sample[end] for end in ends), strict=True))
    is_stated = table.is_directed or "directed" in values
    if is_stated or options.relation_column or _have_sides(table, ends):
        yield f"direction: the edges seem to have one; {KEEPS_DIRECTION}"
    elif table.is_directed is None and not _is_one_sided(rows):
        yield f"direction: if the order of an edge's ends means one, {KEEPS_DIRECTION}"


def _have_sides(table: Table, ends: tuple[int, int]) -> bool:
    return any(not names.ARROWS.isdisjoint(names.words(table.name(end))) for end in ends)


def _is_one_sided(rows: set[tuple[str, str]]) -> bool:
    """Whether the same end is always the smaller, as text or as a whole number."""
    pairs = [(a, b) for a, b in rows if a != b and b]
    as_text, as_numbers = {a < b for a, b in pairs}, {(len(a), a) < (len(b), b) for a, b in pairs}
    return min(len(as_text), len(as_numbers)) < 2

"""Finding ids that stand where another kind of node belongs."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.readers.attributes.node_table import LEAST_OVERLAP, NEARLY_ALL
from bigs2v.readers.edges.reading import Edges
from bigs2v.readers.graph import find
from bigs2v.support.errors import UserError

# Fewer numbers than these fit another kind's by chance.
FEWEST_NUMBERS = 5


def check_ends(
    edges: Edges, known: Mapping[str, pa.Array], described: Collection[str]
) -> list[str]:
    """`known` are the ids that some kinds have, by their tables or a run. Returns notes.

    A kind that is `described` has a table, in which a row settles that an id is of that kind.
    """
    if len(edges.kinds) == 2 and (_is_swapped(edges, known, 0) or _is_swapped(edges, known, 1)):
        source, target = edges.kinds
        raise UserError(
            f"{edges.origin}: its sources look like {target} ids and its targets like {source} "
            f"ids, but it is read from {source} to {target}; swap its columns, or those kinds"
        )
    notes = []
    for ids, kind in zip(edges.ids, edges.kinds, strict=True):
        for stranger, other in _strangers(ids, kind, known):
            problem = (
                f"{edges.origin}: {stranger!r} stands where the kind {kind} belongs, but is an id "
                f"of the kind {other}"
            )
            if kind in described:
                way = f"; mend the row, or if both have that id, give it a row of {kind} attributes"
                raise UserError(problem + way)
            # A word may well name a user and a brand, but a code such as u17 does not.
            if kind in known and any(map(str.isdigit, stranger)):
                raise UserError(f"{problem}; mend the row")
            notes.append(f"check: {problem}")
    return notes


def _is_swapped(edges: Edges, known: Mapping[str, pa.Array], end: int) -> bool:
    def share(at: int, kind: str) -> float:
        return float(np.mean(find(edges.ids[at], known[kind]) >= 0)) if len(edges.ids[at]) else 0

    kind, other, ids = edges.kinds[end], edges.kinds[1 - end], edges.ids[1 - end]
    if kind not in known or share(end, kind) >= LEAST_OVERLAP or share(1 - end, kind) < NEARLY_ALL:
        return False
    is_named = len(_named(ids)) > 0
    if other not in known:
        return is_named
    fits = share(end, other) > NEARLY_ALL and len(ids) >= FEWEST_NUMBERS
    return share(1 - end, other) < LEAST_OVERLAP and (is_named or fits)


def _strangers(
    ids: pa.Array, kind: str, known: Mapping[str, pa.Array]
) -> Iterator[tuple[str, str]]:
    """An id of each other kind that shares none with this one."""
    own = known.get(kind, ids[:0])
    unlisted = _named(ids.filter(find(ids, own) < 0))
    for other, theirs in known.items() if len(unlisted) else ():
        found = unlisted.filter(find(unlisted, theirs) >= 0)
        if len(found) and (find(theirs, own) < 0).all():
            yield found[0].as_py(), other


def _named(ids: pa.Array) -> pa.Array:
    """Each kind may count its nodes by itself, so a number says little about its kind."""
    return ids.filter(pc.invert(pc.ascii_is_decimal(ids)))

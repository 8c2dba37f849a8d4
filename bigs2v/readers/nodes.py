"""Tables of nodes: a column `id`, and `type` in a graph with kinds. Matching them up."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.texts import as_texts, prefixed
from bigs2v.readers.graph import find


def table_of_nodes(ids: pa.Array, types: tuple[np.ndarray, list[str]] | None = None) -> pa.Table:
    if types is None:
        return pa.table({"id": as_texts(ids)})
    kinds = pa.array(types[1], pa.large_string()).take(types[0])
    return pa.table({"id": as_texts(ids), "type": as_texts(kinds)})


def node_names(nodes: pa.Table) -> pa.Array:
    """One text for each node: `17`, or with a type `user:17`."""
    if "type" not in nodes.column_names:
        return as_texts(nodes["id"])
    return prefixed(nodes["type"], nodes["id"])


def loosely(texts: pa.Array) -> pa.Array:
    """Without case, Unicode form or a closing full stop."""
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    return pc.utf8_rtrim(
        pc.utf8_lower(texts if is_ascii else pc.utf8_normalize(texts, "NFKC")), "."
    )


def twin_spellings(texts: pa.Array) -> tuple[int, str]:
    """How many of some distinct texts are loosely an earlier one, and the first such pair."""
    if (loose := loosely(texts)).equals(texts):
        return 0, ""
    firsts = find(loose, loose)
    twins = np.flatnonzero(firsts != np.arange(len(texts)))
    pairs = (f"{texts[firsts[at]].as_py()!a} and {texts[at].as_py()!a}" for at in twins)
    return len(twins), next(pairs, "")


def match(nodes: pa.Table, among: pa.Table) -> np.ndarray:
    """The place of each node in `among`, or -1."""
    return find(node_names(nodes), node_names(among)).astype(np.int64)

"""Tables of nodes: a column `id`, and `type` in a graph with two kinds. Matching them up."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.store.reader import Store


def nodes_of(store: Store) -> pa.Table:
    """In the store's order."""
    return node_table(store.ids(), store.node_types())


def node_table(ids: pa.Array, types: tuple[np.ndarray, list[str]] | None) -> pa.Table:
    if types is None:
        return pa.table({"id": ids})
    return pa.table({"id": ids, "type": pa.array(types[1], pa.string()).take(types[0])})


def node_names(nodes: pa.Table) -> pa.Array:
    """One text for each node: `17`, or with a type `user:17`."""
    if "type" not in nodes.column_names:
        return nodes["id"].combine_chunks()
    return pc.binary_join_element_wise(nodes["type"], nodes["id"], ":").combine_chunks()


def places(wanted: pa.Array, among: pa.Array) -> np.ndarray:
    """The place of each text in `among`, or -1."""
    return pc.index_in(wanted, among).fill_null(-1).to_numpy().astype(np.int64)


def match(nodes: pa.Table, among: pa.Table) -> np.ndarray:
    """The place of each node in `among`, or -1."""
    return places(node_names(nodes), node_names(among))

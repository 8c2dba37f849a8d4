"""A user's own test or validation edges, between the rows of a store."""

import numpy as np
import pyarrow as pa

from bigs2v.readers.graph import find
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.readers.pairs import kinds_of_ends, read_typed_pairs
from bigs2v.run.node_index import NodeIndex, index_arrays
from bigs2v.store.reader import Store
from bigs2v.store.relations import TypedEdges
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DatasetOptions


def listed_edges(path: str, key: str, store: Store, dataset: DatasetOptions) -> TypedEdges:
    """A node that the store lacks is numbered on from its own. The code -1 is any relation."""
    relations, nodes = store.relations, NodeIndex(index_arrays(store.node_table()), store.path)
    given = read_typed_pairs(path, key, dataset, relations)
    ends, strangers = np.empty((2, len(given.relations)), np.int64), []
    for code in np.unique(given.relations).tolist():
        meant = relations if code < 0 else [relations[code]]
        kinds = kinds_of_ends(meant, dataset) if nodes.kind_names else (None, None)
        if kinds is None:
            raise UserError(
                f"{path}: the graph's relations join different kinds of node, so add a column "
                f"relation, with {' or '.join(own.name for own in relations)}"
            )
        places = np.flatnonzero(given.relations == code)
        for rows, all_ids, kind in zip(ends, given[:2], kinds, strict=True):
            ids = all_ids.take(places)
            names = node_names(table_of_nodes(ids, (0 * places, [kind]) if kind else None))
            rows[places] = nodes.find(names)
            if kind:
                nodes.check_kind(ids.filter(rows[places] < 0).unique(), kind, path)
            strangers.append((rows, places[rows[places] < 0], names.filter(rows[places] < 0)))
    if (ends < 0).all():
        raise UserError(
            f"no id of {path} is in the graph: they look like {strangers[0][2][0].as_py()!r}, "
            f"and the graph's like {nodes.name(0)!r}"
        )
    unknown = pa.concat_arrays([names for _, _, names in strangers])
    for rows, places, names in strangers:
        rows[places] = store.nodes + find(names, unknown)
    return TypedEdges(store.nodes, relations, ends[0], ends[1], given.relations)

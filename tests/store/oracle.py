"""The graph rules, written slowly and plainly, and a store's contents in the input's order."""

import numpy as np
import scipy.sparse as sp


def normalised(nodes, edges):
    """Dense M from (source, target) or (source, target, weight) tuples."""
    listed = np.zeros((nodes, nodes))
    for source, target, *weight in edges:
        listed[source, target] = listed[source, target] + weight[0] if weight else 1
    adjacency = np.maximum(listed, listed.T)
    np.fill_diagonal(adjacency, 0)
    if adjacency.any():
        adjacency /= np.median(adjacency[adjacency > 0])
    adjacency += np.eye(nodes)
    degrees = adjacency.sum(axis=1)
    return adjacency / np.sqrt(np.outer(degrees, degrees))


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def unshuffled(store):
    """Everything that a store holds about its graph."""
    rows = np.argsort(store.positions())
    labels, splits = store.labels(), store.splits()
    return {
        "ids": store.ids().take(rows).to_pylist(),
        "structure": dense(store.structure_rows(0, store.nodes))[np.ix_(rows, rows)],
        "attributes": dense(store.attribute_rows(0, store.nodes))[rows],
        "layout": store.attribute_layout,
        "labels": labels
        and [[labels[1][at] for at in np.flatnonzero(row)] for row in dense(labels[0])[rows]],
        "splits": None if splits is None else splits[rows].tolist(),
    }


def by_name(ids, names, matrix):
    """The non-zero attributes of each node."""
    return {
        node: {names[column]: row[column] for column in np.flatnonzero(row)}
        for node, row in zip(ids.to_pylist(), dense(matrix), strict=True)
    }


def named_values(store):
    return by_name(store.ids(), store.attribute_names(), store.attribute_rows(0, store.nodes))

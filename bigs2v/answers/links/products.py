"""Sums over listed pairs. A pair's result does not depend on the pairs beside it, to the bit."""

import numpy as np

from bigs2v.answers.links.queries import Rows
from bigs2v.support.compiling import compiled


@compiled
def dots(
    queries: np.ndarray, table: np.ndarray, owners: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """For each of a query's vectors, its product with each pair's row of the table."""
    out = np.empty((queries.shape[1], len(rows)), np.float32)
    for pair in range(len(rows)):
        row = table[rows[pair]]
        for which in range(queries.shape[1]):
            vector, total = queries[owners[pair], which], np.float32(0)
            for at in range(len(row)):
                total += vector[at] * np.float32(row[at])
            out[which, pair] = total
    return out


@compiled
def weighted_sums(
    members: tuple[np.ndarray, np.ndarray], weights: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Of each query's members' rows. SciPy would first copy a table of bytes as floats."""
    out = np.zeros((len(members[0]) - 1, table.shape[1]), np.float32)
    for query, total in enumerate(out):
        for member in range(members[0][query], members[0][query + 1]):
            row, weight = table[members[1][member]], weights[member]
            for at in range(len(row)):
                total[at] += weight * np.float32(row[at])
    return out


@compiled
def outer_entries(
    indptr: np.ndarray, indices: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """The entries of left · rightᵀ that these compressed rows have."""
    out = np.empty(len(indices), np.float32)
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            out[at] = left[row] * right[indices[at]]
    return out


@compiled
def profile_cosines(
    members: tuple[np.ndarray, np.ndarray],
    member_rows: Rows,
    table: Rows,
    owners: np.ndarray,
    rows: np.ndarray,
    profile: np.ndarray,
) -> np.ndarray:
    """The cosine of the sum of a query's members' sparse rows with each pair's unit row.

    A query's pairs should be adjacent. `profile` is a row of zeros, and is left so.
    """
    out, pair = np.empty(len(rows), np.float32), 0
    indptr, indices, values = member_rows
    while pair < len(rows):
        query, square = owners[pair], 1e-12
        own = members[1][members[0][query] : members[0][query + 1]]
        for member in own:
            for at in range(indptr[member], indptr[member + 1]):
                square += values[at] * (2 * profile[indices[at]] + values[at])
                profile[indices[at]] += values[at]
        while pair < len(rows) and owners[pair] == query:
            total = np.float32(0)
            for at in range(table[0][rows[pair]], table[0][rows[pair] + 1]):
                total += profile[table[1][at]] * table[2][at]
            out[pair] = total / np.sqrt(max(square, 1e-12))
            pair += 1
        for member in own:
            for at in range(indptr[member], indptr[member + 1]):
                profile[indices[at]] = 0
    return out


@compiled
def network(features: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """second · units, where units = [features, 1] · first, and all but unit 0 are cut off at 0."""
    out, units = np.empty(features.shape[1], np.float32), np.empty(len(second), np.float32)
    for pair in range(len(out)):
        for unit in range(len(units)):
            units[unit] = first[-1, unit]
        for feature in range(len(features)):
            value = features[feature, pair]
            for unit in range(len(units)):
                units[unit] += value * first[feature, unit]
        total = min(units[0], np.float32(0)) * second[0]
        for unit in range(len(units)):
            total += max(units[unit], np.float32(0)) * second[unit]
        out[pair] = total
    return out


def unit(vectors: np.ndarray, floor: float = 1e-12) -> np.ndarray:
    """Rows of length 1. One that is far shorter than `floor` stays short."""
    return vectors / (np.sqrt(np.square(vectors).sum(-1, keepdims=True)) + np.float32(floor))

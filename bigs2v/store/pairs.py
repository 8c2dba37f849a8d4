"""A store's linked and unlinked pairs of nodes, and the kinds that they join."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from bigs2v.store.reader import Store
from bigs2v.support.compiling import compiled
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks

BLOCK_ENTRIES = 1 << 21


def row_blocks(store: Store) -> list[slice]:
    return blocks(store.nodes, max(1, BLOCK_ENTRIES * store.nodes // store.nonzeros))


def pair_blocks(store: Store) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each linked pair once: its lower row, its higher one, and its entry of M."""
    for rows in row_blocks(store):
        matrix = store.structure_rows(rows.start, rows.stop)
        owners = np.arange(rows.start, rows.stop, dtype=np.int32).repeat(np.diff(matrix.indptr))
        upper = np.flatnonzero(owners < matrix.indices)
        yield owners[upper], matrix.indices[upper], matrix.data[upper]


def edges_of(store: Store) -> sp.coo_array:
    """Each linked pair once, with its weight, between store rows."""
    count, root, at = (store.nonzeros - store.nodes) // 2, np.sqrt(store.degrees()), 0
    ends = np.empty(count, np.int32), np.empty(count, np.int32)
    weights = np.ones(count, np.float32 if store.weight_unit is None else root.dtype)
    for first, second, entries in pair_blocks(store):
        part = slice(at, at := at + len(first))
        ends[0][part], ends[1][part] = first, second
        if store.weight_unit is not None:
            weights[part] = entries * root[first] * root[second]
    return sp.coo_array((weights, ends), (store.nodes, store.nodes))


def linked(edges: sp.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Whether each pair, in either order, is among `edges`, which are above the diagonal."""
    return _has_entries(edges.indptr, edges.indices, pairs.min(1), pairs.max(1))


def spanning(edges: sp.coo_array, order: np.ndarray) -> np.ndarray:
    """Whether each edge, when they come in that order, joins two components (Kruskal)."""
    forest = _forest(edges.shape[0])
    parts = (order[part] for part in blocks(len(order), BLOCK_ENTRIES))
    joins = [_join(*forest, edges.row[part], edges.col[part])[0] for part in parts]
    return np.concatenate([np.empty(0, bool), *joins])


def kinds_of(store: Store) -> np.ndarray | None:
    """Each node's kind: the named one, or 0 or 1 where every edge joins two sides.

    Users and items whose ids differ are read as one kind, so the edges must tell them apart.
    """
    if types := store.node_types():
        return types[0]
    forest, is_forest = _forest(store.nodes), True
    for first, second, _ in pair_blocks(store):
        joins, has_odd_cycle = _join(*forest, first, second)
        if has_odd_cycle:
            return None
        is_forest &= bool(joins.all())
    # A forest has two sides whatever its nodes are.
    return None if is_forest else _sides(*forest)


def by_kinds(pairs: np.ndarray, kinds: np.ndarray | None) -> dict[tuple[int, int], np.ndarray]:
    """For each two kinds, the lower first, their pairs in that order."""
    if kinds is None:
        return {(0, 0): pairs}
    pairs = np.where(kinds[pairs[:, :1]] > kinds[pairs[:, 1:]], pairs[:, ::-1], pairs)
    codes = kinds[pairs[:, 0]].astype(np.int32) * 256 + kinds[pairs[:, 1]]
    return {divmod(code, 256): pairs[codes == code] for code in np.unique(codes).tolist()}


def non_edges(
    edges: sp.csr_array,
    kinds: np.ndarray | None,
    present: np.ndarray,
    rng: np.random.Generator,
    among: np.ndarray | None = None,
) -> np.ndarray:
    """One for each `present` pair, of the same two kinds: any other would be too easy to reject."""
    rows = np.arange(edges.shape[0]) if among is None else np.flatnonzero(among)
    found = [np.empty((0, 2), np.int64)]
    for (first, second), own in by_kinds(present, kinds).items():
        ends = [rows if kinds is None else rows[kinds[rows] == kind] for kind in (first, second)]
        marks = np.zeros((2, edges.shape[0]), bool)
        marks[0, ends[0]] = marks[1, ends[1]] = True
        possible = len(ends[0]) * (len(ends[1]) if first != second else (len(ends[0]) - 1) / 2)
        free_share = 1 - _count_between(edges.indptr, edges.indices, marks) / possible
        wanted = len(own) if free_share > 0 else 0
        while wanted:
            draws = min(int(2 * len(own) / free_share), 1 << 22)
            pairs = np.sort(np.column_stack([rng.choice(end, draws) for end in ends]))
            found.append(pairs[(pairs[:, 0] != pairs[:, 1]) & ~linked(edges, pairs)][:wanted])
            wanted -= len(found[-1])
    if len(found) == 1 and len(present):
        raise UserError("every pair of nodes is an edge, so there are no links to predict")
    return np.concatenate(found)


@compiled
def _has_entries(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    found = np.zeros(len(rows), np.bool_)
    for pair, row in enumerate(rows):
        own = indices[indptr[row] : indptr[row + 1]]
        at = np.searchsorted(own, columns[pair])
        found[pair] = at < len(own) and own[at] == columns[pair]
    return found


@compiled
def _count_between(indptr: np.ndarray, indices: np.ndarray, marks: np.ndarray) -> int:
    """The entries with one end marked in each of the two rows."""
    count = 0
    for row in range(len(indptr) - 1):
        for other in indices[indptr[row] : indptr[row + 1]]:
            count += (marks[0, row] & marks[1, other]) | (marks[1, row] & marks[0, other])
    return count


def _forest(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Union-find: each node's parent, and whether it is on the other side from it."""
    return np.arange(nodes, dtype=np.int32), np.zeros(nodes, np.int8)


@compiled
def _root(parents: np.ndarray, sides: np.ndarray, node: int) -> tuple[int, int]:
    at, side = np.int64(node), 0
    while parents[at] != at:
        parent = parents[at]
        sides[at] ^= sides[parent]
        parents[at] = parents[parent]
        side ^= sides[at]
        at = np.int64(parents[at])
    return int(at), side


@compiled
def _join(
    parents: np.ndarray, sides: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Which of the edges join two components, and whether another stays on one side."""
    joins, has_odd_cycle = np.zeros(len(first), np.bool_), False
    for edge in range(len(first)):
        root, side = _root(parents, sides, first[edge])
        other, other_side = _root(parents, sides, second[edge])
        if root == other:
            has_odd_cycle |= side == other_side
        else:
            joins[edge] = True
            parents[max(root, other)], sides[max(root, other)] = (
                min(root, other),
                side == other_side,
            )
    return joins, has_odd_cycle


@compiled
def _sides(parents: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.array([_root(parents, sides, node)[1] for node in range(len(parents))])

"""Counting paths of two and three edges from a node, within a budget of steps.

With d a node's degree plus one, and i–a–k–j a path, the sums are

    two edges, at k:     Σ 1        near(k) = Σ d_a^-½        rare(k) = Σ 1/d_a
    three edges, at j:   Σ near(k)/d_k        Σ rare(k)/d_k        Σ near(k)²/d_k^1.5

The rarest neighbours and the nearest k go first, since they say most, and only the start of a hub's
row is read. Rows are shuffled, so that is a fair sample.
"""

import numpy as np

from bigs2v.support.compiling import compiled

# Three sums for each length of path, and a column that keeps rows aligned.
SUMS, TWO, THREE = 4, 0, 1
# No row takes more than this part of the budget, and no more middles go on than this part of it.
ROW_SHARE, MIDDLE_SHARE = 10, 40


@compiled
def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest values above 0, largest first. None is negative."""
    # A positive float's leading bits rise with it, so counting them finds the cut without a sort.
    bits, sizes = values.view(np.int32), np.zeros(1 << 11, np.int32)
    for each in bits:
        sizes[each >> 20] += 1
    cut, held = len(sizes), 0
    while cut > 1 and held < count:
        cut -= 1
        held += sizes[cut]
    kept, held = np.empty(held + 1, np.int64), 0
    for place, each in enumerate(bits):
        kept[held] = ((0x7FFFFFFF - each) << 32) + place
        held += each >> 20 >= cut
    kept[:held].sort()
    return kept[: min(held, count)] & 0xFFFFFFFF


@compiled
def _spread(
    row: np.ndarray,
    amounts: tuple[float, float, float],
    sums: np.ndarray,
    reached: np.ndarray,
    count: int,
) -> int:
    """Add to the sums of a row's nodes, and list those that had none. Returns how many have."""
    for node in row:
        reached[count] = node
        count += sums[node, 0] == 0
        sums[node, 0] += amounts[0]
        sums[node, 1] += amounts[1]
        sums[node, 2] += amounts[2]
    return count


@compiled
def _pick(nodes: np.ndarray, most: int, is_open: np.ndarray, picks: np.ndarray, count: int) -> int:
    """Append the first `most` of `nodes` that are open, and close them."""
    stop = count + most
    for node in nodes:
        if count == stop:
            break
        if node >= 0 and is_open[node]:
            is_open[node], picks[count] = False, node
            count += 1
    return count


@compiled
def follow_paths(
    graph: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    steps: int,
    origins: np.ndarray,
    first_hops: tuple[np.ndarray, np.ndarray],
    barred: tuple[np.ndarray, np.ndarray],
    asked: tuple[np.ndarray, np.ndarray],
    suggested: np.ndarray,
    wanted: tuple[int, int, int],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[np.ndarray, ...]:
    """The path sums of each query's `asked` nodes, and of the candidates that it picks.

    `graph` is indptr, indices, d^-½, and the targets by falling degree. The pairs are compressed
    rows, one for each query. A query's origin is its own node, or -1. It picks those `suggested`,
    and `wanted` more by paths of two, by paths of three and by degree, but none that is barred.
    `scratch` is the sums, a list of nodes, and which nodes are targets. It is left as it was.

    Returns each pair's query, node and sums, whether it is asked and neither picked nor barred,
    and each query's totals. The asked pairs come first, in their order.
    """
    indptr, indices, roots, popular = graph
    sums, reached, is_open = scratch
    room = len(asked[1]) + len(origins) * (suggested.shape[1] + wanted[0] + wanted[1] + wanted[2])
    owners, nodes, count = np.empty(room, np.int32), np.empty(room, np.int32), len(asked[1])
    found, apart = np.empty((room, 2, SUMS), np.float32), np.zeros(room, np.bool_)
    totals, values = np.zeros((len(origins), 2, SUMS), np.float32), np.empty(2 * steps, np.float32)
    for query, origin in enumerate(origins):
        closed = barred[1][barred[0][query] : barred[0][query + 1]]
        closed = closed[is_open[closed]]
        for node in closed:
            is_open[node] = False
        start, middles = count, first_hops[1][first_hops[0][query] : first_hops[0][query + 1]]
        counts = np.zeros(2, np.int64)
        for hop in range(2):
            left, own = steps, sums[hop]
            for middle in middles:
                if left <= 0:
                    break
                first, root = indptr[middle], roots[middle]
                row = indices[first : min(indptr[middle + 1], first + steps // ROW_SHARE)]
                amounts = np.float32(1), root, root * root
                if hop == THREE:
                    near, rare = sums[TWO, middle, 1] * root, sums[TWO, middle, 2] * root
                    amounts = near * root, rare * root, near * near * root
                counts[hop] = _spread(row, amounts, own, reached[hop], counts[hop])
                left -= len(row)
            if origin >= 0:
                own[origin] = 0
            ends = reached[hop, : counts[hop]]
            for at, node in enumerate(ends):
                for column in range(3):
                    totals[query, hop, column] += own[node, column]
                values[at] = own[node, 2 if hop == TWO else 0] * is_open[node]
                if hop == THREE:
                    values[at] *= np.sqrt(roots[node])
            if wanted[hop]:
                best = ends[_largest(values[: len(ends)], wanted[hop])]
                count = _pick(best, wanted[hop], is_open, nodes, count)
            if hop == TWO:
                for at, node in enumerate(ends):
                    values[at] = own[node, 1] * roots[node] * roots[node]
                middles = ends[_largest(values[: len(ends)], steps // MIDDLE_SHARE)]
        count = _pick(suggested[query], suggested.shape[1], is_open, nodes, count)
        count = _pick(popular, wanted[2], is_open, nodes, count)
        for at in range(asked[0][query], asked[0][query + 1]):
            nodes[at], apart[at] = asked[1][at], is_open[asked[1][at]]
        for first, stop in ((asked[0][query], asked[0][query + 1]), (start, count)):
            for at in range(first, stop):
                owners[at] = query
                for hop in range(2):
                    for column in range(SUMS):
                        found[at, hop, column] = sums[hop, nodes[at], column]
        for some in (closed, nodes[start:count]):
            for node in some:
                is_open[node] = True
        for hop in range(2):
            for node in reached[hop, : counts[hop]]:
                for column in range(SUMS):
                    sums[hop, node, column] = 0
    return owners[:count], nodes[:count], found[:count], apart[:count], totals

"""Counting paths of two and three edges from a node, within a budget of steps.

With i–a–k–j a path, and d a node's degree plus one in the view that it is left by, the sums are

    two edges, at k:     Σ 1        near(k) = Σ d_a^-½        rare(k) = Σ 1/d_a
    three edges, at j:   Σ near(k)/d_k        Σ rare(k)/d_k        Σ near(k)²/d_k^1.5

The rarest neighbours and the nearest k go first, since they say most, and only the start of a hub's
row is read. Rows are shuffled, so that is a fair sample.

A query numbers the nodes as it reaches them, so its sums lie side by side in the cache.
"""

import numpy as np

from bigs2v.answers.links.queries import Rows
from bigs2v.support.compiling import compiled

# Each route's features: one sum as it is, and the others as shares of the query's totals.
OF_TWO = "common neighbours", "two edges", "share of near", "share of rare"
OF_THREE = "three edges", "share through near", "share through rare", "share through nearest"
# No row takes more than this part of the budget, and no more middles go on than this part of it.
ROW_SHARE, MIDDLE_SHARE = 10, 40
# Of a hub's own neighbours, only so many speak for it: the rarest.
MOST_NEIGHBOURS = 1000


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
def _steps_from(
    graph: Rows, view: int, middles: np.ndarray, steps: int, ends: np.ndarray
) -> np.ndarray:
    """Copy the rows of as many middles as the budget allows to `ends`. Returns their bounds.

    The loops are kept apart, so that each has many reads from memory under way at once.
    """
    (indptr, starts, nodes), used = graph, 0
    firsts, bounds = np.empty(len(middles), np.int64), np.zeros(len(middles) + 1, np.int64)
    while used < len(middles) and bounds[used] < steps:
        first, stop = indptr[view, middles[used]], indptr[view, middles[used] + 1]
        firsts[used] = starts[view] + first
        bounds[used + 1] = bounds[used] + min(stop - first, steps // ROW_SHARE)
        used += 1
    for at in range(used):
        if bounds[at] < bounds[at + 1]:
            ends[bounds[at]] = nodes[firsts[at]]
    for at in range(used):
        for step in range(1, bounds[at + 1] - bounds[at]):
            ends[np.uint64(bounds[at] + step)] = nodes[np.uint64(firsts[at] + step)]
    return bounds[: used + 1]


@compiled
def _number(ends: np.ndarray, places: np.ndarray, reached: np.ndarray, count: int) -> int:
    """Put the nodes' places in their stead, and number new ones. Returns the next number."""
    for at in range(len(ends)):
        node = np.uint32(ends[at])
        known = places[node]
        places[node] = ends[at] = known | (count * (known == 0))
        reached[np.uint32(count)] = node
        count += known == 0
    return count


@compiled
def _pick(
    nodes: np.ndarray,
    most: int,
    numbering: tuple[np.ndarray, np.ndarray, np.ndarray],
    count: int,
    picks: np.ndarray,
    picked: int,
) -> tuple[int, int]:
    """Append the first `most` of these targets that are open, and close them."""
    (places, reached, openness), stop = numbering, picked + most
    for node in nodes:
        if picked == stop:
            break
        if node < 0:
            continue
        if places[node] == 0:
            places[node], reached[count], openness[count] = count, node, 1
            count += 1
        if openness[places[node]]:
            openness[places[node]], picks[picked] = 0, node
            picked += 1
    return count, picked


@compiled
def _row(views: Rows, view: int, node: int) -> np.ndarray:
    indptr, starts, nodes = views
    return nodes[starts[view] + indptr[view, node] : starts[view] + indptr[view, node + 1]]


@compiled
def follow_paths(
    graph: Rows,
    roots: np.ndarray,
    targets: tuple[np.ndarray, np.ndarray],
    routes: np.ndarray,
    steps: int,
    origins: np.ndarray,
    first_hops: Rows,
    asked: tuple[np.ndarray, np.ndarray],
    suggested: np.ndarray,
    wanted: tuple[int, int, int],
    places: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The path features of each query's `asked` nodes, and of the candidates that it picks.

    `graph` and `first_hops` are `Views`, of nodes and of queries, and `roots` has d^-½ in each.
    `targets` is each node's d^-¼, or 0 if it is no target, and the targets by falling degree.
    A query's origin is its own node, or -1. It picks those `suggested`, and `wanted` more by each
    route of two, by each of three and by degree, but none that it has in the first view.
    `places` has a zero for each node, and is left so.

    Returns each pair's query, node and features, and whether it is asked and neither picked nor
    barred. The asked pairs come first, in their order.
    """
    (discounts, popular), threes = targets, (routes[:, 2] >= 0).sum()
    most = suggested.shape[1] + wanted[0] * (len(routes) - threes) + wanted[1] * threes + wanted[2]
    room = len(asked[1]) + len(origins) * most
    owners, nodes, picked = np.empty(room, np.int32), np.empty(room, np.int32), len(asked[1])
    features, apart = np.empty((len(routes), 4, room), np.float32), np.zeros(room, np.bool_)
    longest = 0
    for query in range(len(origins)):
        longest = max(longest, len(_row(first_hops, 0, query)))
    room = 3 + min(len(places), longest + most + len(routes) * (steps + steps // ROW_SHARE))
    sums, reached = np.empty((len(routes), room, 4), np.float32), np.zeros(room, np.int32)
    openness, values = np.zeros(room, np.float32), np.empty(room, np.float32)
    counts, shares = np.empty(len(routes), np.int64), np.empty((len(routes), 3), np.float32)
    numbering, ends = (places, reached, openness), np.empty(steps + steps // ROW_SHARE, np.int32)
    for query, origin in enumerate(origins):
        start, count, two = picked, 1, 0
        for closed in (
            origins[query : query + (origin >= 0)].astype(np.int32),
            _row(first_hops, 0, query),
        ):
            for node in closed:
                if places[node] == 0:
                    places[node], reached[count], openness[count] = count, node, 0
                    count += 1
        for route in range(len(routes)):
            is_three, own, before = routes[route, 2] >= 0, sums[route], count
            view = routes[route, 2 if is_three else 1]
            if is_three:
                for place in range(counts[two]):
                    root = roots[view, np.uint32(reached[place])]
                    values[place] = sums[two, place, 1] * root * root
                order = _largest(values[: counts[two]], steps // MIDDLE_SHARE)
                middles = reached[order]
            else:
                two, middles = route, _row(first_hops, routes[route, 0], query)
                order = _largest(roots[view][middles], MOST_NEIGHBOURS)
                middles = middles[order]
            bounds = _steps_from(graph, view, middles, steps, ends)
            count = _number(ends[: bounds[-1]], places, reached, count)
            own.reshape(-1)[: 4 * count] = 0
            for at in range(len(bounds) - 1):
                root = roots[view, middles[at]]
                first, second, third = np.float32(1), root, root * root
                if is_three:
                    near, rare = sums[two, order[at], 1] * root, sums[two, order[at], 2] * root
                    first, second, third = near * root, rare * root, near * near * root
                for step in range(bounds[at], bounds[at + 1]):
                    end = np.uint32(ends[np.uint64(step)])
                    own[end, 0] += first
                    own[end, 1] += second
                    own[end, 2] += third
            if origin >= 0:
                own[1] = 0
            for place in range(before, count):
                openness[np.uint32(place)] = discounts[np.uint32(reached[np.uint32(place)])]
            first = second = third = np.float32(1e-20)
            for place in range(count):
                first, second = first + own[place, 0], second + own[place, 1]
                third += own[place, 2]
                by_two = own[place, 2] * (openness[place] > 0)
                values[place] = own[place, 0] * openness[place] if is_three else by_two
            counts[route], shares[route] = count, (1000 / first, 1000 / second, 1000 / third)
            if some := wanted[1] if is_three else wanted[0]:
                best = reached[_largest(values[:count], some)]
                count, picked = _pick(best, some, numbering, count, nodes, picked)
        count, picked = _pick(suggested[query], suggested.shape[1], numbering, count, nodes, picked)
        count, picked = _pick(popular, wanted[2], numbering, count, nodes, picked)
        for at in range(asked[0][query], asked[0][query + 1]):
            nodes[at] = node = asked[1][at]
            apart[at] = (openness[places[node]] if places[node] else discounts[node]) > 0
        for begin, stop in ((asked[0][query], asked[0][query + 1]), (start, picked)):
            owners[begin:stop] = query
            for route in range(len(routes)):
                out, is_three = features[route], routes[route, 2] >= 0
                for at in range(begin, stop):
                    place = places[nodes[at]]
                    place *= place < counts[route]  # the sums at place 0 are 0
                    first, second = sums[route, place, 0], sums[route, place, 1]
                    third = sums[route, place, 2]
                    out[0, at] = 30 * first if is_three else first
                    out[1, at] = first * shares[route, 0] if is_three else 30 * third
                    out[2, at], out[3, at] = second * shares[route, 1], third * shares[route, 2]
        for node in reached[1:count]:
            places[node] = 0
    return owners[:picked], nodes[:picked], features[:, :, :picked], apart[:picked]

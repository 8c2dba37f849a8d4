"""Cutting a count into consecutive ranges."""

from itertools import pairwise


def cut(count: int, parts: int) -> list[slice]:
    """`count` items as consecutive runs whose lengths differ by at most one."""
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def blocks(count: int, size: int) -> list[slice]:
    """`count` items as consecutive runs of `size`, and a shorter last one."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def length(rows: slice) -> int:
    return int(rows.stop - rows.start)


def within(outer: slice, other: slice) -> slice:
    """The part of `other` that lies in `outer`, counted from the start of `outer`."""
    return slice(
        *(min(max(end - outer.start, 0), length(outer)) for end in (other.start, other.stop))
    )


def in_turn(first: int, step: int, turns: int) -> slice:
    """Of the rows from number `first` on, those whose turn it is."""
    return slice((step - first) % turns, None, turns)

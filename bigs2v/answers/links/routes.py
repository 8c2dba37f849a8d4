"""Which paths speak for a link: those that best lead to the ends of hidden edges.

A route names a view for each of its two or three edges, such as follows, bought. The views are the
wanted edges, the same backwards, all edges, all but those that tell nothing, and each term. In a
plain graph these are one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from bigs2v.answers.links.queries import Lists, Views
from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.wiring import Wiring

WANTED = 0
# There may be one more route for each term, up to the most.
FEW_ROUTES, MOST_ROUTES, MOST_TERMS = 8, 14, 32
# So many hidden edges are tried, along so many edges of a row, or more at a path's last step.
TRIED, ROW_SAMPLE, LAST_SAMPLE = 1500, 15, 200
# In nats for each hidden edge.
LEAST_GAIN = 0.01
# A term tells nothing below this part of the usual gain for each edge.
LEAST_TELLING = 0.25


@dataclass(frozen=True)
class Routes:
    # Each view's terms.
    masks: np.ndarray
    reverse: np.ndarray
    # Three views for each route, of which the last may be -1. One of three follows its first two.
    steps: np.ndarray

    @classmethod
    def usual(cls, wiring: Wiring, question: Question) -> "Routes":
        """To the targets of the nodes that share a target, and to the targets' own targets."""
        reverse = wiring.reverse
        wanted = np.isin(np.arange(len(reverse)), question.terms)
        masks = _distinct(np.stack([wanted, wanted[reverse], np.ones_like(wanted)]))
        back = int((wanted != wanted[reverse]).any())
        onward = [(WANTED, WANTED, -1)] * (back and question.kind in question.among)
        return cls(masks, reverse, np.array([(WANTED, back, -1), (WANTED, back, WANTED), *onward]))

    @cached_property
    def back(self) -> int:
        return self.backwards(WANTED)

    @cached_property
    def whole(self) -> int:
        return int(self.masks.all(1).argmax())

    def backwards(self, view: int) -> int:
        return int((self.masks == self.masks[view, self.reverse]).all(1).argmax())

    def extended(self, wiring: Wiring, hidden: np.ndarray) -> "Routes":
        """With the routes that add most to the likelihood of `hidden`, which `wiring` lacks."""
        if len(self.reverse) == 1 or wiring.terms is None or not len(hidden):
            return self
        sizes = np.bincount(wiring.terms, minlength=len(self.reverse))
        large = np.argsort(-sizes, kind="stable")[:MOST_TERMS]
        single = np.eye(len(sizes), dtype=bool)[np.union1d(large, self.reverse[large])]
        every = Routes(_distinct(np.r_[self.masks, single]), self.reverse, self.steps)
        views, hidden = wiring.views(every.masks), hidden[:TRIED]
        chances = _chances(every, views, hidden)
        # Each hidden edge is explained by its best route, or by its target's popularity.
        best = (views[self.back].lengths[hidden[:, 1]] + 1) / (len(views[WANTED].nodes) + 1)
        if not (telling := every._telling(_gains(chances, best), sizes)).all():
            every = Routes(_distinct(np.r_[every.masks, [telling]]), self.reverse, self.steps)
            del views
            chances = _chances(every, wiring.views(every.masks), hidden)
        count = len(every.masks)
        shape = count, count, count + 1
        chosen: set[tuple[int, ...]] = set()
        adding = set(map(tuple, self.steps.tolist()))
        while len(chosen | adding) <= min(FEW_ROUTES + len(sizes), MOST_ROUTES):
            chosen |= adding
            numbers = [np.ravel_multi_index(route, shape, "wrap") for route in adding]
            best = np.maximum(best, chances[numbers].toarray().max(0))
            if (gains := _gains(chances, best)).max() < LEAST_GAIN * len(hidden):
                break
            first, second, third = map(int, np.unravel_index(gains.argmax(), shape))
            adding = {(first, second, -1), (first, second, third if third < count else -1)}
        steps = np.array(sorted(chosen, key=lambda r: (r[:2] != (WANTED, self.back), r)))
        used = np.union1d(np.arange(len(self.masks)), steps[steps >= 0])
        return Routes(
            every.masks[used], self.reverse, np.where(steps < 0, -1, used.searchsorted(steps))
        )

    def _telling(self, gains: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The terms but those whose routes gain far less for each edge than routes along all."""
        count = len(self.masks)
        gains = gains.reshape(count, count, count + 1)
        by_view = np.max([gains.max((1, 2)), gains.max((0, 2)), gains.max((0, 1))[:count]], 0)
        is_single, by_term = self.masks.sum(1) == 1, np.full(len(sizes), np.inf)
        by_term[self.masks[is_single].argmax(1)] = by_view[is_single]
        usual = by_view[self.whole] * sizes / sizes.sum()
        return np.maximum(by_term, by_term[self.reverse]) >= LEAST_TELLING * usual  # type: ignore[no-any-return]


def _gains(chances: sp.csr_array, best: np.ndarray) -> np.ndarray:
    """What each route would add to the log likelihood of pairs with these chances."""
    gains = chances.copy()
    gains.data = np.log(gains.data / best[gains.indices]).clip(0)
    return gains.sum(1)  # type: ignore[no-any-return]


def _distinct(masks: np.ndarray) -> np.ndarray:
    return masks[np.sort(np.unique(masks, axis=0, return_index=True)[1])]


def _chances(routes: Routes, views: Views, pairs: np.ndarray) -> sp.csr_array:
    """For each route and pair, the chance that a walk from its source ends at its target."""
    count = len(views)

    def step(nodes: np.ndarray, most: int) -> list[Lists]:
        return [view.take(nodes, most) for view in views]

    # The walks meet at their second edge's end, which is the target itself for a route of two.
    lasts = [(np.arange(len(pairs)), pairs[:, 1], np.full(len(pairs), count), np.ones(len(pairs)))]
    ends = step(pairs[:, 1], LAST_SAMPLE)
    for third in range(count):
        own = ends[routes.backwards(third)]
        shares = 1 / views[third].lengths_of(own.nodes)
        lasts.append((own.owners, own.nodes, np.full(len(shares), third), shares))
    owners, nodes, thirds, shares = map(np.concatenate, zip(*lasts, strict=True))
    meetings, places = np.unique((owners.astype(np.int64) << 32) + nodes, return_inverse=True)
    closing = sp.csr_array(
        (shares, (places, thirds * len(pairs) + owners)), (len(meetings), (count + 1) * len(pairs))
    )
    parts: list[tuple[np.ndarray, ...]] = []
    for near in step(pairs[:, 0], ROW_SAMPLE):
        whose = near.owners.astype(np.int64)
        for far in step(near.nodes, ROW_SAMPLE):
            codes = (whose[far.owners] << 32) + far.nodes
            places = meetings.searchsorted(codes).clip(max=len(meetings) - 1)
            middles = far.owners[met := meetings[places] == codes]
            shares = 1 / (near.lengths[whose[middles]] * far.lengths[middles])
            parts.append((np.full(len(shares), len(parts)), places[met], shares))
    rows, places, shares = map(np.concatenate, zip(*parts, strict=True))
    opening = sp.csr_array((shares, (rows, places)), (count**2, len(meetings)))
    return (opening @ closing).reshape(-1, len(pairs)).tocsr()

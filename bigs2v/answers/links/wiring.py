"""A graph's edges in all their terms, and views of it that have only some terms' edges."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from bigs2v.answers.links.queries import Lists, Views
from bigs2v.answers.links.questions import Question, reverse_terms
from bigs2v.store.relations import Relation
from bigs2v.support.compiling import compiled

if TYPE_CHECKING:
    from bigs2v.store.reader import Store


@dataclass(frozen=True)
class Wiring:
    """Compressed rows, sorted by term and neighbour, with each edge at both ends.

    Self loops are passed over. A plain graph has no relations and no `terms`.
    """

    indptr: np.ndarray
    nodes: np.ndarray
    terms: np.ndarray | None = None
    relations: list[Relation] = field(default_factory=list)
    kinds: np.ndarray | None = None
    kind_names: list[str] = field(default_factory=list)
    dropped: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @classmethod
    def of(cls, store: "Store") -> "Wiring":
        kinds, names = store.node_types() or (None, [])
        if store.relations:
            return cls(*store.term_rows(0, store.nodes)[:3], store.relations, kinds, names)
        matrix = store.structure_rows(0, store.nodes)
        return cls(matrix.indptr, matrix.indices, None, [], kinds, names)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def reverse(self) -> np.ndarray:
        return reverse_terms(self.relations)

    def without(self, pairs: np.ndarray) -> "Wiring":
        """No edge is left between the two nodes of a pair, in either direction or any relation."""
        return replace(self, dropped=np.r_[self.dropped, pairs])

    def sides(self, question: Question) -> tuple[np.ndarray, np.ndarray]:
        """Which nodes are its sources, and which its targets."""
        if self.kinds is None:
            return (np.ones(len(self), bool),) * 2
        names = np.array(self.kind_names, object)
        return (names == question.kind)[self.kinds], np.isin(names, np.array(question.among))[
            self.kinds
        ]

    def views(self, masks: np.ndarray) -> Views:
        """Each row of `masks` marks a view's terms. Its lists are sorted, without repeats."""
        terms = np.empty(0, np.int16) if self.terms is None else self.terms
        rows = self.indptr.astype(np.int64, copy=False), self.nodes, terms
        dropped = Lists.of_pairs(np.r_[self.dropped, self.dropped[:, ::-1]], len(self))
        indptr, starts, nodes = _filtered(rows, masks, tuple(dropped))
        return Views(indptr, starts, nodes[: starts[-1]])


@compiled
def _filtered(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    masks: np.ndarray,
    dropped: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bounds, ends, terms = rows
    room = 0 if len(terms) else len(ends) * len(masks)
    uses = masks.sum(0)
    for term in terms:
        room += int(uses[term])
    indptr, starts = (
        np.zeros((len(masks), len(bounds)), np.int64),
        np.zeros(len(masks) + 1, np.int64),
    )
    nodes, count = np.empty(room + 1, np.int32), 0
    for view, mask in enumerate(masks):
        is_merged = mask.sum() > 1
        for row in range(len(bounds) - 1):
            first, barred = count, dropped[1][dropped[0][row] : dropped[0][row + 1]]
            for at in range(bounds[row], bounds[row + 1]):
                nodes[count] = ends[at]
                count += ends[at] != row and (len(terms) == 0 or mask[terms[at]])
            if (is_merged and count - first > 1) or len(barred):
                own, count, last, passed = nodes[first:count], first, -1, 0
                own.sort()
                for node in own:
                    while passed < len(barred) and barred[passed] < node:
                        passed += 1
                    nodes[count] = node
                    count += node != last and (passed == len(barred) or barred[passed] != node)
                    last = node
            indptr[view, row + 1] = count - starts[view]
        starts[view + 1] = count
    return indptr, starts, nodes


@compiled
def has_edges(
    edges: tuple[np.ndarray, np.ndarray], sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The rows are sorted."""
    found = np.zeros(len(sources), np.bool_)
    for pair, source in enumerate(sources):
        row = edges[1][edges[0][source] : edges[0][source + 1]]
        at = np.searchsorted(row, targets[pair])
        found[pair] = at < len(row) and row[at] == targets[pair]
    return found

"""`recommend` and `score` by ids: which model answers, and what it is told of each node."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from bigs2v.answers.links.additions import Additions, kinds_in, renumbered
from bigs2v.answers.links.keeping import is_kept, link_arrays, rebuilt
from bigs2v.answers.links.model import LinkModel, Newcomers
from bigs2v.answers.links.queries import Described, Lists, Queries
from bigs2v.answers.links.questions import Question
from bigs2v.distributed.limits import TURN
from bigs2v.readers.graph import Graph
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.readers.pairs import Pairs, kinds_of_ends
from bigs2v.run.edges import Edges
from bigs2v.run.generation import Generation
from bigs2v.run.kept import Arrays
from bigs2v.support.errors import UserError, require
from bigs2v.support.ranges import blocks

if TYPE_CHECKING:
    from bigs2v.answers.links.likeness import Describer

log = logging.getLogger(__name__)

# Queries hold a copy of their edges and attributes, so they are made so many at a time.
GROUP_QUERIES = 1 << 18


@dataclass(frozen=True)
class Recommendations:
    queries: pa.Table
    owners: np.ndarray
    """For each link, its place in `queries`. They are in order."""
    neighbours: pa.Table
    ranks: np.ndarray
    scores: np.ndarray

    def table(self) -> pa.Table:
        own, names = self.queries.take(self.owners), {"id": "neighbour", "type": "neighbour_type"}
        return pa.table(
            {name: own[name] for name in own.column_names}
            | {names[name]: self.neighbours[name] for name in own.column_names}
            | {"rank": self.ranks, "score": self.scores}
        )

    def lists(self) -> list[list[tuple[str, float]]]:
        pairs = zip(self.neighbours["id"].to_pylist(), self.scores.tolist(), strict=True)
        counts = np.bincount(self.owners, minlength=len(self.queries)).tolist()
        return [[next(pairs) for _ in range(count)] for count in counts]


class Links:
    """Threads may share it. Each question has a model of its own."""

    def __init__(self, generation: Generation, edges: Edges) -> None:
        self.generation, self.edges, self.nodes = generation, edges, edges.nodes
        self._graph = edges.relations, self.nodes.kind_names
        self._models: dict[Question, tuple[LinkModel, Arrays]] = {}

    def prepare(self) -> None:
        """Open the models that are kept already, and load their kernels."""
        relations, kinds = [None, *(each.name for each in self._graph[0])], [None, *self._graph[1]]
        for relation, among, incoming in product(relations, kinds, (False, True)):
            with suppress(UserError):
                for question in Question.all_of(*self._graph, relation, None, among, incoming):
                    if question not in self._models and is_kept(self.generation, question):
                        _Side(self, question, None, 1).recommend(np.array([0]), np.array([-1]), 1)

    def recommend(
        self,
        ids: Sequence[str] | None,
        k: int,
        kind: str | None = None,
        among: str | None = None,
        new: Graph | None = None,
        threads: int = 1,
        relation: str | None = None,
        direction: str = "out",
        origin: str = "id",
    ) -> Iterator[Recommendations]:
        """In groups. Without `ids`, for all nodes that fit: those that `new` names, or the run's.

        `origin` is what errors call the ids.
        """
        require(k > 0, "k", k, "above 0")
        require(direction in ("out", "in"), "direction", direction, "out or in")
        wish = *self._graph, relation, kind, among, direction == "in"
        questions = Question.all_of(*wish) if ids is None else [Question.of(*wish)]
        added = Additions(new, self.nodes, self.edges.relations) if new else None
        sides: dict[Question, _Side] = {}
        for queries, rows, places in self._queries(ids, questions, added, origin):
            kinds, count = kinds_in(queries, self.nodes), len(self.nodes)
            parts = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.int32), np.empty(0, "f"))]
            for question in questions:
                if len(at := np.flatnonzero(kinds == self.numbers([question.kind])[0])):
                    if question not in sides:
                        sides[question] = _Side(self, question, added, threads)
                    owners, *rest = sides[question].recommend(rows[at], places[at], k)
                    parts.append((at[owners], *rest))  # type: ignore[arg-type]
            found = [np.concatenate(part) for part in zip(*parts, strict=True)]
            order = found[0].argsort(kind="stable")
            owners, ends, ranks, scores = (part[order] for part in found)
            neighbours = self.nodes.take(ends.clip(max=count - 1))
            if added and (ends >= count).any():
                order = np.where(ends < count, np.arange(len(ends)), len(ends) + ends - count)
                neighbours = pa.concat_tables([neighbours, added.nodes]).take(order)
            yield Recommendations(queries, owners, neighbours, ranks, scores)

    def score(self, pairs: Pairs, new: Graph | None = None, threads: int = 1) -> np.ndarray:
        added = Additions(new, self.nodes, self.edges.relations) if new else None
        scores = np.empty(len(pairs.sources), np.float32)
        for number in np.unique(pairs.relations).tolist():
            at = pairs.relations == number
            scores[at] = self._score(pairs, at, number, added, threads)
        return scores

    def model(self, question: Question, threads: int) -> tuple[LinkModel, Arrays]:
        if question not in self._models:
            with TURN:
                if question not in self._models:
                    arrays = link_arrays(self.generation, self.edges, question, threads)
                    self._models[question] = rebuilt(LinkModel, arrays, "model"), arrays
        return self._models[question]

    def numbers(self, kinds: Sequence[str | None]) -> list[int]:
        """As `kinds_in` gives them."""
        return [0 if name is None else self.nodes.kind_names.index(name) for name in kinds]

    def _score(
        self, pairs: Pairs, chosen: np.ndarray, number: int, added: Additions | None, threads: int
    ) -> np.ndarray:
        """Those of one relation, or at -1 of any."""
        relations, dataset = self.edges.relations, self.generation.config.dataset
        name, own = (
            (None, relations) if number < 0 else (relations[number].name, [relations[number]])
        )
        kinds = kinds_of_ends(own, dataset) if self.nodes.kind_names else (None, None)
        if kinds is None:
            raise UserError(
                f"{pairs.origin}: the run's relations join different kinds of node, so add "
                f"relation={' or '.join(each.name for each in relations)}, or such a column"
            )
        ends = [
            self._table(ids.filter(chosen), kind)
            for ids, kind in zip(pairs[:2], kinds, strict=True)
        ]
        rows, places = np.stack([self._located(end, added, pairs.origin) for end in ends], 1)
        if chosen.all() and len(chosen) > 1 and (rows < 0).all() and (places < 0).all():
            raise UserError(
                f"{pairs.origin}: no id of the pairs is in {self.generation.run.path}: they look "
                f"like {pairs.sources[0].as_py()!r}, and its own like {self.nodes.ids[0].as_py()!r}"
            )
        self._warn_of_strangers(pa.concat_tables(ends), rows.ravel(), places.ravel())
        # Paths can start at a new node, but none leads to it.
        turned = (rows[1] < 0) & (rows[0] >= 0) & (places[1] >= 0)
        if added:
            turned &= np.diff(added.wiring.indptr)[places[1]] > 0
        scores = np.empty(len(turned), np.float32)
        for order, at in (1, ~turned), (-1, turned):
            if at.any():
                question = Question.of(*self._graph, name, *kinds[::order], order < 0)  # type: ignore[call-arg]
                side = _Side(self, question, added, threads)
                scores[at] = side.score(rows[::order, at], places[::order, at])
        return scores

    def _queries(
        self,
        ids: Sequence[str] | None,
        questions: list[Question],
        added: Additions | None,
        origin: str,
    ) -> Iterator[tuple[pa.Table, np.ndarray, np.ndarray]]:
        """In groups, with their rows and their places in `added`."""
        kinds = [question.kind for question in questions]
        if ids is not None:
            queries = self._table(pa.array(ids, pa.string()), kinds[0])
            rows, places = self._located(queries, added, origin)
            self._warn_of_strangers(queries, rows, places)
        elif added:
            if not len(places := np.flatnonzero(np.isin(added.kinds, self.numbers(kinds)))):
                names = " or ".join(kind or "node" for kind in kinds)
                raise UserError(f"the new rows name no {names}: say whom to recommend for by ids")
            queries, rows = added.nodes.take(places), added.rows[places]
        else:
            rows = np.concatenate([self.nodes.of_kind("type", kind) for kind in kinds])
            rows, places = (
                rows[self.edges.positions[rows].argsort()],
                np.broadcast_to(-1, len(rows)),
            )
            queries = None
        for group in blocks(len(rows), GROUP_QUERIES):
            own = self.nodes.take(rows[group]) if queries is None else queries[group]
            yield own, rows[group], places[group]

    def _located(self, nodes: pa.Table, added: Additions | None, origin: str) -> np.ndarray:
        """The rows of some nodes of one kind, above their places."""
        rows = self.nodes.find(node_names(nodes))
        places = added.places(nodes) if added else np.full(len(rows), -1)
        if self.nodes.kind_names and (strange := (rows < 0) & (places < 0)).any():
            self.nodes.check_kind(
                nodes["id"].filter(strange).unique(), nodes["type"][0].as_py(), origin
            )
        return np.stack([rows, places])

    def _table(self, ids: pa.Array, kind: str | None) -> pa.Table:
        return table_of_nodes(ids, (np.zeros(len(ids), int), [kind]) if kind else None)

    def _warn_of_strangers(self, nodes: pa.Table, rows: np.ndarray, places: np.ndarray) -> None:
        if (strange := (rows < 0) & (places < 0)).any():
            names = node_names(nodes.filter(strange)).unique()
            log.warning(
                f"Nothing is known of {len(names):,} of the nodes, so popularity alone counts for "
                f"them: {', '.join(map(repr, names[:5].to_pylist()))}"
            )


class _Side:
    """One call's sources for one question. A node has a row in the graph and a place in `added`."""

    def __init__(
        self, links: Links, question: Question, added: Additions | None, threads: int
    ) -> None:
        self.model, arrays = links.model(question, threads)
        self.added, self.threads, self.count = added, threads, len(links.nodes)
        self.described = Described.blank(0, self.model.evidence.described.sketches.shape[1])
        if added:
            is_target = np.isin(added.kinds, links.numbers(question.among))
            self.views = added.wiring.views(self.model.evidence.routes.masks)
            self.described = added.described(_describer(arrays), is_target)
            has_some = self.described.sketches.any(1)
            self.new_targets = np.flatnonzero(has_some & (added.rows < 0) & is_target)

    def recommend(self, rows: np.ndarray, places: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        """As `Found`, with the new targets numbered by their places."""
        newcomers = None
        if self.added and len(self.new_targets):
            numbers = np.full(len(self.added.rows) + 1, -1)
            numbers[self.new_targets] = np.arange(len(self.new_targets))
            selves = Lists(np.arange(len(places) + 1), places)
            barred = renumbered(self.views[0].take(places), numbers).plus(
                renumbered(selves, numbers)
            )
            newcomers = Newcomers(self.described.take(self.new_targets), barred)
        found = self.model.recommend(self._queries(rows, places), k, self.threads, newcomers)
        if (new := found.nodes >= self.count).any():
            found.nodes[new] = self.count + self.new_targets[found.nodes[new] - self.count]
        return found

    def score(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Each has the sources above the targets."""
        sources, targets = np.where(rows >= 0, rows, self.count + places + 1)
        _, first, owners = np.unique(sources, return_index=True, return_inverse=True)
        order = owners.argsort(kind="stable")
        asked = Lists.of(owners[order], targets[order], len(first))
        # The first stands for all targets of which nothing is known.
        new = Described.joined(Described.blank(1, self.described.sketches.shape[1]), self.described)
        queries, scores = self._queries(rows[0, first], places[0, first]), np.empty(len(order), "f")
        scores[order] = self.model.score(queries, asked, self.threads, new)
        return scores

    def _queries(self, rows: np.ndarray, places: np.ndarray) -> Queries:
        queries = self.model.evidence.known(rows)
        if self.added is None:
            return queries
        return self.added.added_to(queries, places, self.views, self.described)


def _describer(arrays: Arrays) -> "Describer | None":
    if "describer.axes" not in arrays:
        return None
    # It needs torch, which is slow to import.
    from bigs2v.answers.links.likeness import Describer

    return rebuilt(Describer, arrays, "describer")

"""`recommend` and `score` by ids: which model answers, and what it is told of each node."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from bigs2v.answers.links.additions import Additions, kinds_in
from bigs2v.answers.links.keeping import is_kept, link_arrays, rebuilt
from bigs2v.answers.links.model import LinkModel, Newcomers
from bigs2v.answers.links.queries import Described, Lists, Queries
from bigs2v.distributed.limits import TURN
from bigs2v.readers.graph import Graph
from bigs2v.readers.nodes import node_names, table_of_nodes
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
    """Threads may share it. With two kinds of node, each has a model of its links to the other."""

    def __init__(self, generation: Generation, edges: Edges) -> None:
        self.generation, self.edges, self.nodes = generation, edges, edges.nodes
        self._models: dict[int, tuple[LinkModel, Arrays]] = {}

    def prepare(self) -> None:
        """Open the models that are kept already, and load their kernels."""
        for kind, name in enumerate([*self.nodes.kind_names] or [None]):
            if is_kept(self.generation, kind):
                row = self.nodes.of_kind("type", name)[0]
                self.recommend([self.nodes.ids[row].as_py()], 1, name)

    def recommend(
        self,
        ids: Sequence[str] | None,
        k: int,
        kind: str | None = None,
        among: str | None = None,
        new: Graph | None = None,
        threads: int = 1,
    ) -> Recommendations:
        """Without `ids`, for all nodes of that kind: those that `new` names, or else the run's."""
        require(k > 0, "k", k, "above 0")
        kind, added = self._source_kind(kind, among), Additions(new, self.nodes) if new else None
        queries, rows = self._queries(ids, kind, added)
        places = added.places(queries) if added else np.full(len(rows), -1)
        self._warn_of_strangers(queries, rows, places)
        kinds, count = kinds_in(queries, self.nodes), len(self.nodes)
        parts = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.int32), np.empty(0, "f"))]
        for number in np.unique(kinds).tolist():
            side, chosen = _Side(self, number, added, threads), np.flatnonzero(kinds == number)
            for group in blocks(len(chosen), GROUP_QUERIES):
                at = chosen[group]
                owners, *rest = side.recommend(rows[at], places[at], k)
                parts.append((at[owners], *rest))  # type: ignore[arg-type]
        found = [np.concatenate(part) for part in zip(*parts, strict=True)]
        owners, ends, ranks, scores = (part[found[0].argsort(kind="stable")] for part in found)
        neighbours = self.nodes.take(ends.clip(max=count - 1))
        if added and (ends >= count).any():
            order = np.where(ends < count, np.arange(len(ends)), len(ends) + ends - count)
            neighbours = pa.concat_tables([neighbours, added.nodes]).take(order)
        return Recommendations(queries, owners, neighbours, ranks, scores)

    def score(
        self, sources: pa.Array, targets: pa.Array, new: Graph | None = None, threads: int = 1
    ) -> np.ndarray:
        """With two kinds of node, the sources are of the first of dataset.node_types."""
        added = Additions(new, self.nodes) if new else None
        names = self.generation.config.dataset.node_types if self.nodes.kind_names else [None] * 2
        ends = [self._table(*each) for each in zip((sources, targets), names, strict=True)]
        rows = np.stack([self.nodes.find(node_names(end)) for end in ends])
        places = np.stack([added.places(end) for end in ends]) if added else np.full_like(rows, -1)
        if len(sources) > 1 and (rows < 0).all() and (places < 0).all():
            raise UserError(
                f"no id of the pairs is in {self.generation.run.path}: they look like "
                f"{sources[0].as_py()!r}, and the run's like {self.nodes.ids[0].as_py()!r}"
            )
        self._warn_of_strangers(pa.concat_tables(ends), rows.ravel(), places.ravel())
        kinds = np.stack([kinds_in(end, self.nodes) for end in ends])
        if added:
            # Paths can start at a new node, but none leads to it.
            has_edges = np.diff(added.edges.take(places[1]).indptr) > 0
            turned = has_edges & (rows[1] < 0) & (rows[0] >= 0)
            rows, places, kinds = (np.where(turned, a[::-1], a) for a in (rows, places, kinds))
        scores = np.empty(len(sources), np.float32)
        for number in np.unique(kinds[0]).tolist():
            at = kinds[0] == number
            scores[at] = _Side(self, number, added, threads).score(rows[:, at], places[:, at])
        return scores

    def model(self, kind: int, threads: int) -> tuple[LinkModel, Arrays]:
        if kind not in self._models:
            with TURN:
                if kind not in self._models:
                    arrays = link_arrays(self.generation, self.edges, kind, threads)
                    self._models[kind] = rebuilt(LinkModel, arrays, "model"), arrays
        return self._models[kind]

    def _source_kind(self, kind: str | None, among: str | None) -> str | None:
        self.nodes.require_kind("type", kind)
        self.nodes.require_kind("among", among)
        if among is not None and among == kind:
            raise UserError(f"no edge joins one {kind} to another: `similar` finds the like ones")
        return kind if among is None else next(n for n in self.nodes.kind_names if n != among)

    def _queries(
        self, ids: Sequence[str] | None, kind: str | None, added: Additions | None
    ) -> tuple[pa.Table, np.ndarray]:
        if ids is not None:
            self.nodes.require_kind("type", kind, needed=True)
            queries = self._table(pa.array(ids, pa.string()), kind)
            return queries, self.nodes.find(node_names(queries))
        if added is None:
            rows = self.nodes.of_kind("type", kind)
            rows = rows[self.edges.positions[rows].argsort()]
            return self.nodes.take(rows), rows
        wanted = added.kinds == self.nodes.kind_names.index(kind) if kind else added.kinds >= 0
        if not wanted.any():
            raise UserError(f"the new rows name no {kind}: say whom to recommend for by ids")
        return added.nodes.filter(wanted), added.rows[wanted]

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
    """One call's sources of one kind. A node has a row in the graph and a place in `added`."""

    def __init__(self, links: Links, kind: int, added: Additions | None, threads: int) -> None:
        self.model, arrays = links.model(kind, threads)
        self.added, self.threads, self.count = added, threads, len(links.nodes)
        self.described = Described.blank(0, self.model.evidence.described.sketches.shape[1])
        if added:
            own = kind if links.nodes.kind_names else None
            self.described = added.described(_describer(arrays), own)
            has_some = self.described.sketches.any(1)
            self.new_targets = np.flatnonzero(has_some & (added.rows < 0) & (added.kinds != own))

    def recommend(self, rows: np.ndarray, places: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        """As `Found`, with the new targets numbered by their places."""
        newcomers = None
        if self.added and len(self.new_targets):
            numbers = np.full(len(self.added.rows) + 1, -1)
            numbers[self.new_targets] = np.arange(len(self.new_targets))
            indptr, ends = self.added.edges.take(places)
            linked = Lists(indptr, numbers[ends])
            selves = Lists(np.arange(len(places) + 1), numbers[places])
            barred = linked.where(linked.nodes >= 0).plus(selves.where(selves.nodes >= 0))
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
        return self.added.added_to(queries, places, self.described) if self.added else queries


def _describer(arrays: Arrays) -> "Describer | None":
    if "describer.axes" not in arrays:
        return None
    # It needs torch, which is slow to import.
    from bigs2v.answers.links.likeness import Describer

    return rebuilt(Describer, arrays, "describer")

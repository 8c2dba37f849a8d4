"""A graph's relations, edges in memory that name theirs, and keeping a run's numbering."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bigs2v.support.errors import UserError
from bigs2v.tables.table import NAMES_IN_A_MESSAGE

# A directed relation takes two terms, which are numbered in 16 bits.
MOST_RELATIONS = 2**14 - 1
ONLY_RELATION = "edges"
KEEPS_DIRECTION = "dataset.directed=true keeps it"
RESTART = "or pass on_change=restart to train anew"


@dataclass(frozen=True)
class Relation:
    name: str
    directed: bool
    source: str | None = None
    """The kind of node, where the graph has kinds."""
    target: str | None = None
    edges: int = 0
    weight_unit: float | None = None
    """The median that its weights were divided by, or None if it had none."""

    def bare(self) -> "Relation":
        """Without what a store measures."""
        return replace(self, edges=0, weight_unit=None)

    def describe(self) -> str:
        ends = f", {self.source} {'to' if self.directed else 'with'} {self.target}"
        return f"{'directed' if self.directed else 'undirected'}{ends if self.source else ''}"


class TypedEdges(NamedTuple):
    """Edges between rows. An undirected one need be listed only once."""

    nodes: int
    relations: list[Relation]
    sources: np.ndarray
    targets: np.ndarray
    codes: np.ndarray
    """Each edge's place in `relations`."""
    weights: np.ndarray | None = None

    def take(self, which: np.ndarray) -> "TypedEdges":
        columns = (None if own is None else own[which] for own in self[2:])
        return TypedEdges(self.nodes, self.relations, *columns)  # type: ignore[arg-type]

    def numbered_as(self, relations: list[Relation], origin: str) -> "TypedEdges":
        numbers = places_of([own.name for own in self.relations], relations, origin)
        return self._replace(relations=relations, codes=np.array(numbers)[self.codes])


def relations_of(known: Mapping[str, Any] | None) -> list[Relation]:
    """From `Store.known_columns()`."""
    return [Relation(**own) for own in (known or {}).get("relations", [])]


def places_of(names: list[str], relations: list[Relation], origin: str) -> list[int]:
    places = {own.name: at for at, own in enumerate(relations)}
    if unknown := [name for name in names if name not in places]:
        shown = ", ".join(list(places)[:NAMES_IN_A_MESSAGE]) or "none"
        raise UserError(
            f"{origin}: the run has no relation {unknown[0]!r}; it has {shown}"
            + ", …" * (len(places) > NAMES_IN_A_MESSAGE)
        )
    return [places[name] for name in names]


def in_earlier_order(kinds: list[str], earlier: Mapping[str, Any] | None) -> list[str]:
    before = earlier["node_types"] if earlier else []
    return [kind for kind in before if kind in kinds] + [
        kind for kind in kinds if kind not in before
    ]


def continued(
    relations: list[Relation], earlier: Mapping[str, Any] | None, origin: str
) -> list[Relation]:
    """An earlier model's relations, even those without edges now, and then the new ones.

    One relation without a direction is a plain graph, which lists none.
    """
    if len(relations) > MOST_RELATIONS:
        raise UserError(f"{origin}: a graph has at most {MOST_RELATIONS:,} relations")
    before, now = relations_of(earlier), {own.name: own for own in relations}
    if not before:
        return [] if len(relations) == 1 and not relations[0].directed else relations
    if now.keys().isdisjoint(own.name for own in before):
        raise UserError(
            f"{origin} has none of the run's relations, such as {before[0].name}; give the keys "
            f"that it was trained with, {RESTART}"
        )
    kinds = {kind for own in relations for kind in (own.source, own.target)}
    for own in before:
        if now.get(own.name, own).bare() != own.bare():
            raise UserError(
                f"{origin}: the run's relation {own.name} is {own.describe()}, and this one is "
                f"{now[own.name].describe()}; give the keys that it was trained with, {RESTART}"
            )
        if gone := {own.source, own.target} - kinds:
            raise UserError(f"{origin} lacks the run's kind {gone.pop()}; add it, {RESTART}")
    return list(({own.name: own.bare() for own in before} | now).values())

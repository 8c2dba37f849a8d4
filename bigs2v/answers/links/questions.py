"""What a link model is asked: from which kind of node, to which, and by which relations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from bigs2v.readers.pairs import relation_named
from bigs2v.store.relations import Relation, terms_of
from bigs2v.support.errors import UserError, require

# A plain graph's.
ONE_RELATION = (Relation("", directed=False),)


@dataclass(frozen=True)
class Question:
    """An edge in any of `terms` answers it. A graph without kinds has the one kind None."""

    terms: tuple[int, ...]
    kind: str | None
    among: tuple[str | None, ...]

    @property
    def name(self) -> str:
        return xxhash.xxh3_64_hexdigest(repr((self.terms, self.kind, self.among)).encode())

    @classmethod
    def all_of(
        cls,
        relations: Sequence[Relation],
        kind_names: Sequence[str],
        relation: str | None = None,
        kind: str | None = None,
        among: str | None = None,
        incoming: bool = False,
    ) -> list["Question"]:
        """One for each kind that asks. Arrows are turned round if the kinds leave no choice."""
        chosen = (
            range(len(relations) or 1)
            if relation is None
            else [relation_named(relations, relation)]
        )
        for key, name in ("type", kind), ("among", among):
            if name is not None and not kind_names:
                raise UserError(f"{key}= is for a run with several kinds of node, and this has one")
            require(name in (None, *kind_names), key, name, " or ".join(kind_names))
        for backwards in (incoming, not incoming):
            fitting = [
                (term, asks, found)
                for term, asks, found in _ends(relations, kind_names, chosen, backwards, relation)
                if kind in (None, asks) and among in (None, found)
            ]
            if fitting:
                break
        else:
            raise UserError(_no_edge(relations, relation, kind, among))
        questions = []
        for name in dict.fromkeys(asks for _, asks, _ in fitting):
            terms, _, kinds = zip(*(each for each in fitting if each[1] == name), strict=True)
            questions.append(cls(tuple(sorted({*terms})), name, tuple(sorted({*kinds}))))
        return questions

    @classmethod
    def of(
        cls,
        relations: Sequence[Relation],
        kind_names: Sequence[str],
        relation: str | None = None,
        kind: str | None = None,
        among: str | None = None,
        incoming: bool = False,
    ) -> "Question":
        found = cls.all_of(relations, kind_names, relation, kind, among, incoming)
        if len(found) > 1:
            choices = " or ".join(str(question.kind) for question in found)
            raise UserError(f"this run has several kinds of node: add type={choices}")
        return found[0]


def reverse_terms(relations: Sequence[Relation]) -> np.ndarray:
    """For each term, the one that has its edges at their other ends."""
    shifts = [{"both": 0, "out": 1, "in": -1}[side] for _, side in terms_of(relations)] or [0]
    return np.arange(len(shifts)) + shifts


def _ends(
    relations: Sequence[Relation],
    kind_names: Sequence[str],
    chosen: Sequence[int],
    backwards: bool,
    named: str | None,
) -> list[tuple[int, str | None, str | None]]:
    """Each term that leads that way, with a kind that asks and one that it finds."""
    relations, found = relations or ONE_RELATION, []
    for term, (at, side) in enumerate(terms_of(relations)):
        if at not in chosen or side == ("out" if backwards else "in"):
            continue
        ends = [(relations[at].source, relations[at].target)[:: -1 if backwards else 1]]
        if kind_names and relations[at].source is None:
            # Of two kinds, each links to the other.
            ends = [
                (a, b) for a in kind_names for b in kind_names if a != b or len(kind_names) != 2
            ]
        elif side == "both" and named is None:
            ends.append(ends[0][::-1])
        found += [(term, *each) for each in ends]
    return found  # type: ignore[return-value]


def _no_edge(
    relations: Sequence[Relation], name: str | None, kind: str | None, among: str | None
) -> str:
    if name is not None and (relation := relations[relation_named(relations, name)]).source:
        given = " ".join(f"{k}={v}" for k, v in (("type", kind), ("among", among)) if v)
        return f"{name} joins {relation.source} to {relation.target}, which does not fit {given}"
    if kind == among:
        return f"no edge joins one {kind} to another: `similar` finds the like ones"
    return f"no relation joins {kind or 'any kind'} to {among or 'any kind'}"

"""Scores as tables of text, for the terminal and the report."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

SHOWN_CLASSES = 50


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    best: Collection[tuple[int, int]] = ()
    """The row and column of each cell that a page sets in bold."""

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = (
            [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines
        )
        body = ("  " + "   ".join(cells) for cells in padded)
        return "\n".join([self.title, *body, *[f"  {self.note}"] * bool(self.note)])


def tables(scores: Mapping[str, Any]) -> Iterator[Table]:
    if methods := scores.get("classification"):
        note = ""
        if left_out := scores["classes_left_out"]:
            note = (
                f"Only the {len(scores['classes'])} commonest classes and their "
                f"{scores['labelled_nodes']:,} nodes: {left_out:,} classes are left out."
            )
        if total := scores.get("sampled_from"):
            note += " " * bool(note) + (
                f"On a random {scores['labelled_nodes']:,} of the {total:,} labelled nodes, with "
                "vectors of the whole graph. exact=true takes them all."
            )
        for average in ("micro", "macro"):
            cells = {
                name: {trial: (f1[average], f1[f"{average}_sd"]) for trial, f1 in trials.items()}
                for name, trials in methods.items()
            }
            title = f"Node classification: {average}-F1, by share of labelled nodes"
            yield _table(title, cells, note)
    if methods := scores.get("links"):
        title = f"Link prediction on {scores['held_out_edges']:,} held-out edges"
        note = "Matched auc is against non-edges whose ends are as popular as the edges' are."
        yield _table(title, _without_spreads(methods), note)
    if methods := scores.get("links_by_relation"):
        yield _table("Link prediction: matched auc by relation", _without_spreads(methods), "")
    if methods := scores.get("recommending"):
        title = f"Recommending: {scores['test_edges']:,} test edges"
        note = f"Means over {scores['test_nodes']:,} nodes that have one."
        if unscored := scores.get("test_edges_unscored"):
            note += f" {unscored:,} more edges, of rarer relations, are left out."
        yield _table(title, _without_spreads(methods), note)
    if methods := scores.get("recommending_by_relation"):
        yield _table("Recommending: recall@10 by relation", _without_spreads(methods), "")
    if methods := scores.get("direction"):
        title = f"Direction: {scores['one_way_edges']:,} one-way test edges"
        yield _table(title, _without_spreads(methods), "The share that score above their reverse.")
    if methods := scores.get("reconstruction"):
        pairs = scores["reconstruction_pairs"]
        title = "Network reconstruction: precision among the K best pairs"
        title += " of linked kinds" * pairs["across_kinds"]
        note = f"Estimated from one pair in {pairs['one_in']:,}. exact=true ranks them all."
        yield _table(title, _without_spreads(methods), note * (pairs["one_in"] > 1))


def class_table(scores: Mapping[str, Any]) -> Table:
    """The commonest classes, in the last of the classification's trials."""
    methods = list(scores["classification"])
    *_, trial = scores["classification"][methods[0]]
    rows, best = [], set()
    for row, (name, found) in enumerate(list(scores["classes"].items())[:SHOWN_CLASSES]):
        f1 = [found[method] for method in methods]
        rows.append([name, f"{found['nodes']:,}", *("-" if v is None else f"{v:.1f}" for v in f1)])
        best |= {(row, 2 + place) for place in _best(f1)}
    title = "F1 by class, " + ("on the own split" if "%" not in trial else f"with {trial} labelled")
    note = f"The {len(rows)} commonest. The JSON has all {len(scores['classes'])}."
    note *= len(scores["classes"]) > len(rows)
    return Table(title, ["class", "nodes", *methods], rows, note, best)


Cells = Mapping[str, Mapping[str, tuple[float, float]]]


def _without_spreads(methods: Mapping[str, Mapping[str, float]]) -> Cells:
    return {name: {key: (v, 0) for key, v in row.items()} for name, row in methods.items()}


def _table(title: str, cells: Cells, note: str) -> Table:
    keys = list(next(iter(cells.values())))
    rows = [
        [name, *(f"{mean:.1f}" + f" ± {sd:.1f}" * bool(sd) for mean, sd in row.values())]
        for name, row in cells.items()
    ]
    best = {
        (row, column)
        for column, key in enumerate(keys, 1)
        for row in _best([found[key][0] for found in cells.values()])
    }
    return Table(title, ["", *keys], rows, note, best)


def _best(scores: Sequence[float | None]) -> list[int]:
    """All that tie as they are shown, unless at zero."""
    shown = [round(score or 0, 1) for score in scores]
    return [place for place, score in enumerate(shown) if score == max(shown) > 0]

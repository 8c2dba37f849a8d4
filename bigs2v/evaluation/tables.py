"""Scores as tables of text, for the terminal and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = (
            [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines
        )
        return "\n".join([self.title, *("  " + "   ".join(cells) for cells in padded)])


def tables(scores: Mapping[str, Any]) -> Iterator[Table]:
    if methods := scores.get("classification"):
        for average in ("micro", "macro"):
            cells = {
                name: {trial: _with_spread(found, average) for trial, found in trials.items()}
                for name, trials in methods.items()
            }
            yield _table(f"Node classification: {average}-F1, by share of labelled nodes", cells)
    titles = {
        "links": f"Link prediction on {scores.get('held_out_edges', 0):,} held-out edges",
        "reconstruction": "Network reconstruction: precision among the K best pairs",
    }
    for task, title in titles.items():
        if methods := scores.get(task):
            cells = {name: {k: f"{v:.1f}" for k, v in row.items()} for name, row in methods.items()}
            yield _table(title, cells)


def _with_spread(found: Mapping[str, float], average: str) -> str:
    spread = found[f"{average}_sd"]
    return f"{found[average]:.1f}" + (f" ± {spread:.1f}" if spread else "")


def _table(title: str, cells: Mapping[str, Mapping[str, str]]) -> Table:
    rows = [[name, *row.values()] for name, row in cells.items()]
    return Table(title, ["", *next(iter(cells.values()))], rows)

"""report.html: the verdict, the scores and a look at the nodes, in one file with no scripts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment

from bigs2v.answers.served import unit
from bigs2v.evaluation.tables import Table, class_table, tables
from bigs2v.readers.nodes import node_names
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.store.reader import Store
from bigs2v.training.metrics import Record

MAP_NODES = 2000
EXAMPLES, NEIGHBOURS = 5, 4
CURVE_POINTS = 400
COLOURED_CLASSES = 12
GREY = "#b4b4b4"


def render_report(
    scores: Mapping[str, Any],
    steps: Sequence[Record],
    vectors: Vectors | None,
    store: Store,
    with_map: bool,
) -> str:
    source = files("bigs2v.evaluation").joinpath("report.html").read_text(encoding="utf-8")
    # Escaping keeps the user's ids and labels as text.
    template = Environment(autoescape=True, trim_blocks=True).from_string(source)
    shown = list(tables(scores))
    if "classes" in scores:
        shown.append(class_table(scores))
    if choices := scores["choices"]:
        rows = [[key, str(value)] for key, value in choices.items()]
        shown.append(Table("What the run chose", ["key", "value"], rows))
    nodes = Nodes(store)
    return template.render(
        scores=scores,
        tables=shown,
        neighbours=_neighbours(vectors, nodes) if vectors is not None else None,
        summary=store.summary,
        loss=_curves(steps) if steps else None,
        map=_map(vectors, nodes) if with_map and vectors is not None and store.nodes > 3 else None,
    )


class Nodes:
    """What a person would know each row by."""

    def __init__(self, store: Store) -> None:
        self.store, self._names, self._labels = (
            store,
            node_names(store.node_table()),
            store.labels(),
        )

    def name(self, row: int) -> str:
        return str(self._names[row])

    def classes(self, row: int) -> list[str]:
        if not self._labels:
            return []
        labels, names = self._labels
        return [names[n] for n in labels.indices[labels.indptr[row] : labels.indptr[row + 1]]]


def _neighbours(vectors: Vectors, nodes: Nodes) -> list[list[dict[str, Any]]]:
    """A few nodes at random, each followed by its nearest of the same kind."""
    examples, types, rows = np.flatnonzero(vectors[:MAP_NODES].any(1)), nodes.store.node_types(), []
    queries = unit(vectors[examples[:EXAMPLES]])
    products = np.hstack([queries @ unit(part).T for part in vectors.parts()])
    for row, cosines in zip(examples.tolist(), products, strict=False):
        alike = np.flatnonzero(types[0] == types[0][row]) if types else np.arange(len(vectors))
        alike = alike[alike != row]
        if len(alike) > NEIGHBOURS:
            alike = alike[cosines[alike].argpartition(-NEIGHBOURS)[-NEIGHBOURS:]]
        nearest = alike[np.argsort(-cosines[alike], kind="stable")].tolist()
        rows.append(
            [
                {"name": nodes.name(n), "classes": nodes.classes(n), "cosine": cosines[n]}
                for n in (row, *nearest)
            ]
        )
    return rows


def _colour(number: int) -> str:
    return f"hsl({(210 + number * 137.5) % 360:.0f} 70% {(42, 58, 32)[number % 3]}%)"


def _curves(steps: Sequence[Record]) -> dict[str, Any]:
    """Each term's loss ratio, as points in the unit square."""
    shown = [*steps[: -1 : 1 + len(steps) // CURVE_POINTS], steps[-1]]
    series = {
        term: [(s["step"], s["ratio"][term]) for s in shown if s["ratio"][term] is not None]
        for term in steps[-1]["ratio"]
    }
    top = min(2, max([1, *(ratio for points in series.values() for _, ratio in points)]))
    last = steps[-1]["step"]
    lines = [
        {
            "term": term,
            "colour": _colour(number),
            "points": [(step / last, min(ratio / top, 1)) for step, ratio in points],
        }
        for number, (term, points) in enumerate(series.items())
    ]
    return {"lines": lines, "steps": last, "ticks": [(r, r / top) for r in (0, 0.25, 0.5, 0.75, 1)]}


def _map(vectors: Vectors, nodes: Nodes) -> dict[str, Any]:
    from sklearn.manifold import TSNE

    count = min(MAP_NODES, len(vectors))  # the first rows of a store are a fair sample
    layout = TSNE(perplexity=min(30, (count - 1) / 3), max_iter=500, init="random", random_state=0)
    places = layout.fit_transform(unit(vectors[:count]))
    places = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    names = [nodes.classes(row) for row in range(count)]
    common = Counter(name for own in names for name in own).most_common(COLOURED_CLASSES)
    colours = {name: _colour(number) for number, (name, _) in enumerate(common)}
    ids = map(nodes.name, range(count))
    dots = [
        {
            "x": x,
            "y": y,
            "colour": next((colours[name] for name in own if name in colours), GREY),
            "text": f"{node}: {', '.join(own)}" if own else node,
        }
        for (x, y), own, node in zip(places, names, ids, strict=True)
    ]
    legend = list(colours.items())
    if colours and any(dot["colour"] == GREY for dot in dots):
        legend.append(("other or unlabelled", GREY))
    return {"dots": dots, "legend": legend}

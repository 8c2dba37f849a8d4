"""From a table of some nodes' labels to a table of every node's classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bigs2v.answers.classifier import Classifier, chosen
from bigs2v.answers.served import Served
from bigs2v.dataflow.texts import as_texts
from bigs2v.readers.attributes.labels import open_labels, read_labels
from bigs2v.readers.matrix_files import is_matrix_file
from bigs2v.readers.new_edges import as_input
from bigs2v.support.errors import UserError, require
from bigs2v.support.ranges import blocks
from bigs2v.tables.options import DatasetOptions

BLOCK_NUMBERS = 1 << 23


@dataclass(frozen=True, repr=False)
class Prediction:
    """A node that was labelled keeps its labels, with probability 1."""

    nodes: pa.Table
    classes: list[str]
    probabilities: np.ndarray
    """Nodes by classes."""
    threshold: float | None
    """Where a node may have several classes, the probability from which it is given one."""
    expected: float
    """By cross-validation, from 0 to 1: the accuracy, or with a `threshold` the micro-F1."""
    held_out: int
    """How many labelled nodes that is measured on."""

    @property
    def ids(self) -> np.ndarray:
        return np.asarray(self.nodes["id"].to_numpy())

    @property
    def labels(self) -> np.ndarray:
        """Each node's likeliest class."""
        return np.asarray(np.array(self.classes, object)[self.probabilities.argmax(1)])

    def table(self, k: int | None = None) -> pa.Table:
        """A row for each class that a node is given, or for its `k` likeliest, best first."""
        return pa.concat_tables(self.tables(k))

    def tables(self, k: int | None = None) -> Iterator[pa.Table]:
        """The same, a part at a time."""
        require(k is None or k > 0, "k", k, "above 0")
        for part in blocks(len(self.nodes), max(1, BLOCK_NUMBERS // len(self.classes))):
            own = self.probabilities[part]
            if k is None:
                rows, columns = chosen(own, self.threshold).nonzero()
                order = np.lexsort((-own[rows, columns], rows))
                rows, columns = rows[order], columns[order]
            else:
                best = np.argsort(-own, kind="stable")[:, :k]
                rows, columns = np.arange(len(best)).repeat(best.shape[1]), best.ravel()
            yield (
                self.nodes.take(rows + part.start)
                .append_column("label", pa.array(self.classes).take(columns))
                .append_column("probability", pa.array(own[rows, columns]))
            )

    def __repr__(self) -> str:
        measure = "an accuracy" if self.threshold is None else "a micro-F1"
        # Agresti and Coull's 95% interval, which stays wide when a few nodes are all right.
        count = self.held_out + 4
        centre = (self.expected * self.held_out + 2) / count
        margin = 2 * (centre * (1 - centre) / count) ** 0.5
        return (
            f"Expect {measure} of {self.expected:.1%} ({max(centre - margin, 0):.0%} to "
            f"{min(centre + margin, 1):.0%}) on nodes like the labelled ones, "
            f"by cross-validation on {self.held_out:,} of them"
        )


def predict(
    served: Served,
    given: Any,
    options: DatasetOptions,
    kind: str | None,
    note: Callable[[str], None],
) -> Prediction:
    """`given` is a path or a table in memory. `note` is told how it was read."""
    served.nodes.require_kind("type", kind, needed=True)
    rows = served.nodes.of_kind("type", kind)
    nodes, source = served.nodes.take(rows), as_input(given, "labels")
    if is_matrix_file(source):
        raise UserError(f"{source} has no ids: give a table with an id and a class on each row")
    ids = as_texts(nodes["id"])
    table = open_labels(source, options, ids)
    assert table is not None
    (labels, classes), notes, _ = read_labels(table, ids)
    for line in notes:
        note(line)
    if len(classes) < 2:
        raise UserError(f"{source} has only the class {classes[0]!r}: label some nodes of another")
    if np.count_nonzero(np.diff(labels.indptr)) < 2:
        raise UserError(f"{source} labels only one node of the graph: label more")
    places = served.edge_rows[0][rows]
    if (places < 0).any():
        stranger = served.nodes.name(rows[places.argmin()])
        raise UserError(f"{served.generation} has the node {stranger!r}, which its graph lacks")
    vectors = served.unit_vectors.only(rows)
    found = Classifier(served.edges.matrix(), places, vectors, labels).classify()
    return Prediction(nodes, classes, *found)

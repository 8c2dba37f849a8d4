"""The attributes of one kind of node, as every attribute reader returns them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.readers.graph import Labels, find, row_numbers
from bigs2v.readers.matrices import PartedMatrix

# Fewer labelled nodes than this could equal a column by chance.
LABELS_TO_PROVE_A_COPY = 30
FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass
class NodeAttributes:
    ids: pa.Array
    """The node of each row."""
    matrix: PartedMatrix
    names: list[str] | None
    """None where the input has only an order."""
    symbolic: np.ndarray
    """Which attributes mark a category or count a word, and so measure nothing."""
    reading: dict[str, Any]
    """How the file was read: its `layout`, and for a table the type of its `columns`."""
    notes: list[str] = field(default_factory=list)
    spans: dict[str, range] = field(default_factory=dict)
    """The attributes that each column of a wide table gave."""
    stated: set[str] = field(default_factory=set)
    """The names in dataset.ignore_columns and dataset.column_types that the table has."""

    def drop_copied_labels(self, labels: Labels) -> None:
        """Leave out any attribute that gives the class of every labelled node away."""
        member = labels.matrix[: len(self.ids)]
        if member.nnz < LABELS_TO_PROVE_A_COPY or len(np.unique(member.indices)) < 2:
            return
        nodes, codes = member.nonzero()
        if len(np.unique(nodes)) < len(nodes):
            return
        copies = np.zeros(self.matrix.shape[1], bool)
        if all(name.removesuffix(".0").isdecimal() for name in labels.classes):
            copies[self._equal_to(nodes, np.array(labels.classes, np.float32)[codes])] = True
        for name, span in self.spans.items():
            is_category = self.reading["columns"][name] == "category"
            if is_category and len(span) <= 2 * len(labels.classes):
                copies[span] = self._renames(nodes, codes, span)
        if not copies.any():
            return
        names = self.names or row_numbers(len(copies)).to_pylist()
        shown = [names[column] for column in np.flatnonzero(copies)]
        if whole := [name for name, span in self.spans.items() if span and copies[span].all()]:
            self.reading["columns"] |= dict.fromkeys(whole, "label")
        self.notes.append(f"attributes left out (equal to the label): {', '.join(whole or shown)}")
        kept = np.flatnonzero(~copies)
        self.matrix = self.matrix.take(np.arange(len(self.ids)), kept)
        self.names, self.symbolic = [names[column] for column in kept], self.symbolic[kept]

    def _equal_to(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        suspects = np.flatnonzero(~self.symbolic)
        # The largest classes, which are not 0, rule out most columns at little cost.
        for places in (np.argsort(values)[-LABELS_TO_PROVE_A_COPY:], np.arange(len(nodes))):
            if not len(suspects):
                break
            cells = self.matrix.take(nodes[places], suspects).to_csr().tocoo()
            agree = cells.data == values[places][cells.row]
            score = np.bincount(cells.col, np.where(agree, 1, -1), len(suspects))
            suspects = suspects[score == np.count_nonzero(values[places])]
        return suspects

    def _renames(self, nodes: np.ndarray, codes: np.ndarray, span: range) -> bool:
        """Whether categories and classes match one to one."""
        rows, categories = self.matrix.take(nodes, np.array(span)).to_csr().nonzero()
        pairs = len(np.unique(codes[rows].astype(np.int64) * len(span) + categories))
        sizes = {pairs, len(np.unique(codes)), len(np.unique(categories))}
        return len(rows) == len(nodes) and len(sizes) == 1


def vocabulary_of(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The attributes for some distinct names in natural order, and the place of each name.

    Numbers from 0 keep their own place, as in the matrix that they were written from.
    """
    names = texts.filter(pc.not_equal(texts, ""))
    if len(names) and names[0].as_py() == "0":
        is_number = pc.match_substring_regex(names, r"^(0|[1-9]\d{0,8})$")
        if pc.all(is_number).as_py() and int(names[-1].as_py()) < 2 * len(names):
            names = row_numbers(int(names[-1].as_py()) + 1)
    return names, find(texts, names)

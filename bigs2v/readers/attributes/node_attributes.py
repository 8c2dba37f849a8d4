"""The attributes of one kind of node, as every attribute reader returns them."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from bigs2v.readers.attributes.schema import TableSchema
from bigs2v.readers.graph import Labels, find, row_numbers
from bigs2v.readers.matrices import PartedMatrix

# Fewer labelled nodes than this could equal a column by chance.
LABELS_TO_PROVE_A_COPY = 30
NODES_OF_A_CLASS = 200


@dataclass
class NodeAttributes:
    ids: pa.Array
    """The node of each row."""
    matrix: PartedMatrix
    names: list[str] | None
    """None where the input has only an order."""
    symbolic: np.ndarray
    """Which attributes mark a category or count a word, and so measure nothing."""
    schema: TableSchema
    notes: list[str] = field(default_factory=list)
    spans: dict[str, range] = field(default_factory=dict)
    """The attributes that each column of categories gave."""
    stated: set[str] = field(default_factory=set)
    """The names in dataset.ignore_columns and dataset.column_types that the table has."""

    def drop_copied_labels(self, labels: Labels) -> None:
        """Leave out any attribute that gives the class of every labelled node away."""
        nodes = np.flatnonzero(np.diff(labels.matrix.indptr[: len(self.ids) + 1]) == 1)
        classes = labels.matrix[nodes].indices
        order = np.argsort(classes, kind="stable")
        some = order[
            np.arange(len(order)) - classes[order].searchsorted(classes[order]) < NODES_OF_A_CLASS
        ]
        if len(some) < LABELS_TO_PROVE_A_COPY or len(np.unique(classes)) < 2:
            return
        cells = self.matrix.take(nodes[some], np.arange(len(self.symbolic))).to_csr().tocsc()
        # A copy is 0 for one class at most.
        is_full = np.diff(cells.indptr) >= len(some) - np.bincount(classes[some]).max()
        names = self.names or row_numbers(len(is_full)).to_pylist()
        spans = {names[at]: range(at, at + 1) for at in np.flatnonzero(is_full & ~self.symbolic)}
        spans |= self.spans
        if copies := [n for n, span in spans.items() if _renames(cells[:, span], classes[some])]:
            self.schema.columns |= {name: "label" for name in copies if name in self.schema.columns}
            self.notes.append(f"attributes left out (equal to the label): {', '.join(copies)}")
            kept = np.delete(np.arange(len(names)), [at for name in copies for at in spans[name]])
            self.matrix = self.matrix.take(np.arange(len(self.ids)), kept)
            self.names, self.symbolic = [names[column] for column in kept], self.symbolic[kept]


def _renames(cells: sp.csc_array, classes: np.ndarray) -> bool:
    """Whether a column's numbers or categories match the classes one to one."""
    codes = np.unique(cells @ np.arange(1.0, cells.shape[1] + 1), return_inverse=True)[1]
    counts = sp.coo_array((np.ones(len(codes)), (codes, classes))).tocsr()
    return bool(min(counts.max(axis=0).sum(), counts.max(axis=1).sum()) == len(codes))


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

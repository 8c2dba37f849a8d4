"""Z, in the layout that suits its contents."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bigs2v.errors import UserError
from bigs2v.readers.graph import MAX_INDEX, Graph, Matrix
from bigs2v.store.arrays import ArrayWriter
from bigs2v.store.tasks import map_tasks, ranges

# A sparse entry takes twice the bytes of a dense one.
DENSE_FROM = 0.5
VALUES_PER_TASK = 1 << 21


@dataclass
class Attributes:
    layout: str = "none"
    width: int = 0
    nonzeros: int = 0
    empty_rows: int = 0


def write_attributes(writer: ArrayWriter, graph: Graph, positions: np.ndarray) -> Attributes:
    matrix = graph.attributes
    if matrix is None or matrix.shape[1] == 0:
        return Attributes()
    nodes, (given, width) = len(positions), matrix.shape
    if width > MAX_INDEX:
        raise UserError(f"{graph.origin} has {width:,} attributes; the limit is {MAX_INDEX:,}")
    if graph.attribute_names is not None:
        if len(graph.attribute_names) != width:
            raise UserError(
                f"{graph.origin} names {len(graph.attribute_names)} attributes, but has {width}"
            )
        writer.texts("attribute_names", graph.attribute_names)

    # The size of a sparse matrix is its number of entries.
    step = max(1, VALUES_PER_TASK * given // max(1, matrix.size))
    lengths = np.zeros(nodes, np.int64)
    spans = ranges(given, step)
    lengths[:given] = np.concatenate(map_tasks(lambda span: _count(graph, matrix, span), spans))
    nonzeros = int(lengths.sum())

    def shuffled(span: slice) -> Matrix:
        return _gather(matrix, positions[span])

    layout = "dense" if nonzeros >= DENSE_FROM * nodes * width else "sparse"
    if layout == "dense":
        writer.computed("attributes", (nodes, width), "<f4", lambda span: _dense(shuffled(span)))
    else:
        parts = map_tasks(lambda span: sp.csr_array(shuffled(span)), ranges(nodes, step))
        writer.sparse("attributes", sp.vstack(parts, format="csr"), "<f4")
    return Attributes(layout, width, nonzeros, int((lengths == 0).sum()))


def _as_float32(rows: Matrix) -> Matrix:
    with np.errstate(over="ignore"):
        if isinstance(rows, np.ndarray):
            return rows.astype(np.float32, copy=False)
        rows = rows.astype(np.float32, copy=True)
    rows.eliminate_zeros()
    return rows


def _dense(rows: Matrix) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def _count(graph: Graph, matrix: Matrix, span: slice) -> np.ndarray:
    """The non-zeros in each of some input rows, which must be finite."""
    rows = _as_float32(matrix[span])
    if not np.isfinite(rows if isinstance(rows, np.ndarray) else rows.data).all():
        entries = sp.coo_array(rows)
        at = np.flatnonzero(~np.isfinite(entries.data))[0]
        row, column = span.start + entries.row[at], entries.col[at]
        raise UserError(
            f"{graph.origin}: the attribute in row {row}, column {column} (both from 0) is "
            f"{matrix[row, column]}; attributes must be finite and fit float32"
        )
    return np.count_nonzero(rows, axis=1) if isinstance(rows, np.ndarray) else np.diff(rows.indptr)


def _gather(matrix: Matrix, positions: np.ndarray) -> Matrix:
    """The rows at some positions, with zeros for positions past the last row."""
    given = positions < matrix.shape[0]
    rows = _as_float32(matrix[np.where(given, positions, 0)])
    if isinstance(rows, np.ndarray):
        rows[~given] = 0
    else:
        rows.data[np.repeat(~given, np.diff(rows.indptr))] = 0
        rows.eliminate_zeros()
    return rows

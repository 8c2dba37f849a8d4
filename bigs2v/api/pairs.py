"""Edges given as pairs of ids: a list of them, or an array of shape E×2 or 2×E."""

from typing import Any

import numpy as np
import pyarrow as pa

from bigs2v.support.errors import UserError

AS_MATRIX = "pass scipy.sparse.csr_array(it) for a matrix, or a list of pairs for edges"


def pairs_as_table(
    given: Any, trained: int | None = None, relation_column: str | None = None
) -> Any:
    """Anything else stays as it is. Rows of a matrix may have a column for each `trained` node."""
    if relation_column is not None and isinstance(given, list | tuple | np.ndarray):
        return _from_triples(given, relation_column)
    if isinstance(given, list | tuple):
        return _from_lists(given)
    if not isinstance(given, np.ndarray) or given.ndim != 2 or 2 not in given.shape:
        return given
    if given.dtype == bool:
        return given
    if given.dtype.kind in "iuf":
        if _is_matrix(given, trained):
            return given
        if given.dtype.kind == "f" and not (given == given.round()).all():
            raise UserError(f"an array of shape {given.shape} must hold ids, and has fractions")
        given = given.astype(np.int64) if given.dtype.kind == "f" else given
    sources, targets = np.asarray(given.T if given.shape[1] == 2 else given)
    return pa.table({"source": _ids(sources), "target": _ids(targets)})


def _is_matrix(numbers: np.ndarray, trained: int | None) -> bool:
    rows, columns = numbers.shape
    if trained is not None and columns in (trained, trained + rows):
        could_be_pairs = numbers.max() >= trained  # a new node's number
    elif rows == columns:
        could_be_pairs = numbers.trace() or numbers[0, 1] != numbers[1, 0]
    else:
        return bool(numbers.max(initial=0) <= 1)  # of the wrong shape, which is named later
    if could_be_pairs and numbers.dtype.kind != "f":
        raise UserError(
            f"this {rows}×{columns} array could be pairs of ids or weights: {AS_MATRIX}"
        )
    return True


def _from_lists(edges: list[Any] | tuple[Any, ...]) -> pa.Table:
    sized = all(isinstance(edge, list | tuple | np.ndarray) for edge in edges)
    widths = {len(edge) for edge in edges} if sized else set()
    if widths not in ({2}, {3}):
        raise UserError("each edge in a list must be (source, target), or each with a weight too")
    if widths == {3} and len(edges) in (2, 3) and not isinstance(edges[0], tuple):
        raise UserError("these lists could be edges or an array's rows: pass tuples, or an array")
    sources, targets, *weights = zip(*edges, strict=True)
    columns = {"source": _ids(sources), "target": _ids(targets)}
    try:
        return pa.table(
            columns | ({"weight": pa.array(weights[0], pa.float64())} if weights else {})
        )
    except pa.ArrowException as error:
        raise UserError(
            f"an edge's third item must be its weight: {error}; for (head, relation, tail), "
            "set dataset.relation_column to 2"
        ) from error


def _from_triples(triples: Any, relation_column: str) -> pa.Table:
    """The relation stands in the middle, unless its column is given by a number."""
    rows = triples[:1] if isinstance(triples, np.ndarray) else triples
    if {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in rows} != {3}:
        raise UserError("with dataset.relation_column, each edge must be (head, relation, tail)")
    columns = triples.T if isinstance(triples, np.ndarray) else zip(*triples, strict=False)
    names = ["source", "target"]
    names.insert({"1": 0, "3": 2, "-1": 2}.get(relation_column, 1), relation_column)
    return pa.table(list(map(_ids, columns)), names)


def _ids(nodes: Any) -> pa.Array:
    try:
        ids = pa.array(nodes, from_pandas=True)
        if not pa.types.is_nested(ids.type):
            return ids
    except (pa.ArrowException, OverflowError):
        pass
    # Of several types, or tuples: as text, like a NetworkX graph's nodes.
    return pa.array([None if node is None else str(node) for node in nodes], pa.string())

"""Finding attributes that give the labels away.

A copy is asked about and never dropped: otherwise one corrected label would bring it back.
"""

import numpy as np
import scipy.sparse as sp

from bigs2v.readers.attributes.node_attributes import NodeAttributes
from bigs2v.readers.graph import Labels
from bigs2v.support.errors import UserError

# Fewer labelled nodes than these could match a column by chance.
FEWEST_NODES, FEWEST_OF_A_CLASS = 30, 5
NODES_TO_COMPARE = 4000
# A copy is still one after this share of the labels has been corrected.
CORRECTED_SHARE = 0.1


def check_for_copies(
    found: NodeAttributes, labels: Labels, origin: str, ignored: list[str]
) -> None:
    member = labels.matrix[: len(found.ids)]
    nodes = np.flatnonzero(np.diff(member.indptr))
    first = member.indices[member.indptr[nodes]]
    # As many of each class, or a column of zeros would nearly match where one class is rare.
    order = np.argsort(first, kind="stable")
    places = np.arange(len(order)) - first[order].searchsorted(first[order])
    some = order[places < max(FEWEST_OF_A_CLASS, NODES_TO_COMPARE // len(labels.classes))]
    if len(some) < FEWEST_NODES or not len(found.symbolic):
        return
    cells = found.matrix.take(nodes[some], np.arange(len(found.symbolic))).to_csr().tocsc()
    copies = _class_flags(cells, member[nodes[some]])
    if not (copies := copies or _class_numbers(cells, first[some], ~found.symbolic)):
        return
    name = found.names[copies[0]] if found.names else str(copies[0])
    what, way = f"the attribute {name!r}", "take it out of the file"
    if columns := [own for own, span in found.spans.items() if any(at in span for at in copies)]:
        what = f"column {columns[0]}"
        way = f"pass dataset.ignore_columns=[{','.join(ignored + columns)}]"
    raise UserError(
        f"{origin}: {what} is all but a copy of the labels, which would make every score too "
        f"good; {way}, or pass dataset.allow_label_copies=true to train on it"
    )


def _class_flags(cells: sp.csc_array, member: sp.csr_array) -> list[int]:
    """The attributes that mark one class each, if half of the classes have such a one."""
    member, held = member.astype(np.int32), (cells != 0).astype(np.int32)
    sizes, holders = member.sum(axis=0), held.sum(axis=0)
    smaller_side = np.minimum(sizes, member.shape[0] - sizes)
    judged = smaller_side >= FEWEST_OF_A_CLASS
    both = (member.T @ held).tocoo()
    errors = sizes[both.row] + holders[both.col] - 2 * both.data
    marks = judged[both.row] & (errors <= _tolerance(smaller_side[both.row]))
    return sorted(both.col[marks]) if 2 * len(set(both.row[marks])) >= judged.sum() else []


def _class_numbers(cells: sp.csc_array, classes: np.ndarray, numeric: np.ndarray) -> list[int]:
    """The attributes whose values match the classes one to one."""
    rest, found = len(classes) - np.bincount(classes).max(), []
    # Such an attribute is 0 for one class at most.
    suspects = numeric & (np.diff(cells.indptr) >= rest - _tolerance(rest))
    for column in np.flatnonzero(suspects) if rest >= FEWEST_OF_A_CLASS else ():
        values, codes = np.unique(cells[:, [column]].toarray().ravel(), return_inverse=True)
        if len(values) <= len(classes) / 2:
            counts = sp.coo_array((np.ones(len(codes)), (codes, classes))).tocsr()
            matched = min(counts.max(axis=0).sum(), counts.max(axis=1).sum())
            found += [int(column)] if len(classes) - matched <= _tolerance(rest) else []
    return found


def _tolerance(nodes: np.ndarray | np.integer) -> np.ndarray:
    return np.maximum(1, CORRECTED_SHARE * nodes)

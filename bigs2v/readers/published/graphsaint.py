"""A folder in GraphSAINT's layout."""

import json
from typing import Any

import numpy as np

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import (
    TEST,
    TRAIN,
    VALIDATION,
    Graph,
    adjacency_edges,
    attach,
    row_numbers,
)
from bigs2v.readers.matrix_files import load_adjacency, load_array
from bigs2v.support.errors import UserError
from bigs2v.tables.failures import reading
from bigs2v.tables.limits import Member

ADJACENCY, ATTRIBUTES, CLASSES, ROLES = "adj_full.npz", "feats.npy", "class_map.json", "role.json"
MEMBERS = (ADJACENCY, ATTRIBUTES, CLASSES, ROLES)


def read_graphsaint(folder: Member, work: Workspace) -> Graph:
    # GraphSAINT's own loader takes no notice of the values.
    adjacency = load_adjacency(work, folder / ADJACENCY)
    nodes, edges = adjacency_edges(work, adjacency, str(folder), weighted=False)
    graph = Graph(str(folder), row_numbers(nodes), edges)

    with reading(folder / CLASSES):
        classes = load_mapping(folder / CLASSES)
        rows = checked_rows([int(row) for row in classes], nodes, folder / CLASSES)
        labels = labels_by_row(classes, rows, nodes, folder / CLASSES)
    splits = np.zeros(nodes, np.int8)
    with reading(folder / ROLES):
        roles = load_mapping(folder / ROLES)
        for key, split in (("tr", TRAIN), ("va", VALIDATION), ("te", TEST)):
            rows = checked_rows(roles[key], nodes, folder / ROLES)
            if splits[rows].any():
                raise UserError(f"{folder / ROLES} puts a node in two splits")
            splits[rows] = split
    return attach(graph, load_array(work, folder / ATTRIBUTES), labels, splits)


def load_mapping(file: Member) -> dict[str, Any]:
    """The JSON object in a file on disk or in an archive."""
    with reading(file):
        found = json.loads(file.read_bytes())
    if not isinstance(found, dict):
        raise UserError(f"{file} must hold a JSON object")
    return found


def checked_rows(values: Any, count: int, file: object) -> np.ndarray:
    rows = np.asarray(values)
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= count):
        raise UserError(f"{file} refers to a node that is not among the {count:,} there are")
    return rows.astype(np.int32, copy=False)


def labels_by_row(
    classes: dict[str, Any], rows: np.ndarray, nodes: int, file: object
) -> np.ndarray:
    """From a class map, whose values are all class numbers or all 0/1 lists."""
    values = np.array(list(classes.values()))
    if values.dtype.kind not in "iuf":
        raise UserError(f"{file} must give each node a class number or a list of 0 and 1")
    unlabelled = -1 if values.ndim == 1 else 0
    labels = np.full((nodes, *values.shape[1:]), unlabelled, values.dtype)
    labels[rows] = values
    return labels

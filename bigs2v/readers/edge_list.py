"""A graph from an edge list, with optional attribute and label files."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from bigs2v.errors import UserError
from bigs2v.readers.attributes import AttributeTable
from bigs2v.readers.edges import read_edges
from bigs2v.readers.graph import Graph, as_attributes, as_labels, find, row_numbers
from bigs2v.readers.labels import add_labels, open_labels
from bigs2v.readers.npz import load_array
from bigs2v.readers.options import DatasetOptions

# Fewer labelled nodes than this could equal a column by chance.
LABELS_TO_PROVE_A_COPY = 30


def read_edge_list(files: dict[str, Path], options: DatasetOptions) -> Graph:
    """`files` has the paths of edges, attributes and labels, the last two optional."""
    graph = read_edges(files["edges"], options)
    attributes, labels = files.get("attributes"), files.get("labels")
    if labels is None and options.label_column is not None:
        if attributes is None or _is_array(attributes):
            raise UserError("dataset.label_column needs a table in dataset.labels")
        labels = attributes
    label_table = None
    if labels is not None and not _is_array(labels):
        label_table = open_labels(labels, options, graph.ids)

    if attributes is not None and _is_array(attributes):
        graph.attributes = as_attributes(load_array(attributes), str(attributes))
        _number_by_row(graph, graph.attributes.shape[0], attributes)
        graph.origin += f" with {attributes}"
    elif attributes is not None:
        table = AttributeTable(attributes, options, graph.ids, label_table)
        others = graph.ids.filter(find(graph.ids, table.ids) < 0)
        _reorder(graph, pa.concat_arrays([table.ids, others]))
        graph.attributes, graph.attribute_names = table.values, table.names
        graph.notes += table.notes

    if label_table is not None:
        add_labels(graph, label_table)
    elif labels is not None:
        matrix, classes = found = as_labels(load_array(labels), str(labels))
        rows = _rows_of_ids(graph, matrix.shape[0], labels)
        graph.labels = found._replace(matrix=matrix[rows], classes=classes)
    _drop_copied_labels(graph)
    return graph


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _rows_of_ids(graph: Graph, count: int, array: Path) -> np.ndarray:
    rows = find(graph.ids, row_numbers(count))
    for at in np.flatnonzero(rows < 0)[:1]:
        raise UserError(
            f"{array} has no ids, so nodes must be its row numbers, 0 to {count - 1}, but the "
            f"graph has the id {graph.ids[at].as_py()!r}; use a table with an id column"
        )
    return rows


def _number_by_row(graph: Graph, count: int, array: Path) -> None:
    _rows_of_ids(graph, count, array)
    _reorder(graph, row_numbers(count))


def _reorder(graph: Graph, ids: pa.Array) -> None:
    """Give the graph these ids, among which are all of its own."""
    position = find(graph.ids, ids)
    for at, block in enumerate(graph.edges):
        graph.edges[at] = block._replace(
            sources=position[block.sources], targets=position[block.targets]
        )
    graph.ids = ids


def _drop_copied_labels(graph: Graph) -> None:
    """Leave out any attribute that holds the class of every labelled node, whatever its name."""
    if graph.attributes is None or graph.labels is None:
        return
    matrix, classes = graph.labels
    if len(classes) < 2 or not all(name.removesuffix(".0").isdecimal() for name in classes):
        return
    nodes, codes = matrix[: graph.attributes.shape[0]].nonzero()
    if len(nodes) < LABELS_TO_PROVE_A_COPY:
        return
    values = np.array(classes, float)[codes]
    suspects = np.flatnonzero(graph.attributes[nodes[0]] == values[0])
    for start in range(0, len(nodes), 1000):
        cells = graph.attributes[np.ix_(nodes[start : start + 1000], suspects)]
        suspects = suspects[(cells == values[start : start + 1000, None]).all(axis=0)]
    if len(suspects):
        names = np.array(graph.attribute_names or range(graph.attributes.shape[1]), str)
        graph.attributes = np.delete(graph.attributes, suspects, axis=1)
        graph.attribute_names = np.delete(names, suspects).tolist()
        graph.notes.append(
            f"attributes left out (equal to the label): {', '.join(names[suspects])}"
        )

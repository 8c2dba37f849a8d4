"""Reddit in SNAP's layout, as a folder or straight from its zip archive."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from typing import IO, Any

import ijson
import numpy as np
import pyarrow as pa

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import TEST, TRAIN, VALIDATION, Graph, attach, edge_blocks, find
from bigs2v.readers.matrix_files import load_array
from bigs2v.readers.published.graphsaint import checked_rows, labels_by_row, load_mapping
from bigs2v.support.errors import UserError
from bigs2v.tables.failures import reading
from bigs2v.tables.limits import Member

GRAPH, FULL_GRAPH = "reddit-G.json", "reddit-G_full.json"
IDS, CLASSES, ATTRIBUTES = "reddit-id_map.json", "reddit-class_map.json", "reddit-feats.npy"
NODE_MEMBERS = (IDS, CLASSES, ATTRIBUTES)


def read_snap(links: str, folder: Member, work: Workspace) -> Graph:
    # The id map, not the graph file, lists every node.
    row_of = load_mapping(folder / IDS)
    rows = checked_rows(list(row_of.values()), len(row_of), folder / IDS)
    if len(np.unique(rows)) != len(rows):
        raise UserError(f"{folder / IDS} gives two ids the same row")
    ids = pa.array(row_of.keys(), pa.string()).take(np.argsort(rows))

    with reading(folder / CLASSES):
        classes = load_mapping(folder / CLASSES)
        rows = _rows(pa.array(classes.keys(), pa.string()), ids, folder / CLASSES)
        labels = labels_by_row(classes, rows, len(ids), folder / CLASSES)
    *ends, splits = _read_links(folder / links, ids)
    attributes = load_array(work, folder / ATTRIBUTES)
    return attach(Graph(str(folder), ids, edge_blocks(work, *ends)), attributes, labels, splits)


def _rows(wanted: pa.Array, ids: pa.Array, file: Member) -> np.ndarray:
    rows = find(wanted, ids)
    for at in np.flatnonzero(rows < 0)[:1]:
        raise UserError(f"{file} has the id {wanted[at].as_py()!r}, which {IDS} lacks")
    return rows


def _read_links(file: Member, ids: pa.Array) -> tuple[np.ndarray, ...]:
    # The file is streamed, as a Python object for each link would take gigabytes.
    with _parsing(file) as stream:
        nodes: list[dict[str, Any]] = next(ijson.items(stream, "nodes"), [])
        rows = _rows(pa.array([str(node["id"]) for node in nodes], pa.string()), ids, file)
        splits = np.zeros(len(ids), np.int8)
        splits[rows] = [
            TEST if node["test"] else VALIDATION if node["val"] else TRAIN for node in nodes
        ]
    with _parsing(file) as stream:
        links = map(itemgetter("source", "target"), ijson.items(stream, "links.item"))
        # Unlike NumPy, array refuses to round a float or to parse a string.
        places = checked_rows(array("i", chain.from_iterable(links)), len(rows), file)
    if not len(places):
        raise UserError(f"{file} has no links")
    # Links hold places in `nodes`, which are neither ids nor attribute rows.
    return rows[places[0::2]], rows[places[1::2]], splits


@contextmanager
def _parsing(file: Member) -> Iterator[IO[bytes]]:
    try:
        with reading(file), file.open("rb") as stream:
            yield stream
    except (ijson.JSONError, TypeError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{file} is not a node-link graph with numbered links: {cause}") from error

"""Reddit in SNAP's layout, as a folder or straight from its zip archive."""

import zipfile
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.json

from bigs2v.errors import UserError
from bigs2v.readers.failures import reading
from bigs2v.readers.graph import (
    MAX_INDEX,
    TEST,
    TRAIN,
    VALIDATION,
    EdgeBlock,
    Graph,
    attach,
    edge_blocks,
    find,
)
from bigs2v.readers.graphsaint import checked_rows, labels_by_row, load_mapping
from bigs2v.readers.npz import load_array

GRAPH, IDS = "reddit-G.json", "reddit-id_map.json"
CLASSES, ATTRIBUTES = "reddit-class_map.json", "reddit-feats.npy"
MEMBERS = (GRAPH, IDS, CLASSES, ATTRIBUTES)

NODE = pa.struct({"id": pa.string(), "val": pa.bool_(), "test": pa.bool_()})
LINK = pa.struct({"source": pa.int32(), "target": pa.int32()})

Member: TypeAlias = Path | zipfile.Path


def read_snap_archive(path: Path) -> Graph:
    with reading(path), zipfile.ZipFile(path) as archive:
        graphs = [name for name in archive.namelist() if name.rpartition("/")[2] == GRAPH]
        folders = [zipfile.Path(archive, name.removesuffix(GRAPH)) for name in graphs]
        if len(folders) != 1:
            raise UserError(
                f"{path} is not SNAP's Reddit archive, which holds one {GRAPH}; "
                "unpack any other archive first"
            )
        for name in MEMBERS:
            if not (folders[0] / name).exists():
                raise UserError(f"{path} lacks {name}")
        return read_snap(folders[0])


def read_snap(folder: Member) -> Graph:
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
    edges, splits = _read_links(folder / GRAPH, ids)
    pa.default_memory_pool().release_unused()
    attributes = _read_attributes(folder / ATTRIBUTES)
    return attach(Graph(str(folder), ids, edges), attributes, labels, splits)


def _rows(wanted: pa.Array, ids: pa.Array, file: Member) -> np.ndarray:
    rows = find(wanted, ids)
    for at in np.flatnonzero(rows < 0)[:1]:
        raise UserError(f"{file} has the id {wanted[at].as_py()!r}, which {IDS} lacks")
    return rows


def _read_links(file: Member, ids: pa.Array) -> tuple[list[EdgeBlock], np.ndarray]:
    # Arrow parses the document as one row of two lists, with no Python object for each link.
    syntax = pyarrow.json.ParseOptions(
        explicit_schema=pa.schema({"nodes": pa.list_(NODE), "links": pa.list_(LINK)}),
        newlines_in_values=True,
        unexpected_field_behavior="ignore",
    )
    with reading(file):
        text = file.read_bytes()
        if len(text) >= MAX_INDEX:
            raise UserError(f"{file} is over 2 GiB; SNAP's {GRAPH} is not")
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        document = pyarrow.json.read_json(pa.BufferReader(text), whole, syntax)
    if any(column.null_count for column in document.columns):
        raise UserError(f"{file} must have the lists `nodes` and `links`")
    nodes, links = (column.combine_chunks().flatten() for column in document.columns)

    rows = _rows(nodes.field("id"), ids, file)
    validation, test = (
        nodes.field(key).fill_null(False).to_numpy(False) for key in ("val", "test")
    )
    splits = np.zeros(len(ids), np.int8)
    splits[rows] = np.select([test, validation], [TEST, VALIDATION], TRAIN)
    # Links hold places in `nodes`, which are neither ids nor attribute rows.
    ends = (links.field(key).fill_null(-1).to_numpy() for key in ("source", "target"))
    return edge_blocks(*(rows[checked_rows(end, len(rows), file)] for end in ends)), splits


def _read_attributes(file: Member) -> np.ndarray:
    if isinstance(file, Path):
        return load_array(file)
    with reading(file), file.open("rb") as stream:
        return np.lib.format.read_array(stream)

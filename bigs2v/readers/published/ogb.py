"""A node property graph in OGB's raw layout: gzipped CSV of numbers, with one row a node."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import TEST, TRAIN, VALIDATION, EdgeBlock, Graph, attach, row_numbers
from bigs2v.readers.matrices import DensePart, Part, PartedMatrix
from bigs2v.readers.published.graphsaint import checked_rows
from bigs2v.support.errors import UserError
from bigs2v.tables.limits import MAX_LINE_CHARACTERS, Member, check_columns, check_nodes, open_bytes

EDGES, NODE_COUNTS = MEMBERS = "raw/edge.csv.gz", "raw/num-node-list.csv.gz"
ATTRIBUTES, LABELS = "raw/node-feat.csv.gz", "raw/node-label.csv.gz"
SPLITS = {"train": TRAIN, "valid": VALIDATION, "test": TEST}


def optional_members(folder: Member) -> list[str]:
    schemes = sorted(_split_schemes(folder))
    splits = [f"split/{scheme}/{split}.csv.gz" for scheme in schemes for split in SPLITS]
    return [name for name in (ATTRIBUTES, LABELS, *splits) if (folder / name).is_file()]


def _split_schemes(folder: Member) -> list[str]:
    if not (folder / "split").exists():
        return []
    return [path.name for path in (folder / "split").iterdir() if (path / "train.csv.gz").exists()]


def read_ogb(folder: Member, work: Workspace) -> Graph:
    counts = _whole(folder / NODE_COUNTS, pa.int64())
    if counts.size != 1:
        raise UserError(f"{folder} holds {counts.size:,} graphs, and bigs2v reads one")
    nodes = int(counts.item())
    check_nodes(nodes, folder)
    edges = []
    for block in _blocks(folder / EDGES, pa.int64()):
        if block.shape[1] != 2:
            raise UserError(f"{folder / EDGES} must have two columns, not {block.shape[1]}")
        ends = checked_rows(block, nodes, folder / EDGES)
        edges.append(EdgeBlock(work.spill(ends[:, 0]), work.spill(ends[:, 1])))
    graph = Graph(str(folder), row_numbers(nodes), edges)

    attributes = _attributes(work, folder / ATTRIBUTES) if (folder / ATTRIBUTES).exists() else None
    labels = None
    if (folder / LABELS).exists():
        labels = _whole(folder / LABELS, pa.float64())
        labels = np.nan_to_num(labels, nan=-1 if labels.shape[1] == 1 else 0)
    schemes, splits = _split_schemes(folder), None
    if len(schemes) == 1:
        splits = np.zeros(nodes, np.int8)
        for name, split in SPLITS.items():
            file = folder / f"split/{schemes[0]}/{name}.csv.gz"
            splits[checked_rows(_whole(file, pa.int64()).ravel(), nodes, file)] = split
    elif schemes:
        graph.notes.append(f"splits left out, as there are several: {', '.join(sorted(schemes))}")
    return attach(graph, attributes, labels, splits)


def _attributes(work: Workspace, file: Member) -> PartedMatrix:
    parts: list[Part] = []
    rows = width = 0
    for block in _blocks(file, pa.float32()):
        width = block.shape[1]
        parts.append(DensePart(rows + np.arange(len(block)), np.arange(width), work.spill(block)))
        rows += len(block)
    return PartedMatrix((rows, width), parts, work)


def _whole(file: Member, kind: pa.DataType) -> np.ndarray:
    return np.concatenate(list(_blocks(file, kind)))


def _blocks(file: Member, kind: pa.DataType) -> Iterator[np.ndarray]:
    with open_bytes(file) as stream:
        width = stream.readline(MAX_LINE_CHARACTERS).count(b",") + 1
    check_columns(width, file)
    types = dict.fromkeys(map(str, range(width)), kind)
    with open_bytes(file) as stream:
        # Arrow's streaming reader would read ahead without a bound.
        while text := stream.read(MAX_LINE_CHARACTERS) + stream.readline(MAX_LINE_CHARACTERS):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(column_names=list(types)),
                # An empty line is a node without a label.
                pyarrow.csv.ParseOptions(ignore_empty_lines=kind != pa.float64()),
                pyarrow.csv.ConvertOptions(column_types=types),
            )
            yield np.stack([column.to_numpy() for column in table.columns], axis=1)

"""The three steps of a build that Dask's collections could do, in CPU seconds beside ours.

Each Dask version does the least that gives the same result, without the checks on the input.
For edges, ours keeps nothing in memory between steps, as on a cluster. Both take the attributes
from a memory map, as dask.array's threads cannot spill.
"""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import zarr
from zarr.codecs import Crc32cCodec

from bigs2v.dataflow.spill import Array, DiskArray
from bigs2v.dataflow.workspace import Allowance, Workspace
from bigs2v.readers.graph import EdgeBlock, Graph
from bigs2v.readers.sources import locate
from bigs2v.store.arrays import ArrayWriter, rows_per_chunk
from bigs2v.store.attributes import VALUES_PER_BAND, write_attributes
from bigs2v.store.entries import cut_edges
from bigs2v.store.format import shuffled_positions
from bigs2v.store.structure import ENTRIES_PER_BAND
from bigs2v.tables.options import DatasetOptions


def read_ours(work: Workspace, file: Path) -> Graph:
    return locate(DatasetOptions(name="files", edges=str(file))).read(work)


def read_dask(file: Path) -> int:
    """The parsed text stays in memory between its two uses, which favours Dask."""
    edges = dd.read_csv(file, dtype="string[pyarrow]", keep_default_na=False).persist()
    ids = pd.Index(dd.concat([edges["source"], edges["target"]]).unique().compute()).sort_values()

    def numbered(part: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({end: ids.get_indexer(part[end]).astype("i4") for end in part})

    edges.map_partitions(numbered, meta={"source": "i4", "target": "i4"}).persist()
    return len(ids)


def merge_ours(work: Workspace, graph: Graph, row_of: np.ndarray) -> int:
    cut, bands, _ = cut_edges(work, graph, row_of, ENTRIES_PER_BAND)
    return sum(work.map(lambda band: len(cut.merged(band[0])[0].keys), bands, "Merging"))


def merge_dask(edges: list[EdgeBlock], row_of: Array, method: str) -> int:
    bands = 2 * sum(len(block.sources) for block in edges) // ENTRIES_PER_BAND + 1

    def entries(block: EdgeBlock) -> pd.DataFrame:
        ends = np.stack([row_of[:].take(end[:]) for end in block[:2]])
        ends = ends.compress(ends[0] != ends[1], axis=1)
        rows = ends.ravel().astype(np.int64)
        keys = rows << 32 | ends[::-1].ravel()
        return pd.DataFrame({"band": (rows * bands // len(row_of)).astype("u2"), "key": keys})

    def merged(part: pd.DataFrame) -> pd.Series:
        keys = np.sort(part["key"].to_numpy())
        return pd.Series([len(keys.compress(np.diff(keys, prepend=-1) != 0))])

    frame = dd.from_map(
        lambda at: entries(edges[at]), range(len(edges)), meta={"band": "u2", "key": "i8"}
    )
    shuffled = frame.shuffle("band", npartitions=bands, shuffle_method=method, ignore_index=True)
    return int(shuffled.map_partitions(merged, meta=(None, "i8")).compute().sum())


def rows_ours(work: Workspace, graph: Graph, row_of: np.ndarray, out: Path) -> None:
    write_attributes(ArrayWriter(out, work), graph, row_of, None)


class Rows:
    """Given the array itself, Dask would copy it first."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self.shape, self.dtype, self.ndim = values, values.shape, values.dtype, 2

    def __getitem__(self, index: object) -> np.ndarray:
        return self._values[index]


def rows_dask(values: np.ndarray, positions: np.ndarray, out: Path) -> None:
    chunks = rows_per_chunk(values.shape, "<f4"), values.shape[1]
    step = VALUES_PER_BAND // values.shape[1] // chunks[0] * chunks[0]
    target = zarr.create_array(
        out, shape=values.shape, dtype="<f4", chunks=chunks, compressors=[Crc32cCodec()]
    )
    rows = da.from_array(Rows(values), (step, -1), name=False, meta=values[:0])
    rows[positions].rechunk((step, -1)).store(target, lock=False)


def compare(folder: Path) -> Iterator[tuple[str, float, dict[str, float]]]:
    """For edges.csv and feats.npy: each step, our seconds, and those of each way in Dask."""
    (scratch := folder / "scratch").mkdir()
    work = Workspace(scratch, _allowance=Allowance(0))
    dask.config.set(temporary_directory=str(scratch))

    graph, own = _timed(partial(read_ours, work, folder / "edges.csv"))
    nodes, other = _timed(partial(read_dask, folder / "edges.csv"))
    assert nodes == len(graph.ids)
    yield "reading and numbering", own, {"dask.dataframe": other}

    positions = shuffled_positions(nodes)
    row_of = np.argsort(positions).astype(np.int32)
    entries, own = _timed(partial(merge_ours, work, graph, row_of))
    merge = partial(merge_dask, graph.edges, work.spill(row_of))
    found = {f"shuffle by {way}": _timed(partial(merge, way)) for way in ("tasks", "disk")}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with distributed.Client(processes=False, protocol="tcp", **local):
        found["shuffle by p2p"] = _timed(partial(merge, "p2p"))
    assert {count for count, _ in found.values()} == {entries}
    yield "merging edges", own, {way: seconds for way, (_, seconds) in found.items()}

    values = np.load(folder / "feats.npy", "r")
    graph.attributes = DiskArray(
        folder / "feats.npy", values.dtype, (nodes, values.shape[1]), values.offset
    )
    _, own = _timed(partial(rows_ours, Workspace(scratch), graph, row_of, folder / "ours"))
    _, spilled = _timed(partial(rows_ours, work, graph, row_of, folder / "spilled"))
    _, other = _timed(partial(rows_dask, np.asarray(values[:nodes]), positions, folder / "dask"))
    last = f"c/{(nodes - 1) // rows_per_chunk((nodes, values.shape[1]), '<f4')}/0"
    assert (folder / "dask" / last).read_bytes() == (
        folder / "ours/attributes" / last.replace("/", ".")
    ).read_bytes()
    yield "shuffling attributes", own, {"dask.array": other, "ours through files": spilled}


def _timed(step: Callable[[], object]) -> tuple:
    began = time.process_time()
    return step(), time.process_time() - began

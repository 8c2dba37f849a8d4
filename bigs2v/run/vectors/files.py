"""Reading finished embeddings, whichever tool wrote them: Parquet, CSV, NumPy or word2vec."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bigs2v.dataflow.texts import text_columns
from bigs2v.readers.nodes import match, node_names, table_of_nodes
from bigs2v.run.generation import Generation
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.run.vectors.tables import read_vector_table
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)


def ids_file(array: Path) -> Path:
    """Where the ids of a .npy file's rows are listed, one on a line."""
    return array.with_suffix(".ids.txt")


def metadata_file(table: Path) -> Path:
    """The same for a table in the form of TensorBoard's projector."""
    return table.with_suffix(".metadata.tsv")


def read_ids(path: Path) -> list[str]:
    """One on each line that is not blank."""
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    return [line.strip() for line in lines if line.strip()]


def read_embeddings(path: Path | Generation) -> tuple[pa.Table | None, np.ndarray]:
    """The nodes, or None where the file has only an order, and a float32 row for each."""
    if isinstance(path, Generation):
        return path.read()
    readers = {".parquet": _parquet, ".npy": _npy, ".bin": _word2vec_binary}
    readers |= {".csv": _table, ".tsv": _table, ".npz": _npz}
    try:
        nodes, vectors = readers.get(path.suffix.lower(), _word2vec_text)(path)
        vectors = np.require(vectors, np.float32, ["C", "W"])
    except (ValueError, TypeError, EOFError, BadZipFile, pa.ArrowException) as error:
        raise UserError(f"cannot read embeddings from {path}: {error}") from error
    if vectors.ndim != 2 or not vectors.size:
        raise UserError(f"{path} must hold a vector for each node, not shape {vectors.shape}")
    if len(broken := np.flatnonzero(~np.isfinite(vectors).all(1))):
        raise UserError(f"{path}: vector number {broken[0] + 1} is not finite")
    if nodes is not None and len(pc.unique(ids := node_names(nodes))) < len(ids):
        counts = pc.value_counts(ids)
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0]
        raise UserError(f"{path} has more than one vector for the id {repeated}")
    return nodes, vectors


def require_a_row_for_each_node(path: Path | Generation, rows: int, store: Store) -> None:
    if rows != store.nodes:
        raise UserError(f"{path} has no ids and {rows:,} rows, for {store.nodes:,} nodes")


def aligned(path: Path | Generation, store: Store) -> "Tensor":
    import torch  # on demand: exports and searches do without it

    return torch.from_numpy(in_store_order(path, store)[:])


def in_store_order(path: Path | Generation, store: Store) -> Vectors:
    """A run's stay in its file. A node that the file lacks gets zeros."""
    nodes: pa.Table | None
    if isinstance(path, Generation):
        nodes, vectors = path.read_nodes(), path.vectors()
    else:
        nodes, array = read_embeddings(path)
        vectors = Vectors.of(array)
    if nodes is None:
        require_a_row_for_each_node(path, len(vectors), store)
        return vectors.only(store.positions())
    rows = match(store.node_table(), nodes)
    if (rows < 0).all():  # The ids of `residual=` name their kinds already.
        rows = match(store.node_table(), nodes.select(["id"]))
    missing = rows < 0
    if missing.any():
        example = node_names(store.node_table())[int(missing.argmax())]
        lack = f"{path} lacks {missing.sum():,} of the {store.nodes:,} nodes, such as {example}"
        if missing.mean() > 0.5:
            first = node_names(nodes)[0]
            raise UserError(f"{lack}: its ids look like {first}, so is it this graph's?")
        log.warning(f"{lack}: they are scored as zero vectors")
    return replace(vectors.only(rows), scales=~missing[:, None] if missing.any() else None)


def _parquet(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    table = pq.ParquetFile(path).read()
    if not {"id", "embedding"} <= set(table.column_names):
        raise ValueError(f"it needs the columns id and embedding, and has {table.column_names[:5]}")
    lists = table["embedding"].combine_chunks()
    if lists.null_count or len(pc.unique(pc.list_value_length(lists))) != 1:
        raise ValueError("its vectors are missing or differ in length")
    vectors = lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)
    names = [name for name in ("id", "type") if name in table.column_names]
    if any(table[name].null_count for name in names):
        raise ValueError(f"some of its rows have no {' or '.join(names)}")
    return text_columns(table.select(names)), vectors


def _npy(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    vectors = np.load(path, allow_pickle=False)
    return _listed(ids_file(path), len(vectors)) if ids_file(path).exists() else None, vectors


def _listed(path: Path, rows: int) -> pa.Table:
    if len(ids := read_ids(path)) != rows:
        raise ValueError(f"it has {rows:,} rows, and {path} {len(ids):,} ids")
    return table_of_nodes(pa.array(ids, pa.large_string()))


def _npz(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    """One matrix and one list of ids, by any names: PecanPy's are data and IDs."""
    with np.load(path, allow_pickle=False) as file:
        arrays = sorted(file.values(), key=np.ndim)
    ranks = [array.ndim for array in arrays]
    if ranks == [2]:
        return None, arrays[0]
    if ranks != [1, 2] or len(arrays[0]) != len(arrays[1]) or arrays[0].dtype.kind == "f":
        raise ValueError("it must hold a matrix, an id for each of its rows, and nothing else")
    return table_of_nodes(pa.array(arrays[0])), arrays[1]


def _table(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    delimiter = "," if path.suffix.lower() == ".csv" else "\t"
    if delimiter == "\t" and metadata_file(path).exists():
        vectors = np.loadtxt(path, np.float32, delimiter="\t", ndmin=2, encoding="utf-8-sig")
        return _listed(metadata_file(path), len(vectors)), vectors
    return read_vector_table(path, delimiter) or _word2vec_text(path)


def _word2vec_text(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    """An id and its numbers on each line, with or without the line of counts above them."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()]
    if not lines:
        raise ValueError("it is empty")
    first = lines[0][1].split()
    width = len(first) - 1
    if len(first) == 2 and all(map(str.isdecimal, first)):
        (count, width), lines = map(int, first), lines[1:]
        if count != len(lines):
            raise ValueError(f"its first line promises {count} vectors, and {len(lines)} follow")
    ids, vectors = [], np.empty((len(lines), width), np.float32)
    for row, (number, line) in enumerate(lines):
        name, *numbers = line.split()
        if not width or len(numbers) != width:
            raise ValueError(
                f"line {number} is not an id and {width or 'its'} numbers with spaces between "
                "them; the formats are .parquet, .csv, .npy, .npz, and word2vec text or .bin"
            )
        try:
            vectors[row] = numbers
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
        ids.append(name)
    return table_of_nodes(pa.array(ids, pa.large_string())), vectors


def _word2vec_binary(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    header, _, content = path.read_bytes().partition(b"\n")
    count, width = map(int, header.split())
    ids, vectors, at = [], [], 0
    for _ in range(count):
        space = content.index(b" ", at)
        ids.append(content[at:space].lstrip(b"\n").decode())
        vectors.append(np.frombuffer(content, "<f4", width, space + 1))
        at = space + 1 + 4 * width
    return table_of_nodes(pa.array(ids, pa.large_string())), np.array(vectors)

"""Reading finished embeddings, whichever tool wrote them: Parquet, .npy or word2vec."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.support.errors import UserError


def ids_file(array: Path) -> Path:
    """Where the ids of a .npy file's rows are listed, one on a line."""
    return array.with_suffix(".ids.txt")


def read_ids(path: Path) -> list[str]:
    """One on each line that is not blank."""
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    return [line.strip() for line in lines if line.strip()]


def read_embeddings(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    """The nodes, or None where the file has only an order, and a float32 row for each."""
    readers = {".parquet": _parquet, ".npy": _npy, ".bin": _word2vec_binary}
    try:
        nodes, vectors = readers.get(path.suffix.lower(), _word2vec_text)(path)
        vectors = np.require(vectors, np.float32, ["C", "W"])
    except (ValueError, TypeError, EOFError, pa.ArrowException) as error:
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
    return pa.table({name: table[name].cast(pa.string()) for name in names}), vectors


def _npy(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    vectors = np.load(path, allow_pickle=False)
    if not ids_file(path).exists():
        return None, vectors
    ids = read_ids(ids_file(path))
    if len(ids) != len(vectors):
        raise ValueError(f"it has {len(vectors):,} rows, and {ids_file(path)} {len(ids):,} ids")
    return table_of_nodes(pa.array(ids, pa.string())), vectors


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
                "them; the formats are .parquet, .npy, and word2vec text or .bin"
            )
        try:
            vectors[row] = numbers
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
        ids.append(name)
    return table_of_nodes(pa.array(ids, pa.string())), vectors


def _word2vec_binary(path: Path) -> tuple[pa.Table | None, np.ndarray]:
    header, _, content = path.read_bytes().partition(b"\n")
    count, width = map(int, header.split())
    ids, vectors, at = [], [], 0
    for _ in range(count):
        space = content.index(b" ", at)
        ids.append(content[at:space].lstrip(b"\n").decode())
        vectors.append(np.frombuffer(content, "<f4", width, space + 1))
        at = space + 1 + 4 * width
    return table_of_nodes(pa.array(ids, pa.string())), np.array(vectors)

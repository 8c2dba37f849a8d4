"""embeddings.parquet: the user's ids and vectors, in the input's order."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigs2v.dataflow.texts import text_columns
from bigs2v.support.files import arrow_file
from bigs2v.support.ranges import blocks

# Arrow ends a page at 20,000 rows. With one page to a group, a search maps the vectors in place.
GROUP_ROWS, PAGE_BYTES = 1 << 14, 1 << 30
# In the file's metadata: which job the vectors are from.
SOURCE_KEY = b"bigs2v.source"


def write_embeddings(
    path: Path,
    nodes: pa.Table,
    vectors: np.ndarray,
    order: np.ndarray | None = None,
    source: str | None = None,
) -> None:
    """`nodes` has the ids, and any types, of the rows of `vectors`. `order` lists those rows."""
    order = np.arange(len(nodes)) if order is None else order
    groups = [order[rows] for rows in blocks(len(order), GROUP_ROWS)] or [order]
    write_groups(path, ((nodes.take(rows), vectors[rows]) for rows in groups), source)


def write_groups(
    path: Path, groups: Iterable[tuple[pa.Table, np.ndarray]], source: str | None
) -> None:
    """Each group of nodes and their vectors is encoded while the next is made."""
    # Learnt floats neither repeat nor compress.
    options: dict[str, object] = {
        "use_dictionary": ["type"],
        "compression": "none",
        "write_statistics": ["id"],
    }
    # In Arrow's own batches of 1,024 values, writing takes twice as long.
    options |= {"data_page_size": PAGE_BYTES, "write_batch_size": 1 << 17}
    with ExitStack() as stack:
        writing = None
        for nodes, vectors in groups:
            flat = vectors.astype(np.float32, copy=False).ravel()
            lists = pa.FixedSizeListArray.from_arrays(flat, vectors.shape[1])
            table = text_columns(nodes).append_column("embedding", lists)
            if writing is None:
                schema = table.schema.with_metadata({SOURCE_KEY: source} if source else {})
                writer = stack.enter_context(pq.ParquetWriter(path, schema, **options))
                thread = stack.enter_context(ThreadPoolExecutor(1))
            else:
                writing.result()
            writing = thread.submit(writer.write_table, table)
        if writing:
            writing.result()


def source_of(path: Path | pa.NativeFile) -> str | None:
    """None where the file is absent or unreadable, so that it is written again."""
    try:
        with nullcontext(path) if isinstance(path, pa.NativeFile) else arrow_file(path) as file:
            return str((pq.read_schema(file).metadata or {}).get(SOURCE_KEY, b"").decode())
    except (OSError, pa.ArrowInvalid):
        return None

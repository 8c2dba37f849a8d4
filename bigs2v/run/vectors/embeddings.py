"""embeddings.parquet: the user's ids and vectors, in the input's order."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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
    order, width = np.arange(len(nodes)) if order is None else order, vectors.shape[1]
    schema = nodes.schema.append(pa.field("embedding", pa.list_(pa.float32(), width)))
    schema = schema.with_metadata({SOURCE_KEY: source} if source else {})
    # Learnt floats neither repeat nor compress.
    options = {"use_dictionary": ["type"], "compression": "none", "write_statistics": ["id"]}
    with pq.ParquetWriter(path, schema, data_page_size=PAGE_BYTES, **options) as writer:
        for start in range(0, len(order), GROUP_ROWS):
            rows = order[start : start + GROUP_ROWS]
            flat = vectors[rows].astype(np.float32, copy=False).ravel()
            columns = [*nodes.take(rows).columns, pa.FixedSizeListArray.from_arrays(flat, width)]
            writer.write_table(pa.table(columns, schema=schema))


def source_of(path: Path | pa.NativeFile) -> str | None:
    """None where the file is absent or unreadable, so that it is written again."""
    try:
        return str((pq.read_schema(path).metadata or {}).get(SOURCE_KEY, b"").decode())
    except (OSError, pa.ArrowInvalid):
        return None

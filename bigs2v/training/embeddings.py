"""embeddings.parquet: the user's ids and vectors, in the input's order."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bigs2v.model.world import blocks
from bigs2v.store.reader import Store

GROUP_ROWS = 1 << 15
# In the file's metadata: which run and step the vectors are from.
SOURCE_KEY = b"bigs2v.source"


def write_embeddings(path: Path, vectors: np.ndarray, store: Store, source: str) -> None:
    """`vectors` has a row for each node, in the store's order."""
    ids, order, width = store.ids(), np.argsort(store.positions()), vectors.shape[1]
    schema = pa.schema(
        [("id", pa.string()), ("embedding", pa.list_(pa.float32(), width))],
        metadata={SOURCE_KEY: source},
    )
    # Learnt floats neither repeat nor compress.
    options = {"use_dictionary": False, "compression": "none", "write_statistics": ["id"]}
    with pq.ParquetWriter(path, schema, **options) as writer:
        for rows in blocks(len(order), GROUP_ROWS):
            flat = vectors[order[rows]].astype(np.float32, copy=False).ravel()
            columns = [ids.take(order[rows]), pa.FixedSizeListArray.from_arrays(flat, width)]
            writer.write_batch(pa.record_batch(columns, schema))


def source_of(path: Path) -> str | None:
    """None where the file is absent or unreadable, so that it is written again."""
    try:
        return str((pq.read_schema(path).metadata or {}).get(SOURCE_KEY, b"").decode())
    except (OSError, pa.ArrowInvalid):
        return None

"""Reading ranges of rows from a store, with every chunk verified."""

import json
import os
import weakref
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import xxhash

from bigs2v.dataflow.texts import as_texts
from bigs2v.readers.nodes import table_of_nodes
from bigs2v.store.format import CHECKSUM_BYTES, chunk_file, damaged, read_manifest
from bigs2v.store.relations import Relation, TermRows, TypedEdges, terms_of
from bigs2v.store.usage import hold
from bigs2v.support.checksums import checksum
from bigs2v.support.files import as_of, expanded, fetch, for_each, is_remote
from bigs2v.support.ranges import blocks, length

# Training never reads these.
UNTRAINED_GROUPS = "labels", "classes", "splits", "reading"
ALL = slice(0, None)


class Store:
    """A finished store. Everything is in the store's shuffled order, and safe across threads."""

    def __init__(self, path: Path | str) -> None:
        self.path = expanded(path)
        manifest = read_manifest(self.path)
        self._files = as_of(self.path, "zarr.json")
        weakref.finalize(self, hold(self.path).close)
        self._arrays = manifest["arrays"]
        self._type_names: list[str] = manifest["node_types"]
        self.name: str = manifest["name"]
        self.fingerprint: str = manifest["fingerprint"]
        self.fingerprints: list[str] = [self.fingerprint, manifest.get("input", self.fingerprint)]
        """With the one that the first readers gave the same input."""
        self.nodes: int = manifest["nodes"]
        self.nonzeros: int = manifest["nonzeros"]
        self.attributes: int = manifest["attributes"]
        self.attribute_nonzeros: int = manifest["attribute_nonzeros"]
        self.attribute_layout: str = manifest["attribute_layout"]
        self.weight_unit: float | None = manifest["weight_unit"]
        """The median that the input's weights were divided by, or None if it had none."""
        self.relations = [Relation(**own) for own in manifest.get("relations", [])]
        """Empty for a plain graph, which has one relation without a direction."""
        self.terms = terms_of(self.relations)
        self.summary: list[str] = manifest["summary"]
        """What the build found in the input, as lines for people."""

    @cached_property
    def contents(self) -> str:
        """A digest of what training reads, from the checksums that end the chunks."""
        names = sorted(name for name in self._arrays if name.split("/")[0] not in UNTRAINED_GROUPS)
        layouts = [self._type_names, self.weight_unit, {name: self._arrays[name] for name in names}]
        layouts += map(asdict, self.relations)
        digest = xxhash.xxh3_128(json.dumps(layouts, sort_keys=True).encode())
        files = []
        for name in names:
            shape, step = self._arrays[name]["shape"], self._arrays[name]["chunk_rows"]
            numbers = range(-(-shape[0] // step))
            files += [chunk_file(self._files, name, number, len(shape)) for number in numbers]
        digest.update(b"".join(for_each(self._checksum_of, files)))
        return digest.hexdigest()

    def _checksum_of(self, file: Path) -> bytes:
        try:
            with file.open("rb", buffering=0) as chunk:
                chunk.seek(-CHECKSUM_BYTES, os.SEEK_END)
                return chunk.read()
        except OSError as error:
            raise damaged(self.path, file, f"cannot be read ({error.strerror})") from error

    def structure_rows(self, start: int, stop: int) -> sp.csr_array:
        """Rows of M."""
        return self._sparse_rows("structure", start, stop, self.nodes)

    def term_rows(self, start: int, stop: int) -> TermRows:
        """Rows of a graph with relations, with each relation's weights divided by their median."""
        self._check_range(start, stop)
        indptr = self._read("terms/indptr", start, stop + 1)
        span = int(indptr[0]), int(indptr[-1])
        neighbours, terms = self._read("terms/neighbours", *span), self._read("terms/terms", *span)
        weights = np.ones(len(terms), np.float32)
        if "terms/weights" in self._arrays:
            weights = self._read("terms/weights", *span)
        return TermRows(indptr - span[0], neighbours, terms, weights, self.nodes)

    def typed_edges(self, rows: slice = ALL) -> TypedEdges:
        """Each edge of a graph with relations once, in memory: those whose source is in `rows`."""
        start, stop, _ = rows.indices(self.nodes)
        indptr, targets, terms, weights, _ = self.term_rows(start, stop)
        sources = np.repeat(np.arange(start, stop, dtype=np.int32), np.diff(indptr))
        sides = np.array([term.side for term in self.terms])
        is_first = (sides == "out")[terms] | ((sides == "both")[terms] & (sources < targets))
        codes = np.array([term.relation for term in self.terms], np.int16)[terms]
        given = None if self.weight_unit is None else weights
        return TypedEdges(self.nodes, self.relations, sources, targets, codes, given).take(is_first)

    def attribute_rows(self, start: int, stop: int) -> sp.csr_array | np.ndarray:
        """Rows of Z: an ndarray in the dense layout, and otherwise sparse."""
        if self.attribute_layout == "sparse":
            return self._sparse_rows("attributes", start, stop, self.attributes)
        self._check_range(start, stop)
        if self.attribute_layout == "dense":
            return self._read("attributes", start, stop)
        return sp.csr_array((stop - start, 0), dtype=np.float32)

    def degrees(self, rows: slice = ALL) -> np.ndarray:
        """The row sums of A + I."""
        return self._read("degrees", rows.start, rows.stop)

    def edge_counts(self) -> np.ndarray:
        """Each node's number of neighbours."""
        return np.diff(self._read("structure/indptr")) - 1

    def ids(self, rows: slice = ALL) -> pa.Array:
        return as_texts(self._texts("ids", rows))

    def node_table(self, rows: slice = ALL) -> pa.Table:
        """The ids, and the types of a graph that has kinds."""
        return table_of_nodes(self.ids(rows), self.node_types(rows))

    def positions(self, rows: slice = ALL) -> np.ndarray:
        """Each row's place in the input's order."""
        return self._read("positions", rows.start, rows.stop)

    def attribute_names(self) -> list[str]:
        if "attribute_names/offsets" not in self._arrays:
            return [str(column) for column in range(self.attributes)]
        return self._texts("attribute_names").to_pylist()

    def numeric_attributes(self) -> np.ndarray:
        """Whether each attribute is a measurement such as income, not a flag or a word count."""
        numeric = np.zeros(self.attributes, bool)
        if "numeric_attributes" in self._arrays:
            numeric[self._read("numeric_attributes")] = True
        return numeric

    def node_types(self, rows: slice = ALL) -> tuple[np.ndarray, list[str]] | None:
        """Each node's place in a list of kinds, and that list. Ids are unique within a kind."""
        if not self._type_names:
            return None
        return self._read("types", rows.start, rows.stop), list(self._type_names)

    def known_columns(self) -> dict[str, Any]:
        """What `read_new_nodes` needs to read more rows of this graph. JSON can hold it."""
        # Without tables, the attributes of all kinds came as one matrix.
        kinds = max(1, len(self._type_names))
        reading = {"edges": None, "attributes": [{"layout": "matrix"}] * kinds}
        if "reading/offsets" in self._arrays:
            reading = json.loads(self._texts("reading")[0].as_py())
        return {
            **reading,
            "node_types": self._type_names,
            "attribute_names": self.attribute_names(),
        } | ({"relations": list(map(asdict, self.relations))} if self.relations else {})

    def labels(self) -> tuple[sp.csr_array, list[str]] | None:
        """A 0/1 matrix of nodes by classes, and the names of the classes."""
        if "labels/indptr" not in self._arrays:
            return None
        classes = self._texts("classes").to_pylist()
        return self._sparse_rows("labels", 0, self.nodes, len(classes)), classes

    def splits(self) -> np.ndarray | None:
        """Each node's split: 0 none, 1 train, 2 validation, 3 test."""
        return self._read("splits") if "splits" in self._arrays else None

    def streamed(self, name: str) -> tuple[np.dtype, tuple[int, ...], Iterator[np.ndarray]]:
        """An array's type and shape, and its chunks as they are read."""
        layout = self._arrays[name]
        spans = blocks(layout["shape"][0], layout["chunk_rows"])
        chunks = (self._chunk(name, at)[: length(span)] for at, span in enumerate(spans))
        return np.dtype(layout["dtype"]), tuple(layout["shape"]), chunks

    def _check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.nodes:
            raise IndexError(f"rows {start}:{stop} are outside a store of {self.nodes} nodes")

    def _sparse_rows(self, group: str, start: int, stop: int, width: int) -> sp.csr_array:
        self._check_range(start, stop)
        indptr = self._read(f"{group}/indptr", start, stop + 1)
        first, last = int(indptr[0]), int(indptr[-1])
        data = self._read(f"{group}/data", first, last)
        indices = self._read(f"{group}/indices", first, last)
        # An int64 indptr would make SciPy widen the indices too.
        indptr = (indptr - first).astype(np.int32 if last - first < 2**31 else np.int64)
        return sp.csr_array((data, indices, indptr), shape=(stop - start, width))

    def _texts(self, group: str, rows: slice = ALL) -> pa.Array:
        stop = None if rows.stop is None else rows.stop + 1
        offsets = self._read(f"{group}/offsets", rows.start, stop)
        utf8 = self._read(f"{group}/utf8", int(offsets[0]), int(offsets[-1]))
        buffers = pa.py_buffer(offsets - offsets[0]), pa.py_buffer(utf8)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)

    def _read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        layout = self._arrays[name]
        count, *row_shape = layout["shape"]
        step = layout["chunk_rows"]
        stop = count if stop is None else stop
        rows = np.empty((stop - start, *row_shape), layout["dtype"])
        if is_remote(self.path):
            numbers = range(start // step, -(-stop // step))
            fetch(chunk_file(self._files, name, number, rows.ndim) for number in numbers)
        at = start
        while at < stop:
            number, skip = divmod(at, step)
            part = self._chunk(name, number)[skip : skip + stop - at]
            rows[at - start : at - start + len(part)] = part
            at += len(part)
        return rows

    def _chunk(self, name: str, number: int) -> np.ndarray:
        # Zarr's own reader takes a missing chunk for zeros, and does not say which one is corrupt.
        layout = self._arrays[name]
        shape = (layout["chunk_rows"], *layout["shape"][1:])
        file = chunk_file(self._files, name, number, len(shape))
        try:
            stored = np.frombuffer(file.read_bytes(), np.uint8)
        except OSError as error:
            raise damaged(self.path, file, f"cannot be read ({error.strerror})") from error
        values, expected = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
        if len(values) != np.prod(shape) * np.dtype(layout["dtype"]).itemsize:
            raise damaged(self.path, file, "has the wrong size")
        if checksum(values) != int.from_bytes(expected.tobytes(), "little"):
            raise damaged(self.path, file, "fails its checksum")
        return values.view(layout["dtype"]).reshape(shape)

"""Between nodes' ids and their rows, from arrays that can be kept with a run."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigs2v.dataflow.texts import as_texts, buffers_of, from_buffers
from bigs2v.readers.graph import find
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.run.kept import Arrays
from bigs2v.support.errors import UserError

# One binary search costs about as much as hashing this many of the nodes' names.
NODES_PER_SEARCH = 200
# Two kinds have ids of their own if so many ids of one are none of the other.
SAMPLED_IDS = 1000


def index_arrays(nodes: pa.Table) -> Arrays:
    offsets, utf8 = buffers_of(as_texts(nodes["id"]))
    arrays, kinds = {"offsets": offsets, "utf8": utf8}, []
    if "type" in nodes.column_names:
        types = as_texts(nodes["type"]).dictionary_encode()
        arrays["kinds"] = types.indices.to_numpy().astype(np.int8)
        kinds = types.dictionary.to_pylist()
    return arrays | {"kind_names": np.frombuffer(json.dumps(kinds).encode(), np.uint8)}


class NodeIndex:
    """A node's name is its id, or with kinds of node `user:17`."""

    def __init__(self, arrays: Arrays, run: Path) -> None:
        self._run, self._count = run, len(arrays["offsets"]) - 1
        self.order: np.ndarray | None = None
        """What `sorted` gives. With it, a few names are found without a pass over all."""
        self.ids = from_buffers(arrays["offsets"], arrays["utf8"])
        self.kinds = arrays.get("kinds")
        """Each row's place in `kind_names`, or None in a graph with one kind."""
        self.kind_names: list[str] = json.loads(arrays["kind_names"].tobytes())

    def __len__(self) -> int:
        return self._count

    @cached_property
    def table(self) -> pa.Table:
        return table_of_nodes(
            self.ids, None if self.kinds is None else (self.kinds, self.kind_names)
        )

    def sorted(self) -> Arrays:
        return {"order": pc.sort_indices(node_names(self.table)).to_numpy().astype(np.int32)}

    def take(self, rows: np.ndarray) -> pa.Table:
        types = None if self.kinds is None else (self.kinds[rows], self.kind_names)
        return table_of_nodes(self.ids.take(rows), types)

    def name(self, row: int) -> str:
        prefix = "" if self.kinds is None else f"{self.kind_names[self.kinds[row]]}:"
        return f"{prefix}{self.ids[row].as_py()}"

    def find(self, names: Sequence[str] | pa.Array) -> np.ndarray:
        """The row of each name, or -1."""
        if self.order is not None and len(names) * NODES_PER_SEARCH <= len(self):
            names = names.to_pylist() if isinstance(names, pa.Array) else names
            return np.array([self._search(name, self.order) for name in names], np.int64)
        names = pa.array(names, self._names.type)
        # Hashing the few names and looking every node up is quicker than the other way round.
        if 4 * len(names) > len(self):
            return find(names, self._names).astype(np.int64)
        rows = np.flatnonzero(pc.is_in(self._names, value_set=names))
        return np.r_[rows, -1][find(names, self._names.take(rows))]

    @cached_property
    def _names(self) -> pa.Array:
        return self.ids if self.kinds is None else node_names(self.table)

    def rows_of(self, ids: Sequence[str], kind: str | None) -> np.ndarray:
        """For ids that a user gave, which must all be known."""
        self.require_kind("type", kind, needed=True)
        rows = self.find(ids if kind is None else [f"{kind}:{each}" for each in ids])
        if len(missing := np.flatnonzero(rows < 0)):
            more = f" (nor {len(missing) - 1:,} more of the ids)" if len(missing) > 1 else ""
            raise UserError(
                f"{self._run} has no {kind or 'node'} with the id {ids[missing[0]]!r}{more}: "
                "give a new node's edges or attributes"
            )
        return rows

    def of_kind(self, key: str, kind: str | None) -> np.ndarray:
        """The rows of the kind that the user's `key` names, or all."""
        self.require_kind(key, kind)
        if kind is None:
            return np.arange(len(self))
        return np.flatnonzero(self.kinds == self.kind_names.index(kind))

    def require_kind(self, key: str, kind: str | None, needed: bool = False) -> None:
        choices = " or ".join(self.kind_names)
        if kind is None:
            if needed and choices:
                raise UserError(f"{self._run} has several kinds of node: add {key}={choices}")
        elif not choices:
            raise UserError(f"{key}= is for a run with kinds of node, and {self._run} has one kind")
        elif kind not in self.kind_names:
            raise UserError(f"{self._run} has no kind {kind!r}: {key} must be {choices}")

    def check_kind(self, strangers: pa.Array, kind: str, origin: str) -> None:
        """Where users and items are both numbered, an item's number may well be a new user's."""

        def are(ids: pa.Array, name: str) -> np.ndarray:
            return (
                self.find(node_names(table_of_nodes(ids, (np.zeros(len(ids), int), [name])))) >= 0
            )

        for other in self.kind_names:
            if other != kind and (wrong := are(strangers, other)).any():
                sample = self.of_kind("type", other)[:SAMPLED_IDS]
                if not are(self.ids.take(sample), kind).any():
                    raise UserError(
                        f"{origin}: {strangers[wrong.argmax()].as_py()!r} is of the kind {other}, "
                        f"where one of the kind {kind} belongs"
                    )

    def _search(self, name: str, order: np.ndarray) -> int:
        place = bisect_left(order, name, hi=len(self) - 1, key=self.name)
        return int(row) if self.name(row := order[place]) == name else -1

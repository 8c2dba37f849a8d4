"""A run's most similar nodes, by id: optionally of one kind, and without those already linked."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from bigs2v.answers.search import nearest
from bigs2v.readers.graph import find
from bigs2v.readers.nodes import match
from bigs2v.run.generation import Generation
from bigs2v.run.stores import find_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError, require

log = logging.getLogger(__name__)

STORE_BLOCK_ROWS = 1 << 12


class Neighbours:
    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.nodes, self.vectors = generation.read()
        self.vectors /= np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))[:, None] + 1e-30

    def of(
        self,
        ids: Sequence[str] | None,
        k: int,
        kind: str | None = None,
        among: str | None = None,
        exclude_edges: bool = False,
        exact: bool = False,
    ) -> pa.Table:
        """A row for each pair, best first. Without `ids`, for all nodes of that `kind`."""
        require(k > 0, "k", k, "above 0")
        queries, candidates = self._of_kind("type", kind), self._of_kind("among", among)
        if ids is not None:
            queries = queries[self._places(ids, kind, queries)]
        shape = len(queries), len(self.nodes)
        barred = sp.csr_array((np.ones(shape[0], bool), (np.arange(shape[0]), queries)), shape)
        if exclude_edges:
            barred += self._edges_of(queries)
        pool = self.vectors[candidates] if among else self.vectors
        cosines, rows = nearest(self.vectors[queries], pool, k, barred[:, candidates], exact)
        query, rank = np.nonzero(rows >= 0)
        own, other = self.nodes.take(queries[query]), self.nodes.take(candidates[rows[query, rank]])
        names = {"id": "neighbour", "type": "neighbour_type"}
        return pa.table(
            {name: own[name] for name in own.column_names}
            | {names[name]: other[name] for name in other.column_names}
            | {"rank": (rank + 1).astype(np.int32), "cosine": cosines[query, rank].clip(-1, 1)}
        )

    @cached_property
    def _kinds(self) -> list[str]:
        typed = "type" in self.nodes.column_names
        return pc.unique(self.nodes["type"]).to_pylist() if typed else []

    def _of_kind(self, key: str, kind: str | None) -> np.ndarray:
        if kind is None:
            return np.arange(len(self.nodes))
        if not self._kinds:
            raise UserError(f"{key}= is for a run with two dataset.node_types, and this has one")
        require(kind in self._kinds, key, kind, " or ".join(self._kinds))
        return np.flatnonzero(pc.equal(self.nodes["type"], kind))

    def _places(self, ids: Sequence[str], kind: str | None, rows: np.ndarray) -> np.ndarray:
        if self._kinds and kind is None:
            raise UserError(f"this run has two kinds of node: add type={' or '.join(self._kinds)}")
        places = find(pa.array(ids, pa.string()), self.nodes["id"].take(rows).combine_chunks())
        if len(missing := np.flatnonzero(places < 0)):
            more = f" (nor {len(missing) - 1:,} more of the ids)" if len(missing) > 1 else ""
            raise UserError(
                f"{self.generation.run.path} has no {kind or 'node'} with the id "
                f"{ids[missing[0]]!r}{more}: bigs2v infer embeds new nodes"
            )
        return places

    @cached_property
    def _store(self) -> Store:
        config = self.generation.config
        return Store(find_store(self.generation.location, config, Path(config.settings["stores"])))

    def _edges_of(self, queries: np.ndarray) -> sp.csr_array:
        """Queries by nodes."""
        store = self._store
        places = match(store.node_table(), self.nodes)
        wanted = np.flatnonzero(np.isin(places, queries))
        pairs = [np.empty((2, 0), np.int64)]
        for start in np.unique(wanted // STORE_BLOCK_ROWS) * STORE_BLOCK_ROWS:
            block = store.structure_rows(start, min(start + STORE_BLOCK_ROWS, store.nodes)).tocoo()
            ends = np.stack([places[block.row + start], places[block.col]])
            pairs.append(ends[:, (ends >= 0).all(0)])
        ends, count = np.concatenate(pairs, 1), len(self.nodes)
        return sp.csr_array((np.ones(ends.shape[1], bool), ends), (count, count))[queries]

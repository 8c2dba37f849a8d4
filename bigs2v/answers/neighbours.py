"""A run's most similar nodes: optionally of one kind, and without those already linked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from bigs2v.answers.served import Served, unit
from bigs2v.dataflow.texts import as_texts
from bigs2v.readers.graph import Graph
from bigs2v.readers.nodes import match, node_names, table_of_nodes
from bigs2v.run.vectors.mapped import Vectors
from bigs2v.store.structure import adjacency_of
from bigs2v.support.errors import UserError, require
from bigs2v.support.ranges import blocks

TABLE_ROWS = 1 << 20

# Places in a list of queries, and the rows of trained nodes.
Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Search:
    served: Served
    k: int = 10
    among: str | None = None
    exclude_edges: bool = False
    exact: bool = False

    def __post_init__(self) -> None:
        require(self.k > 0, "k", self.k, "above 0")

    def for_ids(self, ids: Sequence[str] | None, kind: str | None) -> "Neighbours":
        """Without `ids`, for all nodes of that kind."""
        nodes = self.served.nodes
        rows = nodes.of_kind("type", kind) if ids is None else nodes.rows_of(ids, kind)
        queries = self.served.unit_vectors.only(rows)
        return self._find(rows, queries, lambda places: self._own(rows[places]))

    def for_vectors(self, vectors: np.ndarray, nodes: pa.Table | None = None) -> "Neighbours":
        """Their ids, or else their numbers from 0, only name them: any node may be found."""
        if self.exclude_edges:
            raise UserError("exclude_edges is for nodes: a vector has no edges")
        width = self.served.vectors.shape[1]
        if vectors.ndim != 2 or vectors.shape[1] != width:
            raise UserError(
                f"this run's vectors have {width} numbers, and those given have the shape "
                f"{vectors.shape}"
            )
        largest = abs(vectors).max(1, keepdims=True)
        if len(broken := np.flatnonzero(~np.isfinite(largest) | (largest == 0))):
            raise UserError(f"vector number {broken[0] + 1} is not finite, or is all zeros")
        if nodes is None:
            nodes = pa.table({"id": as_texts(pa.array(np.arange(len(vectors))))})
        return self._find(nodes, unit((vectors / largest).astype(np.float32)))

    def for_new(
        self, nodes: pa.Table, vectors: np.ndarray, graph: Graph, kind: str | None = None
    ) -> "Neighbours":
        """For nodes that were embedded from `graph`, or those of one kind. Some may be trained."""
        index = self.served.nodes
        index.require_kind("type", kind)
        if kind is not None:
            wanted = np.flatnonzero(pc.equal(nodes["type"], kind))
            nodes, vectors = nodes.take(wanted), vectors[wanted]
        rows = index.find(node_names(nodes))
        trained = np.flatnonzero(rows >= 0)
        owners, others = self._own(rows[trained])
        barred = [(trained[owners], others)]
        if self.exclude_edges:
            given = table_of_nodes(graph.ids, graph.types)
            links = adjacency_of(graph)[match(nodes, given)].tocoo()
            barred.append((links.row, index.find(node_names(given.take(links.col)))))
        owners, others = map(np.concatenate, zip(*barred, strict=True))
        entries = np.ones((others >= 0).sum(), bool), (owners[others >= 0], others[others >= 0])
        matrix = sp.csr_array(entries, (len(nodes), len(index)))
        return self._find(nodes, unit(vectors), lambda places: matrix[places].nonzero())

    def _own(self, rows: np.ndarray) -> Pairs:
        """What trained nodes may not find."""
        if not self.exclude_edges:
            return np.arange(len(rows)), rows
        there, back = self.served.edge_rows
        known = np.flatnonzero(there[rows] >= 0)
        owners, others = self.served.edges.pairs_from(there[rows[known]])
        return known[owners], back[others]

    def _find(
        self,
        nodes: pa.Table | np.ndarray,
        queries: Vectors | np.ndarray,
        unwanted: Callable[[np.ndarray], Pairs] | None = None,
    ) -> "Neighbours":
        """`unwanted` gives what some of the queries may not find, in their order."""
        candidates, index = self.served.pool(self.among)

        def barred(places: np.ndarray) -> sp.csr_array:
            owners, others = unwanted(places) if unwanted else (places[:0], places[:0])
            columns = others if self.among is None else candidates.searchsorted(others)
            found = candidates.take(columns, mode="clip") == others
            indptr = owners[found].searchsorted(np.arange(len(places) + 1))
            entries = np.ones(found.sum(), bool), columns[found], indptr
            return sp.csr_array(entries, (len(places), len(candidates)))

        cosines, rows = index.nearest(queries, self.k, barred, self.exact)
        if self.among is not None:
            rows = np.where(rows < 0, -1, candidates[rows])
        return Neighbours(self, nodes, rows, cosines.clip(-1, 1, out=cosines))


@dataclass(frozen=True)
class Neighbours:
    search: Search
    queries: pa.Table | np.ndarray
    """The nodes that were asked about, or their rows."""
    rows: np.ndarray
    """For each, its neighbours, best first, and then -1 if there are too few."""
    cosines: np.ndarray

    def tables(self) -> Iterator[pa.Table]:
        """A row for each pair, a part at a time."""
        for part in blocks(max(1, len(self.rows)), max(1, TABLE_ROWS // self.rows.shape[1])):
            found = self.queries[part], self.rows[part], self.cosines[part]
            yield Neighbours(self.search, *found)._table()

    def _table(self) -> pa.Table:
        nodes, (query, rank) = self.search.served.nodes, np.nonzero(self.rows >= 0)
        own, other = self._asked().take(query), nodes.take(self.rows[query, rank])
        names = {"id": "neighbour", "type": "neighbour_type"}
        return pa.table(
            {name: own[name] for name in own.column_names}
            | {names[name]: other[name] for name in other.column_names}
            | {"rank": (rank + 1).astype(np.int32), "cosine": self.cosines[query, rank]}
        )

    def names(self) -> list[str]:
        """Of the queries."""
        return list(node_names(self._asked()).to_pylist())

    def lists(self) -> list[list[tuple[str, float]]]:
        """For each query, (id, cosine). Where several kinds can be found, an id is `user:17`."""
        nodes, found = self.search.served.nodes, self.rows >= 0
        if nodes.kinds is None or self.search.among:
            names = nodes.ids.take(self.rows[found])
        else:
            names = node_names(nodes.take(self.rows[found]))
        pairs = zip(names.to_pylist(), self.cosines[found].tolist(), strict=True)
        return [[next(pairs) for _ in range(count)] for count in found.sum(1).tolist()]

    def _asked(self) -> pa.Table:
        nodes = self.search.served.nodes
        return self.queries if isinstance(self.queries, pa.Table) else nodes.take(self.queries)

"""Edges and attributes that came after training, of new nodes and of known ones."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from bigs2v.answers.links.queries import Described, Lists, Queries
from bigs2v.readers.graph import Graph, find
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.run.node_index import NodeIndex
from bigs2v.store.structure import adjacency_of
from bigs2v.support.errors import UserError

if TYPE_CHECKING:
    from bigs2v.answers.links.likeness import Describer


class Additions:
    """A node's place is its number among those that the input names, or -1."""

    def __init__(self, graph: Graph, known: NodeIndex) -> None:
        if known.kind_names and graph.types is None:
            raise UserError("with two kinds of node, give new edges and attributes as tables")
        self.nodes = table_of_nodes(graph.ids, graph.types)
        self.kinds = kinds_in(self.nodes, known)
        self.rows = known.find(node_names(self.nodes))
        """Each place's row in the trained graph, or -1."""
        self.edges = Lists.of_rows(adjacency_of(graph))
        self.attributes = graph.attribute_matrix().astype(np.float32)

    def places(self, nodes: pa.Table) -> np.ndarray:
        return find(node_names(nodes), node_names(self.nodes)).astype(np.int64)

    def described(self, describer: "Describer | None", kind: int | None) -> Described:
        """For a model whose sources are of `kind`, which is None in a graph with one."""
        if describer is None:
            return Described.blank(len(self.nodes))
        return describer.describe(self.attributes.copy(), self.kinds != kind)

    def added_to(self, queries: Queries, places: np.ndarray, described: Described) -> Queries:
        """Given edges join the known ones, and given attributes take their place."""
        indptr, ends = self.edges.take(places)
        fresh = Lists(indptr, self.rows[ends])
        given = described.take(places)
        chosen = np.arange(len(places)) + len(places) * given.sketches.any(1)
        return replace(
            queries,
            edges=queries.edges.plus(fresh.where(fresh.nodes >= 0)),
            described=Described.joined(queries.described, given).take(chosen),
        )


def kinds_in(nodes: pa.Table, known: NodeIndex) -> np.ndarray:
    if not known.kind_names:
        return np.zeros(len(nodes), np.int64)
    return find(nodes["type"].combine_chunks(), pa.array(known.kind_names))

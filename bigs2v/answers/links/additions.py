"""Edges and attributes that came after training, of new nodes and of known ones."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from bigs2v.answers.links.queries import Described, Lists, Queries, Views
from bigs2v.answers.links.wiring import Wiring
from bigs2v.dataflow.texts import as_texts
from bigs2v.readers.graph import Graph, find
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.run.node_index import NodeIndex
from bigs2v.store.relations import Relation
from bigs2v.store.structure import adjacency_of, term_rows_of
from bigs2v.support.errors import UserError

if TYPE_CHECKING:
    from bigs2v.answers.links.likeness import Describer


class Additions:
    """A node's place is its number among those that the input names, or -1."""

    def __init__(self, graph: Graph, known: NodeIndex, relations: list[Relation]) -> None:
        if known.kind_names and graph.types is None:
            raise UserError("with kinds of node, give new edges and attributes as tables")
        self.nodes = table_of_nodes(graph.ids, graph.types)
        self.kinds = kinds_in(self.nodes, known)
        self.rows = known.find(node_names(self.nodes))
        """Each place's row in the trained graph, or -1."""
        if not (relations and any(len(block.sources) for block in graph.edges)):
            self.wiring = Wiring(*Lists.of_rows(adjacency_of(graph)))
        elif [each.name for each in graph.relations] == [each.name for each in relations]:
            self.wiring = Wiring(*term_rows_of(graph)[:3], relations)
        else:
            raise UserError("with direction or relations, give new edges as tables")
        self.attributes = graph.attribute_matrix().astype(np.float32)

    def places(self, nodes: pa.Table) -> np.ndarray:
        return find(node_names(nodes), node_names(self.nodes)).astype(np.int64)

    def described(self, describer: "Describer | None", is_target: np.ndarray) -> Described:
        if describer is None:
            return Described.blank(len(self.nodes))
        return describer.describe(self.attributes.copy(), is_target)

    def added_to(
        self, queries: Queries, places: np.ndarray, views: Views, described: Described
    ) -> Queries:
        """Given edges join the known ones, and given attributes take their place."""
        fresh = (renumbered(view.take(places), self.rows) for view in views)
        given = described.take(places)
        chosen = np.arange(len(places)) + len(places) * given.sketches.any(1)
        return replace(
            queries,
            views=[old.plus(new) for old, new in zip(queries.views, fresh, strict=True)],
            described=Described.joined(queries.described, given).take(chosen),
        )


def renumbered(lists: Lists, numbers: np.ndarray) -> Lists:
    """Without the nodes whose number is -1."""
    lists = Lists(lists.indptr, numbers[lists.nodes])
    return lists.where(lists.nodes >= 0)


def kinds_in(nodes: pa.Table, known: NodeIndex) -> np.ndarray:
    if not known.kind_names:
        return np.zeros(len(nodes), np.int64)
    return find(as_texts(nodes["type"]), pa.array(known.kind_names))

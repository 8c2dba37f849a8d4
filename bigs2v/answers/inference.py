"""Embedding new nodes with a run's encoder. The trained nodes stay as they are."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bigs2v.answers.served import Served
from bigs2v.model.scaling import fill_unknown
from bigs2v.model.terms import one_term
from bigs2v.readers.graph import Graph, find
from bigs2v.readers.new_nodes import read_new_nodes
from bigs2v.readers.nodes import node_names, table_of_nodes
from bigs2v.run.encoder import Encoder
from bigs2v.run.node_index import NodeIndex
from bigs2v.store.relations import TermRows
from bigs2v.store.structure import adjacency_of, term_rows_of
from bigs2v.support.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inferred:
    """In the input's order. A node of which nothing is known has a vector of NaN."""

    nodes: pa.Table
    vectors: np.ndarray
    stored: int = 0
    """How many are trained nodes, whose given rows were not used."""

    @property
    def unknown(self) -> np.ndarray:
        return np.isnan(self.vectors[:, 0])

    def known(self, warn: Callable[[str], None]) -> "Inferred":
        """Without the nodes of which nothing is known. There must be others."""
        if self.unknown.all():
            raise UserError(self.describe_unknown())
        if self.unknown.any():
            warn(f"Left out: {self.describe_unknown()}")
        if self.stored:
            warn(self.describe_stored())
        return Inferred(self.nodes.filter(~self.unknown), self.vectors[~self.unknown])

    def describe_stored(self) -> str:
        return (
            f"{self.stored:,} trained nodes keep their vectors: again= embeds them from these rows"
        )

    def describe_unknown(self) -> str:
        names = node_names(self.nodes).filter(self.unknown)
        return (
            f"{len(names):,} of {len(self.nodes):,} nodes have no known attribute and no path to "
            f"a node that is known: {', '.join(map(repr, names[:10].to_pylist()))}"
        )


def read_new(
    encoder: Encoder,
    edges: Any,
    attributes: Any,
    second_attributes: Any = None,
    trained: NodeIndex | None = None,
) -> Graph:
    """The `trained` nodes serve to find ids of the wrong kind."""
    dataset, find_trained = encoder.dataset, None if trained is None else trained.find
    graph = read_new_nodes(
        dataset, edges, attributes, encoder.columns, second_attributes, find_trained
    )
    if isinstance(graph.attributes, sp.csr_array) and np.isnan(graph.attributes.data).any():
        fill_unknown(graph.attributes, encoder.scaling)
    for note in graph.notes:
        log.info(note)
    return graph


def infer(served: Served, graph: Graph, again: Sequence[str] = (), every: bool = False) -> Inferred:
    """Embed the new nodes, and those in `again` as if they were new.

    Trained nodes are listed too, with their stored vectors: those that the input gives attributes,
    or all with `every` or when nothing is new.
    """
    encoder, embedder = served.generation.encoder, served.embedder
    nodes, attributes = table_of_nodes(graph.ids, graph.types), graph.attribute_matrix()
    names = node_names(nodes)
    origins = embedder.nodes.find(names)
    fresh = origins < 0
    if again:
        asked = find(pa.array(again, pa.string()), names)
        if (asked < 0).any():
            stranger = again[int(asked.argmin())]
            raise UserError(f"again= names {stranger}, which is not in {graph.origin}")
        fresh[asked] = True
    listed = fresh | (np.diff(attributes.indptr) > 0) | (every or not fresh.any())
    vectors = np.empty((len(nodes), encoder.architecture.widths[-1]), np.float32)
    if (kept := listed & ~fresh).any():
        vectors[kept] = served.vectors[served.nodes.find(names.filter(kept))]
    if fresh.any():
        edges = _edges_of(graph, encoder)
        if len(edges.neighbours) and (origins[edges.neighbours] < 0).all():
            log.warning(
                f"No edge reaches a trained node: ids here look like {nodes['id'][0].as_py()!r}, "
                f"and trained ones like {embedder.nodes.ids[0].as_py()!r}"
            )
        vectors[fresh] = embedder.embed(edges, attributes, origins, np.flatnonzero(fresh))
    return Inferred(nodes.filter(listed), vectors[listed], int(kept.sum()))


def _edges_of(graph: Graph, encoder: Encoder) -> TermRows:
    """In the run's terms, and in its unit of weight."""
    if encoder.architecture.terms:
        return term_rows_of(graph)
    adjacency = adjacency_of(graph)
    if encoder.about["weight_unit"] is None:
        adjacency.data[:] = 1
    elif graph.weighted:
        adjacency /= encoder.about["weight_unit"]
    return one_term(adjacency)

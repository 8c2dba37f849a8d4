"""Embedding new nodes with a run's encoder. The trained nodes stay as they are."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.answers.served import Served
from bigs2v.distributed.world import World
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE, Batch, Rows
from bigs2v.model.calibration import Calibration
from bigs2v.model.recipe.finishing import finish
from bigs2v.model.recipe.new_nodes import FreshNodes
from bigs2v.model.scaling import CHUNK_ROWS, fill_unknown, scale
from bigs2v.readers.graph import Graph, find
from bigs2v.readers.new_nodes import read_new_nodes
from bigs2v.readers.nodes import match, node_names, table_of_nodes
from bigs2v.run.encoder import Encoder
from bigs2v.store.structure import adjacency_of
from bigs2v.support.errors import UserError
from bigs2v.support.ranges import blocks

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


def read_new(encoder: Encoder, edges: Any, attributes: Any, second_attributes: Any = None) -> Graph:
    options, columns = encoder.dataset, encoder.about["columns"]
    graph = read_new_nodes(options, edges, attributes, columns, second_attributes)
    if isinstance(graph.attributes, sp.csr_array) and np.isnan(graph.attributes.data).any():
        fill_unknown(graph.attributes, Calibration(encoder.checkpoint.constants()).scaling)
    for note in graph.notes:
        log.info(note)
    return graph


def infer(served: Served, graph: Graph, again: Sequence[str] = (), every: bool = False) -> Inferred:
    """Embed the new nodes, and those in `again` as if they were new.

    Trained nodes are listed too, with their stored vectors: those that the input gives attributes,
    or all with `every` or when nothing is new.
    """
    encoder = served.generation.encoder
    nodes, attributes = table_of_nodes(graph.ids, graph.types), graph.attribute_matrix()
    origins = match(nodes, encoder.nodes)
    fresh = origins < 0
    asked = find(pa.array(again, pa.string()), node_names(nodes))
    if (asked < 0).any():
        raise UserError(
            f"again= names {again[int(asked.argmin())]}, which is not in {graph.origin}"
        )
    fresh[asked] = True
    listed = fresh | (np.diff(attributes.indptr) > 0) | (every or not fresh.any())
    vectors = np.empty((len(nodes), encoder.architecture.widths[-1]), np.float32)
    if (kept := listed & ~fresh).any():
        vectors[kept] = served.vectors[served.nodes.find(node_names(nodes.filter(kept)))]
    if fresh.any():
        adjacency = adjacency_of(graph)
        if adjacency.nnz and (origins[adjacency.indices] < 0).all():
            log.warning(
                f"No edge reaches a trained node: ids here look like {nodes['id'][0].as_py()!r}, "
                f"and trained ones like {encoder.nodes['id'][0].as_py()!r}"
            )
        if encoder.about["weight_unit"] is None:
            adjacency.data[:] = 1
        elif graph.weighted:
            adjacency /= encoder.about["weight_unit"]
        vectors[fresh] = _embed(encoder, adjacency, attributes, origins, np.flatnonzero(fresh))
    return Inferred(nodes.filter(listed), vectors[listed], int(kept.sum()))


def _embed(
    encoder: Encoder,
    adjacency: sp.csr_array,
    attributes: sp.csr_array,
    origins: np.ndarray,
    fresh: np.ndarray,
) -> np.ndarray:
    """`origins` gives each node's row in the trained model, or -1."""
    looped = (adjacency + sp.eye_array(len(origins), format="csr"))[fresh]
    # Only the fresh nodes and their neighbours matter from here on.
    near = np.unique(looped.indices)
    looped, origins, places = looped[:, near], origins[near], near.searchsorted(fresh)
    nodes, state = (
        FreshNodes(looped, places, origins, encoder.tensor),
        encoder.tensors("finishing."),
    )
    codes = _codes(encoder, nodes.structure, attributes[fresh], origins)
    vectors = finish(codes, nodes, encoder.recipe, state).numpy()
    vectors[~vectors[:, : state["projection"].shape[1]].any(1)] = np.nan
    return vectors


def _codes(
    encoder: Encoder, structure: sp.csr_array, attributes: sp.csr_array, origins: np.ndarray
) -> list[Tensor]:
    """From a model that holds only the rows of the first layer that these nodes touch."""
    checkpoint, architecture, world = encoder.checkpoint, encoder.architecture, World()
    architecture = replace(architecture, nodes=len(origins), decodes=False)
    model = Autoencoder(architecture, world, encoder.precision)
    checkpoint.load(model.weights, {STRUCTURE: origins}, parts=("value",))
    scaling, parts = Calibration(checkpoint.constants()).scaling, []
    for rows in blocks(structure.shape[0], CHUNK_ROWS):
        shares: dict[str, Rows] = {STRUCTURE: structure[rows]}
        if architecture.reads_attributes:
            own = attributes[rows].astype(np.float32)
            own = own.toarray() if architecture.dense_attributes else own
            shares[ATTRIBUTES] = scale(own, scaling, encoder.recipe.constants.largest_value)
        parts.append(model.encode(Batch.route(rows, shares, world, encoder.precision)))
    return [torch.cat(part).float() for part in zip(*parts, strict=True)]

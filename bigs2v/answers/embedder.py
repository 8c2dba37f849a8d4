"""A run's encoder, held ready: a call reads only the rows of the nodes that it touches."""

from copy import copy
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bigs2v.distributed.world import World
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import ATTRIBUTES, STRUCTURE, Batch, Rows
from bigs2v.model.recipe.finishing import finish
from bigs2v.model.recipe.new_nodes import FreshNodes
from bigs2v.model.scaling import CHUNK_ROWS, scale
from bigs2v.model.terms import merged, one_term, take_rows, term_strengths
from bigs2v.model.weights import Weights
from bigs2v.run.generation import Generation
from bigs2v.run.kept import kept
from bigs2v.run.node_index import NodeIndex, index_arrays
from bigs2v.store.relations import Relation, TermRows, terms_of
from bigs2v.support.ranges import blocks

NODE_TABLE = f"{STRUCTURE}_input"


class Embedder:
    def __init__(self, generation: Generation) -> None:
        self._encoder = encoder = generation.encoder
        arrays = kept(generation, "model-nodes", lambda: index_arrays(encoder.nodes))
        self.nodes = NodeIndex(arrays, generation.run.path)
        """In the order of the weights' rows."""
        self._state = encoder.tensors("finishing.")
        relations = [Relation(**each) for each in encoder.about["columns"].get("relations", [])]
        strengths = term_strengths(terms_of(relations), encoder.recipe.relation_strengths or [])
        self._strengths = strengths if relations else None
        architecture = replace(encoder.architecture, nodes=0, decodes=False)
        self._model = Autoencoder(architecture, World(), encoder.precision)
        encoder.checkpoint.load(self._model.weights, {STRUCTURE: np.zeros(0, int)}, moments=False)

    def prepare(self) -> None:
        """Verify each table and load the kernels now, so that no call waits for either."""
        self._encoder.checkpoint.values(NODE_TABLE).verify()
        _ = self._encoder.columns
        attributes = sp.csr_array((2, self._encoder.architecture.attributes), dtype=np.float32)
        edge = one_term(sp.csr_array(1 - np.eye(2)))
        self.embed(edge, attributes, np.array([0, -1]), np.array([1]))

    def embed(
        self,
        edges: TermRows,
        attributes: sp.csr_array,
        origins: np.ndarray,
        fresh: np.ndarray,
    ) -> np.ndarray:
        """The `fresh` rows' vectors. `origins` gives each node's row in the model, or -1."""
        edges = take_rows(edges, fresh)
        # Only the fresh nodes and their neighbours matter from here on.
        near = np.union1d(edges.neighbours, fresh)
        columns = near.searchsorted(edges.neighbours).astype(np.int32)
        edges, origins = edges._replace(neighbours=columns, width=len(near)), origins[near]
        places = near.searchsorted(fresh)
        nodes = FreshNodes(edges, self._strengths, places, origins, self._encoder.rows)
        codes = self._codes(nodes.terms, attributes, fresh, origins)
        vectors = finish(codes, nodes, self._encoder.recipe, self._state).numpy()
        vectors[~vectors[:, : self._state["projection"].shape[1]].any(1)] = np.nan
        return vectors

    def _codes(
        self,
        terms: TermRows,
        attributes: sp.csr_array,
        fresh: np.ndarray,
        origins: np.ndarray,
    ) -> list[Tensor]:
        encoder, model, parts = self._encoder, self._model_for(origins), []
        for rows in blocks(len(fresh), CHUNK_ROWS):
            some = take_rows(terms, np.arange(rows.start, rows.stop))
            shares: dict[str, Rows] = {
                STRUCTURE: some if model.architecture.terms else merged(some)
            }
            if model.architecture.reads_attributes:
                own = attributes[fresh[rows]].astype(np.float32, copy=False)
                own = own.toarray() if model.architecture.dense_attributes else own
                limit = encoder.recipe.constants.largest_value
                shares[ATTRIBUTES] = scale(own, encoder.scaling, limit)
            parts.append(model.encode(Batch.route(rows, shares, model.world, model.precision)))
        return [torch.cat(part).float() for part in zip(*parts, strict=True)]

    def _model_for(self, origins: np.ndarray) -> Autoencoder:
        """With only these nodes' rows of the first layer."""
        model = copy(self._model)
        layout = replace(model.weights[NODE_TABLE].layout, height=len(origins), shard=None)
        table = Weights(layout, model.world.device, model.precision)
        table.value.copy_(self._encoder.checkpoint.values(NODE_TABLE).take(origins))
        table.refresh()
        model.weights = model.weights | {NODE_TABLE: table}
        return model

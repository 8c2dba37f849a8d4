"""A random model and batch, whose step the oracle checks."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.autoencoder import Autoencoder
from bigs2v.model.batch import Batch
from bigs2v.model.objective import Objective, Term
from bigs2v.model.randomness import Dropout
from bigs2v.model.weights import Update
from bigs2v.store.relations import TermRows
from bigs2v.support.ranges import length
from tests import oracle
from tests.graphs import random_graph

TOPOLOGIES = {"shallow": (7,), "deep": (19, 5), "deeper": (16, 9, 4)}


def split_into_terms(rows, terms, rng):
    """Some entries are in two terms, most rows lack some term, and the last term is empty."""
    first, second = rng.integers(terms - 1, size=(2, *rows.shape))
    share = np.where(rng.random(rows.shape) < 0.2, 0.3, 0)
    return np.stack(
        [rows * ((first == k) * (1 - share) + (second == k) * share) for k in range(terms)]
    )


def as_term_rows(stack):
    terms, height, width = stack.shape
    joined = sp.csr_array(stack.transpose(1, 0, 2).reshape(height, terms * width))
    term, neighbours = np.divmod(joined.indices, width)
    return TermRows(joined.indptr, neighbours, term.astype(np.int16), joined.data, width)


class Case:
    def __init__(
        self,
        seed,
        attributes,
        widths,
        precision=torch.float64,
        device="cpu",
        terms=0,
        optimiser="adam",
        world=None,
    ):
        rng = np.random.default_rng(seed)
        nodes = int(rng.integers(20, 60))
        graph = random_graph(seed, nodes, attributes, weighted=seed % 3 > 0)
        # Even seeds take every row, so the hub and the isolated nodes are in the batch.
        self.rows = slice(int(rng.integers(1, 10)), nodes - 4) if seed % 2 else slice(0, nodes)
        shares = {"structure": sp.csr_array(oracle.normalised(graph.adjacency))[self.rows]}
        if graph.attributes is not None:
            shares["attributes"] = graph.attributes[self.rows].astype(np.float64)
        self.targets = {k: v.toarray() if sp.issparse(v) else v for k, v in shares.items()}
        if terms:
            self.targets["structure"] = split_into_terms(self.targets["structure"], terms, rng)
        columns = 0 if graph.attributes is None else graph.attributes.shape[1]
        architecture = Architecture(
            nodes, columns, attributes == "dense", widths, seed % 4 < 2, terms=terms
        )
        world = world or World(torch.device(device))
        self.model, self.before = Autoencoder(architecture, world, precision, optimiser), {}
        for name, matrix in self.model.weights.items():
            whole = torch.from_numpy(
                rng.normal(0, 0.3, (matrix.layout.height, matrix.layout.width))
            )
            if matrix.layout.shard and "output" in name:
                whole[:, widths[0] + 1 :] = 0
            self.before[name] = whole.to(matrix.value)
            matrix.value.copy_(whole[matrix.layout.rows])
            matrix.refresh()
        own = world.share(length(self.rows))
        shares = {name: share[own] for name, share in shares.items()}
        if terms:
            shares["structure"] = as_term_rows(self.targets["structure"][:, own])
        self.batch = Batch.route(self.rows, shares, world, precision)
        self.terms = {term: Term(rng.uniform(0.5, 8), rng.uniform(0.1, 3)) for term in shares}
        self.gamma = rng.uniform(0.1, 2)

    def using(self, kernels):
        self.model.kernels = kernels
        for matrix in self.model.weights.values():
            matrix._kernels = kernels
        return mock.patch("bigs2v.model.lines.kernels_for", lambda _: kernels)

    def step(self, step=0, dropout=0.0, **estimates):
        objective, update = Objective(self.terms, **estimates), Update(step, 0.01, self.gamma)
        return self.model.step(self.batch, objective, Dropout(dropout, 0, step), update)

    def gradients(self):
        return {name: matrix.first_moment * 10 for name, matrix in self.model.weights.items()}

    def check(self, found, tolerance, inputs=None):
        losses, gradients = oracle.losses_and_gradients(
            self.before, self.targets, self.terms, self.gamma, inputs
        )
        summed = self.model.world.sum_each({name: loss.value for name, loss in found.items()})
        assert {k: v.item() for k, v in summed.items()} == pytest.approx(losses, rel=tolerance)
        for name, gradient in self.gradients().items():
            expected = gradients[name][self.model.weights[name].layout.rows]
            assert oracle.relative_error(gradient, expected) < tolerance, name

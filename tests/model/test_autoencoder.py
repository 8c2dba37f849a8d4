"""The sparse step against the dense oracle. After one step, Adam's mean is 0.1 × the gradient."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from bigs2v.distributed.world import World
from bigs2v.model.architecture import Architecture
from bigs2v.model.autoencoder import Autoencoder, Objective, Term
from bigs2v.model.batch import Batch
from bigs2v.model.kernels import kernels_for
from bigs2v.model.randomness import Dropout
from bigs2v.model.weights import Update
from tests import oracle
from tests.devices import DEVICES
from tests.graphs import ATTRIBUTE_KINDS, random_graph

TOPOLOGIES = {"shallow": (7,), "deep": (19, 5), "deeper": (16, 9, 4)}


class Case:
    def __init__(self, seed, attributes, widths, precision=torch.float64, device="cpu"):
        rng = np.random.default_rng(seed)
        nodes = int(rng.integers(20, 60))
        graph = random_graph(seed, nodes, attributes, weighted=seed % 3 > 0)
        # Even seeds take every row, so the hub and the isolated nodes are in the batch.
        self.rows = slice(int(rng.integers(1, 10)), nodes - 4) if seed % 2 else slice(0, nodes)
        shares = {"structure": sp.csr_array(oracle.normalised(graph.adjacency))[self.rows]}
        if graph.attributes is not None:
            shares["attributes"] = graph.attributes[self.rows].astype(np.float64)
        self.targets = {k: v.toarray() if sp.issparse(v) else v for k, v in shares.items()}
        columns = 0 if graph.attributes is None else graph.attributes.shape[1]
        architecture = Architecture(nodes, columns, attributes == "dense", widths, seed % 4 < 2)
        world = World(torch.device(device))
        self.model = Autoencoder(architecture, world, precision)
        for name, matrix in self.model.weights.items():
            used = widths[0] + 1 if matrix.layout.shard and "output" in name else None
            part = matrix.value[:, :used]
            part.copy_(torch.from_numpy(rng.normal(0, 0.3, part.shape)))
            matrix.refresh()
        self.before = {name: m.value.clone() for name, m in self.model.weights.items()}
        self.batch = Batch.route(self.rows, shares, world, precision)
        self.terms = {term: Term(rng.uniform(0.5, 8), rng.uniform(0.1, 3)) for term in shares}
        self.gamma = rng.uniform(0.1, 2)

    def step(self, step=0, dropout=0.0, **estimates):
        objective, update = Objective(self.terms, **estimates), Update(step, 0.01, self.gamma)
        return self.model.step(self.batch, objective, Dropout(dropout, 0, step), update)

    def gradients(self):
        return {name: matrix.first_moment * 10 for name, matrix in self.model.weights.items()}

    def check(self, found, tolerance, inputs=None):
        losses, gradients = oracle.losses_and_gradients(
            self.before, self.targets, self.terms, self.gamma, inputs
        )
        assert {k: v.value.item() for k, v in found.items()} == pytest.approx(losses, rel=tolerance)
        for name, gradient in self.gradients().items():
            assert oracle.relative_error(gradient, gradients[name]) < tolerance, name


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("attributes", ATTRIBUTE_KINDS)
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_loss_and_gradients_match_the_oracle_in_float64(seed, attributes, topology, monkeypatch):
    # Small enough that every table takes several blocks.
    monkeypatch.setattr(kernels_for(torch.device("cpu")), "BLOCK_WEIGHTS", 100)
    case = Case(seed, attributes, TOPOLOGIES[topology])
    found = case.step()
    case.check(found, 1e-12)
    for term, target in case.targets.items():
        at_zero = case.terms[term].weight * ((case.terms[term].beta * target) ** 2).sum()
        assert found[term].at_zero.item() == pytest.approx(at_zero, rel=1e-12)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("precision", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 0.03)]
)
@pytest.mark.parametrize("attributes", ["negative", "dense"])
@pytest.mark.parametrize("topology", ["shallow", "deep"])
def test_lower_precisions_only_round(device, precision, tolerance, attributes, topology):
    case = Case(4, attributes, TOPOLOGIES[topology], precision, device)
    case.check(case.step(), tolerance)


@pytest.mark.parametrize("attributes", ["sparse", "dense"])
def test_dropout_changes_the_inputs_and_not_the_targets(attributes):
    case = Case(1, attributes, TOPOLOGIES["deep"])
    inputs = {
        term: Dropout(0.4, 0, 0).dense(torch.from_numpy(target), term, case.rows)
        for term, target in case.targets.items()
    }
    case.check(case.step(dropout=0.4), 1e-12, inputs)


def test_sampled_gram_terms_average_to_the_exact_gradient():
    def gradients(**options):
        case = Case(0, "none", TOPOLOGIES["deep"])
        third = -(-case.model.architecture.nodes // 3)
        loss = case.step(**options, gram_columns=third if options else None)["structure"].value
        return case.gradients() | {"loss": loss}

    exact, sampled = gradients(), [gradients(step=step) for step in range(3)]
    assert oracle.relative_error(sampled[0]["bias_0"], exact["bias_0"]) > 1e-3
    for name in exact:
        assert oracle.relative_error(sum(s[name] for s in sampled) / 3, exact[name]) < 1e-12


def test_a_low_rank_gram_is_exact_where_the_batch_has_no_more_directions():
    case = Case(1, "sparse", (200, 5))
    case.check(case.step(gram_rank=60), 1e-7)  # the batch has under 60 rows


def test_dense_attributes_with_a_beta_of_one():
    case = Case(2, "dense", TOPOLOGIES["deep"])
    case.terms["attributes"] = Term(1, 0.7)
    case.check(case.step(), 1e-12)


def test_steps_follow_torchs_adam():
    case = Case(0, "sparse", TOPOLOGIES["deep"])
    twins = {name: value.clone() for name, value in case.before.items()}
    adam = torch.optim.Adam(twins.values(), lr=0.01)
    for step in range(10):
        case.step(step)
        _, gradients = oracle.losses_and_gradients(twins, case.targets, case.terms, case.gamma)
        for name, twin in twins.items():
            twin.grad = gradients[name]
        adam.step()
    for name, twin in twins.items():
        assert oracle.relative_error(case.model.weights[name].value, twin) < 1e-10

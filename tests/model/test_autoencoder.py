"""The sparse step against the dense oracle. After one step, Adam's mean is 0.1 × the gradient."""

from unittest import mock

import pytest
import torch

from bigs2v.distributed.world import World
from bigs2v.model import grams
from bigs2v.model.autoencoder import Autoencoder, _Step
from bigs2v.model.constants import Constants
from bigs2v.model.footprint import Footprint
from bigs2v.model.kernels import kernels_for
from bigs2v.model.objective import Objective, Term
from bigs2v.model.randomness import Dropout
from bigs2v.model.weights import Update
from tests import oracle
from tests.devices import DEVICES
from tests.graphs import ATTRIBUTE_KINDS, environment, run_command
from tests.model.cases import TOPOLOGIES, Case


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


@pytest.mark.parametrize("terms", [0, 3])
def test_rows_that_take_turns_average_to_the_exact_gradient(terms, monkeypatch):
    monkeypatch.setattr(kernels_for(torch.device("cpu")), "BLOCK_WEIGHTS", 100)

    def gradient(step, **options):
        case = Case(1, "sparse", TOPOLOGIES["deep"], terms=terms)
        case.step(step, **options)
        return case.gradients()["structure_output"]

    def averaged(of_batch, of_table):
        with mock.patch.object(_Step, "_turns", side_effect=[of_batch, of_table, of_table] * 3):
            steps = [gradient(step) for step in range(3)]
        assert oracle.relative_error(steps[0], exact) > 1e-3
        return sum(steps) / 3

    exact = gradient(0)
    assert oracle.relative_error(averaged(3, 1), exact) < 1e-12
    assert oracle.relative_error(averaged(1, 3), exact) < 1e-12


@pytest.mark.parametrize(("height", "depth"), [(50, 7), (7, 50)])
def test_a_bf16_product_that_is_widened_in_pieces_is_rounded_once(height, depth, monkeypatch):
    cpu = kernels_for(torch.device("cpu"))
    monkeypatch.setattr(cpu, "_HAS_BF16", False)
    monkeypatch.setattr(cpu, "WIDENED_NUMBERS", 60)
    draws = torch.Generator().manual_seed(0)
    left = torch.randint(-50, 50, (depth, height), generator=draws).bfloat16().T
    right = torch.randint(-50, 50, (depth, 5), generator=draws).bfloat16()
    assert torch.equal(cpu.matmul(left, right), (left.double() @ right.double()).bfloat16())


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


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("attributes", ["none", "sparse", "dense"])
@pytest.mark.parametrize("terms", [0, 5])
@pytest.mark.parametrize("block", [6, 100])
def test_terms_and_blocks_match_the_oracle(seed, attributes, terms, block, monkeypatch):
    monkeypatch.setattr("bigs2v.model.batch.BLOCK_SHARE", block)
    case = Case(seed, attributes, TOPOLOGIES["deep" if seed % 3 else "shallow"], terms=terms)
    dropout, inputs = Dropout(0.4, 0, 0), {}
    for term, target in case.targets.items():
        kept = dropout.dense(torch.ones(target.shape[-2:], dtype=torch.float64), term, case.rows)
        inputs[term] = torch.from_numpy(target) * kept
    case.check(case.step(dropout=0.4), 1e-12, inputs)


@pytest.mark.parametrize("device", DEVICES)
def test_terms_in_bf16_only_round(device):
    case = Case(4, "sparse", TOPOLOGIES["deep"], torch.bfloat16, device, terms=4)
    case.check(case.step(), 0.03)


def test_gains_start_at_one_where_terms_encode_as_their_sum(monkeypatch):
    plain = Case(0, "sparse", TOPOLOGIES["deep"])
    expected = plain.model.encode(plain.batch)
    monkeypatch.setattr("bigs2v.model.batch.BLOCK_SHARE", 6)
    typed = Case(0, "sparse", TOPOLOGIES["deep"], terms=4)
    model = Autoencoder(typed.model.architecture, World(), torch.float64)
    for name, value in plain.before.items():
        model.weights[name].value.copy_(value)
    for found, wanted in zip(model.encode(typed.batch), expected, strict=True):
        assert oracle.relative_error(found, wanted) < 1e-12


def test_light_tables_follow_row_wise_rmsprop(monkeypatch):
    monkeypatch.setattr(kernels_for(torch.device("cpu")), "BLOCK_WEIGHTS", 100)
    case, squares = Case(0, "none", TOPOLOGIES["shallow"], optimiser="rmsprop"), {}
    for step in range(3):
        before = {name: matrix.value.clone() for name, matrix in case.model.weights.items()}
        _, gradients = oracle.losses_and_gradients(before, case.targets, case.terms, case.gamma)
        sums = torch.from_numpy(case.targets["structure"]) @ before["structure_input"]
        hidden = torch.nn.functional.pad((sums + before["bias_0"]).tanh(), (0, 1), value=1)
        gradients["structure_output"] /= (
            hidden.square().mean(0) / hidden.square().mean() + 1e-4
        ).sqrt()
        case.step(step)
        for name in ("structure_input", "structure_output"):
            new = gradients[name].square().mean(1, keepdim=True)
            squares[name] = 0.999 * squares.get(name, 0) + 0.001 * new
            root = (squares[name] / (1 - 0.999 ** (step + 1))).sqrt() + 1e-8
            moved = before[name] - case.model.weights[name].value
            assert oracle.relative_error(moved, 0.01 * gradients[name] / root) < 1e-10


@pytest.mark.parametrize(("precision", "size"), [(torch.bfloat16, 2), (torch.float32, 4)])
def test_a_light_table_exists_once_and_not_before_its_first_use(precision, size):
    def held(model):
        tensors = [
            t for t in vars(model.weights["structure_output"]).values() if torch.is_tensor(t)
        ]
        return sum({t.data_ptr(): t.nbytes for t in tensors}.values())

    case = Case(0, "none", (127,), precision, optimiser="rmsprop")
    case.step()
    assert held(case.model) == case.model.architecture.nodes * (128 * size + 4)
    fresh = Autoencoder(case.model.architecture, World(), precision, "rmsprop")
    fresh.weights["structure_output"].refresh()
    assert held(fresh) == 0


@pytest.mark.parametrize("optimiser", ["adam", "rmsprop"])
def test_a_whole_step_is_the_same_with_every_devices_kernels(kernels, device, optimiser):
    expected, case = (
        Case(4, "sparse", TOPOLOGIES["deep"], torch.float32, each, 3, optimiser)
        for each in ("cpu", device)
    )
    losses = {name: loss.value.item() for name, loss in expected.step().items()}
    with case.using(kernels):
        assert {k: v.value.item() for k, v in case.step().items()} == pytest.approx(
            losses, rel=1e-5
        )
    for name, matrix in case.model.weights.items():
        for part, found in matrix.state().items():
            assert oracle.relative_error(found, expected.model.weights[name].state()[part]) < 1e-4


def test_the_gpus_kernels_compile_for_an_h100(tmp_path):
    """The interpreter lets through what Triton's compiler refuses."""
    pytest.importorskip("triton", reason="Triton has no wheel for this platform")
    variables = environment(TRITON_CACHE_DIR=str(tmp_path))
    said = run_command(module="tests.model.compile_for_gpu", env=variables).stdout
    assert set(said.split()) == {"_spmm", "_sddmm", "_hadamard", "_adam", "_rmsprop"}


def test_a_narrow_code_cuts_both_gram_matrices_and_loses_no_direction_that_they_have():
    case = Case(1, "none", (200, 5))  # under 60 nodes
    objective = Objective(case.terms, gram_rank=128)
    update = Update(0, 0.01, case.gamma, constants=Constants(gram_margin=55))
    with mock.patch.object(grams, "factors", wraps=grams.factors) as factors:
        case.check(case.model.step(case.batch, objective, Dropout(0, 0, 0), update), 1e-7)
    assert [call.args[1] for call in factors.call_args_list] == [60, 60]


@pytest.mark.parametrize("optimiser", ["adam", "rmsprop"])
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float32])
def test_the_footprint_counts_every_byte_of_the_weights(optimiser, precision):
    case = Case(0, "sparse", TOPOLOGIES["deep"], precision, terms=3, optimiser=optimiser)
    case.step()
    held = [t for m in case.model.weights.values() for t in vars(m).values() if torch.is_tensor(t)]
    footprint = Footprint.of(case.model.architecture, World(), precision, optimiser, 10, 100)
    assert footprint.weights == sum({t.data_ptr(): t.nbytes for t in held}.values())

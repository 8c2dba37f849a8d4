"""Real PyG objects, pairs of ids, and what Python's callers are told."""

import logging
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToSparseTensor

from bigs2v import UserError
from bigs2v.api.objects import as_matrices
from bigs2v.api.pairs import pairs_as_table
from bigs2v.tables.options import DatasetOptions
from tests.api.test_estimator import model

PAIRS = [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4)]
ENDS, WEIGHTS = torch.tensor(PAIRS).T, torch.tensor([1.0, 2, 3, 4, 5])


@pytest.mark.parametrize(
    "data",
    [
        Data(edge_index=ENDS, edge_weight=WEIGHTS, num_nodes=6),
        Data(edge_index=ENDS, edge_attr=WEIGHTS, num_nodes=6),
        Data(edge_index=EdgeIndex(ENDS.contiguous()), edge_attr=WEIGHTS[:, None], num_nodes=6),
        ToSparseTensor()(Data(edge_index=ENDS, edge_weight=WEIGHTS, num_nodes=6)),
    ],
)
def test_the_weights_of_a_data_object(data):
    expected = sp.coo_array((WEIGHTS.numpy(), ENDS.numpy()), (6, 6)).toarray()
    assert np.array_equal(as_matrices(data, None, DatasetOptions()).adjacency.toarray(), expected)


def test_a_data_object_is_left_as_it_was_and_what_is_unused_is_named():
    x = torch.arange(10.0).reshape(5, 2).requires_grad_()
    data = Data(x=x, edge_index=ENDS, edge_attr=torch.ones(5, 3), y=torch.arange(5))
    with pytest.warns(UserWarning, match=r"left out: edge_attr of shape \(5, 3\)"):
        assert model().fit_transform(data).shape == (5, 8)
    assert data.x is x and x.requires_grad


@pytest.mark.parametrize(
    "form",
    [
        PAIRS,
        list(map(list, PAIRS)),
        [(str(a), b if b else "0") for a, b in PAIRS],
        np.array(PAIRS),
        np.array(PAIRS, float).T,
        np.array(PAIRS, str),
        np.array(PAIRS, object).T,
    ],
)
def test_pairs_are_edges(form):
    table = pairs_as_table(form)
    assert [tuple(map(str, row.values())) for row in table.to_pylist()] == [
        (str(a), str(b)) for a, b in PAIRS
    ]


def test_pairs_train_and_bring_new_nodes():
    attributes = np.arange(10.0).reshape(5, 2) ** 2
    matrix = sp.coo_array((np.ones(5), ENDS.numpy()), (5, 5))
    fitted = model().fit(ENDS, attributes)
    assert np.allclose(fitted.embeddings_, model().fit_transform(matrix, attributes), atol=1e-4)
    rows = np.array([[1, 1, 0, 0, 0], [0, 0, 0, 1, 0]])
    vectors, ids = fitted.transform([(5, 0), (5, 1), (6, 3)], return_ids=True)
    assert ids.tolist() == ["5", "6"]
    assert np.allclose(vectors, fitted.transform(rows), atol=1e-5)
    with pytest.raises(UserError, match="could be pairs of ids or weights"):
        fitted.transform(np.array([[5, 5, 5, 6, 6], [0, 1, 2, 3, 4]]))
    assert pairs_as_table([("a", "b", 2), ("b", "c", 0.5)])["weight"].to_pylist() == [2, 0.5]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (HeteroData(), "the HeteroData has no edges"),
        (Data(x=torch.ones(3, 2)), "no edge_index"),
        (Data(edge_index=ENDS, edge_attr=torch.arange(5), num_nodes=5), "set edge_weight"),
        (np.array([[0, 1], [1, 2]]), "could be pairs of ids or weights"),
        (np.array([[0, 1, 1], [1, 0, 1]]), "must be square"),
        (np.array([[0, 1.5], [1, 2], [2, 3]]), "has fractions"),
        ([[0, 1, 2], [1, 2, 3]], "edges or an array's rows"),
        ([(0, 1), (1, 2, 3)], "each edge in a list"),
        ([(0, 1, {"weight": 2})], "must be its weight"),
    ],
)
def test_what_could_be_misread_is_refused(graph, message):
    with pytest.raises(UserError, match=message):
        model().fit(graph)


def test_what_is_left_out_is_a_warning_and_cannot_steer_the_terminal(capsys, caplog):
    edges = pd.DataFrame(PAIRS, columns=["source", "target"]).assign(weight=2.0)
    nodes = pd.DataFrame(
        {"id": range(5), "size": WEIGHTS.numpy(), "note": 1, "class": list("aabba")}
    )
    keys = {"dataset.ignore_columns": ["note"], "dataset.label_column": "class"}
    with warnings.catch_warnings(action="error", category=UserWarning):
        fitted = model(settings=keys).fit(edges, nodes)
    with pytest.warns(UserWarning, match="left out .*height") as said:
        fitted.transform(attributes=nodes.assign(id=range(5, 10), size=9.0, height=7.0))
    assert said[0].filename == __file__
    edges["\x1b[2Jwhen"] = list("abcde")
    for verbose in (False, True):
        with (
            caplog.at_level(logging.INFO),
            pytest.warns(UserWarning, match=r"left out: .*\\x1b\[2Jwhen"),
        ):
            model(verbose=verbose).fit(edges)
    for said in (capsys.readouterr().err, "".join(caplog.messages)):
        assert "[2Jwhen" in said and "\x1b" not in said


def test_a_check_line_is_a_warning():
    ring = [(str(node), str((node + 1) % 200)) for node in range(200)]
    with pytest.warns(UserWarning, match="check: .* not numbers"):
        model(epochs=0).fit([*ring, ("stray", "7")])

"""Unknown numbers and other kinds' columns, as the model sees them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bigs2v.answers.inference import read_new
from bigs2v.model.constants import Constants
from bigs2v.model.scaling import fill_unknown, fit_scaling, scale
from bigs2v.run.encoder import Encoder
from bigs2v.store.build import store_from_arrays, store_from_tables
from bigs2v.store.format import shuffled_positions
from bigs2v.store.reader import Store
from bigs2v.tables.options import DatasetOptions
from tests.graphs import train_here
from tests.store.oracle import by_name, dense

IDS = np.arange(41)
EDGES = pd.DataFrame({"source": IDS, "target": np.roll(IDS, 1)})
# The last is unknown, and the mean of the others is 1999.5.
YEARS = np.r_[1980 + IDS[:-1], np.nan]


def scaled(tmp_path, *tables, **keys):
    store = Store(store_from_tables(tmp_path, "g", EDGES, *tables, **keys))
    scaling = fit_scaling(store, False, Constants())
    rows = dense(scale(store.attribute_rows(0, store.nodes), scaling, 10))
    return store, rows[np.argsort(store.positions())]


def nodes(layout):
    more = {"size": 1 + IDS % 5} if layout == "dense" else {"team": [f"t{n % 9}" for n in IDS]}
    return pd.DataFrame({"id": IDS, "year": YEARS, "paid": np.where(IDS % 4, 1, np.nan), **more})


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_an_unknown_number_is_scaled_to_the_middle(tmp_path, layout):
    store, rows = scaled(tmp_path, nodes(layout))
    assert store.attribute_layout == layout
    np.testing.assert_allclose(rows[[0, -1, -2], 0], [-1.71, 0, 1.71], atol=0.02)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_a_new_nodes_unknown_number_is_the_trained_mean(layout):
    EDGES.to_csv("e.csv", index=False)
    nodes(layout).to_csv("n.csv", index=False)
    run = train_here("dataset.edges=e.csv", "dataset.attributes=n.csv", "dimensions=2", "epochs=0")
    Path("new.csv").write_text("id,year,paid,size,team\nx,,,,\ny,1700,1,,\n")
    graph = read_new(Encoder.of(run), None, "new.csv")
    found = by_name(graph.ids, graph.attribute_names, graph.attribute_matrix())["x"]
    assert found["year"] == 1999.5
    assert "paid" not in found


def test_a_run_without_means_reads_an_unknown_number_as_zero():
    fill_unknown(rows := sp.csr_array([[np.nan, 2.0]]), {})
    assert (rows.nnz, rows.toarray().tolist()) == (1, [[0, 2]])


def test_each_kind_is_scaled_by_its_own_rows(tmp_path):
    users, items = (pd.DataFrame({"id": IDS, "year": first + IDS}) for first in (1950, 2000))
    options = DatasetOptions(node_types=["user", "item"])
    store, rows = scaled(tmp_path, users, options=options, second_attributes=items)
    assert store.attribute_layout == "dense"
    np.testing.assert_allclose(rows, np.kron(np.eye(2), (IDS[:, None] - 20) / IDS.std()), atol=1e-4)


def test_a_lone_flag_still_tells_nodes_apart(tmp_path):
    _, rows = scaled(tmp_path, pd.DataFrame({"id": IDS, "paid": IDS % 4 > 0}))
    assert rows[1, 0] > rows[0, 0] + 0.5


def test_a_kind_that_the_first_rows_lack_is_scaled_by_its_own():
    kinds = np.arange(300) % 2
    kinds[shuffled_positions(300)[-3:]] = 2
    values = np.zeros((300, 3), np.float32)
    values[np.arange(300), kinds] = np.random.default_rng(0).uniform(1, 2, 300) * 1000.0**kinds
    types = kinds, ["user", "item", "brand"]
    store = Store(store_from_arrays("stores", "shop", sp.eye_array(300), values, types=types))
    scaling = fit_scaling(store, False, Constants(sample_rows=100))
    assert scaling["unknown"][2] == pytest.approx(values[kinds == 2, 2].mean())


def test_a_kind_with_one_measurement_keeps_its_size():
    kinds, values = np.arange(300) % 3, np.zeros((300, 40), np.float32)
    values[kinds == 0, 0] = np.arange(1, 101) ** 2
    values[kinds == 1, 1:] = np.random.default_rng(0).random((100, 39)) < 0.2
    types = kinds, ["item", "user", "brand"]
    store = Store(store_from_arrays("stores", "shop", sp.eye_array(300), values, types=types))
    rows = scale(sp.csr_array(values), fit_scaling(store, True, Constants()), 10).toarray()
    assert (np.diff(rows[kinds == 0, 0]) > 0).all()
    assert np.mean(rows[kinds == 0] ** 2, axis=0).sum() == pytest.approx(1, rel=1e-4)
    np.testing.assert_allclose(np.linalg.norm(rows[kinds == 1], axis=1), 1, rtol=1e-5)

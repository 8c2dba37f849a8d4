"""The benchmark's script is a fair baseline only if it builds the same M."""

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.preprocess import CASES, script
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.tables.options import DatasetOptions
from tests.store.oracle import unshuffled


@pytest.mark.parametrize("name", ["graphsaint", "hub10", "csv_table", "numbers", "sparse"])
def test_the_script_builds_what_the_store_holds(tmp_path, name):
    CASES[name].write(tmp_path, 50, 2000)
    script(tmp_path, tmp_path / "out")
    files = {key: str(tmp_path / file) for key, file in CASES[name].keys.items()}
    found = unshuffled(Store(ensure_store(DatasetOptions(name="files", **files), tmp_path)))
    ids = found["ids"] if name == "graphsaint" else np.load("out/ids.npy").tolist()
    order = [found["ids"].index(node) for node in ids]
    expected = sp.load_npz("out/m.npz").toarray()
    np.testing.assert_allclose(found["structure"][np.ix_(order, order)], expected, rtol=1e-6)
    if name in ("graphsaint", "csv_table"):
        np.testing.assert_array_equal(found["attributes"][order], np.load("out/z.npy"))

"""Input past a limit, pickles, and archives that point outside their folder."""

import gzip
import pickle
import zipfile

import numpy as np
import pytest

from bigs2v.support.errors import UserError
from bigs2v.tables import limits


def test_the_longest_id(read):
    longest = "x" * limits.MAX_ID_BYTES
    assert longest in read(edges=f"source,target\na,{longest}\n").ids.to_pylist()
    with pytest.raises(UserError, match=r"line 3: .* over 4,096 bytes"):
        read(edges=f"source,target\na,b\na,{longest}x\n")


@pytest.mark.parametrize("rows_before", [0, 5000])
def test_an_endless_line(read, rows_before):
    with pytest.raises(UserError, match="a line of over 16,777,216 characters"):
        read(edges="1,2\n" * rows_before + "3," + "4" * limits.MAX_LINE_CHARACTERS)


def test_too_many_columns(read):
    with pytest.raises(UserError, match="100,001 columns, and the limit is 100,000"):
        read(edges="1,2\n", attributes="1" + ",0" * limits.MAX_COLUMNS + "\n")


def test_what_unpacks_too_far(read, tmp_path):
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(b"1,2\n" * (1 << 22)) * 600)
    np.savez_compressed(tmp_path / "g.npz", adj_matrix=np.zeros((9000, 9000), bool))
    banner = "%%MatrixMarket matrix coordinate pattern general\n"
    (tmp_path / "g.mtx").write_text(f"{banner}9 9 99999999999\n1 2\n")
    for key, name in [("edges", "e.csv.gz"), ("path", "g.npz"), ("path", "g.mtx")]:
        with pytest.raises(UserError, match=f"{name} unpacks to over 500 times"):
            read(**{key: tmp_path / name})
    (tmp_path / "g.mtx").write_text(f"{banner}9999999999 9999999999 1\n1 2\n")
    with pytest.raises(UserError, match="9,999,999,999 nodes"):
        read(path=tmp_path / "g.mtx")


def test_an_archive_places_no_file(build, tmp_path):
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in" / "g.zip", "w") as archive:
        archive.writestr("g/raw/edge.csv.gz", gzip.compress(b"0,1\n"))
        archive.writestr("g/raw/num-node-list.csv.gz", gzip.compress(b"2\n"))
        for name in ("../escaped", "../../escaped", f"{tmp_path}/escaped"):
            archive.writestr(name, "x")
    assert build(path=tmp_path / "in" / "g.zip").nodes == 2
    assert not list(tmp_path.parent.rglob("escaped"))


@pytest.mark.parametrize(
    ("key", "name"),
    [("path", "g.pkl"), ("path", "g.npz"), ("edges", "e.csv"), ("path", "ind.x.graph")],
)
def test_a_pickle_is_refused_with_the_way_to_convert_it(read, tmp_path, key, name):
    (tmp_path / name).write_bytes(pickle.dumps({0: [1]}))
    with pytest.raises(UserError, match=r"pickled.*numpy\.save"):
        read(**{key: tmp_path if name.startswith("ind.") else tmp_path / name})

"""Edge lists as other programs write them, and what the summary says was left out."""

import shutil
import sys
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bigs2v.readers.published.catalogue import GRAPHS
from bigs2v.store import fingerprint
from bigs2v.store.build import store_from_tables
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from tests.readers.listing import contents, expected, write
from tests.store.oracle import by_name


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        (":START_ID,weight:float,:END_ID,:TYPE,since:int\na,4,b,KNOWS,7\n", "a-b=4"),
        ("id\tsubject\tpredicate\tobject\tprovider\ne1\ta\tnear\tb\tweb\n", "a-b"),
        ("head,relation,tail\na,near,b\n", "a-b"),
        ("userId,movieId,tag,timestamp\nu1,m1,fun,17\n", "u1-m1"),
        ("protein1 protein2 combined_score\np1 p2 900\n", "p1-p2"),
        ("src_ip,dst_ip,bytes\n1.1,1.2,40\n", "1.1-1.2"),
        ("source,target,start,end\na,b,1,5\n", "a-b"),
        ("start,end,km\na,b,5\n", "a-b"),
        ('"V1" "V2"\n"1" 7 8\n"5" 8 9\n', "7-8 8-9"),
        ("1::2\n2::3\n", "1-2 2-3"),
        ("A::B C::D\nC::D E\n", "A::B-C::D C::D-E"),
        ("a b {'colour': 'red, dark', 'weight': np.float64(2.5)}\nb c {}\n", "a-b=2.5 b-c"),
        ("0 1\n0 2\n", "0-1 0-2"),
        ("0,1\n1,2\n1,0\n", "0-1 1-2"),
        ("u,v\nv,w\nu,v\n", "u-v v-w"),
        ("from,to\nAl Li,Bo Li\nBo Li,Al Wu\n", "Al_Li-Bo_Li Bo_Li-Al_Wu"),
        ("user,movie\nu1,Big Sky\nu1,Big Sea\nu2,Sky Sea\n", "u1-Big_Sky u1-Big_Sea u2-Sky_Sea"),
    ],
)
def test_no_key_is_needed(read, text, graph):
    assert contents(read(edges=text)) == expected(graph)


def test_a_first_edge_with_a_further_cell_is_no_title(read):
    with pytest.raises(UserError, match="line 1: expected 2 cells as on the other rows"):
        read(edges="di,ed,5\nal,bo\nbo,cy\ncy,al\n")


@pytest.mark.parametrize("quote", ["", '"'])
def test_lines_that_are_left_out_are_counted(read, small_pieces, quote):
    rows = f"1,{quote}2{quote}\n# seen\nfrom,to\n" * 90
    assert read(edges=f"Friends\n% old\nfrom,to\n{rows}").notes[0] == (
        "lines of edges.csv left out: 182 (above the table: 1, comments: 91, repeated headers: 90)"
    )


@pytest.mark.parametrize("twin", ["ZOË", "Zoe\u0308", "Zoë."])
def test_ids_that_are_spelled_almost_alike_are_pointed_out(read, twin):
    graph = read(edges=f"from,to\nZoë,al\nal,{twin}\n")
    assert len(graph.ids) == 3
    assert graph.notes[-1].startswith("check: 1 ids have another spelling")


def attributes_of(graph):
    return by_name(graph.ids, graph.attribute_names, graph.attribute_matrix())


def test_rows_may_end_early_below_a_header(read):
    table = "id\tkind\tzone\na\tx\nb\ty\tz\nc\tx\n"
    with pytest.raises(UserError, match=r"line 2: expected 3 cells.*dataset\.pad_rows=true"):
        read(edges="from,to\na,b\n", attributes=table)
    graph = read(edges="from,to\na,b\n", attributes=table, pad_rows=True)
    assert attributes_of(graph)["a"] == {"kind=x": 1}
    assert attributes_of(graph)["b"] == {"kind=y": 1, "zone=z": 1}


def test_labels_in_rows_of_any_length(read):
    matrix, classes = read(edges="1,2\n2,3\n3,4\n", labels="1 5 7\n2 5\n3\n4 7\n").labels
    assert (matrix.toarray().tolist(), classes) == ([[1, 1], [1, 0], [0, 0], [0, 1]], ["5", "7"])
    with pytest.raises(UserError, match="line 3: expected 2 cells"):
        read(edges="1,2\n2,3\n", labels="1 Art\n2 Art\n3 Machine Learning\n")


def test_a_table_with_double_colons(read):
    films = '1::Up, "Up" (2009)::Fun|Kids\n2::Heat (1995)::Crime|Fun\n'
    graph = read(edges="1::2\n", attributes=films, ignore_columns=["2"])
    assert attributes_of(graph) == {"1": {"1=Fun": 1, "1=Kids": 1}, "2": {"1=Crime": 1, "1=Fun": 1}}


@pytest.mark.parametrize("words", [40, 110_000])
def test_a_long_quoted_cell_over_many_lines(read, words):
    cell = "\n".join(["tea, tea, tea, tea, " * (words // 8)] * 2 + ["tea and more tea"] * 1500)
    graph = read(edges="1,2\n", attributes=f'id,bio\n1,"{cell}"\n2,"{cell}"\n')
    assert attributes_of(graph)["2"]["bio:tea"] == words + 3000


@pytest.mark.parametrize("pattern", ["", "/*/*"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_folder_names_are_columns(read, suffix, pattern):
    def save(name, **columns):
        write(f"{name}/part.{suffix}", lambda path: getattr(frame(columns), f"to_{suffix}")(path))

    def frame(columns):
        return pd.DataFrame(columns).set_index(next(iter(columns)))

    save("day=1/e/weight=2", source=["a"], target=["b"])
    save("day=1/e/weight=5", source=["b"], target=["c"])
    save("n/zone=far%20north", id=["a"], age=[3])
    save("n/zone=__HIVE_DEFAULT_PARTITION__", id=["b"], age=[4])
    keys = {"edges": Path(f"day=1/e{pattern}"), "attributes": Path(f"n{pattern}")}
    graph = read(**keys)
    assert contents(graph) == expected("a-b=2 b-c=5")
    assert attributes_of(graph) == {"a": {"age": 3, "zone=far north": 1}, "b": {"age": 4}, "c": {}}


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["t", "t/day=1", "t/*/*.parquet"])
def test_a_table_with_a_log_of_deletions_is_refused(read, log, given):
    write(f"t/{log}", "{}")
    write("t/day=1/old.parquet", pd.DataFrame({"source": [1], "target": [2]}).to_parquet)
    with pytest.raises(UserError, match=r"deleted rows.*save its rows as plain Parquet"):
        read(edges=Path(given))


def test_a_graph_file_may_give_attributes_and_labels_too(read):
    graph = nx.Graph([("a", "b", {"weight": 2.0, "since": 2020}), ("b", "c")])
    graph.add_nodes_from([("a", {"age": 30, "team": "x"}), ("d", {"age": 7, "team": "y"})])
    nx.write_graphml(graph, file := Path("g.graphml"))
    assert read(path=file).notes == [
        "node data beside the edges, left out: age, team",
        "edge columns used: source, target, weight; left out: since",
    ]
    found = read(edges=file, attributes=file, label_column="team")
    assert contents(found) == expected("a-b=2 b-c d")
    assert (attributes_of(found)["d"], found.labels.classes) == ({"age": 7}, ["x", "y"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", "<graphml>", "not valid graphml"),
        ("g.gml", "graph [ node", "not valid gml"),
        ("g.net", '*Vertices 2\n1 "a"\n2 "a"\n*Edges\n1 2\n', "a name of its own"),
        ("g.net", '*Vertices 2\n1 "a"\n2 "b"\n*Arcslist\n1 2\n', r"\*Arcslist section"),
    ],
)
def test_a_graph_file_that_would_be_misread_is_refused(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(path=write(name, text))


def test_graph_files_name_their_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(UserError, match=r"pip install 'bigs2v\[graphs\]'"):
        read(edges=write("g.gexf", ""))


def test_pairs_in_an_array_join_a_matrix_of_attributes(read):
    pairs = write("e.npy", np.array([[0, 1, 4], [1, 2, 0]], ">i4"))
    graph = read(edges=pairs, attributes=write("x.npy", np.eye(6)))
    assert contents(graph) == expected("0-1 1-2 4-0 3 5")


def test_a_scipy_matrix_saved_with_coords(read):
    parts = {"data": [2.0, 3.0], "coords": [[0, 1], [1, 2]], "shape": [4, 4]}
    np.savez("a.npz", format=b"coo", _is_array=True, **parts)
    assert contents(read(edges=Path("a.npz"))) == expected("0-1=2 1-2=3 3")


def test_a_name_that_changes_the_reading_changes_the_store(build):
    rows, edges = "1 0.5 1.5 0\n2 2.5 3.5 1\n", write("e.csv", "1,2\n")
    stores = [build(edges=edges, attributes=write(name, rows)) for name in ("a.txt", "a.content")]
    assert [store.attributes for store in stores] == [3, 2]
    assert build(edges=edges, attributes=write("moved/a.txt", rows)).path == stores[0].path


def test_a_renamed_partition_changes_the_store(build):
    write("e/weight=2/part.csv", "source,target\na,b\n")
    assert build(edges=Path("e")).weight_unit == 2
    Path("e/weight=2").rename("e/weight=6")
    assert build(edges=Path("e")).weight_unit == 6


def test_a_mended_reader_does_not_find_the_store_of_the_one_before(build, tmp_path, monkeypatch):
    def stores():
        frame = pd.DataFrame({"source": [1], "target": [2]})
        return build(edges="1,2\n"), Store(store_from_tables(tmp_path, "g", frame))

    before = stores()
    monkeypatch.setattr(fingerprint, "READER_REVISION", fingerprint.READER_REVISION + 1)
    for old, new in zip(before, stores(), strict=True):
        assert old.path != new.path
        assert old.fingerprints[-1] == new.fingerprints[-1]


def test_the_values_in_graphsaints_adjacency_are_no_weights(read):
    write("g/adj_full.npz", lambda path: sp.save_npz(path, sp.csr_array([[0, 2.0], [2, 0]])))
    write("g/feats.npy", np.eye(2))
    write("g/class_map.json", '{"0": 0, "1": 1}')
    write("g/role.json", '{"tr": [0], "va": [], "te": [1]}')
    assert not read(path=Path("g")).weighted


def test_each_member_of_dgls_archive_is_inflated_once(build, monkeypatch):
    values = np.random.default_rng(0).random((300, 100))
    write("g/reddit_graph.npz", lambda path: sp.save_npz(path, sp.eye_array(300, k=1).tocoo()))
    np.savez("g/reddit_data.npz", feature=values, label=[0] * 300, node_types=[1] * 300)
    archive, inflated, read = (
        Path(shutil.make_archive("r", "zip", "g")),
        [],
        zipfile.ZipExtFile._read1,
    )

    def counting(member, size):
        data = read(member, size)
        inflated.append(len(data) * member.name.endswith(".npz"))
        return data

    monkeypatch.setattr(zipfile.ZipExtFile, "_read1", counting)
    assert build(path=archive).attributes == 100
    assert sum(inflated) == sum(file.stat().st_size for file in Path("g").iterdir())


def test_downloads_use_https_and_keep_their_stores():
    assert all(graph.download.url.startswith("https://") for graph in GRAPHS.values())
    released = "http://snap.stanford.edu/ogb/data/nodeproppred/products.zip"
    assert GRAPHS["ogbn-products"].revision == released

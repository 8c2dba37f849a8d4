"""Edge lists as people save them."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bigs2v.support.errors import UserError
from bigs2v.tables.delimited import pieces
from tests.store.oracle import normalised, unshuffled


def listed(graph):
    ids = graph.ids.to_pylist()
    return [
        (ids[source], ids[target], *weight)
        for block in graph.edges
        for source, target, *weight in zip(*(c for c in block[:3] if c is not None), strict=True)
    ]


@pytest.mark.parametrize(
    "contents",
    [
        "1,2\n2,30\n",
        "1 2\n2 30",
        "  1   2 \n\n 2\t30\n",
        "1\t2\t\n2\t30\t\n",
        "1|2\r2|30\r",
        "\ufeffsource,target\r\n1,2\r\n2,30\r\n",
        "# Nodes: 3\n# FromNodeId\tToNodeId\n1\t2\n#4\t5\n2\t30\n",
        "% sym unweighted\n1 2\n2 30\n",
        '"a" ; "b"\n"1" ; "2"\n;\n"2" ; "30"\n',
        "My graph\n1, 2\n2, 30\n",
        "My graph\nsource target\n1 2\n2 30\n",
        "sep=;\nExported by;Ann\n\nfrom;to\n1;2\n2;30\n",
        ",,\n,Friends,\n,node_1,node_2\n,1,2\n,2,30\n",
        ",source,target\n0,1,2\n1,2,30\n",
        "id,Target,Source,Type\n7,2,1,x\n8,30,2,y\n",
        "u,v,timestamp\n1,2,1700000000\n2,30,1700000001\n",
        "time,a,b\n5,1,2\n6,2,30\n",
        "id_1,id_2,colour\n1,2,red\n2,30,blue\n",
        "follower_id,followee_id\n1,2\n2,30\n",
        "source,target\n1,2\n\ufeffsource,target\n2,30\n",
        'source,target,note\n1,2,"two\n\n# lines"\n2,30,5" disk\n',
    ],
)
def test_forms_of_one_graph(read, contents):
    assert listed(read(edges=contents)) == [("1", "2"), ("2", "30")]


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        ("source,target,Weight\na,b,0.5\nb,c,1250\n", {}),
        ("weight,source,target\n5e-1,a,b\n+1250,b,c\n", {}),
        ("source;target;weight\na;b;0,5\nb;c;1.250\n", {}),
        ('source,target,weight\na,b,0.5\nb,c,"1,250"\n', {}),
        ("# source target weight\na b .5\nb c 1250\n", {}),
        ("a b 0,5\nb c 1250,0\n", {"weight_column": "3"}),
        ("p,q,calls,weight\na,b,0.5,9\nb,c,1250,9\n", {"weight_column": "calls"}),
        ("x,p,q,weight\n1,a,b,0.5\n2,b,c,1250\n", {"source_column": "p", "target_column": "3"}),
        ("source:target:weight\na:b:0.5\nb:c:1250\n", {"delimiter": ":"}),
        ("from\tto\tweight\na\tb\t0.5\nb\tc\t1250\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_forms_of_weights(read, contents, keys):
    assert listed(read(edges=contents, **keys)) == [("a", "b", 0.5), ("b", "c", 1250)]


@pytest.mark.parametrize(
    ("contents", "keys", "first"),
    [
        ("NA,7\n8,9\n", {}, ("NA", "7")),
        ("ann,bob\nbob,cy\n", {}, ("ann", "bob")),
        ("node1,node2\nnode3,node4\n", {}, ("node1", "node2")),
        ("2f4i98,3k2a1b\n9zz81x,77aab1\n", {}, ("2f4i98", "3k2a1b")),
        ("node_1,node_2\n2f4i98,3k2a1b\n", {}, ("2f4i98", "3k2a1b")),
        ("airport1,airport2\nA12,B7\n", {"edges_header": True}, ("A12", "B7")),
        ("gene_a,gene_b\nKRAS,EGFR\n", {}, ("KRAS", "EGFR")),
        ("0,1\nann,bob\n", {}, ("ann", "bob")),
        ("New York\tLos Angeles, CA\nBoston\tNew York\n", {}, ("New York", "Los Angeles, CA")),
        ("ann,bob\ncy,di\n", {"edges_header": False}, ("ann", "bob")),
        ("ann,bob\ncy,di\n", {"edges_header": True}, ("cy", "di")),
        ("from,to\n#ai,#ml\n", {"comments": False}, ("#ai", "#ml")),
        ("from,to\n#ai,#ml\na,b\n", {"comments": True}, ("a", "b")),
        ("1,2,1700000000\n", {"weight_column": "none"}, ("1", "2")),
        ("user_id,item_id\nu1,i1\n", {}, ("u1", "i1")),
        ("user_id,item_id\n1,2\n2,1\n", {"node_types": ["node"]}, ("1", "2")),
    ],
)
def test_the_first_edge(read, contents, keys, first):
    assert listed(read(edges=contents, **keys))[0] == first


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "has no rows"),
        ("source,target\n", "header but no rows"),
        ("1:2\n2:3\n", "dataset.delimiter"),
        ("1,2,1700000000\n2,3,1700000001\n", "weight_column=3 or dataset.weight_column=none"),
        ("ann,bob\ncy,di\n", "line 1: cannot tell .* dataset.edges_header=true"),
        ("from,to\nto,be\n", "dataset.edges_header"),
        ("user_id,item_id\n1,2\n2,1\n", r"two kinds of node.*node_types=\[user,item\]"),
        ("p,q,r\n1,2,3\n", "dataset.source_column"),
        ("source,date\n1,2024-01-01\n", "dataset.source_column"),
        ("from,to\na,b\n#ai,#ml\n", "line 3: .* dataset.comments"),
        ("# about\n1,2\n\n3\n4,5\n", "line 4: expected 2 cells"),
        ("3\n1 2\n4 5\n", "line 1: expected 2 cells"),
        ("1 2\n2 3\n3 4 5\n", "line 3: expected 2 cells"),
        ("source,target\n1,2\n3,\n", "line 3: column target has no id"),
        ("1,2\n2,3 # new\n", "line 2: .* not an id"),
        ("1.1E+01,2\n2.0E+00,3\n", "write both without decimals"),
        ("relation,tail\nin,a\n", "dataset.source_column"),
        ("(1, 2)\n(2, 3)\n", "in brackets"),
        ("1 2 3 4 5 6 7\n2 3 4 5 6 7 1\n", "one edge a row"),
        ("1,2.0\n2,3.0\n", "write both without decimals"),
        ('from,to\na,b\n"b,c\nc,d\n', "line 3: a quote"),
        ("from,to,weight\na,b,1\nb,c,-1\n", "line 3: '-1.0' in column weight"),
        ("from,to,weight\na,b,1\nb,c,NaN\n", "line 3: .* not a finite number"),
        ("from,to,weight\na,b,heavy\n", "line 2: 'heavy'"),
        ("from,to,weight\na,b,1\nb,c,\n", "line 3: the empty cell"),
        ("from;to;weight\na;b;1,250\n", "dataset.decimal"),
        ("from,to\nZoë,b\n".encode("cp1252"), "dataset.encoding"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", "ends in .mtx"),
    ],
)
def test_doubts_and_faults_are_named(read, contents, message):
    with pytest.raises(UserError, match=f"edges.csv.*{message}"):
        read(edges=contents)


def test_ids_come_back_as_typed_in_natural_order(build):
    long = "12345678901234567890"
    store = build(edges=f"source,target\n007,7\nNA,1e5\nZoë,{long}\n10,10\n")
    assert unshuffled(store)["ids"] == ["7", "10", "007", long, "1e5", "NA", "Zoë"]


def test_the_summary_counts_what_the_rules_dropped(build):
    rows = "a,b,1,x\na,b,2,x\nb,a,1,x\nc,c,5,x\nd,a,0,x\n"
    assert build(edges=f"source,target,weight,type\n{rows}").summary == [
        "nodes: 4 (2 isolated)",
        "edges: 1 (1 listed in both directions; duplicates: 1; self loops: 1)",
        "weights: divided by their median, 3 (1 edges of weight 0 left out)",
        "attributes: none",
        "edge columns used: source, target, weight; left out: type",
    ]


@pytest.mark.parametrize("seed", range(12))
def test_random_messy_files_follow_the_graph_rules(build, small_pieces, tmp_path, seed):
    random = np.random.default_rng(seed)
    width, delimiter = 2 + seed % 2, ",;\t "[seed // 2 % 4]
    edges = [(node, node, 1) for node in range(20)] + random.integers(20, size=(150, 3)).tolist()
    edges = [edge[:width] for edge in edges]
    lines = [delimiter.join(["source", "target", "weight"][:width])]
    for edge in edges:
        style = random.choice(["{}", '"{}"', " {} "], p=[0.94, 0.03, 0.03])
        lines.append(delimiter.join(style.format(cell) for cell in edge))
        if random.random() < 0.03:
            lines.append(random.choice(["", "# a note", delimiter]))
    file = tmp_path / "edges.txt.gz"
    file.write_bytes(gzip.compress(random.choice(["\n", "\r\n"]).join(lines).encode()))
    found = unshuffled(build(edges=file))
    np.testing.assert_allclose(found["structure"], normalised(20, edges), rtol=1e-6)


def test_a_fault_far_into_a_file_has_its_line(read, monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 1000)
    with pytest.raises(UserError, match="line 3003: '-2"):
        read(edges="# note\nsource,target,weight\n" + "1,2,3\n\n" * 1500 + "1,2,-2\n")


def test_a_truncated_gzip_file_is_refused(read, tmp_path):
    file = tmp_path / "edges.csv.gz"
    file.write_bytes(gzip.compress("".join(f"{n},{n * n}\n" for n in range(9999)).encode())[:-99])
    with pytest.raises(UserError, match="cannot read"):
        read(edges=file)


def test_parquet(read, tmp_path):
    file = tmp_path / "edges.parquet"
    columns = {"at": [[1], [2]], "dst": [2.0, 3.0], "src": [1, 2], "weight": [5, 6]}
    pq.write_table(pa.table(columns), file)
    assert listed(read(edges=file)) == [("1", "2", 5), ("2", "3", 6)]
    pq.write_table(pa.table({**columns, "src": [1, None]}), file)
    with pytest.raises(UserError, match="row 2: column src has no id"):
        read(edges=file)


def write_parts(folder, *parts):
    folder.mkdir()
    for name in ("_SUCCESS", ".part-0.csv.crc"):
        (folder / name).write_bytes(b"\0")
    for number, part in enumerate(parts, 8):
        (folder / f"part-{number}.csv").write_text(part)
    return folder


@pytest.mark.parametrize(
    "parts",
    [
        ("from,to\nann,bob\n", "from,to\nbob,cy\n", "from,to\ncy,di\n"),
        ("from,to\nann,bob\n", "bob,cy\ncy,di\n"),
        ("", "from,to\n", "from,to\nann,bob\nbob,cy\n", "", "Title\nfrom,to\ncy,di", "from,to\n"),
        ("ann,bob\nbob,cy\n", "# more\ncy,di\n"),
    ],
)
def test_parts_in_a_folder_or_a_pattern(read, tmp_path, parts):
    folder = write_parts(tmp_path / "my parts, é", *parts)
    for edges in (folder, folder / "part-*.csv"):
        assert listed(read(edges=edges)) == [("ann", "bob"), ("bob", "cy"), ("cy", "di")]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("to,from,weight\n2,3,1\n", "line 1: the header differs"),
        ("u,v,w\n2,3,1\n", "line 1: the header differs"),
        ("from,to,weight\n2,3,1\n3,4,-1\n", "line 3: .* in column weight"),
        ("2;3;1\n", "line 1: found one column"),
    ],
)
def test_a_fault_in_a_part_names_that_part(read, tmp_path, second, message):
    folder = write_parts(tmp_path / "parts", "from,to,weight\n1,2,1\n", second)
    with pytest.raises(UserError, match=f"part-9.csv, {message}"):
        read(edges=folder)


def test_a_further_part_makes_another_store(build, tmp_path):
    folder = write_parts(tmp_path / "parts", "1,2\n")
    assert build(edges=folder).nodes == 2
    (folder / "part-99.csv").write_text("2,3\n")
    assert build(edges=folder).nodes == 3


@pytest.mark.parametrize("seed", range(4))
def test_random_ids_of_any_length_come_back(build, small_pieces, seed):
    random = np.random.default_rng(seed)
    texts = ("".join(random.choice([*"07aZë/_"], random.integers(1, 30))) for _ in range(60))
    ids = sorted(set(texts))
    edges = [(n, n) for n in range(len(ids))] + random.integers(len(ids), size=(300, 2)).tolist()
    lines = "".join(f"{ids[a]},{ids[b]}\n" for a, b in edges)
    found = unshuffled(build(edges=lines, edges_header=False))
    order = [found["ids"].index(node) for node in ids]
    assert sorted(found["ids"]) == ids
    expected = normalised(len(ids), edges)
    np.testing.assert_allclose(found["structure"][np.ix_(order, order)], expected, rtol=1e-6)

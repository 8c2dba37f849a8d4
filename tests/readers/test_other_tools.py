"""Files as R, Spark, DIMACS and others export them: the right graph, or a refusal."""

import networkx as nx
import pytest

from bigs2v.support.errors import UserError
from tests.readers.listing import contents, expected, write
from tests.store.oracle import by_name

ROADS = "c roads\np sp 3 2\nc two arcs\na 1 2 7\na 2 3 8\n"


@pytest.mark.parametrize(
    ("name", "text", "graph"),
    [
        ("dimacs.col", "c a path\np edge 3 2\ne 1 2\ne 2 3\n", "1-2 2-3"),
        ("dimacs.gr", ROADS, "1-2 2-3"),
        ("pace.gr", "p tw 3 2\n1 2\n2 3\n", "1-2 2-3"),
        ("pajek.net", "*Vertices 4\n*Edges\n1 2\n2 3\n", "1-2 2-3 4"),
        ("networkx.txt", "a;b;{}\nb;c;{'weight': 2}\n", "a-b b-c=2"),
        ("grid.txt", "(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n", "(0,_0)-(0,_1) (0,_1)-(1,_1)"),
        ("r.txt", "from to\n1 a b\n2 b c\n3 c d\n", "a-b b-c c-d"),
        ("r.tsv", "V1\tV2\n1\t5\t6\n2\t6\t7\n3\t7\t8\n", "5-6 6-7 7-8"),
        ("markdown.txt", "| from | to |\n|---|---|\n| a | b |\n", "a-b"),
        ("sqlcmd.csv", "source,target\n------,------\na,b\n", "a-b"),
        ("neptune.csv", "~id,~from,~to,~label,weight:Double\ne1,a,b,k,2\n", "a-b=2"),
        ("ldbc.csv", "Person.id|Person.id|creationDate\n1|2|2010-01-01\n", "1-2"),
        ("gephi.csv", "Source,Target,Type,Id,Label,timeset,Weight\na,b,Mixed,0,,,2.0\n", "a-b=2"),
    ],
)
def test_edges(read, name, text, graph):
    assert contents(read(edges=write(name, text))) == expected(graph)


def test_the_lengths_of_dimacs_are_weights_only_if_asked_for(read):
    assert "edge columns used: source, target; left out: length" in read(edges=ROADS).notes
    assert contents(read(edges=ROADS, weight_column="length")) == expected("1-2=7 2-3=8")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("igraph.lgl", "# a\nb 2\nc 3\n# b\nc 4\n", "save it as CSV"),
        ("yed.tgf", "1 a\n2 b\n#\n1 2\n", "save it as CSV"),
        ("pandas.feather", b"ARROW1\0\0\xff\xff", "save it as CSV"),
        ("excel.csv", "from,to\n1,2\n2,3\nTotal,2\n", "a row of sums"),
        ("pajek.txt", "*Vertices 2\n*Edges\n1 2\n", r"ends in \.net"),
        ("spark.txt", "Row(src=1, dst=2)\nRow(src=2, dst=3)\n", "cut in brackets"),
        ("grid.txt", "(0, 0) (1, 0)\n(0, 0) (0, 1)\n", "cut in brackets"),
        ("dimacs.col", "p edge 3 2\ne 1 2\nn 1 5\n", "line 3: 'n 1 5'"),
        (
            "g.adjlist",
            lambda path: nx.write_multiline_adjlist(nx.path_graph(3), path),
            "multi-line",
        ),
    ],
)
def test_edges_that_would_be_misread_are_refused(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(edges=write(name, content))


@pytest.mark.parametrize(
    ("table", "of_a"),
    [
        ("x\tz\na\t1\t5\nb\t2\t6\n", {"x": 1, "z": 5}),
        ("2 4\na 1 0 0 2\nb 0 1 3 0\n", {"0": 1, "3": 2}),
        ("id,x,z\na,.,..\nb,2,3\n", {"x": 2, "z": 3}),
        ("id,x\na,np.float64(0.5)\nb,np.float64(2.0)\n", {"x": 0.5}),
        ("id,x\na,\"tensor(0.5000, device='cuda:0')\"\nb,tensor(2.)\n", {"x": 0.5}),
        (
            "id,x,in_train,mask_test,val_mask,y_train\na,2,1,1,tensor(True),4\nb,3,0,0,tensor(False),\n",
            {"x": 2},
        ),
        ("~id,~label,age:Int\na,person,3\nb,person,4\n", {"age": 3}),
        (
            "user_id:token\tjob:token\tbio:token_seq\na\t7\tx y\nb\t8\tx\n",
            {"job=7": 1, "bio:x": 1, "bio:y": 1},
        ),
    ],
    ids=["R", "word2vec", "Stata", "NumPy", "PyTorch", "masks", "Neptune", "RecBole"],
)
def test_attributes(read, table, of_a):
    graph = read(edges="from,to\na,b\n", attributes=table)
    assert by_name(graph.ids, graph.attribute_names, graph.attribute_matrix())["a"] == of_a


def test_sparks_sparse_vectors_are_no_categories(read):
    with pytest.raises(UserError, match="column v holds records"):
        read(edges="from,to\na,b\n", attributes='id,v\na,"(5,[0,3],[1.0,2.0])"\n')


@pytest.mark.parametrize("cell", ["1_000", "1.0D+02"])
def test_numbers_of_python_and_fortran_are_no_categories(read, cell):
    with pytest.raises(UserError, match="not a finite number"):
        read(edges="from,to\na,b\n", attributes=f"id,x\na,{cell}\n")


def test_the_values_in_folder_names_stay_as_typed(read):
    write("e/target=007/part.csv", "source,weight\na,2\n")
    edges = write("e/target=7/part.csv", "source,weight\na,3\n").parents[1]
    assert contents(read(edges=edges)) == expected("a-007=2 a-7=3")

"""Inputs that get a question, the advice to follow, and the graph that must come of it."""

import gzip
import zipfile
from dataclasses import dataclass, field

import numpy as np
import scipy.io
import scipy.sparse as sp


@dataclass
class Case:
    files: dict
    """The contents by name. The first is dataset.edges, unless `keys` says otherwise."""
    advice: str
    """Keys that the error must name, with `;` between those of successive errors.

    The error must show each `key=value` as it is. With `key:=value` it names only the key, and
    the user knows the value.
    """
    graph: str
    keys: str = ""
    attributes: dict = field(default_factory=dict)
    """The non-zero attributes of some nodes."""
    labels: dict = field(default_factory=dict)
    """The classes of some nodes."""


def edges(content, advice, graph, keys="", name="e.txt"):
    return Case({name: content}, advice, graph, keys)


RING = "0-1 1-2 2-3 3-0"
ENDS = "source_column:={} target_column:={}".format
LATE_WEIGHT = "a b {}\n" * 1001 + "b c {'weight': 3}\n"
NO_SIZES = "%%MatrixMarket matrix coordinate pattern general\n% 4 4 4\n1 2\n2 3\n3 4\n4 1\n"
SIGNED = np.array([[0, -2, 0], [0, 0, 5], [0, 0, 0]])

RATED = '{"r":{"edges":"e.txt","source":"user","target":"%s"}}'

EDGES = {
    "times as relations": edges(
        "source,target,at,type\n" + "".join(f"a,b,{time},x\n" for time in range(1001)),
        "relation_column:=type",
        "a-b",
        "relation_column=at",
    ),
    "direction in an undirected file": edges(
        "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]",
        "directed:=false",
        "1-2",
        "directed=true",
        "e.gml",
    ),
    "kinds without relations": edges(
        "1 2\n", f"relations:={RATED % 'item'}", "user:1-item:2", 'edges=null nodes={"user":{}}'
    ),
    "kinds with names alike": edges(
        "1 2\n",
        'nodes:={"user":{},"users":{}}',
        "user:1-users:2",
        f"edges=null relations={RATED % 'users'}",
    ),
    "three kinds": edges(
        "1 2\n",
        f"node_types:=[] relations:={RATED % 'item'}",
        "user:1-item:2",
        "edges=null node_types=[user,item,brand]",
    ),
    "two other id columns": edges(
        "#Record ID\tGene A\tGene B\tSymbol A\tSymbol B\tPaper ID\n9\t1\t2\tx\ty\t70\n",
        ENDS(2, 3),
        "1-2",
    ),
    "start and end are times": edges("host,guest,start,end\na,b,1,5\n", ENDS(1, 2), "a-b"),
    "from and to are years": edges("from,to,who,firm\n1990,2000,a,b\n", ENDS(3, 4), "a-b"),
    "a pair of times": edges("start_time,end_time,who,mate\n1,2,a,b\n", ENDS(3, 4), "a-b"),
    "a pair of places": edges("lat1,lat2,city,town\n1.5,2.5,a,b\n", ENDS(3, 4), "a-b"),
    "counts in words": edges("nodes 4\nedges 4\n0 1\n1 2\n2 3\n3 0\n", "edges_skip=2", RING),
    "counts above a header": edges("3,4\nfrom,to\n0,1\n1,2\n2,3\n3,0\n", "edges_skip=2", RING),
    "one neighbour after a colon": edges("1: 2\n2: 3\n", "edges_layout=neighbours", "1-2 2-3"),
    "a few lists from R": edges(
        'from,to\na,"c(""b"", ""c"")"\nb,c\nc,d\n', "edges_layout=lists", "a-b a-c b-c c-d"
    ),
    "several baskets of one user": edges(
        "user\titem\nu\tx, y\nv\ty, z\nu\tz, x\n", "edges_layout=lists", "u-x u-y u-z v-y v-z"
    ),
    "bipartite in full": edges("% bipartite\n1 1\n", "node_types=[user,item]", "user:1-item:1"),
    "two pairs": edges("tag_a,tag_b,from,to\na,b,1,5\n", ENDS("tag_a", "tag_b"), "a-b"),
    "a tree with names": edges("id,boss,name\n2,1,Al\n", ENDS("id", "boss"), "1-2"),
    "a database as source": edges("drug,target,source\nd,t,web\n", ENDS(1, 2), "d-t"),
    "two weights": edges("u,v,weight,Weights\n1,2,3,4\n", "weight_column=3", "1-2=3"),
    "a third number": edges("a b 2\nb c 7\n", "weight_column=3", "a-b=2 b-c=7"),
    "a time": edges("a b 17000\nb c 17001\n", "weight_column=none", "a-b b-c"),
    "relation last": edges("a b likes\nb c knows\n", "weight_column=none", "a-b b-c"),
    "ratings with ::": edges(
        "1::1::4::978\n1::2::5::979\n",
        "weight_column=3 node_types:=[user,film]",
        "user:1-film:1=4 user:1-film:2=5",
    ),
    "triples": edges(
        "a\tin\tb\nb\tby\tc\nc\tin\td\n", "source_column=1 target_column=3", "a-b b-c c-d"
    ),
    "triples said to have no weights": edges(
        "a\tin\tb\nb\tin\tc\n", "source_column=1 target_column=3", "a-b b-c", "weight_column=none"
    ),
    "numbered triples": edges(
        "5 0 6\n6 1 7\n7 0 8\n9 0 5\n",
        "source_column=1 target_column=3 weight_column=none",
        "5-6 6-7 7-8 5-9",
    ),
    "row numbers": edges(
        "1 7 8\n2 8 9\n3 9 7\n4 9 6\n",
        "source_column=2 target_column=3 weight_column=none",
        "7-8 8-9 9-7 9-6",
    ),
    "times first": edges(
        "1700 1 2\n1705 2 3\n1709 3 1\n1719 3 4\n",
        "source_column=2 target_column=3 weight_column=none",
        "1-2 2-3 3-1 3-4",
    ),
    "neighbours in commas": edges(
        "1:2,3,4\n2:3\n5:\n", "edges_layout=neighbours", "1-2 1-3 1-4 2-3 5"
    ),
    "a matrix in text": edges("0 1 0 1\n1 0 1 0\n0 1 0 1\n1 0 1 0\n", "edges_layout=matrix", RING),
    "a matrix with ids": edges(
        ",a,b,c\na,0,2,0\nb,2,0,0\nc,0,0,0\n", "edges_layout=matrix", "a-b=2 c"
    ),
    "a square of edges": edges(
        "5 6 2\n6 7 2\n8 5 4\n", "edges_layout=pairs; weight_column=3", "5-6=2 6-7=2 5-8=4"
    ),
    "a list in a cell": edges("u1\tp1 p2\nu2\tp2\n", "edges_layout=lists", "u1-p1 u1-p2 u2-p2"),
    "lists of words": edges(
        "user,tags\nu,red|big\nv,big|red|old\nw,\n",
        "edges_layout=lists",
        "u-red u-big v-big v-red v-old w",
    ),
    "lists first": edges(
        "authors,paper\n\"['Al B', 'Cy']\",p\n['Cy'],q\n",
        "edges_layout=lists source_column=2 target_column=1",
        "p-Al_B p-Cy q-Cy",
    ),
    "an id like a list": edges("from,to\nu,7 11\n", "edges_layout=pairs", "u-7_11"),
    "neighbours": edges(
        "0 1 3 4\n1 2\n2 3 4\n3\n5\n", "edges_layout=neighbours", f"{RING} 0-4 2-4 5"
    ),
    "neighbours after a colon": edges(
        "a: b c\nb: c\nd:\n", "edges_layout=neighbours", "a-b a-c b-c d"
    ),
    "as many neighbours each": edges(
        "a b c\nb c d\nc d a\nd a b\n", "edges_layout=neighbours", "a-b a-c b-c b-d c-d a-d"
    ),
    "counts": edges("4 4\n0 1\n1 2\n2 3\n3 0\n", "edges_skip=1", RING),
    "counts of another width": edges("% g\n4 4 4\n0 1\n1 2\n2 3\n3 0\n", "edges_skip=2", RING),
    "counts on two lines": edges("4\n4\n0 1\n1 2\n2 3\n3 0\n", "edges_skip=2", RING),
    "counts above names": edges("3 2\na b\nb c\n", "edges_header=true", "a-b b-c"),
    "an edge like counts": edges("3 3\n1 2\n2 3\n3 1\n", "edges_skip=0", "3-3 1-2 2-3 3-1"),
    "a title above names": edges("Team,of,May\nal,bo\nbo,cy\n", "edges_skip=1", "al-bo bo-cy"),
    "a title as wide as the rows": edges("Saved,today\nfrom,to\nal,bo\n", "edges_skip=1", "al-bo"),
    "the header of pandas": edges("0,1\n5,6\n6,7\n", "edges_header=true", "5-6 6-7"),
    "the same with spaces": edges("0 1\n5 6\n6 7\n", "edges_header=true", "5-6 6-7"),
    "the same above sorted ids from 1": edges("0 1\n1 2\n1 3\n", "edges_header=true", "1-2 1-3"),
    "the header of Spark": edges("_c0,_c1\nu1,u2\n", "edges_header=true", "u1-u2"),
    "a row that ends early": edges("from,to,note\na,b,hi\nb,c\n", "pad_rows=true", "a-b b-c"),
    "lists of names that never repeat": edges(
        "paper,author\np,Al B; Cy\nq,Di; Ed\n", "edges_layout=lists", "p-Al_B p-Cy q-Di q-Ed"
    ),
    "a matrix from R": edges(
        '"","V1","V2","V3"\n"1",0,1,0\n"2",1,0,1\n"3",0,1,0\n', "edges_layout=matrix", "1-2 2-3"
    ),
    "Pajek in an old encoding": edges(
        '*Vertices 2\n1 "Zoë"\n2 "b"\n*Edges\n1 2\n'.encode("cp1252"),
        "encoding=cp1252",
        "Zoë-b",
        name="e.net",
    ),
    "an edge like it": edges("0\t1\n1\t2\n", "edges_header=false", "0-1 1-2"),
    "names, or an edge": edges("al,bo\ncy,di\n", "edges_header=false", "al-bo cy-di"),
    "hashtags": edges("tag,user\n#🎉,a\n%!x,b\nnews,a\n", "comments=false", "#🎉-a %!x-b news-a"),
    "a row made a comment": edges("from,to\n#a,b\nb,c\n", "comments=true", "b-c"),
    "counts above hashtags": edges(
        "3 2\n#a #b 5\n#b #c 6\n",
        "comments=false; edges_skip=1; weight_column=3",
        "#a-#b=5 #b-#c=6",
    ),
    "only hashtags": edges("#a1 #b2\n#b2 #c3\n", "comments=false", "#a1-#b2 #b2-#c3"),
    "KONECT's two kinds": edges(
        "% bip unweighted\n% 2 1 2\n1 1\n1 2\n",
        "node_types=[user,item]",
        "user:1-item:1 user:1-item:2",
    ),
    "two kinds": edges("user,item\n1,1\n", "node_types=[user,item]", "user:1-item:1"),
    "one kind": edges("owner,buyer\n1,2\n2,3\n", "node_types=[node]", "1-2 2-3"),
    "a rare delimiter": edges("a1=>b1\nb1=>c1\n", "delimiter:='=>'", "a1-b1 b1-c1"),
    "an old encoding": edges("from,to\nZoë,b\n".encode("cp1252"), "encoding=cp1252", "Zoë-b"),
    "thousands": edges("from;to;weight\na;b;1,250\n", "decimal=point", "a-b=1250"),
    "signed weights": edges("from,to,weight\na,b,-1\nb,c,2\n", "weight_column=none", "a-b b-c"),
    "a signed matrix": edges(SIGNED, "weight_column=none", "0-1 1-2", name="e.npy"),
    "a signed whole graph": edges(
        lambda path: sp.save_npz(path, sp.csr_array(SIGNED)),
        "edges:=e.npz weight_column=none",
        "0-1 1-2",
        "path=e.npz",
        "e.npz",
    ),
    "two pairs in an array": edges(
        np.array([[5, 6], [7, 8]]), "edges_layout=pairs", "5-6 7-8", name="e.npy"
    ),
    "weights on later lines": edges(LATE_WEIGHT, "weight_column=weight", "a-b b-c=3"),
    "Matrix Market without sizes": edges(
        NO_SIZES, "edges_layout=pairs", "1-2 2-3 3-4 4-1", name="e.mtx"
    ),
    "an edge list as a whole graph": edges(
        {"e.csv": "1,2\n"}, "edges:=e.zip", "1-2", "path=e.zip", "e.zip"
    ),
    "parts as a whole graph": edges("1,2\n", "edges:=parts", "1-2", "path=parts", "parts/1.csv"),
    "no file named": edges("1,2\n", "edges:=e.txt", "1-2", "edges=null"),
    "a missing column": edges("u,v\n1,2\n", "target_column:=v", "1-2", "source_column=u"),
}


def _matlab(path):
    scipy.io.savemat(path, {"adj": np.eye(2, k=1)})


def _arrays(path):
    np.savez(path, adj_matrix=np.eye(2, k=1), labels=[0, 1])


def _archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {"edge": b"0,1\n", "num-node-list": b"2\n"}.items():
            archive.writestr(f"g/raw/{name}.csv.gz", gzip.compress(text))


WHOLE_GRAPHS = {
    f"{name} as an edge list": edges(content, f"path:={name}", "0-1", name=name)
    for name, content in {"g.mat": _matlab, "g.npz": _arrays, "g.zip": _archive}.items()
}

CASES = EDGES | WHOLE_GRAPHS

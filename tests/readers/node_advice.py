"""Attribute and label tables that get a question, with the advice and what must come of it."""

import pandas as pd

from tests.readers.advice import Case

PATH = "a-b b-c"
MANY = range(40)


def nodes(content, advice, of_a, keys="", name="n.csv"):
    files = {"e.csv": "source,target\na,b\nb,c\n", name: content}
    return Case(files, advice, PATH, f"attributes={name} {keys}", attributes={"a": of_a})


def labels(content, advice, of_a, keys=""):
    files = {"e.csv": "source,target\na,b\nb,c\n", "l.csv": content}
    return Case(files, advice, PATH, f"labels=l.csv {keys}", labels={"a": of_a})


def parquet(**columns):
    return pd.DataFrame({"id": [*"ab"], **columns}).to_parquet


def types(entry):
    return f"column_types=[{entry}]"


LISTS = 'id,v\na,"[1, 2]"\nb,"[3, 4]"\n'
PIVOT = "id,p,q,r\na,2,,\nb,,3,7\nc,4,,\n"
CLASS_LAST = "a,1,2,red\nb,3,4,blue\n"
COPY = "id,age,camp\na,3,0\n" + "".join(f"n{n},3,{n % 2}\n" for n in MANY)
WITH_COPY = {
    "e.csv": "source,target\n" + "".join(f"a,n{n}\n" for n in MANY),
    "n.csv": COPY,
    "l.csv": "id,label\n" + "".join(f"n{n},{'xy'[n % 2]}\n" for n in MANY),
}
STAR = " ".join(f"a-n{n}" for n in MANY)
BOTH = "attributes=n.csv labels=l.csv"

CASES = {
    "thousands": nodes('id,p\na,"1,250"\n', "decimal=point", {"p": 1250}),
    "thousandths": nodes('id,p\na,"1,250"\n', "decimal=comma", {"p": 1.25}),
    "a point between semicolons": nodes("id;p\na;1.250\n", "decimal=comma", {"p": 1250}),
    "millions with points": nodes("id;p\na;1.234.567\n", "decimal=comma", {"p": 1234567}),
    "a word among numbers": nodes("id,p\na,1\nb,2\nc,x\n", types("p:category"), {"p=1": 1}),
    "a list beside a decimal point": nodes(
        'id,p,q\na,0.5,"1,2"\n', types("q:list"), {"p": 0.5, "q=1": 1, "q=2": 1}
    ),
    "whole numbers as a list": nodes(LISTS, types("v:list"), {"v=1": 1, "v=2": 1}),
    "whole numbers as a vector": nodes(LISTS, types("v:vector"), {"v[0]": 1, "v[1]": 2}),
    "a pivot table": nodes(PIVOT, "empty_numbers=zero", {"p": 2}),
    "many unknown numbers": nodes(PIVOT, "empty_numbers=mean", {"p": 2, "q": 3, "r": 7}),
    "strings of numbers": nodes(
        parquet(p=["0.5", "2.5"]), types("p:number"), {"p": 0.5}, name="n.parquet"
    ),
    "records": nodes(
        parquet(p=[1, 2], q=[{"x": 1}] * 2), "ignore_columns=[q]", {"p": 1}, name="n.parquet"
    ),
    "wrapped numbers": nodes("id,p,q\na,1,POINT (1.5 2.5)\n", "ignore_columns=[q]", {"p": 1}),
    "wrapped numbers as words": nodes(
        "id,q\na,v(1.5 1.5)\n", types("q:text"), {"q:v": 1, "q:1": 2, "q:5": 2}
    ),
    "a last column that is the class": nodes(CLASS_LAST, "label_column=4", {"0": 1, "1": 2}),
    "a last column that is not": nodes(
        CLASS_LAST, types("4:category"), {"0": 1, "1": 2, "2=red": 1}
    ),
    "two columns of one name": nodes("id,p,p\na,1,2\n", "ignore_columns:=['2']", {"p": 2}),
    "ids in another column": nodes("p,who\n1,a\n2,b\n", "id_column=who", {"p": 1}),
    "rows that are entries": nodes(
        "a,x\nb,x\nc,y\na,y\n", "attributes_layout=long", {"x": 1, "y": 1}
    ),
    "entries with another column": nodes(
        "id,what,n,by\na,x,2,me\n", "ignore_columns:=[by]", {"x": 2}, "attributes_layout=long"
    ),
    "a copy of the labels": Case(
        WITH_COPY, "ignore_columns=[camp]", STAR, BOTH, {"n1": {"age": 3}}
    ),
    "a wanted copy": Case(
        WITH_COPY, "allow_label_copies=true", STAR, BOTH, {"n1": {"age": 3, "camp": 1}}
    ),
    "the other kind's table": Case(
        {"e.csv": "1,1\n", "n.csv": "item_id,p\n1,2\n"},
        "second_attributes:=n.csv",
        "user:1-item:1",
        "node_types=[user,item] attributes=n.csv",
    ),
    "the header of pandas": Case(
        {"e.csv": "from,to\n0,1\n", "l.csv": "0,1\n0,5\n1,6\n"},
        "labels_header=true",
        "0-1",
        "labels=l.csv",
        labels={"0": ["5"]},
    ),
    "several columns for the label": labels("id,p,q\na,1,2\n", "label_column:=q", ["2"]),
    "an empty label column": labels("id,label,q\na,,2\n", "label_column:=q", ["2"]),
    "names for labels": Case(
        {"e.csv": "1,2\n3,4\n", "l.csv": "Id,Label,camp\n1,w,p\n2,x,p\n3,y,q\n4,z,q\n"},
        "label_column=camp",
        "1-2 3-4",
        "labels=l.csv",
        labels={"3": ["q"]},
    ),
    "several labels in a cell": labels(
        "id,label\na,x|y\nb,x\nc,y\n", types("label:list"), ["x", "y"]
    ),
    "two spellings of a class": labels("id,label\na,Co\nb,CO\n", types("label:category"), ["Co"]),
}

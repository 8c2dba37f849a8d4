"""Random attributes and labels, written in many forms, read back as they were or asked about."""

import json

import numpy as np
import pandas as pd
import pytest

from bigs2v.support.errors import UserError
from tests.store.oracle import by_name

IDS = ["007", "7", "NA", "a b", "é", "x,y", "1e5", "true", "null", "q'r", "-1", "7.0"]
IDS += [f"n{n}" for n in range(12)]
# The delimiter, the decimal mark, and what stands between thousands.
LOCALES = [(",", ".", ""), (",", ".", ","), (";", ",", "."), (";", ",", "\u00a0"), ("\t", ".", "'")]
VECTORS = [lambda v: str(v.tolist()), lambda v: str(list(v)), repr, str, lambda v: json.dumps([*v])]
LISTS = [str, json.dumps, lambda tags: str(np.array(tags)), lambda tags: f"{{{','.join(tags)}}}"]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def random_nodes(random):
    count = len(IDS)
    price = (random.integers(0, 10**7, count) / pick(random, [1, 100, 1000])).round(3)
    price[random.choice(count, 3, replace=False)] = np.nan
    return pd.DataFrame(
        {
            "id": random.permutation(IDS),
            "price": price,
            "town": random.choice(["Ulm", "São Paulo", "Paris, TX"], count),
            "tags": [
                random.choice([*"abc"], 1 + n % 3, replace=False).tolist() for n in range(count)
            ],
            "place": list(random.integers(-50, 50, (count, 3)) / 8),
            "kind": random.choice(["red", "dark blue", ""], count),
        }
    )


def as_text(random, nodes):
    delimiter, mark, between = pick(random, LOCALES)
    marks, gap = str.maketrans({",": between, ".": mark}), pick(random, ["", "NA", "NaN", "NULL"])
    written = nodes.assign(
        price=[
            gap if np.isnan(p) else f"{p:,}".removesuffix(".0").translate(marks)
            for p in nodes.price
        ],
        tags=nodes.tags.map(pick(random, LISTS)),
        place=nodes.place.map(pick(random, VECTORS)),
        kind=nodes.kind.replace("", gap),
        train_mask=np.arange(len(nodes)) % 2 == 0,
    )
    text = written[random.permutation(written.columns)].to_csv(index=False, sep=delimiter)
    return text, {".": "point", ",": "comma"}[mark]


@pytest.mark.parametrize("seed", range(30))
def test_a_table_reads_back_or_its_question_has_an_answer(read, tmp_path, seed):
    random = np.random.default_rng(seed)
    nodes = random_nodes(random)
    edges = pd.DataFrame({"source": IDS[1:], "target": IDS[:-1]}).to_csv(index=False)
    table, decimal = as_text(random, nodes)
    if seed % 5 == 0:
        nodes.to_parquet(table := tmp_path / "nodes.parquet")
    try:
        graph = read(edges=edges, attributes=table, label_column="kind")
    except UserError as error:
        assert "dataset.decimal" in str(error)
        graph = read(edges=edges, attributes=table, label_column="kind", decimal=decimal)

    found = by_name(graph.ids, graph.attribute_names, graph.attribute_matrix())
    assert list(found) == nodes.id.tolist()
    for row in nodes.fillna({"price": nodes.price.mean()}).itertuples():
        expected = {"price": row.price, f"town={row.town}": 1} | {f"tags={t}": 1 for t in row.tags}
        expected |= {f"place[{at}]": value for at, value in enumerate(row.place) if value}
        assert found[row.id] == pytest.approx(expected, rel=1e-6)
    classes = np.array(graph.labels.classes)
    assert ["".join(classes[row > 0]) for row in graph.labels.matrix.toarray()] == [*nodes.kind]

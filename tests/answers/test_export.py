"""Other libraries read the exports back, with every id and every bit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v.cli.common.command import load
from bigs2v.cli.export import ExportOptions, execute
from bigs2v.run.vectors import exports
from bigs2v.support.errors import UserError
from tests.graphs import train_here
from tests.optional import needs_gensim

IDS = ["007", "7", "NA", "1e5", "Zoë", "12345678901234567890", "a,b", "-3", "@ann"]


def trained(ids):
    pd.DataFrame({"source": ids, "target": np.roll(ids, 1)}).to_parquet("edges.parquet")
    train_here("dataset.edges=edges.parquet", "dimensions=4", "epochs=0", "run=mine")
    return with_pandas("mine/embeddings.parquet")


def export(*keys):
    execute(load(ExportOptions, ["run=mine", *keys]))


def with_pandas(path):
    table = pd.read_parquet(path)
    return table["id"].tolist(), np.stack(table["embedding"])


def as_word2vec(path):
    head, _, rest = Path(path).read_bytes().partition(b"\n")
    (count, width), found = map(int, head.split()), {}
    for _ in range(count):
        name, _, rest = rest.lstrip(b"\n").partition(b" ")
        size = 4 * width if path.endswith(".bin") else rest.index(b"\n")
        values, rest = rest[:size], rest[size:]
        is_binary = path.endswith(".bin")
        found[name.decode()] = np.frombuffer(values, "<f4") if is_binary else values.split()
    assert not rest.strip()
    return list(found), np.array(list(found.values()), np.float32)


def with_gensim(path):
    from gensim.models import KeyedVectors

    found = KeyedVectors.load_word2vec_format(path, binary=path.endswith(".bin"))
    return found.index_to_key, found.vectors


def with_numpy(path):
    return Path("v.ids.txt").read_text("utf-8").splitlines(), np.load(path)


def as_projector(path):
    return Path("v.metadata.tsv").read_text("utf-8").splitlines(), np.loadtxt(path, np.float32)


@pytest.mark.parametrize(
    ("out", "read"),
    [
        ("v.parquet", with_pandas),
        ("v.npy", with_numpy),
        ("v.txt", as_word2vec),
        ("v.bin", as_word2vec),
        pytest.param("v.txt", with_gensim, marks=needs_gensim),
        pytest.param("v.bin", with_gensim, marks=needs_gensim),
        ("v.tsv", as_projector),
    ],
)
def test_an_export_reads_back_exactly(out, read, monkeypatch):
    monkeypatch.setattr(exports, "BLOCK_ROWS", 4)
    ids, vectors = trained(IDS)
    export(f"out={out}")
    found_ids, found = read(out)
    assert found_ids == ids and set(ids) == set(IDS)
    assert np.array_equal(found, vectors)


@pytest.mark.parametrize(
    ("odd", "out", "reason"),
    [
        ("New York", "v.txt", "white space"),
        ("no\xa0break", "v.bin", "white space"),
        ("two\u2028lines", "v.npy", "line break"),
        ("a\tb", "v.tsv", "tab"),
        ("=1+1", "v.tsv", "formula"),
    ],
)
def test_a_format_that_would_harm_an_id_is_refused(odd, out, reason):
    trained([odd, "a", "b"])
    with pytest.raises(UserError, match=reason):
        export(f"out={out}")
    assert not list(Path().glob("*v.*"))


def test_an_unknown_suffix_needs_a_format():
    trained(IDS)
    with pytest.raises(UserError, match="format must be one of parquet"):
        export("out=v.dat")
    export("out=v.dat", "format=word2vec")
    assert set(as_word2vec("v.dat")[0]) == set(IDS)

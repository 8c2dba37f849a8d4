"""The released format stays readable, and damage is never read as data."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from bigs2v.readers.attributes.schema import schemas_of
from bigs2v.store.format import shuffled_positions
from bigs2v.store.reader import Store
from bigs2v.store.relations import Relation
from bigs2v.support.errors import UserError
from tests.readers.listing import stored_arrows
from tests.store.oracle import normalised, unshuffled

SAMPLE = Path(__file__).parent / "version1.zarr"


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(SAMPLE, tmp_path / "copy.zarr"))


def read_everything(path):
    store = Store(path)
    return (
        unshuffled(store),
        store.degrees(),
        store.attribute_names(),
        store.node_types(),
        store.numeric_attributes(),
        store.known_columns(),
    )


def test_the_frozen_sample_of_version_1():
    found, _, names, types, numeric, known = read_everything(SAMPLE)
    assert found["ids"] == ["007", "7", "Zoë", "NA"]
    np.testing.assert_allclose(found["structure"], normalised(4, [(0, 1, 1), (1, 2, 3)]), 1e-6)
    assert found["attributes"].tolist() == [[1.5, 0], [0, -2], [0, 0], [4, 0]]
    assert names == ["tall", "wide"]
    assert found["labels"] == [["blue"], ["blue", "red"], [], ["red"]]
    assert found["splits"] == [1, 2, 3, 0]
    assert Store(SAMPLE).weight_unit == 2
    assert types[0][np.argsort(Store(SAMPLE).positions())].tolist() == [0, 1, 0, 1]
    assert (types[1], numeric.tolist()) == (["user", "item"], [True, False])
    assert known["edges"]["names"] == ["from", "to", "weight"]


def test_the_frozen_sample_of_version_2():
    store = Store(SAMPLE.with_name("version2.zarr"))
    assert stored_arrows(store) == {
        "user:1 bought item:1": 0.5,
        "user:2 bought item:1": 1.5,
        "user:2 follows user:1": 1,
        "item:1 made_by brand:Zoë": 1,
    }
    assert store.relations[:2] == [
        Relation("bought", False, "user", "item", 2, 4.0),
        Relation("follows", True, "user", "user", 1, None),
    ]
    schemas = schemas_of(store.known_columns())
    assert [list(own.columns) for own in schemas["item"]] == [["size", "brand"], ["price"]]
    edges = [(0, 2, 0.5), (1, 2, 1.5), (0, 1, 1), (2, 3, 1)]
    order, scale = np.argsort(store.positions()), np.sqrt(store.degrees())
    adjacency = (store.structure_rows(0, 4).toarray() * scale * scale[:, None])[order][:, order]
    assert [adjacency[a, b] for a, b, _ in edges] == pytest.approx([w for *_, w in edges])


def test_the_shuffle_is_the_documented_one():
    def split_mix(position):
        key = (position + 1) * 0x9E3779B97F4A7C15 % 2**64
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        return key ^ key >> 31

    assert shuffled_positions(500).tolist() == sorted(range(500), key=split_mix)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda data: bytes([data[0] ^ 4]) + data[1:], "fails its checksum"),
        (lambda data: data[:-1], "has the wrong size"),
        (lambda data: None, "cannot be read"),
    ],
)
def test_damage_to_any_chunk_is_named(copy, damage, problem):
    chunks = list(copy.rglob("c.*"))
    assert len(chunks) == 22
    for chunk in chunks:
        whole = chunk.read_bytes()
        chunk.unlink()
        if changed := damage(whole):
            chunk.write_bytes(changed)
        with pytest.raises(UserError, match=re.escape(f"{chunk} {problem}")):
            read_everything(copy)
        chunk.write_bytes(whole)


@pytest.mark.parametrize(
    "damage", [lambda text: text.replace('"nodes": 4', '"nodes": 5'), lambda text: text[:99]]
)
def test_damage_to_the_manifest_is_named(copy, damage):
    file = copy / "zarr.json"
    file.write_text(damage(file.read_text()))
    with pytest.raises(UserError, match=re.escape(str(file))):
        Store(copy)


def test_a_newer_format_is_refused(copy):
    group = json.loads((copy / "zarr.json").read_text())
    group["attributes"] = {"format": "bigs2v-store", "version": 3}
    (copy / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(UserError, match=r"store format 3.*upgrade bigs2v"):
        Store(copy)

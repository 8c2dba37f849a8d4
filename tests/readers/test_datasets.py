"""The dataset keys, the generated graphs, and real published files."""

import os
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

from bigs2v.dataflow.workspace import IN_MEMORY
from bigs2v.readers.sources import locate
from bigs2v.support.errors import UserError
from bigs2v.tables.options import DATASETS, DatasetOptions

ROOT = Path(__file__).parents[2]
REAL = Path(os.environ.get("BIGS2V_TEST_DATA") or "/nonexistent")


@pytest.mark.parametrize("name", DATASETS)
def test_each_config_merges_over_the_dataclass(name):
    config = OmegaConf.load(ROOT / "conf" / "dataset" / f"{name}.yaml")
    # A file that also selects a topology holds its keys under `dataset`.
    merged = OmegaConf.merge(OmegaConf.structured(DatasetOptions), config.get("dataset", config))
    assert OmegaConf.to_object(merged) == DatasetOptions(name=name)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "nora"}, "not one of files"),
        ({"scale": 0}, "above 0"),
        ({"scale": 1e-5}, "gives 0 nodes"),
        ({"edges": "e.csv"}, "pass dataset=files"),
        ({"name": "reddit", "scale": 0.5}, "for demo and reddit_like"),
        ({"name": "files"}, "needs dataset.edges"),
        ({"name": "files", "path": "g.npz", "labels": "l.csv"}, "cannot go with dataset.labels"),
        ({"name": "files", "edges": "absent.csv"}, "absent.csv does not exist"),
        ({"name": "files", "edges": "absent/*.csv"}, "no files in"),
        ({"name": "files", "path": __file__}, "an edge list goes in dataset.edges"),
        ({"name": "files", "path": str(ROOT)}, "none of the layouts"),
        ({"name": "files", "path": "g.npz", "weight_column": "w"}, "only for dataset.edges"),
        ({"node_types": ["a", "b", "c"]}, "one name or two"),
        ({"name": "files", "edges": "e", "second_attributes": "a"}, "need two dataset.node_types"),
        ({"name": "files", "edges": "e", "column_types": ["zip"]}, "zip:category"),
        ({"scheduler": ""}, "like tcp://"),
        ({"encoding": "hex"}, "not a known"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        locate(DatasetOptions(**keys)).read(IN_MEMORY)


@pytest.mark.parametrize(
    ("name", "scale", "shape", "layout", "classes"),
    [("demo", 1, (3000, 800), "sparse", 8), ("reddit_like", 0.02, (4659, 602), "dense", 41)],
)
def test_generated_graphs_plant_their_classes(build, read, name, scale, shape, layout, classes):
    store = build(name=name, scale=scale)
    assert ((store.nodes, store.attributes), store.attribute_layout) == (shape, layout)
    member = store.labels()[0].toarray()
    label = member.argmax(axis=1)
    assert member.shape[1] == classes

    structure = store.structure_rows(0, store.nodes)
    structure.setdiag(0)
    assert np.mean((structure @ member).argmax(axis=1) == label) > 0.8
    values = store.attribute_rows(0, store.nodes)[:, 2:]
    centres = (values[::2].T @ member[::2]) / member[::2].sum(axis=0)
    assert np.mean((values[1::2] @ centres).argmax(axis=1) == label[1::2]) > 4 / classes

    one, other = (read(name=name, scale=scale).edges[0].sources for _ in range(2))
    np.testing.assert_array_equal(one, other)


@pytest.mark.skipif(not REAL.is_dir(), reason="the real graphs are not at hand")
@pytest.mark.parametrize(
    ("files", "keys", "counts"),
    [
        ({"path": "graphs/cora.npz"}, {}, (2708, 5278, 1433, 7)),
        ({"path": "raw/citeseer.npz"}, {}, (3312, 4536, 3703, 6)),
        ({"edges": "raw/gowalla.txt.gz"}, {}, (196_591, 950_327, 0, 0)),
        ({"edges": "raw/ca-AstroPh.txt.gz"}, {}, (18_772, 198_050, 0, 0)),
        ({"edges": "raw/email-Enron.txt.gz"}, {}, (36_692, 183_831, 0, 0)),
        ({"edges": "raw/cit-HepPh.txt.gz"}, {}, (34_546, 420_877, 0, 0)),
        ({"path": "raw/cora"}, {}, (2708, 5278, 1433, 7)),
        ({"path": "raw/cora/cora.mat"}, {}, (2708, 5278, 1433, 7)),
        (
            {
                "edges": "raw/deezer_HU/HU_edges.csv",
                "attributes": "raw/deezer_HU/HU_genres.json.gz",
            },
            {},
            (47_538, 222_887, 84, 0),
        ),
        (
            {
                "edges": "raw/ego-facebook/facebook_combined.txt",
                "attributes": "raw/ego-facebook/facebook.node",
            },
            {},
            (4039, 88_234, 1406, 0),
        ),
        (
            {
                "edges": "raw/blogcatalog3/edges.csv.gz",
                "labels": "raw/blogcatalog3/group-edges.csv",
            },
            {},
            (10_312, 333_983, 0, 39),
        ),
        (
            {
                "edges": "raw/musae_facebook/facebook_edges.csv",
                "attributes": "raw/musae_facebook/facebook.json",
                "labels": "raw/musae_facebook/facebook_target.csv",
            },
            {"label_column": "page_type"},
            (22_470, 170_823, 4714, 4),
        ),
        (
            {"edges": "raw/cora/cora.cites", "attributes": "raw/cora/cora.content.gz"},
            {},
            (2708, 5278, 1433, 7),
        ),
    ],
)
def test_real_files_give_their_published_counts(build, files, keys, counts):
    store = build(**{key: REAL / name for key, name in files.items()}, **keys)
    classes = len(store.labels()[1]) if store.labels() else 0
    assert (store.nodes, (store.nonzeros - store.nodes) // 2, store.attributes, classes) == counts

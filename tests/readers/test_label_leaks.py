"""No label reaches the attributes, and no label's value changes them."""

import json

import numpy as np
import pandas as pd
import pytest

from bigs2v.support.errors import UserError

NODES = np.arange(60)
EDGES = "source,target\n" + "".join(f"{node},{node + 1}\n" for node in NODES[:-1])
CLASSES = NODES % 3
COPIES = {
    "the same numbers": {"secret": CLASSES},
    "other numbers": {"secret": 7.5 - CLASSES},
    "names": {"secret": np.array(["p", "q", "r"])[CLASSES]},
    "flags": {f"secret{code}": code == CLASSES for code in (1, 2)},
    "a vector": {"secret": np.eye(3)[CLASSES].tolist()},
}


def labels(corrected):
    classes = np.where(corrected > NODES, (CLASSES + 1) % 3, CLASSES)
    return "id,label\n" + "".join(f"{node},{'xyz'[code]}\n" for node, code in enumerate(classes))


def table(**columns):
    return pd.DataFrame({"id": NODES, "fair": NODES % 4, **columns}).to_csv(index=False)


@pytest.mark.parametrize("corrected", [0, 1])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_asked_about_even_after_a_correction(read, copy, corrected):
    files = {"edges": EDGES, "attributes": table(**COPIES[copy]), "labels": labels(corrected)}
    with pytest.raises(UserError, match=r"column secret.*ignore_columns=\[secret"):
        read(**files)
    assert read(**files, ignore_columns=list(COPIES[copy])).attribute_names == ["fair"]
    assert len(read(**files, allow_label_copies=True).attribute_names) > 1


def test_a_copy_is_found_in_a_matrix_and_in_json(read, tmp_path):
    np.save(tmp_path / "z.npy", np.c_[NODES % 4, CLASSES])
    tags = json.dumps({int(node): ["all", f"c{node % 3}"] for node in NODES})
    for attributes, name in ((tmp_path / "z.npy", "1"), (tags, "c0")):
        with pytest.raises(UserError, match=f"the attribute '{name}' is all but a copy"):
            read(edges=EDGES, attributes=attributes, labels=labels(0))


def test_a_good_predictor_is_no_copy_and_a_correction_changes_no_attribute(read):
    attributes = table(hint=np.where(NODES % 5, CLASSES, NODES % 2), rare=NODES == 0)
    graphs = [read(edges=EDGES, attributes=attributes, labels=labels(n)) for n in (0, 1)]
    assert graphs[0].attribute_names == graphs[1].attribute_names == ["fair", "hint", "rare"]
    assert (graphs[0].attribute_matrix() != graphs[1].attribute_matrix()).nnz == 0

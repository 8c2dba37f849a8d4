"""The examples run, the links lead somewhere, and every key and command is described."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs2v.__main__ import COMMANDS
from bigs2v.support.nested import keys_of
from bigs2v.training.settings import Settings
from tests.examples import BLOCK
from tests.graphs import CHECKOUT, run_command
from tests.optional import HAS_GENSIM

PAGES = {
    page: page.read_text("utf-8") for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md"))
}
RELEASED = CHECKOUT / "tests/promises/examples.txt"


@pytest.fixture
def users_files():
    rng, ids = np.random.default_rng(0), np.arange(66)
    ring = pd.DataFrame(
        {"source": ids.repeat(3), "target": (ids[:, None] + [1, 3, 6]).ravel() % 66}
    )
    nodes = pd.DataFrame(
        {"id": ids, "age": rng.integers(20, 70, 66), "city": ["Rome", "Oslo"] * 33}
    )
    old = (ring < 60).all(axis=1)
    ratings = pd.DataFrame({"user": ids % 22, "item": rng.integers(30, size=66)})
    tables = {
        "edges": ring[old],
        "new_edges": ring[~old],
        "grown_edges": ring,
        "nodes": nodes[:60],
        "new_nodes": nodes[60:],
        "labels": pd.DataFrame({"id": ids[:60], "label": ids[:60] // 20}),
        "ratings": ratings,
        "new_ratings": pd.DataFrame({"user": [3, 40, 40], "item": [29, 4, 5]}),
        "pairs": ratings[:5],
        "users": nodes[:22],
        "items": nodes[:30],
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("ids.txt").write_text("35\n36\n")


def examples():
    """Each page's blocks, and the release's unless a page of today begins with the very same."""
    today = {page.name: BLOCK.findall(text) for page, text in PAGES.items() if BLOCK.search(text)}
    _, *parts = re.split(r"^<!-- (.*) -->$", RELEASED.read_text("utf-8"), flags=re.M)
    released = zip(parts[::2], map(BLOCK.findall, parts[1::2]), strict=True)
    return today | {
        f"released {name}": blocks
        for name, blocks in released
        if not any(page[: len(blocks)] == blocks for page in today.values())
    }


@pytest.mark.parametrize("page", examples())
def test_the_examples_run(page, users_files):
    blocks = examples()[page]
    if not HAS_GENSIM:  # the changelog's upgrade step
        blocks = [(kind, code.replace(" skipgram=gensim", "")) for kind, code in blocks]
    Path("page.md").write_text("".join(f"```{kind}\n{code}```\n" for kind, code in blocks), "utf-8")
    run_command("page.md", module="tests.examples")
    for out in re.findall(r"\bout=(\S+)", "".join(code for _, code in blocks)):
        assert Path(out).stat().st_size


def test_links_lead_to_a_page_and_a_heading():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            headings = re.findall(
                r"^#+ (.*)", PAGES[(page.parent / (file or page)).resolve()], re.M
            )
            anchors = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
            assert not anchor or anchor in anchors, (page.name, file, anchor)


def test_every_key_of_train_is_described():
    text = "".join(PAGES.values())
    keys = (
        key.rpartition(".")[2]
        for key, _ in keys_of(Settings)
        if key not in ("dataset.name", "given")
    )
    assert [key for key in keys if not re.search(rf"[`.]{key}\b", text)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_keys_and_an_example(name, capsys):
    import_module(f"bigs2v.{name}").main(["--help"])
    shown = capsys.readouterr().out
    assert re.search(rf"^  bigs2v {name} \w+=", shown, re.M) and re.search(
        r"^  [\w.]+=", shown, re.M
    )

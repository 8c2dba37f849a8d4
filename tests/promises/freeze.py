"""Make samples/ and examples.txt with release 0.1.0, which is commit d5b640b:

    PYTHONPATH=RELEASE_CHECKOUT:tests python -P -m promises.freeze

Each archive holds project/, as a user left it, and expected/, what the release made of it next.
"""

import os
import re
import shutil
import signal
import tarfile
import threading
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import bigs2v as release
from bigs2v.store.reader import Store

from .cases import CASES, NAMED, PROJECT, SAMPLES, bigs2v

EARLY, TRAINED, ALL = 27, 30, 34


def write_inputs():
    rng, numbers = np.random.default_rng(0), np.arange(ALL)
    ids, group = np.array([f"n{number:02d}" for number in numbers]), numbers % 3
    chance = np.where(group[:, None] == group, 0.45, 0.05)
    linked = (rng.random((ALL, ALL)) < chance) | np.eye(ALL, k=3, dtype=bool)
    source, target = np.nonzero(np.triu(linked, 1))
    weight = rng.integers(1, 5, len(source))
    pairs = pd.DataFrame({"source": ids[source], "target": ids[target], "weight": weight})
    ratings = pairs.set_axis(["user", "item", "weight"], axis=1)
    counts = rng.poisson(np.where(group[:, None] == np.arange(12) % 3, 0.8, 0.05))
    words = pd.DataFrame(counts).add_prefix("word").assign(city=rng.choice(["Rome", "Oslo"], ALL))
    measured = (rng.normal(size=(ALL, 5)) + group[:, None]) * [1, 10, 100, 1, 1]
    tables = {
        "early_edges": pairs[target < EARLY],
        "labels": pd.DataFrame({"id": ids, "label": group})[:TRAINED],
    }
    for name, table in {"edges": pairs, "ratings": ratings}.items():
        tables[name], tables[f"new_{name}"] = table[target < TRAINED], table[target >= TRAINED]
        tables[f"grown_{name}"] = table
    numeric = pd.DataFrame(measured.round(3)).add_prefix("x")
    for name, table in {"words": words, "numbers": numeric}.items():
        table.insert(0, "id", ids)
        tables[name], tables[f"new_{name}"] = table[:TRAINED], table[TRAINED:]
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def stop_in_mid_run(command, run_key):
    """As a scheduler would, with SIGTERM after a few steps."""
    pattern = f"{NAMED}/metrics.jsonl" if run_key else "runs/*-*/metrics.jsonl"

    def watch():
        while True:
            time.sleep(0.001)
            with suppress(FileNotFoundError, StopIteration):
                if 5 <= next(Path().glob(pattern)).read_bytes().count(b"\n") < 20:
                    return os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    try:
        bigs2v(command, run_key)
    except SystemExit as stop:
        assert stop.code == 75
    else:
        raise AssertionError("the run was not stopped")


@contextmanager
def project_from(folder):
    shutil.copytree(folder, PROJECT)
    try:
        with chdir(PROJECT):
            yield
    finally:
        shutil.rmtree(PROJECT)


def make_project(case):
    write_inputs()
    if case.updated:
        bigs2v(case.command("early_edges.csv"), f"run={NAMED}")
    for run_key in case.run_keys:
        (stop_in_mid_run if case.stopped else bigs2v)(case.command(), run_key)


def make_expected(case, project, expected):
    steps = {"finished": case.command()}
    if case.new_nodes:
        steps["extended"] = f"{case.command()} epochs={case.more_epochs}"
        steps["updated"] = f"{case.command(f'grown_{case.edges}')} on_change=update"
    for name, command in steps.items():
        with project_from(project):
            bigs2v(case.command(), f"run={NAMED}")
            bigs2v(command, f"run={NAMED}")
            shutil.copy(f"{NAMED}/embeddings.parquet", expected / f"{name}.parquet")
    with project_from(project):
        # An update that was stopped still serves the model before it.
        if case.new_nodes and Path(NAMED, "embeddings.parquet").exists():
            bigs2v(f"infer run={NAMED}", case.new_nodes, f"out={expected}/inferred.parquet")
        for path in Path("stores").glob("*.zarr"):
            store = Store(path)
            structure = store.structure_rows(0, store.nodes).toarray()
            np.savez(
                expected / f"{path.stem}.npz", ids=store.ids().to_pylist(), structure=structure
            )


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def freeze(case):
    sample = PROJECT.with_name("sample")
    project, expected = sample / "project", sample / "expected"
    expected.mkdir(parents=True)
    with project_from(expected):
        make_project(case)
        shutil.copytree(PROJECT, project)
    make_expected(case, project, expected)
    with tarfile.open(SAMPLES / f"{case.name}.tar.xz", "w:xz") as archive:
        for folder in (project, expected):
            archive.add(folder, folder.name, filter=anonymous)
    shutil.rmtree(sample)


def freeze_examples():
    checkout, sections = Path(release.__file__).parent.parent, []
    for page in (checkout / "README.md", *sorted(checkout.glob("docs/*.md"))):
        blocks = re.findall(r"^```(?:sh|python)\n.*?^```\n", page.read_text("utf-8"), re.M | re.S)
        if blocks:
            sections.append("\n".join([f"<!-- {page.name} -->", *blocks]))
    SAMPLES.with_name("examples.txt").write_text("\n".join(sections), "utf-8")


if __name__ == "__main__":
    freeze_examples()
    for case in CASES:
        freeze(case)

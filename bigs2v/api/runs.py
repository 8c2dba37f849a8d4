"""What `fit`, `save` and `load` do to a run folder."""

import re
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bigs2v.readers.graph import find
from bigs2v.readers.nodes import node_names
from bigs2v.run.folder import CHECKPOINT_NAME, KEPT_NAME, Run, RunConfig
from bigs2v.run.generation import Generation, roll_back
from bigs2v.run.stores import note_user, users_of
from bigs2v.run.vectors.embeddings import source_of, write_embeddings
from bigs2v.support.errors import UserError
from bigs2v.support.files import (
    DRAFTS,
    discard,
    expanded,
    for_each,
    is_inside,
    is_remote,
    replacing,
)
from bigs2v.support.nested import build
from bigs2v.tables.options import FILE_KEYS, DatasetOptions
from bigs2v.training.settings import Settings

MADE = re.compile(
    rf"metrics\.jsonl|links-\d+|tensorboard|checkpoints/{CHECKPOINT_NAME.pattern}"
    rf"|generations/{KEPT_NAME.pattern}"
)


def put_first(run: Run, ids: pa.Array) -> None:
    """Order the embeddings as a graph object's nodes, where they follow its attribute table."""
    nodes, vectors = Generation(run.path).read()
    first = find(ids, node_names(nodes))
    if (first < 0).any():
        raise UserError(f"a table cannot name the node {ids[int(first.argmin())].as_py()!r}")
    order = np.r_[first, np.delete(np.arange(len(nodes)), first)]
    if (np.diff(order) != 1).any():
        with replacing(run.embeddings) as draft:
            write_embeddings(draft, nodes, vectors, order, source_of(run.embeddings))


def open_trained(folder: Path, source: str | None = None) -> Generation:
    """A run whose checkpoints were deleted still has its vectors."""
    run = Run(folder)
    run.require_maker("train")
    return Generation(run.path, run.checkpoints.exists(), source)


def copy_run(generation: Generation, folder: Path, overwrite: bool) -> None:
    """A store inside the run goes with it. The user's own files in `folder` stay."""
    source, folder = generation.location.resolve(), folder.resolve()
    if folder == source:
        return
    if is_inside(folder, source) or is_inside(source, folder):
        raise UserError(f"cannot save {source} to {folder}: one is inside the other")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        if not overwrite:
            raise UserError(f"{folder} is not empty: name another folder, or pass overwrite=True")
        RunConfig.read(Run(folder).config_file)  # only a run may be replaced
    stood, stale = folder.exists(), []
    try:
        with Run(folder).locked(), replacing(folder) as draft:
            _copy_tree(source, draft)
            copy = Run(draft)
            if copy.config.source != generation.source == copy.config.previous:
                roll_back(copy)
            if source_of(copy.embeddings) != generation.source:
                raise UserError(f"{source} has been trained on since it was loaded: load it again")
            config = copy.config
            config.folder = config.settings["run"] = str(folder)
            store = expanded(config.store.path)
            if (source / "stores" / store.name).exists():
                store = folder / "stores" / store.name
                config.store.path, config.settings["stores"] = str(store), str(store.parent)
            copy.write_config(config)
            if is_remote(folder):  # the user's objects stay where they are
                stale = [
                    path
                    for path in _made(folder)
                    if not (draft / path.relative_to(folder)).exists()
                ]
            else:
                _carry_over(folder, draft)
        for_each(lambda path: path.unlink(), stale)
    finally:
        if not (stood or Run(folder).exists()):
            discard(folder)
    note_user(store, folder)


def _copy_tree(source: Path, draft: Path) -> None:
    if not is_remote(source):
        shutil.copytree(source, draft, ignore=shutil.ignore_patterns(DRAFTS, ".lock"))
        return

    def copy(file: Path) -> None:
        (target := draft / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as stream, target.open("wb") as written:
            shutil.copyfileobj(stream, written, 1 << 24)

    for_each(copy, (file for file in source.rglob("*") if not file.parent.name.endswith(".lease")))


def _made(run: Path) -> list[Path]:
    def is_made(inner: Path) -> bool:
        return any(MADE.fullmatch(path.as_posix()) for path in (inner, *inner.parents))

    return [file for file in run.rglob("*") if is_made(file.relative_to(run))]


def _carry_over(replaced: Path, draft: Path) -> None:
    """Whatever the replaced run did not make, or other runs use, and the draft lacks."""

    def is_left(path: Path) -> bool:
        inner = path.relative_to(replaced)
        if MADE.fullmatch(inner.as_posix()):
            return True
        if (twin := draft / inner).exists():
            return path.is_symlink() or not (path.is_dir() and twin.is_dir())
        return inner.match("stores/*.zarr") and users_of(path) == [replaced]

    def left(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left(Path(folder, name))]

    shutil.copytree(replaced, draft, symlinks=True, ignore=left, dirs_exist_ok=True)


def saved_parameters(generation: Generation) -> dict[str, Any]:
    """The parameters of BigS2V that would train this run again."""
    saved = build(Settings, generation.config.settings)
    values = saved.result_values()
    usual, left_out = asdict(DatasetOptions()), {"name", "scale", "nodes", "relations", *FILE_KEYS}
    left_out |= {"node_types"} if saved.dataset.relations else set()
    reading = {
        f"dataset.{key}": value
        for key, value in asdict(saved.dataset).items()
        if key not in left_out and value != usual[key]
    }
    return {
        "topology": values.pop("topology.hidden"),
        "epochs": saved.epochs,
        "stores": saved.stores,
        "settings": reading | {key: value for key, value in values.items() if "." in key},
        **{key: value for key, value in values.items() if "." not in key},
    }

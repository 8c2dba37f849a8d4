"""What `fit`, `save` and `load` do to a run folder."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bigs2v.readers.graph import find
from bigs2v.readers.nodes import node_names
from bigs2v.run.embeddings import source_of, write_embeddings
from bigs2v.run.folder import Run, RunConfig
from bigs2v.run.stores import note_user
from bigs2v.run.vector_files import read_embeddings
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing
from bigs2v.tables.options import FILE_KEYS, DatasetOptions
from bigs2v.training.settings import Settings


def put_first(run: Run, ids: pa.Array) -> None:
    """Order the embeddings as a graph object's nodes, where they follow its attribute table."""
    nodes, vectors = read_embeddings(run.embeddings)
    assert nodes is not None
    first = find(ids, node_names(nodes))
    if (first < 0).any():
        raise UserError(f"a table cannot name the node {ids[int(first.argmin())].as_py()!r}")
    order = np.r_[first, np.delete(np.arange(len(nodes)), first)]
    if (np.diff(order) != 1).any():
        with replacing(run.embeddings) as draft:
            write_embeddings(draft, nodes, vectors, order, source_of(run.embeddings))


def copy_run(run: Run, folder: Path, overwrite: bool) -> None:
    """A store inside the run goes with it."""
    source, folder = run.path.resolve(), folder.resolve()
    if folder == source:
        return
    if folder.is_relative_to(source) or source.is_relative_to(folder):
        raise UserError(f"cannot save {source} to {folder}: one is inside the other")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        if not overwrite:
            raise UserError(f"{folder} is not empty: name another folder, or pass overwrite=True")
        RunConfig.read(Run(folder).config_file)  # only a run may be replaced
    config = RunConfig.read(run.config_file)
    config.settings["run"] = str(folder)
    store = Path(config.store.path)
    if (source / "stores" / store.name).exists():
        store = folder / "stores" / store.name
        config.store.path, config.settings["stores"] = str(store), str(store.parent)
    with (
        Run(folder).locked(),
        tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as beside,
    ):
        draft = Run(shutil.copytree(source, Path(beside, "new")))
        draft.write_config(config)
        folder.rename(Path(beside, "old"))
        draft.path.rename(folder)
    note_user(store, folder)


def saved_parameters(run: Run) -> dict[str, Any]:
    """The parameters of BigS2V that would train this run again."""
    saved = run.settings(Settings)
    values = saved.result_values()
    usual, left_out = asdict(DatasetOptions()), {"name", "scale", *FILE_KEYS}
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

"""Finding a run's store, and the runs that use a store.

Runs may be anywhere, so each leaves a note beside its store.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path

from bigs2v.run.folder import Run, RunConfig, runs_in
from bigs2v.run.generation import Generation
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.store.usage import is_built
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, for_each, is_inside, is_remote, is_there, matching
from bigs2v.support.nested import dotted, nested
from bigs2v.tables.options import DatasetOptions

NO_DATASET = DatasetOptions(name="files")


def graph_store(dataset: DatasetOptions, stores: str, generation: Generation | None) -> Path:
    """The store of the graph that is given, or else of the one that the vectors were trained on."""
    folder = expanded(stores)
    if generation is None or dataset != NO_DATASET:
        return ensure_store(dataset, folder)
    return find_store(generation.location, generation.config, folder)


def find_store(run: Path, config: RunConfig, stores: Path) -> Path:
    """The store that the run was trained on, built again from its files if it is gone."""
    if not (path := kept_store(run, config, stores)):
        from bigs2v.run.encoder import Encoder  # a search does without torch

        # An update's store has its kinds and relations in the order of the model.
        model = Encoder.find(Run(run), config.source) if config.updates else None
        earlier = model.about["columns"] if model else None
        path = ensure_store(moved_dataset(run, config), stores, earlier)
        if not is_graph_of(run, config, Store(path)):
            raise UserError(
                f"the store {config.store.path} is gone, and its input files have changed"
            )
    note_user(path, run)
    return path


def kept_store(run: Path, config: RunConfig, stores: Path | None = None) -> Path | None:
    """The nearest, as a folder that holds both it and the run may have been moved or copied."""
    saved = expanded(config.store.path)
    further = (folder / saved.name for folder in (saved.parent, stores) if folder)
    return store_near(run, config) or next(filter(is_built, further), None)


def store_near(run: Path, config: RunConfig) -> Path | None:
    """Where it would be if it had moved with the run."""
    saved = expanded(config.store.path)
    near = (above / tail for above in _upwards(run) for tail in _tails(saved.parent))
    stores = [folder / saved.name for folder in (run / "stores", *near)]
    return next(compress(stores, for_each(is_built, stores)), None)


def is_graph_of(run: Path, config: RunConfig, store: Store) -> bool:
    """Whether training sees the same in both. Labels and splits do not count."""
    saved = config.store
    if saved.fingerprint == store.fingerprint:
        return True
    if saved.contents:
        return saved.contents == store.contents
    if own := kept_store(run, config, store.path.parent):
        return Store(own).contents == store.contents
    return saved.fingerprint in store.fingerprints


def moved_paths(run: Path, config: RunConfig) -> dict[str, str]:
    """The saved paths that were moved or copied with the run or with its store, by dotted key."""
    if config.folder and expanded(config.folder).resolve() == run.resolve():
        return {}
    moves = [(expanded(config.folder), run.absolute())] if config.folder else []
    if store := store_near(run, config):
        moves.append((expanded(config.store.path), store.resolve()))
    paths = {f"dataset.{key}": path for key, path in config.dataset.paths().items()}
    moved = {}
    for old, new in (map(_normal, move) for move in moves):
        while old.name == new.name != "":
            old, new = old.parent, new.parent
        for key, path in (paths | {"stores": config.settings["stores"]}).items():
            if path and old != new and is_inside(expanded(path), old):
                there = str(new / expanded(path).relative_to(old))
                if _is_there(there) or not (key in moved or is_remote(old) or _is_there(path)):
                    moved[key] = there
    return moved


def moved_dataset(run: Path, config: RunConfig) -> DatasetOptions:
    moved = nested(moved_paths(run, config)).get("dataset", {})
    return config.dataset.with_paths(dict(dotted(moved)))


def _is_there(pattern: str) -> bool:
    return is_there(path := expanded(pattern)) or bool(matching(path))


def _normal(path: Path) -> Path:
    return path if is_remote(path) else Path(os.path.normpath(path))


def note_user(store: Path, run: Path) -> None:
    place = os.fsencode(str(run.resolve()))
    note = store.parent / ".users" / store.name / hashlib.sha256(place).hexdigest()[:16]
    # A folder of stores may be read-only, and then nothing can remove them either.
    with suppress(OSError):
        if not note.exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(place)


def users_of(store: Path) -> list[Path]:
    """The runs that name this store, for their own generation or for the one before.

    A noted run may have moved with the store, or within its folder or the project's.
    """
    notes = (store.parent / ".users" / store.name).glob("*")
    noted = {expanded(os.fsdecode(note.read_bytes())) for note in notes}
    places = noted | {up / tail for up in _upwards(store) for run in noted for tail in _tails(run)}
    folders = {place.parent for place in places if is_there(place.parent)}
    places |= {config.parent for folder in folders for config in folder.glob("*/config.yaml")}
    places |= {run.path for run in runs_in(store.resolve().parent.parent)}
    return sorted({place.resolve() for place in places if _uses(Run(place), store)}, key=str)


def _uses(run: Run, store: Path) -> bool:
    """By the text, so that a run of a later format or with a damaged config counts too."""
    with suppress(OSError):
        return any(os.fsencode(store.name) in file.read_bytes() for file in run.config_files())
    return False


def _upwards(path: Path) -> list[Path]:
    return [path.resolve(), *path.resolve().parents]


def _tails(path: Path) -> Iterator[Path]:
    return (Path(*path.parts[start:]) for start in range(len(path.parts) - 1, 0, -1))

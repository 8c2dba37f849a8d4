"""Finding a run's store, and the runs that use a store.

Runs may be anywhere, so each leaves a note beside its store.
"""

import glob
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bigs2v.run.folder import Run, RunConfig, runs_in
from bigs2v.run.generation import Generation
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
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
        path = ensure_store(moved_dataset(run, config), stores)
        if not is_graph_of(run, config, Store(path)):
            raise UserError(
                f"the store {config.store.path} is gone, and its input files have changed"
            )
    note_user(path, run)
    return path


def kept_store(run: Path, config: RunConfig, stores: Path | None = None) -> Path | None:
    """The nearest, as a folder that holds both it and the run may have been moved or copied."""
    saved = Path(config.store.path)
    near = (above / tail for above in _upwards(run) for tail in _tails(saved.parent))
    folders = filter(None, (run / "stores", *near, saved.parent, stores))
    return next(filter(os.path.exists, (folder / saved.name for folder in folders)), None)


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
    if config.folder and Path(config.folder).resolve() == run.resolve():
        return {}
    moves = [(Path(config.folder), run.absolute())] if config.folder else []
    if store := kept_store(run, config):
        moves.append((Path(config.store.path), store.resolve()))
    paths = {f"dataset.{key}": path for key, path in config.dataset.paths().items()}
    moved = {}
    for old, new in ([Path(os.path.normpath(end)) for end in move] for move in moves):
        while old.name == new.name != "":
            old, new = old.parent, new.parent
        for key, path in (paths | {"stores": config.settings["stores"]}).items():
            if path and old != new and Path(path).is_relative_to(old):
                there = str(new / Path(path).relative_to(old))
                if _is_there(there) or not (key in moved or _is_there(path)):
                    moved[key] = there
    return moved


def moved_dataset(run: Path, config: RunConfig) -> DatasetOptions:
    moved = nested(moved_paths(run, config)).get("dataset", {})
    return config.dataset.with_paths(dict(dotted(moved)))


def _is_there(pattern: str) -> bool:
    return Path(pattern).exists() or any(glob.iglob(pattern, recursive=True))  # noqa: PTH207


def note_user(store: Path, run: Path) -> None:
    place = os.fsencode(run.resolve())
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
    noted = {Path(os.fsdecode(note.read_bytes())) for note in notes}
    places = noted | {up / tail for up in _upwards(store) for run in noted for tail in _tails(run)}
    folders = {place.parent for place in places if os.path.isdir(place.parent)}  # noqa: PTH112
    places |= {config.parent for folder in folders for config in folder.glob("*/config.yaml")}
    places |= {run.path for run in runs_in(store.resolve().parents[1])}
    return sorted({place.resolve() for place in places if _uses(Run(place), store)})


def _uses(run: Run, store: Path) -> bool:
    """By the text, so that a run of a later format or with a damaged config counts too."""
    with suppress(OSError):
        return any(os.fsencode(store.name) in file.read_bytes() for file in run.config_files())
    return False


def _upwards(path: Path) -> list[Path]:
    return [path.resolve(), *path.resolve().parents]


def _tails(path: Path) -> Iterator[Path]:
    return (Path(*path.parts[start:]) for start in range(len(path.parts) - 1, 0, -1))

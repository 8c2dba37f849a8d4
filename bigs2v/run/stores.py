"""Finding a run's store, and the runs that use a store.

Runs may be anywhere, so each leaves a note beside its store.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bigs2v.run.folder import Run, RunConfig
from bigs2v.run.generation import Generation
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.tables.options import FILE_KEYS, DatasetOptions

NO_DATASET = DatasetOptions(name="files")


def graph_store(dataset: DatasetOptions, stores: str, generation: Generation | None) -> Path:
    """The store of the graph that is given, or else of the one that the vectors were trained on."""
    folder = Path(stores).expanduser()
    if generation is None or dataset != NO_DATASET:
        return ensure_store(dataset, folder)
    return find_store(generation.location, generation.config, folder)


def find_store(run: Path, config: RunConfig, stores: Path) -> Path:
    """The store that the run was trained on, built again from its files if it is gone."""
    if not (path := kept_store(run, config, stores)):
        path = ensure_store(config.dataset, stores)
        if not is_graph_of(run, config, Store(path)):
            raise UserError(
                f"the store {config.store.path} is gone, and its input files have changed"
            )
    note_user(path, run)
    return path


def kept_store(run: Path, config: RunConfig, stores: Path | None = None) -> Path | None:
    """Where it was, or where it is if a folder that holds both it and the run has moved."""
    saved = Path(config.store.path)
    folders = (
        run / "stores",
        *(above / tail for above in _upwards(run) for tail in _tails(saved.parent)),
    )
    places = saved, *(folder / saved.name for folder in (*folders, stores) if folder)
    return next(filter(os.path.exists, places), None)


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


def moved_paths(run: Run) -> dict[str, str]:
    """The saved paths that have moved as the run's store has, by dotted key."""
    old, new = Path(run.config.store.path), kept_store(run.path, run.config)
    if new is None or (new := new.resolve()) == old:
        return {}
    while old.name == new.name != "":
        old, new = old.parent, new.parent
    paths = {f"dataset.{key}": getattr(run.config.dataset, key) for key in FILE_KEYS}
    return {
        key: str(new / Path(path).relative_to(old))
        for key, path in (paths | {"stores": run.config.settings["stores"]}).items()
        if path and Path(path).is_relative_to(old) and not Path(path).exists()
    }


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

    A noted run may have moved with the store, or have been renamed within its folder.
    """
    notes = (store.parent / ".users" / store.name).glob("*")
    noted = {Path(os.fsdecode(note.read_bytes())) for note in notes}
    places = noted | {up / tail for up in _upwards(store) for run in noted for tail in _tails(run)}
    places.add(store.resolve().parents[1])  # a run that holds its own stores
    folders = {place.parent for place in places if os.path.isdir(place.parent)}  # noqa: PTH112
    places |= {config.parent for folder in folders for config in folder.glob("*/config.yaml")}
    return sorted({place.resolve() for place in places if _uses(Run(place), store)})


def _uses(run: Run, store: Path) -> bool:
    """By the text, so that a run of a later format or with a damaged config counts too."""
    with suppress(OSError):
        configs = run.config_file, *run.generations.glob(f"*/{run.config_file.name}")
        return any(os.fsencode(store.name) in config.read_bytes() for config in configs)
    return False


def _upwards(path: Path) -> list[Path]:
    return [path.resolve(), *path.resolve().parents]


def _tails(path: Path) -> Iterator[Path]:
    return (Path(*path.parts[start:]) for start in range(len(path.parts) - 1, 0, -1))

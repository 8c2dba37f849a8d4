"""Finding a run's store, and the runs that use a store.

Runs may be anywhere, so each leaves a note beside its store.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from bigs2v.run.embeddings import source_of
from bigs2v.run.folder import Run
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.tables.options import FILE_KEYS, DatasetOptions

NO_DATASET = DatasetOptions(name="files")


def graph_store(dataset: DatasetOptions, stores: str, run: Run | None) -> Path:
    """The store of the graph that is given, or else of the one that the run was trained on."""
    folder = Path(stores).expanduser()
    if run and run.config.source != source_of(run.embeddings):
        raise UserError(
            f"{run.path} is not finished: continue it with bigs2v {run.config.maker} run={run.path}"
        )
    if run is None or dataset != NO_DATASET:
        return ensure_store(dataset, folder)
    return find_store(run, folder)


def find_store(run: Run, stores: Path) -> Path:
    """The store that the run was trained on, built again from its files if it is gone."""
    saved = run.config.store
    for place in (_kept_store(run), stores / Path(saved.path).name):
        if place and place.exists():
            return place
    rebuilt = ensure_store(run.config.dataset, stores)
    if Store(rebuilt).fingerprint != saved.fingerprint:
        raise UserError(f"the store {saved.path} is gone, and its input files have changed")
    return rebuilt


def moved_paths(run: Run) -> dict[str, str]:
    """The saved paths that have moved as the run's store has, by dotted key."""
    old, new = Path(run.config.store.path), _kept_store(run)
    if new is None or new == old:
        return {}
    while old.name == new.name != "":
        old, new = old.parent, new.parent
    paths = {f"dataset.{key}": getattr(run.config.dataset, key) for key in FILE_KEYS}
    return {
        key: str(new / Path(path).relative_to(old))
        for key, path in (paths | {"stores": run.config.settings["stores"]}).items()
        if path and Path(path).is_relative_to(old) and not Path(path).exists()
    }


def _kept_store(run: Run) -> Path | None:
    """Where it was, or where it is if a folder that holds both it and the run has moved."""
    saved, folder = Path(run.config.store.path), run.path.resolve()
    tails = [Path(*saved.parts[start:]) for start in range(len(saved.parts) - 2, 0, -1)]
    moved = (above / tail for above in (folder, *folder.parents) for tail in tails)
    places = saved, folder / "stores" / saved.name, *moved
    return next((place for place in places if os.path.exists(place)), None)  # noqa: PTH110


def _notes(store: Path) -> Path:
    return store.parent / ".users" / store.name


def note_user(store: Path, run: Path) -> None:
    place = os.fsencode(run.resolve())
    # A folder of stores may be read-only, and then nothing can remove them either.
    with suppress(OSError):
        _notes(store).mkdir(parents=True, exist_ok=True)
        (_notes(store) / hashlib.sha256(place).hexdigest()[:16]).write_bytes(place)


def users_of(store: Path) -> list[Path]:
    """The noted runs that still exist and still name this store."""
    runs = (Run(os.fsdecode(note.read_bytes())) for note in _notes(store).glob("*"))
    return sorted(
        run.path for run in runs if run.exists() and Path(run.config.store.path).name == store.name
    )

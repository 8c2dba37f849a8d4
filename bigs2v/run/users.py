"""Which runs use which store. Runs may be anywhere, so each leaves a note beside its store."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from bigs2v.run.folder import Run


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
    runs = (Run(Path(os.fsdecode(note.read_bytes()))) for note in _notes(store).glob("*"))
    return sorted(
        run.path
        for run in runs
        if run.config.exists() and Path(run.read_config()["store"]["path"]).name == store.name
    )

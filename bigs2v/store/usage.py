"""What stands between a store and its removal: open readers, and input files that are gone."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from bigs2v.support.files import expanded, is_remote, is_there, replacing


def is_built(store: Path) -> bool:
    """A folder appears whole, but objects come one by one, and the manifest last."""
    return is_there(store / "zarr.json" if is_remote(store) else store)


def hold(store: Path) -> BinaryIO:
    """The store counts as in use until this file is closed. Object storage has no such lock."""
    if is_remote(store):
        return BytesIO()
    file = (store / "zarr.json").open("rb")
    with suppress(OSError):  # a disk without locks
        fcntl.flock(file, fcntl.LOCK_SH)
    return file


@contextmanager
def unheld(store: Path) -> Iterator[bool]:
    """Whether no process has the store open. If so, none can open it during the block."""
    if is_remote(store):
        yield True
        return
    with (store / "zarr.json").open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            free = True
        except OSError as error:
            free = not isinstance(error, BlockingIOError)
        yield free


def note_inputs(store: Path, files: Iterable[Path]) -> None:
    """Each by two paths, since it may move with the store or stay behind."""
    places = [
        [str(file.resolve())]
        if is_remote(file) or is_remote(store)
        else [str(file.resolve()), os.path.relpath(file.resolve(), store.parent.resolve())]
        for file in files
    ]
    # A folder of stores may be read-only, and then nothing can remove them either.
    with suppress(OSError):
        note, text = _inputs_note(store), json.dumps(places)
        if places and not (note.exists() and note.read_text() == text):
            note.parent.mkdir(exist_ok=True)
            with replacing(note) as draft:
                draft.write_text(text)


def noted_inputs(store: Path) -> list[list[Path]]:
    """For each file that the store was read from, where it may be."""
    note = _inputs_note(store)
    noted = json.loads(note.read_text()) if note.exists() else ()
    return [[expanded(first), *(store.parent / each for each in rest)] for first, *rest in noted]


def _inputs_note(store: Path) -> Path:
    return store.parent / ".inputs" / f"{store.stem}.json"

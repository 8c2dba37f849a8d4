"""The private folder with local copies of objects, by URL and version. Any may be deleted."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from bigs2v.support.background import in_background
from bigs2v.support.errors import UserError

UNUSED_SECONDS = 7 * 24 * 3600


def place_of(url: str, version: str) -> Path:
    names = (sha256(text.encode(errors="replace")).hexdigest()[:24] for text in (url, version))
    return _folder().joinpath(*names)


def is_there(place: Path) -> bool:
    """This counts as a use."""
    try:
        os.utime(place.parent)
    except FileNotFoundError:
        return False
    return place.exists()


def put(file: Path, place: Path) -> None:
    """From a `scratch` folder. It replaces the other versions."""
    try:
        place.parent.mkdir()
    except FileExistsError:
        for other in set(place.parent.iterdir()) - {place}:
            other.unlink(missing_ok=True)
    file.replace(place)


def put_bytes(content: bytes, place: Path) -> None:
    _folder().mkdir(0o700, parents=True, exist_ok=True)
    (draft := _folder() / f"{secrets.token_hex(8)}.partial").write_bytes(content)
    put(draft, place)


@contextmanager
def scratch() -> Iterator[Path]:
    """Here, as the system's own temporary folder may be small, or in memory."""
    _folder().mkdir(0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", dir=_folder(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _folder() -> Path:
    import platformdirs

    return _made(os.environ.get("BIGS2V_CACHE") or platformdirs.user_cache_dir("bigs2v"))


@cache
def _made(above: str) -> Path:
    folder = Path(above, "objects").absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # which also fails on another user's
    except OSError as error:
        raise UserError(
            f"cannot keep copies of objects in {folder} ({error.strerror}): "
            "set BIGS2V_CACHE to a folder of your own"
        ) from error
    in_background(_remove_unused, folder)
    return folder


def _remove_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

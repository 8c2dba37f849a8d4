"""Publishing files and folders, so that a crash or a second writer leaves a whole one.

Wherever bigs2v takes a `Path` from `expanded`, it may be a `Url`. What differs for one is here.
"""

import fcntl
import glob
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, cast

import pyarrow as pa
from filelock import BaseFileLock, FileLock, Timeout

from bigs2v.support.errors import StorageError, UserError
from bigs2v.support.remote import lease, publishing
from bigs2v.support.remote.systems import together
from bigs2v.support.remote.url import Url
from bigs2v.support.terminal import without_credentials

DRAFTS = f".*.{'[0-9a-f]' * 12}.partial"
DRAFT_LOCK = ".writer.lock"
_URL = re.compile(r"([a-z][a-z0-9+]+)://([^/]*)(.*)", re.DOTALL | re.IGNORECASE)


def expanded(text: str | os.PathLike[str]) -> Path:
    """A path or a URL. As in a shell, `~name` stays as it is where no user has that name."""
    if is_remote(text):
        return cast(Path, text)
    if not (isinstance(text, str) and (url := _URL.match(text))):
        return Path(os.path.expanduser(text))  # noqa: PTH111
    protocol, host, key = url[1].lower(), url[2], url[3]
    if without_credentials(text) != text:
        raise UserError(
            f"{without_credentials(text)} has a password or a query, which would be saved and "
            "shown: give credentials in the environment, such as AWS_ACCESS_KEY_ID"
        )
    if protocol == "file":
        return Path(host + key)
    if not host:
        raise UserError(f"{text} names no bucket")
    return cast(
        Path, Url(f"{protocol}://{host}", PurePosixPath(os.path.normpath(f"/{key.lstrip('/')}")))
    )


def is_remote(path: object) -> bool:
    return isinstance(path, Url)


def as_text(path: Any) -> str:
    """`os.fspath` would fetch a URL."""
    return str(path) if is_remote(path) else os.fsdecode(path)


def is_inside(path: Path, folder: Path) -> bool:
    return is_remote(path) == is_remote(folder) and path.is_relative_to(folder)


def is_there(path: Path) -> bool:
    """For a guess, where a refusal is a no."""
    try:
        return path.exists()
    except (OSError, ValueError):
        return False


def is_readable(path: Path) -> bool:
    if not is_remote(path):
        return os.access(path, os.R_OK)
    with suppress(StorageError):
        return is_there(path)
    return False


def arrow_file(path: Path) -> Any:
    """For Arrow to read parts of, without a copy of the whole where it is remote."""
    return path.open("rb") if is_remote(path) else pa.OSFile(os.fsencode(path))


def matching(pattern: Path) -> list[Path]:
    if isinstance(pattern, Url):
        top = next(up for up in pattern.parents if not re.search(r"[*?[]", str(up.key)))
        return list(top.glob(str(pattern.relative_to(top))))
    return [Path(match) for match in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207


def for_each[T](work: Callable[[Path], T], paths: Iterable[Path]) -> list[T]:
    """URLs are asked at the same time."""
    paths = list(paths)
    return together(work, paths) if any(map(is_remote, paths)) else list(map(work, paths))


def as_of(folder: Path, manifest: str) -> Path:
    """A folder whose files change only with its manifest, so local copies of them stay true."""
    return cast(Path, publishing.as_of(folder, manifest)) if isinstance(folder, Url) else folder


def with_version(file: Path, version: str) -> Path:
    """The same for a file whose checksum is known."""
    return replace(file, version=version) if isinstance(file, Url) else file


def fetch(files: Iterable[Path]) -> None:
    """Make local copies of those that are remote, all at once. Reading one names any fault."""
    with suppress(OSError):
        together(
            os.fspath, [file for file in files if isinstance(file, Url) and not file.is_copied()]
        )


def forget(file: Path) -> None:
    """For a file that is damaged: it may be only its local copy."""
    if isinstance(file, Url):
        file.forget()


@contextmanager
def owning(folder: Path, lock: Path, busy: Callable[[str], None]) -> Iterator[lease.Lease | None]:
    """If another job has `folder`, this calls `busy` with advice, and unless that raises, waits.

    A dead job blocks nothing: the system releases its lock, and a lease runs out.
    """
    if isinstance(folder, Url):
        leases = cast(Url, lock.with_name(f"{lock.name.removesuffix('.lock')}.lease"))
        if not (taken := lease.take(folder, leases)):
            busy("")
        while not taken:
            taken = lease.take(folder, leases, quiet=True)
        with taken.held():
            yield taken
        return
    lock.parent.mkdir(parents=True, exist_ok=True)
    local = FileLock(lock)
    try:
        held = local.acquire(blocking=False)
    except Timeout:
        held = None
    if held is None:
        busy(_stale_advice(local))
    with held or local.acquire():
        yield None


@contextmanager
def mirrored(folder: Path) -> Iterator[tuple[Path, Callable[[], None]]]:
    """For files that grow: where to write them, and what then brings `folder` up to date."""
    if not isinstance(folder, Url):
        yield folder, lambda: None
        return
    with publishing.mirrored(folder) as mirror:
        yield mirror


def flush(path: Path) -> None:
    """Put a file, or a folder's list of files, on the disk."""
    if is_remote(path):
        return
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def write_new(path: Path, content: bytes) -> None:
    """A file that counts only once something later names it."""
    try:
        path.write_bytes(content)
        flush(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def mapped(path: Path) -> pa.Buffer:
    """A file's bytes, which outlive its name and take no file descriptor."""
    with pa.memory_map(os.fsencode(path)) as file:
        return file.read_buffer()


@contextmanager
def replacing(path: Path, *beside: Path) -> Iterator[Path]:
    """Yield a draft, to be made a file or a folder, which becomes `path` if the block ends well.

    The draft has a folder to itself. What is written there under the names of `beside` is published
    with it, and anything else is scratch.
    """
    if isinstance(path, Url):
        with publishing.replacing(path, *beside) as draft:
            yield draft
        return
    try:
        with _drafts(path) as folder:
            yield (draft := folder / path.name)
            with ThreadPoolExecutor(8) as pool:
                written = [folder / each.name for each in (path, *beside)]
                list(pool.map(flush, [*draft.rglob("*"), *written]))
            with _opened(path.parent) as parent:
                # Two writers must not each leave one file of a pair. Not every disk has this lock.
                with suppress(OSError):
                    if beside:
                        fcntl.flock(parent, fcntl.LOCK_EX)
                for each in beside:
                    (folder / each.name).replace(each)
                if draft.is_dir() and path.exists():
                    path.rename(folder / ".replaced")
                draft.replace(path)
                os.fsync(parent)
    except OSError as error:
        # A failed write does not say which file it was, or names the draft.
        named = error.filename and ".partial" not in str(error.filename)
        raise OSError(
            error.errno, error.strerror or str(error), error.filename if named else str(path)
        ) from error


def remove(folder: Path) -> None:
    """At once, so that a half-removed folder is never taken for a whole one."""
    if isinstance(folder, Url):
        return publishing.remove(folder)
    with _drafts(folder) as drafts:
        folder.rename(drafts / folder.name)


def discard(folder: Path) -> None:
    """What does not count yet, or no longer does. This needs no room on the disk."""
    if isinstance(folder, Url):
        return publishing.remove(folder)
    shutil.rmtree(folder, ignore_errors=True)


def second_name(file: Path, path: Path) -> None:
    """For a file that is only ever replaced, and never changed, a link is as good as a copy."""
    if isinstance(path, Url):
        return path.copy_from(file)
    with replacing(path) as draft:
        try:
            draft.hardlink_to(file)
        except OSError:
            shutil.copyfile(file, draft)


def _stale_advice(lock: BaseFileLock) -> str:
    """Without flock a lock is a file that names its job, and outlives one on another host."""
    with suppress(OSError):
        if Path(lock.lock_file).stat().st_size:
            return f" (if no job is, delete {lock.lock_file})"
    return ""


@contextmanager
def _drafts(path: Path) -> Iterator[Path]:
    """A new folder beside `path`. Its lock tells it from those that killed writers have left."""
    for left in path.parent.glob(DRAFTS):
        with suppress(OSError):
            # A writer takes its lock before it writes.
            if (left / DRAFT_LOCK).exists() and len(list(left.iterdir())) > 1:
                with FileLock(left / DRAFT_LOCK, timeout=0):
                    pass
                shutil.rmtree(left)
    folder = path.with_name(f".{path.name[:50]}.{secrets.token_hex(6)}.partial")
    folder.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(OSError):  # on a disk without locks, nobody clears the folder away either
            stack.enter_context(FileLock(folder / DRAFT_LOCK))
        yield folder


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

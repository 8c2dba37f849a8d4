"""Publishing files and folders, so that a crash or a second writer leaves a whole one."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import BaseFileLock, FileLock

from bigs2v.support.errors import UserError

DRAFTS = f".*.{'[0-9a-f]' * 12}.partial"
DRAFT_LOCK = ".writer.lock"


def expanded(text: str | os.PathLike[str]) -> Path:
    """As in a shell, `~name` stays as it is where no user has that name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def flush(path: Path) -> None:
    """Put a file, or a folder's list of files, on the disk."""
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
    with pa.memory_map(bytes(path)) as file:
        return file.read_buffer()


@contextmanager
def replacing(path: Path, *beside: Path) -> Iterator[Path]:
    """Yield a draft, to be made a file or a folder, which becomes `path` if the block ends well.

    The draft has a folder to itself. What is written there under the names of `beside` is published
    with it, and anything else is scratch.
    """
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
    with _drafts(folder) as drafts:
        folder.rename(drafts / folder.name)


def second_name(file: Path, path: Path) -> None:
    """For a file that is only ever replaced, and never changed, a link is as good as a copy."""
    with replacing(path) as draft:
        try:
            draft.hardlink_to(file)
        except OSError:
            shutil.copyfile(file, draft)


def stale_advice(lock: BaseFileLock) -> str:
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

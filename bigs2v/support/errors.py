"""The error that users see as a one-line message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bigs2v.support.terminal import printable, without_credentials

# torch, its GPU libraries and Python's threads all report this as a RuntimeError.
_NO_MEMORY = re.compile("allocate memory|out of memory|bad_alloc|ALLOC_FAILED|start new thread")


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the way out."""

    def __str__(self) -> str:
        return without_credentials(printable(super().__str__()))


class StorageError(Exception):
    """Object storage has not answered, or is no longer this job's to change.

    It is neither an OSError nor a UserError, which callers may take for a missing or damaged file.
    """

    def __str__(self) -> str:
        return without_credentials(printable(super().__str__()))


class Diverged(UserError):
    """Training has produced NaN or infinity."""


class Stopped(UserError):
    """A signal ended the job early, and its progress is saved."""


def require(holds: bool, key: str, value: object, expected: str) -> None:
    if not holds:
        raise UserError(f"{key} must be {expected}, not {value}")


def explain(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        cause = str(error).partition("\n")[0][:200] or "an allocation failed"
        raise UserError(
            f"out of memory ({cause}): give the job more, or lower dimensions or batch_size"
        ) from error

"""Writing files so that a crash leaves the old one or the new one, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def flush(path: Path) -> None:
    """Put a file, or a folder's list of files, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block ends well."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    except OSError as error:
        # A failed write does not say which file it was.
        raise OSError(
            error.errno, error.strerror or str(error), error.filename or str(path)
        ) from error
    finally:
        draft.unlink(missing_ok=True)

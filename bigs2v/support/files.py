"""Writing files so that a crash leaves the old one or the new one, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bigs2v.support.errors import UserError


def flush(path: Path) -> None:
    """Put a file, or a folder's list of files, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def output_path(text: str, *inputs: str | Path | None) -> Path:
    """Where a command is to write, with its folder made. It may replace a file, but no input."""
    path = Path(text).expanduser()
    if path.is_dir():
        raise UserError(f"out={text} is a folder: name a file")
    if any(path.resolve() == Path(other).expanduser().resolve() for other in inputs if other):
        raise UserError(f"out={text} would overwrite an input: name another file")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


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

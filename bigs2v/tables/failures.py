"""One-line messages for what libraries raise on a missing, damaged or foreign file."""

import errno
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from bigs2v.support.errors import UserError

UNREADABLE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)
PICKLE_ADVICE = (
    "it holds pickled objects, which can run code and are never loaded; if you trust it, load it "
    "in Python and save arrays of numbers or strings with numpy.save or scipy.sparse.save_npz, "
    "or tables with DataFrame.to_parquet"
)


class NoRows(UserError):
    """A file without rows, which is a fault unless it is one part of several."""


class Uneven(UserError):
    """A row with another number of cells than the rest."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"cannot read {path} as text ({error}); save it as UTF-8, or name its encoding, "
            "such as dataset.encoding=cp1252 or dataset.encoding=utf-16"
        ) from error
    except KeyError as error:
        raise UserError(f"cannot read {path}: an entry is missing ({error.args[0]})") from error
    except UNREADABLE as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # from spilling what was read, so the input is not at fault
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if "allow_pickle" in cause or "Python objects" in cause:
            cause = PICKLE_ADVICE
        raise UserError(f"cannot read {path}: {cause}") from error

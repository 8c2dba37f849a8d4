"""fsspec's file systems, which are imported only for a URL, and their failures as one line."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from bigs2v.support.errors import StorageError, UserError

TRANSFERS = 16
# These have no folders to make, and `makedirs` would make a bucket.
FLAT = "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "memory"
# Hashing a body twice more costs more than sending it, and TLS guards it on the way.
S3_CONFIG = {
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
    "s3": {"payload_signing_enabled": False},
    "max_pool_connections": 2 * TRANSFERS,
}
_CODES = {FileNotFoundError: errno.ENOENT, FileExistsError: errno.EEXIST}


def system(root: str) -> Any:
    return _system(root, os.getpid())


@cache
def _system(root: str, _process: int) -> Any:
    import fsspec

    # Other hosts write too, so no listing stays true.
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    is_s3 = (protocol := root.partition(":")[0]) in ("s3", "s3a")
    if is_s3:
        options["config_kwargs"] = S3_CONFIG | fsspec.config.conf.get("s3", {}).get(
            "config_kwargs", {}
        )
    try:
        return fsspec.url_to_fs(root, **options)[0]
    except ImportError as error:
        advice = "pip install 'bigs2v[s3]'" if is_s3 else error
        raise StorageError(f"{protocol}:// needs another package: {advice}") from error
    except ValueError as error:
        raise UserError(f"cannot use {root}: {error}") from error


@contextmanager
def asking(url: object) -> Iterator[None]:
    """What a disk could answer too stays an OSError. Anything else must not pass for an answer."""
    try:
        yield
    except (StorageError, UserError, MemoryError):
        raise
    except Exception as error:
        response = getattr(error.__cause__, "response", None)
        code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        if code == "NoSuchBucket":
            raise StorageError(f"{url}: there is no such bucket") from error
        if code in ("PreconditionFailed", "ConditionalRequestConflict"):
            error = FileExistsError()
        if number := _CODES.get(type(error)):  # type: ignore[arg-type]
            raise OSError(number, os.strerror(number), str(url)) from None
        cause = " ".join(str(error).split()) or type(error).__name__
        if isinstance(error, PermissionError):
            problem = f"permission denied ({cause}): check the credentials and what they allow"
            raise PermissionError(errno.EACCES, problem, str(url)) from None
        raise StorageError(f"cannot reach {url}: {cause}") from None


def together[T, R](transfer: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Many requests at once, as each waits mostly for its answer."""
    if len(items := list(items)) < 2:
        return list(map(transfer, items))
    with ThreadPoolExecutor(TRANSFERS) as pool:
        return list(pool.map(transfer, items))

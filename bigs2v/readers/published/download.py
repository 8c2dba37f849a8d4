"""Verified, cached downloads of named datasets."""

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bigs2v.support.errors import UserError

log = logging.getLogger(__name__)

CONNECT_SECONDS, STALL_SECONDS = 5, 60


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None
    file_name: str


def cache_folder() -> Path:
    return Path(os.environ.get("BIGS2V_DOWNLOADS") or platformdirs.user_cache_path("bigs2v"))


def fetch(download: Download) -> Path:
    """The verified file, from the cache if it is there."""
    import pooch  # Only a first run needs it.

    path = cache_folder() / download.file_name
    by_hand = f"save {download.url} as {path}, or pass it, or its folder, as dataset.path"
    if path.exists():
        # pooch would overwrite it, but the user may have put it there.
        if download.sha256 and pooch.file_hash(str(path)) != download.sha256:
            raise UserError(f"{path} fails its SHA-256 check; delete it and run again, {by_hand}")
        return path
    log.info("Downloading %s to %s", download.url, path)
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=1 << 20,
        timeout=(CONNECT_SECONDS, STALL_SECONDS),
    )
    try:
        known = download.sha256 and f"sha256:{download.sha256}"
        pooch.retrieve(download.url, known, path.name, path.parent, downloader=downloader)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise UserError(f"cannot download {download.file_name} ({cause}); {by_hand}") from error
    except ValueError as error:
        raise UserError(f"the download fails its SHA-256 check; run again, {by_hand}") from error
    return path

"""Verified, cached downloads of named datasets."""

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bigs2v.errors import UserError

log = logging.getLogger(__name__)

CONNECT_SECONDS, STALL_SECONDS = 5, 60


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    file_name: str
    alternative: str
    """What a user without a network can pass instead."""


REDDIT = Download(
    "http://snap.stanford.edu/graphsage/reddit.zip",
    "25337a21540cd373e4cee3751e6600324ab6a7377ef3966bb49f57412a17ed02",
    "reddit.zip",
    "dataset.path with that archive, its unpacked folder, or a GraphSAINT folder "
    "(adj_full.npz, feats.npy, class_map.json, role.json)",
)


def cache_folder() -> Path:
    return Path(os.environ.get("BIGS2V_DOWNLOADS") or platformdirs.user_cache_path("bigs2v"))


def fetch(download: Download) -> Path:
    """The verified file, from the cache if it is there."""
    import pooch  # Only a first run needs it.

    path = cache_folder() / download.file_name
    by_hand = f"save {download.url} as {path}, or pass {download.alternative}"
    if path.exists():
        # pooch would overwrite it, but the user may have put it there.
        if pooch.file_hash(str(path)) != download.sha256:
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
        pooch.retrieve(
            download.url, f"sha256:{download.sha256}", path.name, path.parent, downloader=downloader
        )
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise UserError(f"cannot download {download.file_name} ({cause}); {by_hand}") from error
    except ValueError as error:
        raise UserError(f"the download fails its SHA-256 check; run again, {by_hand}") from error
    return path

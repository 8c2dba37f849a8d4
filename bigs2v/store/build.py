"""Finding a graph's store, and building it exactly once when it is missing."""

import logging
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from bigs2v.errors import UserError
from bigs2v.files import flush
from bigs2v.readers.graph import Graph, graph_from_arrays
from bigs2v.readers.options import DatasetOptions
from bigs2v.readers.sources import Source, locate
from bigs2v.store.fingerprint import graph_fingerprint, source_fingerprint
from bigs2v.store.reader import Store

log = logging.getLogger(__name__)


def ensure_store(options: DatasetOptions, stores: Path) -> Path:
    """The path of the store for these options, under `stores`."""
    source = locate(options)
    before = _file_states(source)

    def check_unchanged() -> None:
        for path, state in _file_states(source).items():
            if state != before[path]:
                raise UserError(f"{path} changed while it was read; run again once it is complete")

    fingerprint = source_fingerprint(source, options)
    return _ensure(stores, source.name, fingerprint, source.read, check_unchanged)


def store_from_arrays(
    stores: Path,
    name: str,
    adjacency: Any,
    attributes: Any = None,
    *,
    ids: Any = None,
    labels: Any = None,
    splits: np.ndarray | None = None,
) -> Path:
    """The same for a graph in memory, with one row a node in every argument.

    `labels` is one class a node (negative for none), a 0/1 matrix, or (matrix, class names).
    """
    graph = graph_from_arrays(name, adjacency, attributes, ids=ids, labels=labels, splits=splits)
    return _ensure(stores, name, graph_fingerprint(graph), lambda: graph)


def _file_states(source: Source) -> dict[Path, tuple[int, int]]:
    found = {path: path.stat() for path in source.files.values()}
    return {path: (state.st_size, state.st_mtime_ns) for path, state in found.items()}


def _ensure(
    stores: Path,
    name: str,
    fingerprint: str,
    read: Callable[[], Graph],
    check_input: Callable[[], None] = lambda: None,
) -> Path:
    name = re.sub(r"[^\w-]+", "_", name).strip("_-")[:40] or "graph"
    path = Path(stores) / f"{name}-{fingerprint[:16]}.zarr"
    try:
        if not path.exists():
            with _build_lock(path):
                # The job that held the lock may have built it.
                if not path.exists():
                    log.info("Building the store %s", path)
                    with _published(path) as folder:
                        # Imported here, so that finding a store does not wait for Dask and Zarr.
                        from bigs2v.store.writer import write_store

                        write_store(folder, read(), name, fingerprint)
                        check_input()
    except OSError as error:
        raise UserError(
            f"cannot write the store {path}: {error.strerror or error}; "
            "`stores` can name another folder"
        ) from error
    except MemoryError as error:
        raise UserError(f"there is not enough memory to build the store of {name}") from error
    log.info("Store %s\n  %s", path, "\n  ".join(Store(path).summary))
    return path


@contextmanager
def _build_lock(path: Path) -> Iterator[None]:
    """The operating system releases this lock when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.stem}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info("Waiting for another job to build %s", path)
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _published(path: Path) -> Iterator[Path]:
    """A folder that becomes `path` once it is whole and on disk."""
    folder = path.with_name(f".{path.stem}.partial")
    shutil.rmtree(folder, ignore_errors=True)  # A killed build may have left it.
    try:
        yield folder
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(flush, [*folder.rglob("*"), folder]))
        folder.rename(path)
        flush(path.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)

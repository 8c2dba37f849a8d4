"""Finding a graph's store, and building it exactly once when it is missing."""

import logging
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.attributes.schema import Known, schemas_of
from bigs2v.readers.edge_list import read_edge_list
from bigs2v.readers.graph import Graph, graph_from_arrays
from bigs2v.readers.relations import (
    ONLY_RELATION,
    Relation,
    TypedEdges,
    continued,
    in_earlier_order,
    relations_of,
)
from bigs2v.readers.sources import Source, locate
from bigs2v.store.fingerprint import graph_fingerprint, source_fingerprints, tables_fingerprints
from bigs2v.store.reader import Store
from bigs2v.store.usage import is_built, note_inputs
from bigs2v.support.allocator import release_memory
from bigs2v.support.checksums import json_checksum
from bigs2v.support.errors import UserError
from bigs2v.support.files import discard, expanded, fetch, for_each, is_remote, owning, replacing
from bigs2v.tables.inputs import Input, frame_input
from bigs2v.tables.options import FILE_KEYS, DatasetOptions

log = logging.getLogger(__name__)

# Given a store's name and its input's fingerprints, a store that is to stand for it, if any.
Kept = Callable[[str, list[str]], Path | None]


def ensure_store(
    options: DatasetOptions, stores: Path, earlier: Known = None, kept: Kept | None = None
) -> Path:
    """The path of the store for these options. `earlier` columns keep their types and layout."""
    if options.store is not None:
        # Of any other folder, the reader would advise deleting it as a damaged store.
        if not (expanded(options.store) / "structure").is_dir():
            raise UserError(f"there is no store at {options.store}")
        return Store(expanded(options.store)).path
    source = locate(options, earlier)
    before = _file_states(source)

    def check_unchanged() -> None:
        for path, state in _file_states(source).items():
            if state != before[path]:
                raise UserError(f"{path} changed while it was read; run again once it is complete")

    if options.scheduler is None:  # one transfer then serves every pass over a remote file
        fetch(source.files.values())
    fingerprints = source_fingerprints(source, options)
    path = _ensure(stores, source, fingerprints, options.scheduler, earlier, kept, check_unchanged)
    note_inputs(path, source.files.values())
    return path


def store_from_arrays(
    stores: Path,
    name: str,
    adjacency: Any,
    attributes: Any = None,
    *,
    ids: Any = None,
    labels: Any = None,
    splits: np.ndarray | None = None,
    types: tuple[np.ndarray, list[str]] | None = None,
    attribute_names: list[str] | None = None,
    numeric_attributes: np.ndarray | None = None,
    earlier: Known = None,
) -> Path:
    """The same for a graph in memory, with one row a node in every argument.

    `adjacency` is a matrix or `TypedEdges`.
    `labels` is one class a node (negative for none), a 0/1 matrix, or (matrix, class names).
    `types` and the next two are as the methods of `Store` return them.
    """
    if not isinstance(adjacency, TypedEdges):
        continued([Relation(ONLY_RELATION, False)], earlier, name)
    elif relations_of(earlier):
        relations = [own.bare() for own in adjacency.relations]
        adjacency = adjacency.numbered_as(continued(relations, earlier, name), name)
    graph = graph_from_arrays(
        name, adjacency, attributes, ids=ids, labels=labels, splits=splits, types=types
    )
    graph.attribute_names = attribute_names
    if numeric_attributes is not None:
        graph.symbolic = ~np.asarray(numeric_attributes, bool)
    graph.may_be_directed = True
    return _ensure(
        stores, Source(name, lambda _: graph), [graph_fingerprint(graph)], earlier=earlier
    )


def derived_store(
    stores: Path,
    name: str,
    origin: Store,
    key: Iterable[np.ndarray],
    read: Callable[[Workspace], Graph],
) -> Path:
    """The same for a graph that `read` makes of another store and of the `key` arrays alone."""
    digest = xxhash.xxh3_128(origin.contents.encode())
    for array in key:
        digest.update(np.ascontiguousarray(array).data)
    return _ensure(stores, Source(name, read), [digest.hexdigest()])


def store_from_tables(
    stores: Path,
    name: str,
    edges: Any,
    attributes: Any = None,
    labels: Any = None,
    options: DatasetOptions | None = None,
    *,
    second_attributes: Any = None,
    second_labels: Any = None,
    earlier: Known = None,
    kept: Kept | None = None,
) -> Path:
    """The same for pandas DataFrames or Arrow tables, which are read as Parquet files would be.

    `options` are those of dataset=files, without the files. A DataFrame's index may hold the ids.
    """
    given = {"edges": edges, "attributes": attributes, "labels": labels}
    given |= {"second_attributes": second_attributes, "second_labels": second_labels}
    inputs: dict[str, Input] = {}
    for key, table in given.items():
        # One table as attributes and labels must stay one, so that its label is left out.
        same = [inputs[other] for other in inputs if given[other] is table]
        if table is not None:
            inputs[key] = same[0] if same else frame_input(table, key)
    names: dict[str, Any] = {key: inputs[key].name if key in inputs else None for key in FILE_KEYS}
    options = replace(options or DatasetOptions(), name="files", **names)
    fingerprints = tables_fingerprints({key: own.frame for key, own in inputs.items()}, options)
    source = Source(name, partial(read_edge_list, inputs, options, earlier))
    return _ensure(stores, source, fingerprints, options.scheduler, earlier, kept)


def _file_states(source: Source) -> dict[Path, tuple[int, int]]:
    paths = list(source.files.values())
    found = dict(zip(paths, for_each(lambda path: path.stat(), paths), strict=True))
    return {path: (state.st_size, state.st_mtime_ns) for path, state in found.items()}


def _ensure(
    stores: Path,
    source: Source,
    fingerprints: list[str],
    scheduler: str | None = None,
    earlier: Known = None,
    kept: Kept | None = None,
    check_input: Callable[[], None] = lambda: None,
) -> Path:
    name = re.sub(r"[^\w-]+", "_", source.name).strip("_-")[:40] or "graph"
    layout = earlier.get("attribute_layout") if earlier else None
    path = kept(name, fingerprints) if kept else None
    path = path or _store_path(expanded(stores), f"{name}-{fingerprints[0][:16]}", earlier, layout)
    try:
        if not is_built(path):
            waiting = partial(log.info, "Waiting for another job to build %s%s", path)
            with owning(path, path.with_name(f".{path.stem}.lock"), waiting):
                # The job that held the lock may have built it.
                if not is_built(path):
                    log.info("Building the store %s", path)
                    with (
                        _draft(path, scheduler) as folder,
                        _working(folder, source, scheduler) as work,
                    ):
                        # Imported here, as finding a store does not need it.
                        from bigs2v.store.writer import write_store

                        write_store(work, folder, source.read(work), name, fingerprints, layout)
                        check_input()
                    release_memory()
    except OSError as error:
        raise UserError(
            f"cannot write the store {path}: {error.strerror or error}; "
            "`stores` can name another folder"
        ) from error
    except MemoryError as error:
        raise UserError(f"there is not enough memory to build the store of {name}") from error
    log.info("Store %s\n  %s", path, "\n  ".join(Store(path).summary))
    return path


def _store_path(stores: Path, stem: str, earlier: Known, layout: str | None) -> Path:
    """An earlier model may need the same input read, or laid out, otherwise than a new one."""
    tables = schemas_of(earlier).items()
    wanted = {kind: own for kind, own in tables if all(schema.table for schema in own)}
    relations, kinds = (
        [own.bare() for own in relations_of(earlier)],
        (earlier or {}).get("node_types"),
    )
    if not (wanted or layout or relations):
        return stores / f"{stem}.zarr"
    for store in map(Store, filter(is_built, sorted(stores.glob(f"{stem}*.zarr")))):
        found = schemas_of(known := store.known_columns())
        pairs = (zip(found.get(kind, []), own, strict=False) for kind, own in wanted.items())
        agrees = all(now.agrees_with(before) for own in pairs for now, before in own)
        agrees &= [own.bare() for own in store.relations[: len(relations)]] == relations
        agrees &= in_earlier_order(known["node_types"], earlier) == known["node_types"]
        if agrees and layout in (None, store.attribute_layout):
            return store.path
    return stores / f"{stem}-{json_checksum([repr((wanted, relations, kinds)), layout]):08x}.zarr"


@contextmanager
def _draft(path: Path, scheduler: str | None) -> Iterator[Path]:
    """A cluster's workers write straight to object storage, where the manifest comes last."""
    if not (scheduler and is_remote(path)):
        with replacing(path) as folder:
            yield folder
        return
    try:
        yield path
    except Exception:
        discard(path)
        raise
    finally:
        discard(_scratch(path))


def _scratch(draft: Path) -> Path:
    return draft.with_name(f".{draft.stem}.scratch").absolute()


@contextmanager
def _working(draft: Path, source: Source, scheduler: str | None) -> Iterator[Workspace]:
    """Tasks spill beside the store: it is a real disk, which a cluster's workers also see."""
    scratch = _scratch(draft)
    with ExitStack() as stack:
        scratch.mkdir()
        work = Workspace(scratch)
        if scheduler is not None:
            from bigs2v.dataflow.cluster import attached

            # A folder of the same name on a worker's own disk must not pass for this one.
            (token := scratch / uuid.uuid4().hex).touch()
            inputs = [file.absolute() for file in source.files.values()]
            work = Workspace(scratch, stack.enter_context(attached(scheduler, [*inputs, token])))
        yield work

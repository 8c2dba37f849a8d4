"""A generation's link models: fitted on first use, kept in its folder, and mapped from there."""

import logging
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_origin, get_type_hints

import numpy as np

from bigs2v.answers.links.queries import Lists
from bigs2v.run.edges import Edges
from bigs2v.run.generation import Generation
from bigs2v.run.kept import Arrays, kept, kept_file
from bigs2v.run.stores import find_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.progress import progress

log = logging.getLogger(__name__)

T = TypeVar("T")

# Raise it with any change to what is fitted: earlier files are then passed over.
REVISION = 1


class NoStore(Exception):
    pass


def is_kept(generation: Generation, kind: int) -> bool:
    return kept_file(generation.folder, f"links-{REVISION}-{kind}").exists()


def link_arrays(generation: Generation, edges: Edges, kind: int, threads: int) -> Arrays:
    """For sources of this kind: a LinkModel under `model.`, and any Describer under `describer.`"""
    name = f"links-{REVISION}-{kind}"

    def fitted(store: Store | None) -> Arrays:
        from bigs2v.answers.links.fitting import fit_links
        from bigs2v.distributed.hardware import using_threads

        log.info("Fitting the link model, which is kept with the run")
        kinds, everyone = edges.nodes.kinds, np.ones(len(edges.nodes), bool)
        sides = (everyone, everyone) if kinds is None else (kinds == kind, kinds != kind)
        with progress("Fitting the link model"), using_threads(threads):
            model, describer = fit_links(without_loops(edges.indptr, edges.indices), sides, store)
        return flattened(model, "model") | (flattened(describer, "describer") if describer else {})

    try:
        return kept(generation, name, lambda: fitted(_store_with_attributes(generation)))
    except NoStore:
        log.warning(
            f"Attributes are left out of the link model, as the store "
            f"{generation.config.store.path} is gone: put it or the run's input files back"
        )
        return kept(generation, f"{name}-edges-alone", lambda: fitted(None))


def without_loops(indptr: np.ndarray, indices: np.ndarray) -> Lists:
    """From the rows of M, each of which has one."""
    looped = Lists(indptr.astype(np.int64), indices.astype(np.int32, copy=False))
    return Lists(
        looped.indptr - np.arange(len(indptr)), looped.nodes[looped.nodes != looped.owners]
    )


def _store_with_attributes(generation: Generation) -> Store | None:
    config = generation.config
    if config.maker != "train":  # walks read none
        return None
    try:
        return Store(find_store(generation.location, config, Path(config.settings["stores"])))
    except UserError as error:
        with suppress(UserError):
            encoder = Generation(generation.location, True, generation.source).encoder
            if not encoder.architecture.attributes:
                return None
        raise NoStore from error


def flattened(value: Any, name: str) -> Arrays:
    """The arrays in nested dataclasses, named tuples and dicts, by dotted names."""
    if isinstance(value, np.ndarray):
        return {name: value}
    keys = value if isinstance(value, dict) else get_type_hints(type(value))
    parts = ((key, value[key] if keys is value else getattr(value, key)) for key in keys)
    return {
        k: array for key, part in parts for k, array in flattened(part, f"{name}.{key}").items()
    }


def rebuilt(kind: type[T], arrays: Arrays, name: str) -> T:
    found: Any = arrays.get(name)
    if get_origin(kind) is dict:
        inside = (key for key in arrays if key.startswith(f"{name}."))
        found = {key.removeprefix(f"{name}."): arrays[key] for key in inside}
    elif is_dataclass(kind) or issubclass(kind, tuple):
        hints = get_type_hints(kind).items()
        found = kind(**{key: rebuilt(part, arrays, f"{name}.{key}") for key, part in hints})
    return found  # type: ignore[no-any-return]

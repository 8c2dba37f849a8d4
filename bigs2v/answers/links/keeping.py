"""A generation's link models: fitted on first use, kept in its folder, and mapped from there."""

import logging
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, get_origin, get_type_hints

import numpy as np

from bigs2v.answers.links.questions import Question
from bigs2v.answers.links.wiring import Wiring
from bigs2v.run.edges import Edges
from bigs2v.run.generation import Generation
from bigs2v.run.kept import Arrays, kept, kept_file
from bigs2v.run.stores import find_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.support.progress import progress

log = logging.getLogger(__name__)


# Raise it with any change to what is fitted: earlier files are then passed over.
REVISION = 2
# They are as large as the edges, and quick to make of them again.
VIEWS = "model.evidence.views"


class NoStore(Exception):
    pass


def is_kept(generation: Generation, question: Question) -> bool:
    return kept_file(generation.folder, _name(question)).exists()


def link_arrays(generation: Generation, edges: Edges, question: Question, threads: int) -> Arrays:
    """A LinkModel under `model.`, and any Describer under `describer.`"""
    name, kinds = _name(question), (edges.nodes.kinds, edges.nodes.kind_names)
    wiring = Wiring(*edges.term_rows, edges.relations, *kinds)

    def fitted(store: Store | None) -> Arrays:
        from bigs2v.answers.links.fitting import fit_links
        from bigs2v.distributed.hardware import using_threads

        log.info("Fitting the link model, which is kept with the run")
        with progress("Fitting the link model"), using_threads(threads):
            model, describer = fit_links(wiring, question, store)
        arrays = {k: v for k, v in flattened(model, "model").items() if not k.startswith(VIEWS)}
        return arrays | (flattened(describer, "describer") if describer else {})

    try:
        arrays = kept(generation, name, lambda: fitted(_store_with_attributes(generation)))
    except NoStore:
        log.warning(
            f"Attributes are left out of the link model, as the store "
            f"{generation.config.store.path} is gone: put it or the run's input files back"
        )
        arrays = kept(generation, f"{name}-edges-alone", lambda: fitted(None))
    return arrays | flattened(wiring.views(arrays["model.evidence.routes.masks"]), VIEWS)


def _name(question: Question) -> str:
    return f"links-{REVISION}-{question.name}"


def _store_with_attributes(generation: Generation) -> Store | None:
    config = generation.config
    if config.maker != "train":  # walks read none
        return None
    try:
        return Store(find_store(generation.location, config, expanded(config.settings["stores"])))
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


def rebuilt[T](kind: type[T], arrays: Arrays, name: str) -> T:
    found: Any = arrays.get(name)
    if get_origin(kind) is dict:
        inside = (key for key in arrays if key.startswith(f"{name}."))
        found = {key.removeprefix(f"{name}."): arrays[key] for key in inside}
    elif is_dataclass(kind) or issubclass(kind, tuple):
        hints = get_type_hints(kind).items()
        found = kind(**{key: rebuilt(part, arrays, f"{name}.{key}") for key, part in hints})
    return found  # type: ignore[no-any-return]

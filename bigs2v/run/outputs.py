"""The one guard that decides whether a command may write a file."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from bigs2v.readers.sources import locate
from bigs2v.run.folder import OWN_NAMES, Run, RunConfig, is_run
from bigs2v.run.generation import Generation
from bigs2v.run.stores import moved_dataset, store_near
from bigs2v.run.vectors.exports import FORMATS
from bigs2v.store.usage import noted_inputs
from bigs2v.support.errors import StorageError, UserError
from bigs2v.support.files import expanded, is_inside, is_remote
from bigs2v.tables.inputs import find_input
from bigs2v.tables.options import DatasetOptions

Input = Generation | Run | DatasetOptions | Path | str | None


class Outputs:
    """No input is written over or added to, and no file of any run or store."""

    def __init__(self, *inputs: Input) -> None:
        self._inputs = {_real(path): path for each in inputs for path in _paths(each)}

    def named(self, key: str, text: str | Path) -> Path:
        """A file that the user named, and so means to replace. Its folder is made."""
        path = expanded(text)
        if objection := self._objection(path):
            raise UserError(f"{key}={text} {objection}: name another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def implied(self, path: Path, is_ours: Callable[[Path], bool]) -> Path:
        """A file that nobody named. It replaces only what the same command wrote earlier."""
        objection = self._objection(path)
        if not objection and path.exists() and not is_ours(path):
            objection = "would overwrite a file that bigs2v did not write"
        if objection:
            raise UserError(f"{path} {objection}: pass out= with another name")
        return path

    def new_run(self, run: Run) -> None:
        if not run.exists() and (objection := self._objection(run.embeddings)):
            raise UserError(f"run={run.path} {objection}: name another folder")

    def for_vectors(self, text: str, form: str) -> Path:
        """Some formats have a file of ids beside them, which goes with the file that it is for."""
        path = self.named("out", text)
        if beside := FORMATS[form].beside:
            self.implied(beside(path), lambda _: path.exists())
        return path

    def _objection(self, path: Path) -> str | None:
        # Replacing a link leaves its target, but whatever reads the link then reads the output.
        for place in (_real(path), _real(path.parent) / path.name):
            if place.exists() and not place.is_file():
                return "is a folder" if place.is_dir() else "is a pipe or a device"
            for real, given in self._inputs.items():
                if place == real or _is_same(place, real):
                    return f"would overwrite an input, {given}"
                if is_inside(place, real) or (_matches(place, real) and not real.exists()):
                    return f"would become a part of the input {given}"
            for inner in (place, *place.parents):
                if inner.name in OWN_NAMES and is_run(inner.parent):
                    return f"would overwrite an input, the run's own {inner}"
                if inner.suffix == ".zarr" and (inner / "zarr.json").exists():
                    return f"is inside the store {inner}"
        return None


def _paths(given: Input) -> Iterator[Path]:
    if isinstance(given, Generation):
        yield from _paths(Run(given.location))
    elif isinstance(given, Run):
        for file in given.config_files():
            with suppress(UserError):  # a job may have pruned that generation since
                yield from _trained_on(given.path, RunConfig.read(file))
    elif isinstance(given, DatasetOptions):
        tables = (text for key, text in given.paths().items() if key not in ("store", "path"))
        yield from (path for text in tables for path in _paths(text))
        if given.store:
            with suppress(StorageError, PermissionError):  # a run answers without its store
                yield from chain.from_iterable(noted_inputs(expanded(given.store)))
        # A URL is not asked: it has no links, and this command may have no way to reach it.
        if given.path and is_remote(whole := expanded(given.path)):
            yield whole
        elif given.path:
            with suppress(UserError):  # only some files of a folder hold the graph
                yield from locate(given).files.values()
    elif given:
        yield (path := expanded(given))
        with suppress(UserError):  # a folder's parts may be links to other files
            yield from () if is_remote(path) else find_input(str(path), "input").parts
        for form in FORMATS.values():
            if form.beside and path.suffix.lower() in form.suffixes:
                yield form.beside(path)
        if (run := Run(_real(path).parent)).embeddings == _real(path) and is_run(run.path):
            yield from _paths(run)


def _trained_on(run: Path, config: RunConfig) -> Iterator[Path]:
    yield from _paths(config.dataset)
    yield from _paths(moved_dataset(run, config))
    store = store_near(run, config) or expanded(config.store.path)
    if is_remote(run) or not is_remote(store):
        yield from _paths(DatasetOptions(name="files", store=str(store)))


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, it takes a link to itself."""
    return path if is_remote(path) else Path(os.path.realpath(path))


def _is_same(one: Path, other: Path) -> bool:
    """On some disks, two spellings are one file."""
    if is_remote(one) or is_remote(other):
        return False
    return one.exists() and other.exists() and one.samefile(other)


def _matches(path: Path, pattern: Path) -> bool:
    deep = "**" in pattern.parts
    fits = fnmatch(str(path), str(pattern).replace(f"**{os.sep}", "*"))
    return fits and (deep or len(path.parts) == len(pattern.parts))

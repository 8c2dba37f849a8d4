"""The one guard that decides whether a command may write a file."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from bigs2v.readers.sources import locate
from bigs2v.run.exports import FORMATS
from bigs2v.run.folder import OWN_NAMES, Run
from bigs2v.run.generation import Generation
from bigs2v.run.stores import moved_paths
from bigs2v.support.errors import UserError
from bigs2v.support.nested import nested
from bigs2v.tables.options import TABLE_KEYS, DatasetOptions

Input = Generation | DatasetOptions | Path | str | None


class Outputs:
    """No input is written over or added to, and no file of any run or store."""

    def __init__(self, *inputs: Input) -> None:
        self._inputs = [Path(path).expanduser() for each in inputs for path in _paths(each)]

    def named(self, key: str, text: str | Path) -> Path:
        """A file that the user named, and so means to replace. Its folder is made."""
        path = Path(text).expanduser()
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

    def for_vectors(self, text: str, form: str) -> Path:
        """Some formats have a file of ids beside them, which goes with the file that it is for."""
        path = self.named("out", text)
        if beside := FORMATS[form].beside:
            self.implied(beside(path), lambda _: path.exists())
        return path

    def _objection(self, path: Path) -> str | None:
        if path.is_dir():
            return "is a folder"
        # Replacing a link leaves its target, but whatever reads the link then reads the output.
        for place in (path.resolve(), path.parent.resolve() / path.name):
            for given in self._inputs:
                if place == given.resolve() or _is_same(place, given):
                    return f"would overwrite an input, {given}"
                if place.is_relative_to(given.resolve()) or (
                    not given.exists() and _matches(place, given.resolve())
                ):
                    return f"would become a part of the input {given}"
            for inner in (place, *place.parents):
                if inner.name in OWN_NAMES and _is_run(inner.parent):
                    return f"would overwrite an input, the run's own {inner}"
                if inner.suffix == ".zarr" and (inner / "zarr.json").exists():
                    return f"is inside the store {inner}"
        return None


def _paths(given: Input | Run) -> list[Path | str]:
    if isinstance(given, Generation):
        return [*_paths(given.config.dataset), *_paths(given.run)]
    if isinstance(given, Run):
        moved = nested(moved_paths(given)).get("dataset", {})
        return _paths(replace(given.config.dataset, **moved))
    if not isinstance(given, DatasetOptions):
        run = Run(Path(given or "").parent)
        of_run = given and Path(given).name == run.embeddings.name and _is_run(run.path)
        return [given, *(_paths(run) if of_run else ())] if given else []
    paths = [path for key in TABLE_KEYS if (path := getattr(given, key))]
    if given.path:
        # Only some files of a folder hold the graph.
        with suppress(UserError):
            paths += locate(given).files.values()
    return paths


def _is_same(one: Path, other: Path) -> bool:
    """On some disks, two spellings are one file."""
    return one.exists() and other.exists() and one.samefile(other)


def _matches(path: Path, pattern: Path) -> bool:
    deep = "**" in pattern.parts
    fits = fnmatch(str(path), str(pattern).replace(f"**{os.sep}", "*"))
    return fits and (deep or len(path.parts) == len(pattern.parts))


def _is_run(folder: Path) -> bool:
    with suppress(OSError):
        return b"bigs2v_run_format" in Run(folder).config_file.read_bytes()
    return False

"""What `support.files` does by renaming, where only single objects are replaced whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bigs2v.support.remote import copies
from bigs2v.support.remote.systems import together
from bigs2v.support.remote.url import Url

# At the top of a folder, these say that the rest of it is whole.
MANIFESTS = "zarr.json", "manifest.json", "config.yaml"


@contextmanager
def replacing(url: Url, *beside: Url) -> Iterator[Path]:
    """The draft is local, and then serves as the local copy."""
    with copies.scratch() as folder:
        yield (draft := folder / url.name)
        if not draft.is_dir():
            for each in (*beside, url):
                each.upload(folder / each.name)
                each.adopt(folder / each.name)
            return
        names = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
        for last in (False, True):
            batch = [name for name in names if (str(name) in MANIFESTS) == last]
            together(lambda name: (url / name).upload(draft / name), batch)
        if (draft / MANIFESTS[0]).exists():
            whole = as_of(url, MANIFESTS[0])
            for name in names:
                (whole / name).adopt(draft / name)


@contextmanager
def mirrored(url: Url) -> Iterator[tuple[Path, Callable[[], None]]]:
    with copies.scratch() as folder:

        def send() -> None:
            folder.touch()  # or in a long job it counts as unused
            files = [file for file in folder.rglob("*") if file.is_file()]
            together(lambda file: (url / str(file.relative_to(folder))).upload(file), files)

        yield folder, send


def as_of(folder: Url, manifest: str) -> Url:
    return replace(folder, version=(folder / manifest).stat().st_mtime_ns)


def remove(folder: Url) -> None:
    files = folder.files()
    for first in (True, False):
        batch = [file for file in files if (str(file.relative_to(folder)) in MANIFESTS) == first]
        together(lambda file: file.unlink(missing_ok=True), batch)

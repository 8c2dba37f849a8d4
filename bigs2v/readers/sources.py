"""From options to the files that a graph depends on, and the reader for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bigs2v.errors import UserError
from bigs2v.readers import generated
from bigs2v.readers.graph import Graph
from bigs2v.readers.npz import read_npz
from bigs2v.readers.options import DatasetOptions


@dataclass
class Source:
    """A graph that has not been read yet."""

    name: str
    read: Callable[[], Graph]
    files: dict[str, Path] = field(default_factory=dict)
    """Every file whose contents matter, by its role."""
    revision: str = ""
    """What stands for the contents where there are no files."""


def locate(options: DatasetOptions) -> Source:
    if options.name in ("demo", "reddit_like"):
        generate = generated.demo if options.name == "demo" else generated.reddit_like
        read = partial(generate, options.scale)
        return Source(options.name, read, revision=str(generated.REVISION))
    if options.path and options.path.endswith(".npz"):
        path = Path(options.path)
        return Source(path.stem, partial(read_npz, path), {"npz": path})
    raise UserError("only .npz graphs can be read")

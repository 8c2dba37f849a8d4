"""From options to the files that a graph depends on, and the reader for them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bigs2v.errors import UserError
from bigs2v.readers import download, generated, graphsaint, snap
from bigs2v.readers.edge_list import read_edge_list
from bigs2v.readers.failures import reading
from bigs2v.readers.graph import Graph
from bigs2v.readers.npz import read_npz
from bigs2v.readers.options import DatasetOptions

FOLDER_LAYOUTS: list[tuple[tuple[str, ...], Callable[[Path], Graph]]] = [
    (snap.MEMBERS, snap.read_snap),
    (graphsaint.MEMBERS, graphsaint.read_graphsaint),
]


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
    if options.path is not None:
        source = _whole_graph(_existing(options.path, "path"))
        return source if options.name == "files" else replace(source, name=options.name)
    if options.name == "reddit":
        reddit = download.REDDIT
        return Source(
            "reddit", lambda: snap.read_snap_archive(download.fetch(reddit)), revision=reddit.sha256
        )
    if options.edges is None:
        raise UserError("dataset=files needs dataset.edges (an edge list) or dataset.path")
    given = {key: getattr(options, key) for key in ("edges", "attributes", "labels")}
    files = {key: _existing(text, key) for key, text in given.items() if text is not None}
    for key, path in files.items():
        if not path.is_file():
            raise UserError(f"dataset.{key} must be one file, and {path} is not; join any parts")
    return Source(_stem(files["edges"]), partial(read_edge_list, files, options), files)


def _existing(text: str, key: str) -> Path:
    path = Path(text)
    with reading(path):
        path = path.expanduser() if text.startswith("~/") else path
        if not path.exists():
            raise UserError(f"dataset.{key}: {path.absolute()} does not exist")
    return path


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _whole_graph(path: Path) -> Source:
    if path.is_file():
        read = {".npz": read_npz, ".zip": snap.read_snap_archive}.get(path.suffix.lower())
        if read is None:
            raise UserError(
                f"dataset.path takes a .npz graph, SNAP's reddit.zip or a folder, not {path}; "
                "an edge list goes in dataset.edges"
            )
        return Source(_stem(path), partial(read, path), {"graph": path})
    # Unpacking SNAP's archive makes a folder `reddit`.
    for folder in (path, path / "reddit"):
        for members, read_folder in FOLDER_LAYOUTS:
            files = {name: folder / name for name in members}
            if not files[members[0]].exists():
                continue
            if missing := [name for name, file in files.items() if not file.is_file()]:
                raise UserError(f"{folder} has {members[0]} but lacks {', '.join(missing)}")
            return Source(path.resolve().name, partial(read_folder, folder), files)
    raise UserError(
        f"dataset.path: {path} holds neither SNAP's layout ({', '.join(snap.MEMBERS)}) "
        f"nor GraphSAINT's ({', '.join(graphsaint.MEMBERS)})"
    )

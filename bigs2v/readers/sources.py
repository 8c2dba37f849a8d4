"""From options to the files that a graph depends on, and the reader for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers import generated
from bigs2v.readers.attributes.schema import Known
from bigs2v.readers.edge_list import read_edge_list
from bigs2v.readers.graph import Graph, without_weights
from bigs2v.readers.kinds.outline import edge_files
from bigs2v.readers.published import catalogue as published
from bigs2v.readers.published import download, layouts
from bigs2v.readers.published.npz import read_adjacency, read_matlab, read_npz
from bigs2v.readers.relations import ONLY_RELATION, Relation, continued
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.tables.failures import reading
from bigs2v.tables.inputs import Input, existing, find_input, refuse_pickle
from bigs2v.tables.limits import COMPRESSIONS, Member, open_archive, plain_suffix
from bigs2v.tables.networkx_files import GRAPH_FORMATS
from bigs2v.tables.options import GENERATED, DatasetOptions

FILE_READERS = {".npz": read_npz, ".mat": read_matlab, ".mtx": read_adjacency}
LINQS = {"edges": ".cites", "attributes": ".content"}


@dataclass
class Source:
    """A graph that has not been read yet."""

    name: str
    read: Callable[[Workspace], Graph]
    files: dict[str, Path] = field(default_factory=dict)
    """Every file whose contents matter, by its role."""
    revision: str = ""
    """What stands for the contents where there are no files."""
    forms: object = None
    """Whatever in the files' names changes how they are read."""


def locate(options: DatasetOptions, earlier: Known = None) -> Source:
    source = _locate(options, earlier)
    if options.edges or options.relations:
        return source

    def read(work: Workspace) -> Graph:
        graph = source.read(work)
        graph.may_be_directed |= options.name == "files" and not graph.reading
        graph.relations = continued(
            [Relation(ONLY_RELATION, options.directed)], earlier, graph.origin
        )
        return graph

    return replace(source, read=read)


def _locate(options: DatasetOptions, earlier: Known) -> Source:
    if options.name in GENERATED:
        generate = generated.demo if options.name == "demo" else generated.reddit_like
        read = partial(generate, options.scale)
        return Source(options.name, read, revision=str(generated.REVISION))
    if options.name != "files":
        return _published_graph(options)
    if options.path is not None:
        return _whole_graph(existing(options.path, "dataset.path"), options)
    if options.edges is None and not options.relations:
        raise UserError("dataset=files needs dataset.edges (an edge list) or dataset.path")
    inputs = {key: find_input(text, f"dataset.{key}") for key, text in options.paths().items()}
    return _tables(inputs, options, earlier)


def holds_whole_graph(path: Path) -> bool:
    """Whether a path goes in dataset.path, and not in dataset.edges."""
    if not path.is_dir():
        return path.exists() and plain_suffix(path) in (*FILE_READERS, ".zip", *LINQS.values())
    folders = path, *path.iterdir()
    marks = (folder / layout.members[0] for folder in folders for layout in layouts.LAYOUTS)
    return any(mark.exists() for mark in marks) or bool(_linqs_files(path))


def _tables(inputs: Mapping[str, Input], options: DatasetOptions, earlier: Known = None) -> Source:
    attributes = inputs.get("attributes")
    if attributes and attributes.suffix == LINQS["attributes"] and options.label_column is None:
        options = replace(options, label_column="-1")
    files = {
        f"{key}/{number}" if number else key: part
        for key, source in inputs.items()
        for number, part in enumerate(source.parts)
    }
    inputs = dict(sorted(inputs.items())) if options.relations else inputs
    edges = inputs[edge_files(options)[0].key]
    named = expanded(edges.name).absolute()
    name = _stem(named if named.exists() else edges.parts[0].absolute().parent)
    forms = {
        key: [source.suffix, source.partitions, [source.same_as(own) for own in inputs.values()]]
        for key, source in inputs.items()
    }
    return Source(name, partial(read_edge_list, inputs, options, earlier), files, forms=forms)


def _published_graph(options: DatasetOptions) -> Source:
    name, graph = options.name, published.GRAPHS[options.name]

    def downloaded(work: Workspace) -> Graph:
        found = _whole_graph(download.fetch(graph.download), options).read(work)
        graph.check(found)
        return found

    source = Source(name, downloaded, revision=graph.revision)
    if options.path is not None:
        source = _whole_graph(existing(options.path, "dataset.path"), options)

    def read(work: Workspace) -> Graph:
        found = source.read(work)
        if name in published.UNWEIGHTED:
            found.edges = without_weights(work, found.edges)
        return found

    return replace(source, name=name, read=read)


def _stem(path: Path) -> str:
    return Path(path.stem if path.suffix in COMPRESSIONS else path.name).stem


def _whole_graph(path: Path, options: DatasetOptions) -> Source:
    if len(options.node_types) > 1:
        raise UserError("dataset.node_types is only for dataset.edges and its tables")
    with reading(path):
        if linqs := _linqs_files(path):
            paths: dict[str, Any] = {key: source.name for key, source in linqs.items()}
            options = replace(options, name="files", path=None, **paths)
            if options.directed:  # The cited paper comes first.
                options = replace(options, source_column="2", target_column="1")
            return _tables(linqs, replace(options, edges_header=False, attributes_header=False))
        if path.is_dir():
            return _folder(path, options.name)
    refuse_pickle(path)
    suffix = plain_suffix(path)
    if suffix in GRAPH_FORMATS:
        return _tables({"edges": Input(str(path), [path])}, options)
    if suffix == ".zip":
        with open_archive(path) as archive:
            layout, _ = layouts.archive_layout(path, archive, options.name)
        name = "reddit_full" if layout in layouts.FULL_REDDIT else _stem(path)
        return Source(name, partial(layouts.read_archive, path, options.name), {"graph": path})
    if suffix not in FILE_READERS:
        raise UserError(
            f"dataset.path takes a folder, its archive, or a file that ends in "
            f"{', '.join([*FILE_READERS, *GRAPH_FORMATS])}, not {path}; "
            "an edge list goes in dataset.edges"
        )
    return Source(_stem(path), partial(FILE_READERS[suffix], path), {"graph": path})


def _folder(path: Path, dataset: str) -> Source:
    # Unpacking an archive makes one more folder.
    folders: list[Member] = [path, *sorted(inner for inner in path.iterdir() if inner.is_dir())]
    if planetoid := sorted(path.glob("ind.*.graph")):
        refuse_pickle(planetoid[0])
    layout, folder = layouts.find_layout(path, folders, dataset)
    members = [*layout.members, *layout.optional_members(folder)]
    files = {member: expanded(str(folder)) / member for member in members}
    name = "reddit_full" if layout in layouts.FULL_REDDIT else path.resolve().name
    return Source(name, partial(layout.read, folder), files)


def _linqs_files(path: Path) -> dict[str, Input] | None:
    """From the folder of NAME.cites and NAME.content, or from either file."""
    if path.is_file() and plain_suffix(path) not in LINQS.values():
        return None
    beside = sorted((path if path.is_dir() else path.parent).iterdir())
    beside = [file for file in beside if path.is_dir() or _stem(file) == _stem(path)]
    found = {
        key: [file for file in beside if plain_suffix(file) == suffix and file.name[0] != "."]
        for key, suffix in LINQS.items()
    }
    if not any(found.values()):
        return None
    if any(len(files) != 1 for files in found.values()):
        raise UserError(
            f"dataset.path: LINQS's layout is one .cites file and one .content file, and {path} "
            f"has {len(found['edges'])} and {len(found['attributes'])}"
        )
    return {key: Input(str(files[0]), files) for key, files in found.items()}

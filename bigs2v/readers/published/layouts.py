"""Recognising the folders and zip archives in which whole graphs are published."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from bigs2v.dataflow.workspace import Workspace
from bigs2v.readers.graph import Graph
from bigs2v.readers.published import dgl, graphsaint, ogb, snap
from bigs2v.support.errors import UserError
from bigs2v.tables.limits import Member, open_archive


class Layout(NamedTuple):
    name: str
    members: tuple[str, ...]
    """The first one marks the layout."""
    read: Callable[[Member, Workspace], Graph]
    optional_members: Callable[[Member], list[str]] = lambda folder: []


DGL = Layout("DGL", dgl.MEMBERS, dgl.read_dgl)
SNAP = Layout("SNAP", (snap.GRAPH, *snap.NODE_MEMBERS), partial(snap.read_snap, snap.GRAPH))
SNAP_FULL = Layout(
    "SNAP", (snap.FULL_GRAPH, *snap.NODE_MEMBERS), partial(snap.read_snap, snap.FULL_GRAPH)
)
GRAPHSAINT = Layout("GraphSAINT", graphsaint.MEMBERS, graphsaint.read_graphsaint)
OGB = Layout("OGB", ogb.MEMBERS, ogb.read_ogb, ogb.optional_members)
LAYOUTS = (SNAP, GRAPHSAINT, DGL, OGB, SNAP_FULL)
FULL_REDDIT = (SNAP_FULL, DGL)


def find_layout(path: Path, folders: list[Member], dataset: str) -> tuple[Layout, Member]:
    """The one of `folders`, which are `path` and those inside it, that holds a graph."""
    found = [
        (layout, folder)
        for folder in folders
        for layout in LAYOUTS
        if (folder / layout.members[0]).exists()
    ]
    if not found:
        marks = ", ".join(f"{layout.name} ({layout.members[0]})" for layout in LAYOUTS[:-1])
        raise UserError(
            f"dataset.path: {path} holds none of the layouts {marks} and LINQS (*.cites); "
            "an edge list goes in dataset.edges"
        )
    if dataset in ("reddit", "reddit_full"):
        is_full = dataset == "reddit_full"
        if not (found := [pair for pair in found if (pair[0] in FULL_REDDIT) == is_full]):
            raise UserError(
                f"{path} does not hold dataset={dataset}: DGL's layout and {snap.FULL_GRAPH} are "
                f"dataset=reddit_full (57M edges), and GraphSAINT's layout and {snap.GRAPH} are "
                "dataset=reddit (11.6M edges)"
            )
    layout, folder = found[0]
    if others := [other for _, other in found if other is not folder and folder is not folders[0]]:
        raise UserError(f"dataset.path: {folder} and {others[0]} each hold a graph; choose one")
    if missing := [name for name in layout.members if not (folder / name).is_file()]:
        raise UserError(f"{folder} has {layout.members[0]} but lacks {', '.join(missing)}")
    return layout, folder


def archive_layout(path: Path, archive: zipfile.ZipFile, dataset: str) -> tuple[Layout, Member]:
    tops = {PurePosixPath(name).parts[0] for name in archive.namelist() if "/" in name.strip("/")}
    folders = ["", *(f"{top}/" for top in sorted(tops))]
    return find_layout(path, [zipfile.Path(archive, folder) for folder in folders], dataset)


def read_archive(path: Path, dataset: str, work: Workspace) -> Graph:
    with open_archive(path) as archive:
        layout, folder = archive_layout(path, archive, dataset)
        return layout.read(folder, work)

"""The `dataset.*` keys: which graph to read, and how."""

import math
from dataclasses import dataclass, field

from bigs2v.errors import UserError

DATASETS = ("demo", "files", "reddit", "reddit_like")
FILE_KEYS = ("path", "edges", "attributes", "labels")


@dataclass
class DatasetOptions:
    """A column is given by its name in the header, or by its number from 1."""

    name: str = "demo"
    """One of demo, files, reddit and reddit_like."""
    path: str | None = None
    """A file or folder that holds a whole graph. On reddit it replaces the download."""
    edges: str | None = None
    """An edge list, as text or Parquet."""
    attributes: str | None = None
    """A table with an id and numbers on each row, or a .npy matrix with one row a node."""
    labels: str | None = None
    """A table with an id and a class on each row, or a .npy array with one row a node."""
    scale: float = 1.0
    """The size of a generated graph, as a multiple of its usual number of nodes and edges."""

    source_column: str | None = None
    """The edge list's column with one end of each edge."""
    target_column: str | None = None
    """The edge list's column with the other end."""
    weight_column: str | None = None
    """The edge list's weights, or `none`. By default, the column headed `weight`."""
    node_types: list[str] = field(default_factory=list)
    """The kinds of node. `[node]` says that both ends of an edge are of one kind."""
    id_column: str | None = None
    """The column with the node's id, in the attribute and label tables."""
    label_column: str | None = None
    """The column with the node's class. It is never an attribute."""
    ignore_columns: list[str] = field(default_factory=list)
    """Columns of the attribute table to leave out."""

    edges_header: bool | None = None
    """Whether the edge list starts with column names. By default its contents decide."""
    attributes_header: bool | None = None
    """The same for the attribute table."""
    labels_header: bool | None = None
    """The same for the label table."""
    delimiter: str | None = None
    """One character, `tab` or `space`. By default each file's contents decide."""
    decimal: str | None = None
    """The decimal mark, `point` or `comma`. By default each file's contents decide."""
    comments: bool | None = None
    """Whether lines that start with # or % are comments. By default, unless they could be rows."""
    encoding: str = "utf-8"
    """The encoding of text files."""

    def __post_init__(self) -> None:
        if self.name not in DATASETS:
            raise UserError(f"dataset.name={self.name} is not one of {', '.join(DATASETS)}")
        if not (math.isfinite(self.scale) and self.scale > 0):
            raise UserError(f"dataset.scale must be above 0, not {self.scale}")
        self._check_reading()
        self._check_files()

    def _check_files(self) -> None:
        given = [key for key in FILE_KEYS if getattr(self, key) is not None]
        allowed = {"files": FILE_KEYS, "reddit": ("path",)}.get(self.name, ())
        for key in given:
            if not getattr(self, key):
                raise UserError(f"dataset.{key} is empty; give it a path")
            if key not in allowed:
                raise UserError(
                    f"dataset={self.name} does not read dataset.{key}; pass dataset=files"
                )
        if self.path and len(given) > 1:
            raise UserError(
                f"dataset.path holds a whole graph, so it cannot go with dataset.{given[1]}"
            )
        if self.scale != 1 and allowed:
            raise UserError(f"dataset.scale is for demo and reddit_like, not for {self.name}")
        if self.name != "files" or self.path:
            for key in (
                "source_column",
                "weight_column",
                "id_column",
                "label_column",
                "ignore_columns",
            ):
                if getattr(self, key):
                    raise UserError(f"dataset.{key} is only for dataset.edges and its tables")

    def _check_reading(self) -> None:
        if len(self.node_types) > 1:
            raise UserError(
                "dataset.node_types with two kinds of node is not supported yet; "
                "give each kind's ids a prefix, such as user17 and item17"
            )
        if (self.source_column is None) != (self.target_column is None):
            raise UserError("give both dataset.source_column and dataset.target_column, or neither")
        if self.delimiter not in (None, "tab", "space") and not (
            self.delimiter and len(self.delimiter.encode()) == 1 and self.delimiter not in '"\r\n'
        ):
            raise UserError("dataset.delimiter must be one ASCII character, tab or space")
        if self.decimal not in (None, "point", "comma"):
            raise UserError(f"dataset.decimal must be point or comma, not {self.decimal}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UserError(f"dataset.encoding={self.encoding} is not a known encoding") from None

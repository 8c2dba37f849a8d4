"""The `dataset.*` keys: which graph to read, and how."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.support.nested import dotted, nested
from bigs2v.tables.named import KIND_KEYS, OWN_FILE_KEYS, RELATION_KEYS, checked_entries, kinds_of

GENERATED = ("demo", "reddit_like")
PUBLISHED = (
    *("cora", "citeseer", "pubmed", "wiki"),
    *("reddit", "reddit_full", "ogbn-arxiv", "ogbn-products"),
)
DATASETS = ("files", *GENERATED, *PUBLISHED)
TABLE_KEYS = ("edges", "attributes", "labels", "second_attributes", "second_labels")
FILE_KEYS = ("store", "path", *TABLE_KEYS)
KIND_PREFIXES = ("", "second_")
# They change where the work is done, and not the store.
EXECUTION_KEYS = ("scheduler",)
TABLE_ONLY_KEYS = (
    *("source_column", "weight_column", "edges_layout", "edges_skip", "id_column"),
    *("relation_column", "label_column", "ignore_columns", "column_types", "attributes_layout"),
)
CHOICES = {
    "edges_layout": ("pairs", "lists", "neighbours", "matrix"),
    "attributes_layout": ("wide", "long"),
    "empty_numbers": ("mean", "zero"),
    "decimal": ("point", "comma"),
}
COLUMN_TYPES = ("number", "category", "text", "list", "vector")


@dataclass
class DatasetOptions:
    """A column is given by its name in the header, or by its number from 1."""

    name: str = "demo"
    """`files`, or a generated or published graph from DATASETS."""
    path: str | None = None
    """A file or folder that holds a whole graph. It replaces a published graph's download."""
    edges: str | None = None
    """An edge list as text or Parquet, a folder or pattern of its parts, or a matrix."""
    attributes: str | None = None
    """A table or JSON object with the nodes' ids, or a matrix with one row a node."""
    labels: str | None = None
    """A table with an id and a class on each row, or a .npy array with one row a node."""
    second_attributes: str | None = None
    """With two `node_types`, `attributes` is for the first kind and this for the second."""
    second_labels: str | None = None
    """The same for labels."""
    nodes: dict[str, Any] = field(default_factory=dict)
    """For each kind of node, its `attributes`, `labels` and the keys to read them by."""
    relations: dict[str, Any] = field(default_factory=dict)
    """For each relation, its `edges`, the kinds at its `source` and `target`, and other keys."""
    store: str | None = None
    """A finished store, in place of the files that it was built from."""
    scheduler: str | None = None
    """The address of a Dask scheduler to build the store on. By default, this machine's cores."""
    scale: float = 1.0
    """The size of a generated graph, as a multiple of its usual number of nodes and edges."""

    source_column: str | None = None
    """The edge list's column with one end of each edge."""
    target_column: str | None = None
    """The edge list's column with the other end."""
    weight_column: str | None = None
    """The edge list's weights, or `none`. By default, the column headed `weight`."""
    directed: bool = False
    """Whether an edge leads from its source to its target, and differs from its reverse."""
    relation_column: str | None = None
    """The edge list's column with each edge's relation."""
    node_types: list[str] = field(default_factory=list)
    """The kinds of node at the two ends of an edge, or `[node]` if they are of one kind.
    With `relations`, all kinds in their order."""
    id_column: str | None = None
    """The column with the node's id, in the attribute and label tables."""
    label_column: str | None = None
    """The column with the node's class. It is never an attribute."""
    ignore_columns: list[str] = field(default_factory=list)
    """Columns of the attribute table to leave out."""
    column_types: list[str] = field(default_factory=list)
    """Entries such as `zip:category`, with a type from COLUMN_TYPES."""
    attributes_layout: str | None = None
    """`wide` for one row a node, `long` for (node, attribute, value) rows."""
    empty_numbers: str | None = None
    """What an empty cell among numbers stands for: `mean`, its column's, or `zero`."""
    allow_label_copies: bool = False
    """Whether to go on when an attribute is a copy of the labels."""

    edges_layout: str | None = None
    """A row is an edge (`pairs`), a node and a cell that `lists` others, a node and its
    `neighbours`, or a row of the adjacency `matrix`."""
    edges_skip: int | None = None
    """How many lines at the top of the edge list to leave out, such as a title or counts."""

    edges_header: bool | None = None
    """Whether the edge list starts with column names. By default its contents decide."""
    attributes_header: bool | None = None
    """The same for the attribute table."""
    labels_header: bool | None = None
    """The same for the label table."""
    delimiter: str | None = None
    """Such as `;`, `::`, `tab` or `space`. By default each file's contents decide."""
    decimal: str | None = None
    """The decimal mark, `point` or `comma`. By default each file's contents decide."""
    comments: bool | None = None
    """Whether lines that start with # or % are comments. By default, unless they could be rows."""
    pad_rows: bool = False
    """Whether a row with fewer cells than its header lacks the last ones."""
    encoding: str = "utf-8"
    """The encoding of text files."""

    def __post_init__(self) -> None:
        if self.name not in DATASETS:
            raise UserError(f"dataset.name={self.name} is not one of {', '.join(DATASETS)}")
        if not (math.isfinite(self.scale) and self.scale > 0):
            raise UserError(f"dataset.scale must be above 0, not {self.scale}")
        if self.nodes or self.relations:
            self._settle_names()
        for text in self.paths().values():  # refuses credentials before anything shows them
            expanded(text)
        self._check_reading()
        self._check_files()
        self._check_kinds()
        self._check_columns()

    @property
    def has_many_tables(self) -> bool:
        """Whether a key may be meant for another table than the one at hand."""
        return len(self.node_types) > 1 or bool(self.relations)

    def paths(self) -> dict[str, str]:
        """Every path that is given, by its dotted key."""
        own = {key: getattr(self, key) for key in FILE_KEYS if getattr(self, key) is not None}
        named = dotted({"relations": self.relations, "nodes": self.nodes})
        return own | {key: path for key, path in named if key.split(".")[2] in OWN_FILE_KEYS}

    def with_paths(self, paths: Mapping[str, str]) -> Self:
        return type(self)(**nested({**dict(dotted(asdict(self))), **paths}))

    def stated_types(self) -> dict[str, str]:
        """What the keys say about columns, by name or number."""
        pairs = (entry.rpartition(":") for entry in self.column_types)
        typed = {name: kind for name, _, kind in pairs}
        return typed | dict.fromkeys(self.ignore_columns, "ignored")

    def _settle_names(self) -> None:
        if given := [key for key in FILE_KEYS if getattr(self, key) is not None]:
            raise UserError(
                f"dataset.{given[0]} cannot go with dataset.nodes and dataset.relations, "
                "which name the files of each kind and relation"
            )
        nodes = checked_entries("nodes", self.nodes, KIND_KEYS, DatasetOptions)
        self.relations = checked_entries("relations", self.relations, RELATION_KEYS, DatasetOptions)
        self.node_types = kinds_of(nodes, self.relations, self.node_types)
        self.nodes = {name: keys for name, keys in nodes.items() if keys}

    def _check_columns(self) -> None:
        for entry in self.column_types:
            name, _, kind = entry.rpartition(":")
            if not name or kind not in COLUMN_TYPES:
                raise UserError(
                    f"dataset.column_types takes entries such as [zip:category,bio:text], not "
                    f"{entry}; the types are {', '.join(COLUMN_TYPES)}"
                )

    def _check_kinds(self) -> None:
        kinds = self.node_types
        if (
            (len(kinds) > 2 and not self.relations)
            or len(set(kinds)) < len(kinds)
            or not all(kinds)
            or "." in "".join(kinds)
        ):
            raise UserError(
                "dataset.node_types takes one name or two different ones, without dots; "
                "more kinds need dataset.relations"
            )
        if len(kinds) < 2 and (self.second_attributes or self.second_labels):
            raise UserError(
                "dataset.second_attributes and dataset.second_labels need two dataset.node_types"
            )

    def _check_files(self) -> None:
        given = [key for key in FILE_KEYS if getattr(self, key) is not None]
        allowed = FILE_KEYS if self.name == "files" else ("path",) * (self.name in PUBLISHED)
        for key in given:
            if not getattr(self, key):
                raise UserError(f"dataset.{key} is empty; give it a path")
            if key not in ("store", *allowed):
                raise UserError(
                    f"dataset={self.name} does not read dataset.{key}; pass dataset=files"
                )
        if self.store and self.directed:
            raise UserError("dataset.directed cannot go with dataset.store, which is built already")
        if self.relations and self.name != "files":
            raise UserError(f"dataset={self.name} does not read dataset.relations")
        if (self.store or self.path) and len(given) > 1:
            raise UserError(
                f"dataset.{given[0]} holds a whole graph, so it cannot go with dataset.{given[1]}"
            )
        if self.scale != 1 and allowed:
            raise UserError(f"dataset.scale is for demo and reddit_like, not for {self.name}")
        if self.name != "files" or self.store or self.path:
            for key in TABLE_ONLY_KEYS:
                if getattr(self, key):
                    raise UserError(f"dataset.{key} is only for dataset.edges and its tables")

    def _check_reading(self) -> None:
        if self.scheduler is not None and not re.fullmatch(r"(tcp|tls)://.+:\d+", self.scheduler):
            raise UserError(f"dataset.scheduler must be like tcp://host:8786, not {self.scheduler}")
        if (self.source_column is None) != (self.target_column is None):
            raise UserError("give both dataset.source_column and dataset.target_column, or neither")
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n]+', self.delimiter):
            raise UserError("dataset.delimiter must be tab, space, or characters other than quotes")
        for key, choices in CHOICES.items():
            if (value := getattr(self, key)) not in (None, *choices):
                raise UserError(f"dataset.{key} must be {' or '.join(choices)}, not {value}")
        if (self.edges_skip or 0) < 0:
            raise UserError("dataset.edges_skip must be a number of lines, from 0")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UserError(f"dataset.encoding={self.encoding} is not a known encoding") from None

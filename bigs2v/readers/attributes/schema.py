"""How an attribute file is read. It is settled once, saved, and reused for every later file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bigs2v.tables.options import COLUMN_TYPES
from bigs2v.tables.table import Table

# Only a whole column tells whether its words name the nodes, so this type is never saved.
CATEGORY_OR_IDENTIFIER = "category or identifier"
USED_TYPES = (*COLUMN_TYPES, CATEGORY_OR_IDENTIFIER, "attribute", "value")
# What `Store.known_columns()` returns, if there is an earlier store. An update adds
# the `attribute_layout` that its model needs.
type Known = Mapping[str, Any] | None


@dataclass
class TableSchema:
    """Its fields are those of the JSON in stores and encoders."""

    layout: str
    """`wide`, `long` or `matrix`."""
    table: dict[str, Any] | None = None
    """The header, the number of columns and the decimal mark."""
    id_column: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    """Every other column in order, with one of USED_TYPES or the reason to leave it out."""
    vectors: dict[str, int] = field(default_factory=dict)
    """The length of the lists in each column of vectors."""
    values: bool = False
    """Whether the rows of a long table have a value."""
    flags: list[str] = field(default_factory=list)
    """The attributes that are 1 or empty, so that an empty cell is 0."""

    @property
    def header(self) -> list[str] | None:
        return self.table["names"] if self.table else None

    def uses(self, name: str) -> bool:
        return self.columns.get(name) in USED_TYPES

    def names(self) -> dict[int, str]:
        """The name of each column but the ids, by its place in the table."""
        return {at + (at >= self.id_column): name for at, name in enumerate(self.columns)}

    def types(self) -> dict[int, str]:
        return {column: self.columns[name] for column, name in self.names().items()}

    def agrees_with(self, other: "TableSchema") -> bool:
        """Whether the two read alike the columns that both have."""
        return self.layout == other.layout and all(
            (kind, self.vectors.get(name)) == (other.columns[name], other.vectors.get(name))
            for name, kind in self.columns.items()
            if name in other.columns
        )

    def summary(self, table: Table) -> list[str]:
        groups: dict[str, list[int]] = {}
        for column, kind in self.types().items():
            groups.setdefault(kind, []).append(column)
        listed = {kind: table.listed(columns) for kind, columns in groups.items()}
        used = "".join(f"{listed.pop(kind)} ({kind}); " for kind in groups if kind in USED_TYPES)
        return [
            f"attribute columns used: {used}joined on {table.name(self.id_column)}",
            *(f"attribute columns left out ({why}): {names}" for why, names in listed.items()),
        ]


def schemas_of(known: Known) -> dict[str, list[TableSchema]]:
    """Those of the tables of each kind that has any. The only kind of a graph is ""."""
    saved = zip(known["node_types"] or [""], known["attributes"], strict=False) if known else ()
    return {
        kind: [TableSchema(**schema) for schema in (own if isinstance(own, list) else [own])]
        for kind, own in saved
        if own
    }

"""More edges of a trained graph: which relation each is of, and reading them as its own were."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigs2v.readers.edges.reading import NO_OUTLINE, Edges, read_edges
from bigs2v.readers.graph import EdgeBlock, without_weights
from bigs2v.readers.kinds.outline import EdgeFile, edge_files, own_options
from bigs2v.readers.relations import ONLY_RELATION, Relation, places_of, relations_of
from bigs2v.support.configs import items
from bigs2v.support.errors import UserError
from bigs2v.tables.delimited.header import Role
from bigs2v.tables.inputs import Input, find_input, frame_input
from bigs2v.tables.named import ONLY_KIND
from bigs2v.tables.options import DatasetOptions
from bigs2v.tables.table_formats import open_table

RELATION = "relation"
NAMED_PATH = re.compile(r"([^:]+):(?!//)(.+)")


def as_input(given: Any, key: str) -> Input:
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return find_input(str(given), key)
    return frame_input(given, key)


def named_files(given: Any) -> list[tuple[str | None, Any]]:
    """Each file or table with its relation or kind, from `a:one.csv,b:two.csv` or from a dict."""
    if isinstance(given, str) and not os.path.exists(given):  # noqa: PTH110
        entries = [NAMED_PATH.fullmatch(entry) for entry in items(given)]
        if entries and all(entries):
            return [(entry[1], entry[2]) for entry in entries if entry]
    # A dict of columns is a table.
    if isinstance(given, Mapping) and all(map(_holds_files, given.values())):
        listed = {name: own if isinstance(own, list) else [own] for name, own in given.items()}
        return [(str(name), file) for name, own in listed.items() for file in own]
    return [] if given is None else [(None, given)]


def _holds_files(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(hasattr(own, "columns") or _is_path(own) for own in value)
    return hasattr(value, "columns") or isinstance(value, str | os.PathLike)


def _is_path(value: Any) -> bool:
    if isinstance(value, str):
        return "://" in value or os.path.isfile(value)  # noqa: PTH113
    return isinstance(value, os.PathLike)


class NewEdges:
    """`saved` is from `Store.known_columns()`, and `options` are those that it was built with."""

    def __init__(self, options: DatasetOptions, saved: Mapping[str, Any]) -> None:
        self.options, self.saved = options, saved
        self.files = edge_files(options)
        kinds = (saved["node_types"] and self.files[0].options.node_types) or saved["node_types"]
        only = Relation(self.files[0].name or ONLY_RELATION, False, *kinds[:2])
        self.relations = relations_of(saved) or [only]

    def read(self, given: Any) -> Iterator[Edges]:
        for name, file in named_files(given):
            source = as_input(file, "edges")
            if name is not None:
                yield self.of_relation(name, source)
            elif len(self.relations) == 1 and not self.files[0].options.relation_column:
                yield self.of_relation(self.relations[0].name, source)
            else:
                yield from self._of_any_relation(source)

    def of_relation(self, name: str, source: Input) -> Edges:
        relation = self.relations[places_of([name], self.relations, source.name)[0]]
        file = next((own for own in self.files if own.name == name), self.files[0])
        is_its_own = file.name == name or len(self.files) == 1
        options = file.options if is_its_own else own_options(self.options)
        outline = self._outline(file) if is_its_own and not options.relation_column else {}
        if options.relation_column:  # The other columns are then in other places.
            options = replace(options, source_column=None, target_column=None)
        options = replace(options, node_types=_ends(relation), relation_column=None)
        edges = read_edges(source, options, outline, self._lists_nodes(file))
        return self._weighed(replace(edges.named(name), relations=[name]))

    def within_tables(self, kind: str) -> list[EdgeFile]:
        """The relations whose edges are a column of this kind's attributes."""
        return [own for own in self.files if self._lists_nodes(own) and own.kinds()[0] == kind]

    def _lists_nodes(self, file: EdgeFile) -> bool:
        paths, prefix = self.options.paths(), f"nodes.{file.kinds()[0]}.attributes"
        return any(key.startswith(prefix) and paths[key] == paths[file.key] for key in paths)

    def _outline(self, file: EdgeFile) -> Mapping[str, Any]:
        return self.saved.get("edge_files", {}).get(file.name) or self.saved["edges"] or {}

    def _of_any_relation(self, source: Input) -> Iterator[Edges]:
        """With the training file's relation column, or else with one that is called `relation`."""
        options, outline = self.files[0].options, self._outline(self.files[0])
        if len(self.files) > 1 or not options.relation_column:
            options, outline = own_options(self.options, relation_column=RELATION), {}
        table = open_table(source, Role("edges", None, earlier=outline or NO_OUTLINE), options)
        if table.find(RELATION) and table.names != outline.get("names"):
            options = replace(options, relation_column=RELATION)
        if not table.find(column := str(options.relation_column)):
            shown = ",".join(f"{own.name}:FILE" for own in self.relations[:2])
            raise UserError(
                f"{source}: the run has {len(self.relations):,} relations; name each file's, as "
                f"in edges={shown}, or give the file a column {column} and a header"
            )
        pairs = {(own.source, own.target) for own in self.relations}
        kinds = _ends(self.relations[0]) if len(pairs) == 1 else [ONLY_KIND]
        # Directed, so that the ends keep their order.
        edges = read_edges(source, replace(options, node_types=kinds, directed=True), outline)
        places = places_of(edges.relations, self.relations, source.name)
        if len(pairs) == 1:
            yield self._weighed(edges)
            return
        found = edges.blocks([np.arange(len(edges.ids[0]))], np.array(places, np.int16))
        for number in places:
            yield self._weighed(_part(edges, found, number, self.relations[number]))
            edges.notes = []

    def _weighed(self, edges: Edges) -> Edges:
        """A relation that was trained without weights takes none."""
        weightless = {own.name for own in relations_of(self.saved) if own.weight_unit is None}
        if not weightless.issuperset(edges.relations) or edges.source is None:
            return edges
        work, place = edges.source.work, edges.blocks
        return replace(edges, blocks=lambda *to: without_weights(work, place(*to)))


def _ends(relation: Relation) -> list[str]:
    return list(dict.fromkeys([relation.source or ONLY_KIND, relation.target or ONLY_KIND]))


def _part(edges: Edges, blocks: list[EdgeBlock], number: int, relation: Relation) -> Edges:
    """One relation's edges, from a list in which the ids of all kinds were numbered together."""
    columns = [
        np.concatenate([own[at][:][own.codes() == number] for own in blocks])  # type: ignore[index]
        for at in range(2 + (blocks[0].weights is not None))
    ]
    kinds = _ends(relation)
    groups = columns[:2] if len(kinds) == 2 else [np.concatenate(columns[:2])]
    used = [np.unique(group) for group in groups]
    ids, place = [edges.ids[0].take(own) for own in used], partial(_placed, columns, used)
    return replace(edges, ids=ids, blocks=place, kinds=kinds, relations=[relation.name])


def _placed(
    columns: list[np.ndarray],
    used: list[np.ndarray],
    positions: list[np.ndarray],
    numbers: np.ndarray,
) -> list[EdgeBlock]:
    sources, targets = (positions[end][used[end].searchsorted(columns[:2][end])] for end in (0, -1))
    weights = columns[2] if len(columns) > 2 else None
    return [EdgeBlock(sources, targets, weights, int(numbers[0]))]

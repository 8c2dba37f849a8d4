"""Checking `dataset.nodes` and `dataset.relations`, in which the user names kinds and relations."""

import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from bigs2v.support.errors import UserError

MOST_KINDS = 127
TEXT_KEYS = ("delimiter", "decimal", "comments", "pad_rows", "encoding")
RELATION_KEYS = (
    *("edges", "source", "target", "directed", "source_column", "target_column"),
    *("weight_column", "relation_column", "edges_layout", "edges_skip", "edges_header"),
    *TEXT_KEYS,
)
KIND_KEYS = (
    *("attributes", "labels", "id_column", "label_column", "ignore_columns", "column_types"),
    *("attributes_layout", "empty_numbers", "allow_label_copies", "attributes_header"),
    *("labels_header", *TEXT_KEYS),
)
OWN_FILE_KEYS = ("edges", "attributes", "labels")
ENDS = ("source", "target")
ONLY_KIND = "node"

Named = dict[str, dict[str, Any]]


def checked_entries(group: str, entries: Any, allowed: Sequence[str], schema: type) -> Named:
    """With each value as the type that `schema` gives its key, and without null ones."""
    entries = entries or {}
    if not isinstance(entries, Mapping) or not all(
        isinstance(keys, Mapping | None) for keys in entries.values()
    ):
        raise UserError(f"dataset.{group} takes names, each with its keys: NAME: {{KEY: VALUE}}")
    found = {}
    for given, keys in entries.items():
        name = _checked_name(f"dataset.{group}", given)
        found[name] = {
            key: _checked_value(f"dataset.{group}.{name}", str(key), value, allowed, schema)
            for key, value in (keys or {}).items()
            if value is not None
        }
    return found


def _checked_name(place: str, name: Any) -> str:
    # YAML reads `on` and `no` as booleans, and `user:17` is how a node is named.
    if not isinstance(name, str) or not name or set(name) & set(".:,"):
        raise UserError(f"{place}: {name!r} is no name; give text without dots, colons or commas")
    return name


def _checked_value(place: str, key: str, value: Any, allowed: Sequence[str], schema: type) -> Any:
    from bigs2v.support.configs import typed

    if key not in allowed:
        close = difflib.get_close_matches(key, allowed, n=1)
        advice = f"did you mean {close[0]}?" if close else f"it takes {', '.join(allowed)}"
        raise UserError(f"unknown key {place}.{key}: {advice}")
    if key in ENDS:
        return _checked_name(f"{place}.{key}", value)
    if key == "attributes" and isinstance(value, list | tuple | Mapping):
        # Numbered, so that each path has a dotted key of its own.
        tables = value if isinstance(value, Mapping) else dict(enumerate(value, 1))
        return {str(at): _path(f"{place}.{key}", path) for at, path in tables.items()}
    if key in OWN_FILE_KEYS:
        return _path(f"{place}.{key}", value)
    return typed(schema, key, value, f"{place}.")


def _path(key: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise UserError(f"{key} must be one path or pattern, not {value!r}")
    return str(value)


def kinds_of(nodes: Named, relations: Named, listed: list[str]) -> list[str]:
    """Those `listed`, then the others as the relations name them. Fills in ends that are plain."""
    if not relations:
        raise UserError("dataset.nodes needs dataset.relations, which name the files of edges")
    ends = [keys[end] for keys in relations.values() for end in ENDS if end in keys]
    kinds = list(dict.fromkeys([*listed, *ends, *nodes]))
    for name, keys in relations.items():
        place = f"dataset.relations.{name}"
        if "edges" not in keys:
            raise UserError(f"{place} needs edges, the path of its edge list")
        for end in ENDS:
            if end not in keys and len(kinds) > 1:
                raise UserError(f"{place} needs {end}: one of {', '.join(kinds)}, or another kind")
            if kinds and (kind := str(keys.setdefault(end, kinds[0]))) not in (*nodes, *listed):
                others = {other.lower(): other for other in kinds if other != kind}
                for close in difflib.get_close_matches(kind.lower(), others, 1, 0.75):
                    raise UserError(
                        f"{place}.{end}: is the kind {kind} of {keys['edges']} meant to be "
                        f"{others[close]}? If they differ, list both under dataset.nodes"
                    )
    joined = {keys.get(end) for keys in relations.values() for end in ENDS}
    if alone := [kind for kind in kinds if kind not in joined]:
        raise UserError(f"no relation has the kind {alone[0]} as its source or target")
    if len(kinds) > MOST_KINDS:
        raise UserError(f"a graph has at most {MOST_KINDS} kinds of node, not {len(kinds)}")
    return kinds

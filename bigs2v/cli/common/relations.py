"""A dataset config's `nodes:` and `relations:`, as the plain `dataset.*` keys."""

from typing import Any

from bigs2v.support.errors import UserError
from bigs2v.tables.options import KIND_PREFIXES


def flattened(nodes: Any, relations: Any) -> dict[str, Any]:
    if nodes is None and relations is None:
        return {}
    nodes, relations = _by_name("nodes", nodes), _by_name("relations", relations)
    if len(relations) != 1:
        raise UserError(f"a graph has one relation, and dataset.relations has {len(relations)}")
    ((name, keys),) = relations.items()
    only = next(iter(nodes), "node") if len(nodes) < 2 else None
    kinds = list(dict.fromkeys(keys.pop(end, only) for end in ("source", "target")))
    if None in kinds or not set(nodes) <= set(kinds):
        raise UserError(
            f"the source and target of dataset.relations.{name} must cover the kinds of "
            f"dataset.nodes ({', '.join(nodes)}): a graph has one kind or two"
        )
    if keys.pop("directed", False):
        raise UserError(f"dataset.relations.{name} cannot be directed: edges are undirected")
    for prefix, kind in zip(KIND_PREFIXES, kinds, strict=False):
        for key, value in nodes.get(kind, {}).items():
            is_file = key in ("attributes", "labels")
            if len(kinds) > 1 and not is_file:
                raise UserError(f"{key} holds for both kinds: move it out of dataset.nodes.{kind}")
            if is_file and isinstance(value, list):
                if len(value) != 1:
                    raise UserError(f"dataset.nodes.{kind}.{key} takes one table, not {len(value)}")
                (value,) = value
            keys[prefix + key] = value
    return {f"dataset.{key}": value for key, value in (keys | {"node_types": kinds}).items()}


def _by_name(key: str, entries: Any) -> dict[str, dict[str, Any]]:
    entries = entries or {}
    if isinstance(entries, dict) and all(isinstance(v, dict | None) for v in entries.values()):
        return {str(name): dict(keys or {}) for name, keys in entries.items()}
    raise UserError(f"dataset.{key} takes names, each with its keys, as in NAME: {{KEY: VALUE}}")

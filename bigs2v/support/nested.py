"""Nested dataclasses, from plain values."""

import typing
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import reduce
from typing import Any

from bigs2v.support.errors import UserError


def keys_of(schema: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key, with its type."""
    types = typing.get_type_hints(schema)
    for name in (each.name for each in fields(schema)):
        yield prefix + name, types[name]
        if is_dataclass(types[name]):
            yield from keys_of(types[name], f"{prefix}{name}.")


def defaults_of(schema: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dataclasses' own defaults, by dotted key."""
    types = typing.get_type_hints(schema)
    for each in fields(schema):
        if is_dataclass(types[each.name]):
            yield from defaults_of(types[each.name], f"{prefix}{each.name}.")
        else:
            made = each.default_factory
            yield prefix + each.name, each.default if made is MISSING else made()


def build[T](schema: type[T], values: Mapping[str, Any]) -> T:
    types = typing.get_type_hints(schema)
    if unknown := values.keys() - types.keys():
        raise UserError(f"the saved key {min(unknown)} is unknown to this version: upgrade bigs2v")
    return schema(
        **{
            name: build(types[name], value) if is_dataclass(types[name]) else value
            for name, value in values.items()
        }
    )


def dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values, by dotted key."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `dotted`."""
    whole: dict[str, Any] = {}
    for key, value in values.items():
        *groups, name = key.split(".")
        reduce(lambda inner, group: inner.setdefault(group, {}), groups, whole)[name] = value
    return whole

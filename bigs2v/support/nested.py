"""Nested dataclasses, from plain values."""

import typing
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar

T = TypeVar("T")


def keys_of(schema: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key, with its type."""
    for name, annotation in typing.get_type_hints(schema).items():
        yield prefix + name, annotation
        if is_dataclass(annotation):
            yield from keys_of(annotation, f"{prefix}{name}.")


def build(schema: type[T], values: Mapping[str, Any]) -> T:
    types = typing.get_type_hints(schema)
    return schema(
        **{
            name: build(types[name], value) if isinstance(value, Mapping) else value
            for name, value in values.items()
        }
    )


def dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values, by dotted key."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value

"""Which files hold a graph's relations and kinds, however the keys were written."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from bigs2v.support.errors import UserError
from bigs2v.support.nested import dotted
from bigs2v.tables.named import ENDS, KIND_KEYS, ONLY_KIND, RELATION_KEYS
from bigs2v.tables.options import KIND_PREFIXES, DatasetOptions


@dataclass
class OwnOptions(DatasetOptions):
    """The keys that hold for the files of one relation or one kind."""

    def __post_init__(self) -> None:
        self._check_reading()
        self._check_columns()


class EdgeFile(NamedTuple):
    key: str
    """Its path's, in `DatasetOptions.paths`."""
    name: str | None
    """None where it is dataset.edges."""
    options: DatasetOptions
    """`node_types` are the kinds at its ends, or the one of both."""

    def kinds(self) -> list[str]:
        return self.options.node_types or [ONLY_KIND]


class KindFiles(NamedTuple):
    name: str
    attributes: list[str]
    """Keys in `DatasetOptions.paths`."""
    labels: str | None
    options: DatasetOptions


def edge_files(options: DatasetOptions) -> list[EdgeFile]:
    if not options.relations:
        return [EdgeFile("edges", None, own_options(options))]
    found = []
    for name, keys in sorted(options.relations.items()):
        kinds = list(dict.fromkeys(keys[end] for end in ENDS if end in keys))
        own = {key: value for key, value in keys.items() if key not in ENDS}
        with naming_keys("relations", name):
            reading = own_options(options, **own, node_types=kinds)
        found.append(EdgeFile(f"relations.{name}.edges", name, reading))
    return found


def kind_files(options: DatasetOptions) -> list[KindFiles]:
    found, paths = [], options.paths()
    for at, name in enumerate(options.node_types or [ONLY_KIND]):
        prefix = f"nodes.{name}." if options.relations else KIND_PREFIXES[at]
        keys = dict(options.nodes.get(name, {}))
        tables = sorted(key for key in paths if f"{key}.".startswith(f"{prefix}attributes."))
        labels = f"{prefix}labels" if f"{prefix}labels" in paths else None
        if "attributes" in keys:
            keys["attributes"] = next((path for _, path in dotted({"": keys["attributes"]})), None)
        with naming_keys("nodes", name if options.relations else None):
            found.append(KindFiles(name, tables, labels, own_options(options, **keys)))
    return found


def own_options(options: DatasetOptions, **keys: Any) -> OwnOptions:
    shared = {each.name: getattr(options, each.name) for each in fields(options)}
    return OwnOptions(**shared | keys)


@contextmanager
def naming_keys(group: str, name: str | None) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if name is None:
            raise
        raise UserError(with_own_keys(group, name, str(error))) from error


def with_own_keys(group: str, name: str | None, text: str) -> str:
    """Advice such as `pass dataset.weight_column=none` must be for the file that needs it."""
    if name is None:
        return text
    keys, place = RELATION_KEYS if group == "relations" else KIND_KEYS, f"dataset.{group}.{name}"
    text = re.sub(rf"\bdataset\.({'|'.join(keys)})\b", lambda key: f"{place}.{key[1]}", text)
    return re.sub(
        r"dataset\.node_types=\[([^],]+),?([^]]*)\]",
        lambda kinds: f"{place}.source={kinds[1]} {place}.target={kinds[2] or kinds[1]}",
        text,
    )

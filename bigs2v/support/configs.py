"""The defaults in conf/, and checking values against a dataclass. Text is always literal."""

import csv
import difflib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bigs2v.support.errors import UserError, require
from bigs2v.support.files import as_text
from bigs2v.support.nested import build, dotted, keys_of

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GROUPS = "dataset", "topology", "recipe"
GIVEN = "given"  # the field in which a run's settings hold the keys that the user chose


def defaults(topology: str = "shallow", recipe: str = "default") -> dict[str, Any]:
    """For a user's own graph, by dotted key."""
    files = [CONF / "config.yaml"]
    for group, name in (("topology", topology), ("recipe", recipe)):
        options = sorted(path.stem for path in (CONF / group).glob("*.yaml"))
        require(name in options, group, name, f"one of {', '.join(options)}")
        files.append(CONF / group / f"{name}.yaml")
    values: Any = OmegaConf.to_container(OmegaConf.merge(*map(OmegaConf.load, files)))
    return {key: value for key, value in dotted(values) if key != "defaults"}


def user_keys(schema: type) -> dict[str, Any]:
    return {key: kind for key, kind in keys_of(schema) if key != GIVEN}


def checked(schema: type, values: Mapping[str, Any], given: Mapping[str, Any]) -> DictConfig:
    """`values`, by dotted key, as the types of `schema`. The user chose those that are `given`."""
    types = user_keys(schema)
    groups = [key for key, kind in types.items() if is_dataclass(kind)]
    config: Any = OmegaConf.structured(schema)
    config.merge_with(OmegaConf.from_dotlist([f"{key}={{}}" for key in groups]))
    open_ended = tuple(f"{key}." for key, kind in types.items() if kind == dict[str, Any])
    for key, value in values.items():
        if key in groups:
            raise UserError(f"{key} holds other keys, and no value of its own")
        if key not in types and not key.startswith(open_ended):
            raise unknown(key, types)
        _set(config, key, types.get(key), value)
    if missing := OmegaConf.missing_keys(config):
        raise UserError(
            f"no config sets {min(missing)}: begin a recipe of your own with defaults: [default], "
            "and a topology with defaults: [shallow]"
        )
    if GIVEN in config:
        config[GIVEN] = {key: literal(str(value)) for key, value in given.items()}
    return config


def typed(schema: type, key: str, value: Any, prefix: str) -> Any:
    """One value as its key's type. Messages put `prefix` before the key."""
    config: Any = OmegaConf.structured(schema)
    _set(config, key, user_keys(schema)[key], value, prefix)
    return OmegaConf.to_container(config, resolve=True)[key]  # type: ignore[index, call-overload]


def _set(config: DictConfig, key: str, kind: Any, value: Any, prefix: str = "") -> None:
    if kind == list[str] and isinstance(value, str):
        value = items(value)
    try:
        OmegaConf.update(config, key, literal(value), merge=False)
    except OmegaConfBaseException as error:
        word = f"{prefix}{key}={'null' if value is None else value}"
        raise UserError(f"bad value in {word}: {str(error).splitlines()[0]}") from error


def built[T](schema: type[T], config: DictConfig) -> T:
    values: Any = OmegaConf.to_container(config, resolve=True)
    return build(schema, values)


def unknown(key: str, keys: Collection[str]) -> UserError:
    close = difflib.get_close_matches(key, keys, n=1)
    return UserError(
        f"unknown key {key}: " + (f"did you mean {close[0]}?" if close else "see --help")
    )


def literal(value: Any) -> Any:
    """As plain Python, and escaped so that OmegaConf takes neither ${…} nor ??? for its own."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(literal, value))
    if isinstance(value, Mapping):
        return {key: literal(each) for key, each in value.items()}
    if not isinstance(value, str | os.PathLike):
        return value
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", as_text(value))
    return "?${oc.select:_,?}?" if text == "???" else text


def items(text: str) -> list[str]:
    """`[a,b]` or `a,b`. An item with a comma goes in quotes."""
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    quote = "'" if re.search(r"(^|,) *'", inner) else '"'
    return next(csv.reader([inner.strip()], quotechar=quote, skipinitialspace=True))

"""What the commands share: Hydra overrides to typed settings, and errors to one line."""

import csv
import difflib
import io
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.version import VersionBase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bigs2v.support.errors import Stopped, UserError, explain
from bigs2v.support.nested import build, dotted, keys_of

T = TypeVar("T")
# Given the typed keys and values, the saved settings that they are to change, if any.
Saved = Callable[[Mapping[str, str]], Mapping[str, Any] | None]

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
STOPPED_STATUS = 75  # EX_TEMPFAIL: try again
SECONDS_FOR_RANK_0_TO_SPEAK = 5


def command(
    work: Callable[[list[T]], None],
    schema: type[T],
    usage: str,
    arguments: Sequence[str] | None,
    saved: Saved | None = None,
) -> None:
    """Run `work` on the settings that the arguments give: one set, or several under `-m`."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if {"-h", "--help"} & set(arguments):
        print(usage.strip())
        return
    # Huge pages spare torch a page fault for every 4 KiB of each large temporary.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # By default idle OpenMP threads spin for so long that they starve prefetching and other jobs.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr, for an ASCII locale
    overrides = [argument for argument in arguments if argument not in ("-m", "--multirun")]
    try:
        sweep = _sweep(schema, overrides) if overrides != arguments else [overrides]
        work([load(schema, choice, saved) for choice in sweep])
    except Stopped as stop:
        _leave(str(stop), STOPPED_STATUS)
    except UserError as error:
        _leave(f"error: {error}", 1)
    except OSError as error:
        _leave(f"error: {explain(error)}", 1)
    except KeyboardInterrupt:
        _leave("interrupted", 130)


def load(schema: type[T], overrides: Sequence[str] = (), saved: Saved | None = None) -> T:
    """conf/config.yaml with `overrides`, as the dataclass `schema`."""
    types = dict(keys_of(schema))
    pairs = dict(_split(override, types) for override in overrides)
    # Hydra's grammar would reject a path with a comma, and turn the id 2024_01 into a number.
    texts: dict[str, Any] = {k: text for k, text in pairs.items() if _is_text(types[k], text)}
    texts |= {key: _items(text) for key, text in pairs.items() if types[key] == list[str]}
    try:
        with _own_hydra():
            config = compose("config", [f"{key}={pairs[key]}" for key in pairs if _is_group(key)])
        values = OmegaConf.merge(
            OmegaConf.structured(schema),
            OmegaConf.masked_copy(config, list(set(config) & set(types))),
        )
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(f"in {CONF}: {str(error).splitlines()[0]}") from error
    for key, value in dotted(saved(pairs) or {} if saved else {}):
        if isinstance(value, str) or types[key] == list[str]:
            texts.setdefault(key, value)
        else:
            OmegaConf.update(values, key, value, merge=False)
    for key, text in pairs.items():
        if not _is_group(key) and key not in texts:
            _set(values, key, text)
    try:
        plain: Any = OmegaConf.to_container(values, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    for key, text in texts.items():
        group, _, name = key.rpartition(".")
        (plain[group] if group else plain)[name] = text
    return build(schema, plain)


@contextmanager
def _own_hydra() -> Iterator[None]:
    """A program that calls the Python API may be a Hydra application itself."""
    theirs, base = GlobalHydra.instance().hydra, VersionBase.instance().version_base
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base=None):
            yield
    finally:
        GlobalHydra.instance().hydra, VersionBase.instance().version_base = theirs, base


def _items(text: str) -> list[str]:
    """`[a,b]` or `a,b`. An item with a comma goes in quotes."""
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    quote = "'" if re.search(r"(^|,) *'", inner) else '"'
    return next(csv.reader([inner.strip()], quotechar=quote, skipinitialspace=True))


def _is_group(key: str) -> bool:
    return (CONF / key).is_dir()


def _is_text(annotation: Any, text: str) -> bool:
    return annotation is str or (annotation == str | None and text != "null")


def _split(override: str, types: dict[str, Any]) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"'{override}' is not of the form key=value: see --help")
    key = key.lstrip("+")
    if key not in types:
        close = difflib.get_close_matches(key, types, n=1)
        raise UserError(
            f"unknown key {key}: " + (f"did you mean {close[0]}?" if close else "see --help")
        )
    if _is_group(key):
        choices = sorted(path.stem for path in (CONF / key).glob("*.yaml"))
        if text not in choices and not set(text.split(",")) <= set(choices):
            raise UserError(f"{key} must be one of {', '.join(choices)}, not {text}")
        if text not in choices:
            raise UserError(f"{override} is a sweep: add -m")
    return key, text


def _set(values: Any, key: str, text: str) -> None:
    with _naming(f"{key}={text}"):
        parsed = OverridesParser.create().parse_override(f"{key}={text}")
        if parsed.is_sweep_override():
            raise UserError(f"{key}={text} is a sweep: add -m, or write a list as [a,b]")
        OmegaConf.update(values, key, parsed.value(), merge=False)


@contextmanager
def _naming(override: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(f"bad value in {override}: {str(error).splitlines()[0]}") from error


def _sweep(schema: type, overrides: Sequence[str]) -> list[list[str]]:
    types, choices = dict(keys_of(schema)), []
    for override in overrides:
        key, _, text = override.partition("=")
        if key not in types or _is_text(types[key], text):
            texts = text.split(",")
        elif types[key] == list[str]:
            texts = re.split(r"(?<=\]),(?=\[)", text)
        else:
            with _naming(override):
                parsed = OverridesParser.create().parse_override(override)
            texts = list(parsed.sweep_string_iterator()) if parsed.is_sweep_override() else [text]
        choices.append([f"{key}={text}" for text in texts] if "=" in override else [override])
    return [list(choice) for choice in product(*choices)]


def _rank() -> int:
    return int(os.environ.get("RANK", 0))


def _log_to_stderr() -> None:
    logger = logging.getLogger("bigs2v")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO if _rank() == 0 else logging.ERROR)
    logger.propagate = False


def _leave(message: str, status: int) -> NoReturn:
    if _rank():
        # Where all ranks have this message, rank 0 prints it and torchrun ends the others.
        time.sleep(SECONDS_FOR_RANK_0_TO_SPEAK)
        message = f"rank {_rank()}: {message}"
    print(" ".join(message.splitlines()), file=sys.stderr, flush=True)
    if "RANK" in os.environ:
        # A normal exit would wait for transfers to ranks that are gone.
        os._exit(status)
    sys.exit(status)

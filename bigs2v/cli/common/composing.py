"""Key=value words and the user's own configs, through Hydra, to the config of each job."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from typing import Any

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from bigs2v.support.configs import (
    CONF,
    GROUPS,
    checked,
    defaults,
    items,
    literal,
    unknown,
    user_keys,
)
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.support.nested import dotted


class Composer:
    def __init__(self, schema: type, folder: str | None = None, name: str | None = None) -> None:
        self.schema, self.types, self.usual = schema, user_keys(schema), defaults()
        self.folder = expanded(folder).absolute() if folder else CONF
        self.file = self.folder / f"{(name or 'config').removesuffix('.yaml')}.yaml"
        if not self.folder.is_dir():
            raise UserError(f"--config-dir {folder} is not a folder")
        if name and not self.file.is_file():
            raise UserError(f"there is no {self.file.name} in {folder or 'any --config-dir'}")

    def jobs(self, words: Sequence[str], multirun: bool = False) -> list[tuple[str, DictConfig]]:
        """Each job's swept overrides, and its config."""
        try:
            with initialize_config_dir(str(self.folder), version_base=None):
                own, choices = self._store_primary(), self._sweep(words, multirun)
                found = [self._compose(choice) for choice in choices]
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            options = ", ".join(error.options or []) or "the files in --config-dir"
            raise UserError(f"{group or 'a config'} must be one of {options}, not {name}") from None
        except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
            raise UserError(" ".join(str(error.__cause__ or error).split())) from error
        first = found[0][0]
        swept = [key for key in first if any(given[key] != first[key] for given, _ in found)]
        jobs, places = [], []
        hashed = getattr(self.schema, "RESULT_KEYS", ())  # only a command that makes runs has them
        for given, values in found:
            shown = {key: f"{key}={given[key]}".replace(" ", "") for key in swept}
            if hashed and swept:
                _place_run(values, shown, hashed)
            places.append(values.get("run" if hashed else "out"))
            # A group, or any of the user's files, may set any key.
            unusual = {key: value for key, value in values.items() if value != self.usual.get(key)}
            config = checked(self.schema, values, own | given | unusual)
            jobs.append((" ".join(shown.values()), config))
        if shared := [place for place in places if place and places.count(place) > 1]:
            raise UserError(f"the jobs of a sweep cannot share {shared[0]}")
        return jobs

    def _store_primary(self) -> dict[str, Any]:
        """The user's config goes over ours, whether or not it says so. Returns its keys."""
        given = self._store_own(self.file.stem) if self._has_own(self.file.stem) else {}
        entries = ["bigs2v", *[f"own_{self.file.stem}"] * self._has_own(self.file.stem), "_self_"]
        chosen = [{f"override {group}": given[group]} for group in GROUPS if group in given]
        primary = {"defaults": entries + chosen, "hydra": {"searchpath": [f"file://{CONF}"]}}
        ConfigStore.instance().store("bigs2v", OmegaConf.load(CONF / "config.yaml"))
        ConfigStore.instance().store("bigs2v_job", primary)
        return given

    def _store_own(self, name: str, *heirs: str) -> dict[str, Any]:
        """Without its choices of groups, which Hydra takes only from a file that overrides ours."""
        own: Any = OmegaConf.to_container(OmegaConf.load(file := self.file.with_stem(name)))
        if not isinstance(own, dict) or "hydra" in own:
            raise UserError(f"{file} must hold keys of bigs2v, and none under hydra:")
        chosen = {group: own.pop(group) for group in GROUPS if isinstance(own.get(group), str)}
        inherited: dict[str, Any] = {}
        listed, entries = own.pop("defaults", None) or [], []
        if not isinstance(listed, list):
            raise UserError(f"defaults in {file} must be a list")
        for entry in listed:
            key = str(next(iter(entry), "")) if isinstance(entry, dict) else ""
            base = str(entry).removesuffix(".yaml")
            if (group := key.removeprefix("override ").lstrip("/")) in GROUPS:
                chosen[group] = entry[key]
            elif base not in (name, *heirs) and self._has_own(base):
                inherited |= self._store_own(base, name, *heirs)
                entries.append(f"own_{base}")
            elif base != "config" and base in (name, *heirs):
                raise UserError(f"{file} inherits from itself")
            elif base != "config":
                entries.append(entry)
        entries += ["_self_"] * ("_self_" not in entries)
        ConfigStore.instance().store(f"own_{name}", {"defaults": entries} | own)
        return inherited | dict(dotted(own)) | chosen

    def _has_own(self, name: str) -> bool:
        plain = self.folder != CONF and "/" not in name
        return plain and self.file.with_name(f"{name}.yaml").exists()

    def _sweep(self, words: Sequence[str], multirun: bool) -> Sequence[Sequence[str]]:
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        overrides = []
        for word in words:
            try:
                override = parser.parse_overrides([self._for_hydra(word, multirun)])[0]
                if override.is_sweep_override() and not multirun:
                    raise UserError(f"{word} is a sweep: add -m, or write a list as [a,b]")
                if not any(BasicSweeper.split_arguments([override], None)):
                    raise UserError(f"{word} has no values to sweep over")
            except HydraException as error:
                raise UserError(f"bad value in {word}: {str(error).splitlines()[0]}") from error
            overrides.append(override)
        return BasicSweeper.split_arguments(overrides, None)[0]

    def _for_hydra(self, word: str, multirun: bool) -> str:
        """Its grammar would reject a path with a comma, and turn the id 2024_01 into a number."""
        key, equals, text = word.lstrip("+").partition("=")
        if not equals:
            raise UserError(f"'{word}' is not of the form key=value: see --help")
        kind = self.types.get(key, str | None)
        if key in GROUPS and key in self.types:
            return f"{key}={text}"
        if key not in self.types and self.folder != CONF and (self.folder / key).is_dir():
            return word
        if not re.fullmatch(r"(?!hydra\b)\w[\w.-]*", key, re.A) or (CONF / key).is_dir():
            raise unknown(key, self.types)
        if kind == list[str]:
            lists = re.split(r"(?<=\]),(?=\[)", text) if multirun else [text]
            text = ",".join(f"[{','.join(map(_quoted, items(each)))}]" for each in lists)
        elif kind in (str, str | None):
            texts = text.split(",") if multirun else [text]
            text = ",".join(t if t == "null" and kind is not str else _quoted(t) for t in texts)
        return f"++{key}={text}"

    def _compose(self, overrides: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the overrides give, and all of this command's values, by dotted key."""
        config = compose("bigs2v_job", list(overrides), return_hydra_config=True)
        HydraConfig.instance().set_config(config)  # for ${hydra:runtime.cwd}
        with open_dict(config):
            del config["hydra"]
        written, pairs = str(config), [each.lstrip("+").split("=", 1) for each in overrides]
        if missing := OmegaConf.missing_keys(config):
            raise UserError(f"{min(missing)} is ??? in the config: give it a value")
        plain: Any = OmegaConf.to_container(config, resolve=True)
        values = dict(dotted(plain))
        given = {key: values.get(key, text) for key, text in pairs}
        # Not this command's: the rest of conf/, and what only serves to be interpolated.
        others = set(self.usual) - set(given)
        for key in set(values) - set(self.types):
            if key in others or re.search(rf"\$\{{\.*{re.escape(key)}[.\[}}]", written):
                del values[key]
        if "dataset" not in self.types:
            return given, {k: v for k, v in values.items() if k in given or "dataset." not in k}
        if not isinstance(dataset := plain["dataset"], dict):
            raise UserError(f"dataset must be a name or hold keys, not {dataset}")
        rest = {k: v for k, v in values.items() if not re.match(r"dataset\.(nodes|relations)", k)}
        # Whole, as a kind without keys has no dotted one.
        named = {key: dataset[key] for key in ("nodes", "relations") if dataset.get(key)}
        for key, entries in named.items():
            if not isinstance(entries, dict):
                raise UserError(f"dataset.{key} takes names, each with its keys, not {entries}")
        self._check_paths(values)
        return given, rest | {f"dataset.{key}": entries for key, entries in named.items()}

    def _check_paths(self, values: Mapping[str, Any]) -> None:
        """A path in a config is often written as if it began at that file."""
        for key, value in values.items() if self.folder != CONF else ():
            if not re.fullmatch(r"dataset\.(.+[._])?(edges|attributes|labels|path)", key):
                continue
            for path in map(str, value if isinstance(value, list) else [value]):
                near = (folder / path for folder in (self.folder / "dataset", self.folder))
                if not os.path.exists(path) and (found := next(filter(os.path.exists, near), None)):  # noqa: PTH110
                    raise UserError(
                        f"{key}: {path} is not in the working directory, where paths begin; "
                        f"did you mean {os.path.relpath(found)}?"
                    )


def _quoted(text: str) -> str:
    return QuotedString(literal(text), Quote.single).with_quotes()


def _place_run(values: dict[str, Any], swept: Mapping[str, str], hashed: Collection[str]) -> None:
    """Each run of a sweep gets a folder of its own, under run= and named by its overrides."""
    parent = values["run"]
    if parent is None:
        if all(key.partition(".")[0] in ("dataset", *hashed) for key in swept):
            return
        described = repr({key: value for key, value in values.items() if key not in swept})
        parent = f"runs/sweep-{sha256(described.encode(errors='replace')).hexdigest()[:10]}"
    name = "_".join(re.sub(r"[^\w=.+]+", "-", word) for key, word in swept.items() if key != "run")
    values["run"] = str(expanded(str(parent)) / name)

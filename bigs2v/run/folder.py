"""The run folder: its files, its config and its lock. docs/run-format.md specifies them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from bigs2v.run.settings import RunSettings, hash_of
from bigs2v.run.vectors.embeddings import source_of
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, owning, remove, replacing, second_name
from bigs2v.support.nested import build, dotted
from bigs2v.support.remote.lease import Lease
from bigs2v.tables.options import DatasetOptions

FORMAT = 2
# In a checkpoint's folder. The first makes it count, and the second marks an exported model.
MANIFEST, ENCODER = "manifest.json", "encoder.safetensors"

CHECKPOINT_NAME = re.compile(r"step-(\d{8,})-g(\d+)")
KEPT_NAME = re.compile(r"[0-9a-f]{10}-[a-z0-9]+(?:-\d+)?(?:-generation-(\d+))?")
OWN_NAMES = (
    *("config.yaml", "metrics.jsonl", "embeddings.parquet"),
    *("checkpoints", "generations", ".lock", ".lease"),
)


def checkpoint_name(generation: int, step: int) -> str:
    return f"step-{step:08d}-g{generation}"


def finished_checkpoints(folder: Path) -> list[tuple[int, int]]:
    """The generation and step of each, newest first."""
    names = (CHECKPOINT_NAME.fullmatch(p.parent.name) for p in folder.glob(f"*/{MANIFEST}"))
    return sorted(((int(name[2]), int(name[1])) for name in names if name), reverse=True)


@dataclass
class StoreReference:
    path: str
    fingerprint: str
    contents: str | None = None


@dataclass(kw_only=True)
class RunConfig:
    """config.yaml. The defaults are for the keys that format 1 lacks."""

    maker: str = "train"
    generation: int
    updates: bool
    source: str
    """The mark that the embeddings have once the run is finished."""
    previous: str | None = None
    """The mark of the generation to go back to."""
    folder: str | None = None
    """Where the run was when these paths were saved."""
    store: StoreReference
    batch_rows: int | None = None
    choices: dict[str, Any] = field(default_factory=dict)
    """What the run chose for keys that were null, by dotted key."""
    settings: dict[str, Any]

    @property
    def dataset(self) -> DatasetOptions:
        return build(DatasetOptions, self.settings["dataset"])

    @classmethod
    def read(cls, path: Path) -> "RunConfig":
        if not path.exists():
            raise UserError(f"{path.parent} is not a run folder: it has no {path.name}")
        try:
            values = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError:
            values = None
        version = values.pop("bigs2v_run_format", None) if isinstance(values, dict) else None
        if not isinstance(version, int):
            raise UserError(f"{path} is not a bigs2v run's: choose another run folder")
        if version > FORMAT:
            raise UserError(f"{path.parent} has run format {version}: upgrade bigs2v")
        with _naming_damage(path):
            return build(cls, values if version > 1 else values | {"source": _first_source(values)})

    def write(self, path: Path) -> None:
        values = {"bigs2v_run_format": FORMAT} | asdict(self)
        with replacing(path) as draft:
            draft.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), "utf-8")


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged, with a key missing or wrong: {error}") from error


def _first_source(config: dict[str, Any]) -> str:
    """Format 1 did not save the mark. It hashed all keys but these."""
    unhashed = "dataset run stores on_change epochs device threads tensorboard"
    left_out = {*unhashed.split(), "checkpoint_minutes", "timeout_minutes"}
    settings = config["settings"]
    values = dict(dotted({key: settings[key] for key in settings.keys() - left_out}))
    extent = settings.get("method") or f"epochs {settings['epochs']}"
    return f"{hash_of(config['store']['fingerprint'], values)} {extent}"


class Run:
    def __init__(self, path: Path | str) -> None:
        self.path = expanded(path)
        self.config_file = self.path / "config.yaml"
        self.metrics = self.path / "metrics.jsonl"
        self.embeddings = self.path / "embeddings.parquet"
        self.checkpoints = self.path / "checkpoints"
        self.generations = self.path / "generations"

    def exists(self) -> bool:
        return self.config_file.exists()

    @cached_property
    def config(self) -> RunConfig:
        """As it was when first asked for, or when the lock was taken."""
        return RunConfig.read(self.config_file)

    def config_files(self) -> list[Path]:
        """Its own, and those of the generations that it keeps."""
        return [self.config_file, *self.generations.glob(f"*/{self.config_file.name}")]

    def write_config(self, config: RunConfig) -> None:
        config.write(self.config_file)
        self.config = config

    def require_maker(self, maker: str) -> None:
        if self.config.maker != maker:
            raise UserError(
                f"{self.path} is from bigs2v {self.config.maker}, and this needs a run of "
                f"bigs2v {maker}: pass another run="
            )

    def settings[S: RunSettings](self, schema: type[S]) -> S:
        self.require_maker(schema.MAKER)
        with _naming_damage(self.config_file):
            return build(schema, self.config.settings)

    def is_finished(self) -> bool:
        return self.exists() and source_of(self.embeddings) == self.config.source

    def kept(self, source: str) -> "Run":
        """Where a generation's config, metrics and embeddings stay once a later job begins."""
        return Run(self.generations / re.sub(r"\W", "-", source))

    def keep_published(self) -> None:
        """Call while the run is finished. The config goes last, and makes the rest count."""
        kept = self.kept(self.config.source)
        kept.path.mkdir(parents=True, exist_ok=True)
        second_name(self.embeddings, kept.embeddings)
        if self.metrics.exists():
            second_name(self.metrics, kept.metrics)
        kept.write_config(self.config)

    def prune_generations(self) -> None:
        """Call once the run is finished: only it and the one before stay."""
        kept = {self.kept(mark).path for mark in (self.config.source, self.config.previous) if mark}
        for folder in set(self.generations.glob("*")) - kept:
            if KEPT_NAME.fullmatch(folder.name):
                remove(folder)

    def next_generation(self) -> int:
        """After a rollback, the highest so far is not the config's."""
        names = (KEPT_NAME.fullmatch(folder.name) for folder in self.generations.glob("*"))
        kept = (int(name[1] or 0) for name in names if name)
        trained = (generation for generation, _ in finished_checkpoints(self.checkpoints))
        return 1 + max(self.config.generation, *kept, *trained, 0)

    @contextmanager
    def locked(self) -> Iterator[Lease | None]:
        """In object storage it gives the lease, which other ranks check before they write."""

        def refuse(advice: str) -> None:
            raise UserError(f"another job is using {self.path}{advice}: wait, or pass run=")

        with owning(self.path, self.path / ".lock", refuse) as lease:
            vars(self).pop("config", None)
            yield lease


def is_run(folder: Path) -> bool:
    with suppress(OSError):
        return b"bigs2v_run_format" in Run(folder).config_file.read_bytes()
    return False


def runs_in(folder: Path) -> list[Run]:
    """Down to a sweep's runs in a project's folder, and without what those runs keep inside."""
    configs = (path for depth in range(4) for path in folder.glob(f"{'*/' * depth}config.yaml"))
    found = {config.parent for config in configs if is_run(config.parent)}
    inner = (path for run in found for path in (*run.glob("generations/*"), *run.glob("links-*")))
    return [Run(path) for path in sorted(found - set(inner), key=lambda path: path.parts)]

"""The run folder: whose it is, whether it matches the job, and how far it got."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from bigs2v.run.embeddings import source_of
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import replacing
from bigs2v.support.nested import build
from bigs2v.training.settings import Settings, result_values
from bigs2v.walks.settings import WalkSettings, walk_values

FORMAT = 1
# In a checkpoint's folder. The first makes it count, and the second marks an exported model.
MANIFEST, ENCODER = "manifest.json", "encoder.safetensors"

RunSettings = Settings | WalkSettings


def checkpoint_name(generation: int, step: int) -> str:
    return f"step-{step:08d}-g{generation}"


def finished_checkpoints(folder: Path) -> list[tuple[int, int]]:
    """The generation and step of each, newest first."""
    names = (
        re.fullmatch(r"step-(\d+)-g(\d+)", p.parent.name) for p in folder.glob(f"*/{MANIFEST}")
    )
    return sorted(((int(name[2]), int(name[1])) for name in names if name), reverse=True)


def _maker(settings: RunSettings) -> str:
    return "walk" if isinstance(settings, WalkSettings) else "train"


def _deciding(values: Mapping[str, Any], maker: str) -> dict[str, Any]:
    return walk_values(values) if maker == "walk" else result_values(values)


def result_hash(settings: RunSettings, fingerprint: str) -> str:
    """Covers the graph and every key that affects the result, except `epochs`."""
    values = _deciding(settings.as_dict(), _maker(settings))
    described = json.dumps([fingerprint, values], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:10]


def source(settings: RunSettings, fingerprint: str) -> str:
    """The mark on exported files, which ties them to the job that made them."""
    extent = f"epochs {settings.epochs}" if isinstance(settings, Settings) else settings.method
    return f"{result_hash(settings, fingerprint)} {extent}"


def is_from_train(embeddings: Path) -> bool:
    return " epochs " in (source_of(embeddings) or "")


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.embeddings = path / "embeddings.parquet"

    @property
    def checkpoints(self) -> Path:
        """Where the model is. A run of walks has none, so whatever needs one stops here."""
        self.require_maker("train")
        return self.path / "checkpoints"

    @classmethod
    def of(cls, settings: RunSettings, store: Store) -> "Run":
        default = f"runs/{store.name}-{result_hash(settings, store.fingerprint)}"
        return cls(Path(settings.run or default).expanduser())

    def read_config(self) -> dict[str, Any]:
        if not self.config.exists():
            raise UserError(f"{self.path} is not a run folder: it has no {self.config.name}")
        try:
            config = yaml.safe_load(self.config.read_bytes())
        except yaml.YAMLError:
            config = None
        if not isinstance(config, dict) or "bigs2v_run_format" not in config:
            raise UserError(f"{self.config} is not a bigs2v run's: choose another run folder")
        if config["bigs2v_run_format"] > FORMAT:
            raise UserError(
                f"{self.path} has run format {config['bigs2v_run_format']}: upgrade bigs2v"
            )
        return config

    def maker(self) -> str:
        """The command that made the run: train or walk."""
        return str(self.read_config().get("maker", "train"))

    def require_maker(self, maker: str) -> None:
        if not self.config.exists() or self.maker() == maker:
            return
        if maker == "walk":
            raise UserError(f"{self.path} holds a model from bigs2v train: pass another run=")
        raise UserError(
            f"{self.path} is from bigs2v walk, which keeps no model to train on or to embed new "
            "nodes with: walk the new graph, or use bigs2v train with another run="
        )

    def settings(self) -> RunSettings:
        values = self.read_config()["settings"]
        return build(WalkSettings, values) if self.maker() == "walk" else build(Settings, values)

    def finished_source(self) -> str | None:
        """The embeddings' mark, if they are those of the settings that the folder now has."""
        expected = source(self.settings(), self.read_config()["store"]["fingerprint"])
        return expected if source_of(self.embeddings) == expected else None

    def finished_embeddings(self) -> Path:
        """While the run is trained on or updated, these are still its earlier ones."""
        self.read_config()
        if not self.embeddings.exists():
            raise UserError(
                f"{self.path} has no {self.embeddings.name} yet: "
                f"continue it with bigs2v {self.maker()} run={self.path}"
            )
        return self.embeddings

    def find_store(self, stores: Path) -> Path:
        """The store that the run was trained on, built again from its files if it is gone."""
        saved = self.read_config()["store"]
        path = Path(saved["path"])
        for place in (path, self.path / "stores" / path.name, stores / path.name):
            if place.exists():
                return place
        rebuilt = ensure_store(self.settings().dataset, stores)
        if Store(rebuilt).fingerprint != saved["fingerprint"]:
            raise UserError(f"the store {path} is gone, and its input files have changed")
        return rebuilt

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock with its process, so a dead job blocks nothing."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"another job is using {self.path}: wait, or pass run=") from None
        with held:
            yield

    def changes(self, settings: RunSettings, store: Store, steps: int = 0) -> list[str]:
        """How this job differs from what the folder holds. An error unless `on_change` allows."""
        if not self.config.exists():
            self._check_unused()
            return []
        self.require_maker(_maker(settings))
        changes = self._differences(settings, store)
        if not changes and isinstance(settings, Settings) and self._is_beyond(settings, steps):
            changes.append(f"it has trained for more than epochs={settings.epochs}")
        if changes and settings.on_change == "error":
            update = "on_change=update to start from it, " if self.maker() == "train" else ""
            raise UserError(
                f"{self.path} holds another run ({'; '.join(changes)}): pass another run=, "
                f"{update}or on_change=restart to replace it"
            )
        return changes

    def claim(
        self, settings: RunSettings, store: Store, anew: bool, updates: bool = False
    ) -> dict[str, Any]:
        """Make the folder this job's. Its embeddings and their model stay until new ones exist."""
        saved = self.read_config() if self.config.exists() else {"generation": 0, "updates": False}
        config = {
            "bigs2v_run_format": FORMAT,
            "maker": _maker(settings),
            "generation": saved["generation"] + anew,
            "updates": updates if anew else saved["updates"],
            "store": {"path": str(store.path.resolve()), "fingerprint": store.fingerprint},
        }
        if isinstance(settings, Settings):
            config["batch_rows"] = settings.rows_per_batch(store.nodes)
        config["settings"] = settings.as_dict()
        if anew:
            self.metrics.unlink(missing_ok=True)
        self.write_config(config)
        return config

    def write_config(self, config: dict[str, Any]) -> None:
        with replacing(self.config) as draft:
            draft.write_bytes(
                yaml.safe_dump(config, sort_keys=False, allow_unicode=True, encoding="utf-8")
            )

    def _check_unused(self) -> None:
        for path in (self.metrics, self.checkpoints, self.embeddings):
            if path.exists():
                raise UserError(
                    f"{self.path} is not a run folder, and a run would overwrite {path.name}: "
                    "choose another folder"
                )

    def _differences(self, settings: RunSettings, store: Store) -> list[str]:
        saved, maker = self.read_config(), _maker(settings)
        before, now = _deciding(saved["settings"], maker), _deciding(settings.as_dict(), maker)
        changes = [
            f"{key} was {before.get(key)}, is now {value}"
            for key, value in now.items()
            if before.get(key) != value
        ]
        if saved["store"]["fingerprint"] != store.fingerprint:
            changes.insert(0, "the graph or the way to read it differs")
        return changes

    def _is_beyond(self, settings: Settings, steps: int) -> bool:
        saved = self.read_config()
        newest = max(finished_checkpoints(self.checkpoints), default=(0, 0))
        return newest > (saved["generation"], steps) or bool(
            saved["settings"]["epochs"] > settings.epochs and self.finished_source()
        )

"""Which folder a job belongs in, how it differs from what is there, and taking the folder over."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

from bigs2v.readers.sources import locate
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import Run, RunConfig, S, StoreReference
from bigs2v.run.settings import RunSettings
from bigs2v.run.stores import find_store, moved_paths, note_user
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.nested import build

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement(Generic[S]):
    run: Run
    settings: S
    store: Store

    def changes(self) -> list[str]:
        """How the job differs from what the folder holds."""
        if not self.run.exists():
            return []
        before = self.run.settings(type(self.settings)).result_values()
        changes = [
            f"{key} was {before[key]}, is now {value}"
            for key, value in self.settings.result_values().items()
            if before[key] != value
        ]
        if self.run.config.store.fingerprint != self.store.fingerprint:
            changes.insert(0, "the graph or the way to read it differs")
        return changes

    def is_finished(self) -> bool:
        if not self.run.is_finished() or self.changes():
            return False
        return self.run.settings(type(self.settings)).extent == self.settings.extent

    def begins_anew(self, more_changes: Sequence[str] = ()) -> bool:
        """Whether the job replaces what the folder holds. An error unless `on_change` allows it."""
        run, changes = self.run, self.changes() or more_changes
        for path in () if run.exists() else (run.metrics, run.checkpoints, run.embeddings):
            if path.exists():
                raise UserError(
                    f"{run.path} is not a run folder, and a run would overwrite {path.name}: "
                    "choose another folder"
                )
        if changes and self.settings.on_change == "error":
            ways = (f"on_change={key} {use}" for key, use in self.settings.ON_CHANGE.items())
            raise UserError(
                f"{run.path} holds another run ({'; '.join(changes)}): "
                f"pass another run=, or {', or '.join(ways)}"
            )
        return bool(changes)

    def claim(self, anew: bool, updates: bool = False, batch_rows: int | None = None) -> RunConfig:
        """Make the folder this job's. Its embeddings and their model stay until new ones exist."""
        run, store = self.run, self.store
        saved = run.config if run.exists() else None
        generation = saved.generation + anew if saved else 0
        mark = f"{self.settings.result_hash(store.fingerprint)} {self.settings.extent}"
        if anew:
            run.metrics.unlink(missing_ok=True)
        run.write_config(
            RunConfig(
                maker=self.settings.MAKER,
                generation=generation,
                updates=saved.updates if saved and not anew else updates,
                source=f"{mark} generation {generation}" if generation else mark,
                store=StoreReference(str(store.path.resolve()), store.fingerprint),
                batch_rows=batch_rows,
                choices=saved.choices if saved and (updates or not anew) else {},
                settings=self.settings.as_dict(),
            )
        )
        note_user(store.path, run.path)
        return run.config


def place(settings: S, store: Store | None = None) -> Placement[S]:
    """The job that `settings` ask for, on `store` or else on their dataset."""
    run = Run(settings.run) if settings.run else None
    if run and run.exists():
        if store is None and not settings.is_given("dataset"):
            return _continued(run, settings)
        saved = run.settings(type(settings))
        if settings.on_change == "update" and (model := Encoder.find(run)):
            # Not the settings of an update that failed since.
            saved = build(type(settings), model.about["settings"])
        if settings.on_change != "restart":
            settings = _following(saved, settings)
    store = store or _store_for(settings)
    return Placement(run, settings, store) if run else _by_default_name(settings, store)


def earlier_columns(settings: RunSettings) -> dict[str, Any] | None:
    """How the model that this job updates, or goes on updating, read its tables."""
    run = Run(settings.run or "")
    if not (settings.run and run.exists()) or settings.on_change == "restart":
        return None
    encoder = (settings.on_change == "update" or run.config.updates) and Encoder.find(run)
    return encoder.about["columns"] if encoder else None


def _store_for(settings: RunSettings) -> Store:
    stores = Path(settings.stores).expanduser()
    return Store(ensure_store(settings.dataset, stores, earlier_columns(settings)))


def _following(saved: S, settings: S) -> S:
    """A default that has changed since is no reason to refuse a run, or to update it otherwise."""
    now = settings.result_values()
    kept = {
        key: value
        for key, value in saved.result_values().items()
        if value != now[key] and settings.follows(key, value)
    }
    if kept and settings.is_given("dataset"):
        log.info(f"Keeping the run's {' '.join(f'{key}={value}' for key, value in kept.items())}")
    return settings.with_values(kept)


def _continued(run: Run, settings: S) -> Placement[S]:
    """Without a dataset, the job is the run's own: on its files, or else on its store."""
    saved = run.settings(type(settings)).with_values(moved_paths(run))
    own = {key: getattr(saved, key) for key in settings.OWN_KEYS if not settings.is_given(key)}
    settings = replace(_following(saved, settings), **own)
    try:
        locate(settings.dataset)
    except UserError:
        if settings.on_change == "update":
            raise
        return Placement(run, settings, Store(find_store(run, Path(settings.stores).expanduser())))
    return Placement(run, settings, _store_for(settings))


def _by_default_name(settings: S, store: Store) -> Placement[S]:
    """The same command may have made its run under earlier defaults."""
    placements = [
        Placement(Run(f"runs/{store.name}-{each.result_hash(store.fingerprint)}"), each, store)
        for each in (settings, settings.under_first_defaults())
    ]
    return next((each for each in placements if each.run.exists()), placements[0])

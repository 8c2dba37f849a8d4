"""Which folder a job belongs in, how it differs from what is there, and taking the folder over."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bigs2v.readers.sources import locate
from bigs2v.run.encoder import Encoder
from bigs2v.run.folder import OWN_NAMES, Run, RunConfig, StoreReference
from bigs2v.run.outputs import Outputs
from bigs2v.run.settings import RunSettings
from bigs2v.run.stores import find_store, is_graph_of, kept_store, moved_paths, note_user
from bigs2v.store.build import ensure_store
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.support.nested import build

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement[S: RunSettings]:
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
        if not is_graph_of(self.run.path, self.run.config, self.store):
            changes.insert(0, "the graph or the way to read it differs")
        return changes

    def is_finished(self) -> bool:
        if self._restarts() or not self.run.is_finished() or self.changes():
            return False
        return self.run.settings(type(self.settings)).extent == self.settings.extent

    def leave_finished(self) -> None:
        """Labels or paths may have changed, and `evaluate` is to find the new ones."""
        run, store = self.run, self.store
        note_user(store.path, run.path)
        if run.config.store.fingerprint != store.fingerprint:
            with run.locked():
                if self.is_finished():
                    run.config.settings["dataset"] = self.settings.as_dict()["dataset"]
                    run.write_config(replace(run.config, store=_reference(store)))
        log.info(f"{run.path} is already finished: see {run.embeddings}")

    def _restarts(self) -> bool:
        """Even where nothing differs. Only a full training that was broken off is resumed."""
        if self.settings.on_change != "restart" or not self.run.exists():
            return False
        return self.run.is_finished() or self.run.config.updates

    def begins_anew(self, more_changes: Sequence[str] = ()) -> bool:
        """Whether the job replaces what the folder holds. An error unless `on_change` allows it."""
        run, changes = self.run, self.changes() or more_changes
        for path in () if run.exists() else (run.path / name for name in OWN_NAMES):
            if not path.name.startswith(".") and path.exists():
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
        return bool(changes) or self._restarts()

    def claim(self, anew: bool, updates: bool = False, batch_rows: int | None = None) -> RunConfig:
        """Make the folder this job's. Its embeddings and their model stay until new ones exist."""
        run, store = self.run, self.store
        saved = run.config if run.exists() else None
        generation = 0 if saved is None else run.next_generation() if anew else saved.generation
        source = f"{self.settings.result_hash(store.contents)} {self.settings.extent}"
        source += f" generation {generation}" * (generation > 0)
        if saved and not anew and run.settings(type(self.settings)).extent == self.settings.extent:
            source = saved.source  # which format 1 made otherwise
        previous = saved and saved.previous
        if saved and run.is_finished() and saved.source != source:
            run.keep_published()
            previous = saved.source
        if anew:
            run.metrics.unlink(missing_ok=True)
        note_user(store.path, run.path)
        run.write_config(
            RunConfig(
                maker=self.settings.MAKER,
                generation=generation,
                updates=saved.updates if saved and not anew else updates,
                source=source,
                previous=previous or None,
                folder=str(run.path.absolute()),
                store=_reference(store),
                batch_rows=batch_rows,
                choices=saved.choices if saved and (updates or not anew) else {},
                settings=self.settings.as_dict(),
            )
        )
        return run.config


def _reference(store: Store) -> StoreReference:
    return StoreReference(str(store.path.resolve()), store.fingerprint, store.contents)


def place[S: RunSettings](settings: S, store: Store | None = None) -> Placement[S]:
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
    return _on_store(run, settings, store)


def own_store(settings: RunSettings, name: str, fingerprints: list[str]) -> Path | None:
    """A run stays on the store that it names, though a later reader would build another."""
    if settings.on_change == "restart":
        return None
    runs = [run for run, _ in _default_runs(settings, name, fingerprints)]
    for run in [Run(settings.run)] if settings.run else runs:
        if run.exists() and run.config.store.fingerprint in fingerprints[1:]:
            return kept_store(run.path, run.config, expanded(settings.stores))
    return None


def _on_store[S: RunSettings](
    run: Run | None, settings: S, store: Store | None = None
) -> Placement[S]:
    if store is None:
        if run:
            Outputs(settings.dataset).new_run(run)
        stores, kept = expanded(settings.stores), partial(own_store, settings)
        store = Store(ensure_store(settings.dataset, stores, earlier_columns(settings), kept))
    if run is None:
        return _by_default_name(settings, store)
    if settings.dataset.store and run.exists() and is_graph_of(run.path, run.config, store):
        settings = replace(settings, dataset=run.config.dataset)  # `infer` reads tables by it
    return Placement(run, settings, store)


def earlier_columns(settings: RunSettings) -> dict[str, Any] | None:
    """How the model that this job updates, or goes on updating, read its tables."""
    run = Run(settings.run or "")
    if not (settings.run and run.exists()) or settings.on_change == "restart":
        return None
    encoder = (settings.on_change == "update" or run.config.updates) and Encoder.find(run)
    if not encoder:
        return None
    shape = encoder.architecture
    layout = "dense" if shape.dense_attributes else "sparse" if shape.attributes else None
    return encoder.about["columns"] | {"attribute_layout": layout}


def _following[S: RunSettings](saved: S, settings: S) -> S:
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


def _continued[S: RunSettings](run: Run, settings: S) -> Placement[S]:
    """Without a dataset, the job is the run's own: on its files, or else on its store."""
    saved = run.settings(type(settings)).with_values(moved_paths(run.path, run.config))
    own = {key: getattr(saved, key) for key in settings.OWN_KEYS if not settings.is_given(key)}
    settings = replace(_following(saved, settings), **own)
    try:
        locate(settings.dataset)
    except UserError:
        if settings.on_change == "update":
            raise
        store = find_store(run.path, run.config, expanded(settings.stores))
        return Placement(run, settings, Store(store))
    return _on_store(run, settings)


def _default_runs[S: RunSettings](
    settings: S, name: str, graphs: Sequence[str]
) -> list[tuple[Run, S]]:
    """The same command may have made its run under earlier defaults."""
    return [
        (Run(f"runs/{name}-{each.result_hash(graph)}"), each)
        for each in (settings, settings.under_first_defaults())
        for graph in graphs
    ]


def _by_default_name[S: RunSettings](settings: S, store: Store) -> Placement[S]:
    """Format 1 named a run by its store's fingerprint, which other labels change."""
    twins = []
    for path in store.path.parent.glob(f"{store.name}-*.zarr"):
        with suppress(UserError):
            other = Store(path)
            if other.nonzeros == store.nonzeros and other.contents == store.contents:
                twins.append(other.fingerprint)
    found = _default_runs(settings, store.name, [store.contents, *store.fingerprints, *twins])
    return Placement(*next((each for each in found if each[0].exists()), found[0]), store)

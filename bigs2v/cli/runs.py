"""usage: bigs2v runs [key=value ...]

Compare runs: the settings in which they differ, their time in steps, and what `evaluate` found.

  bigs2v runs
  bigs2v runs runs=runs/sweep

  runs=   the folder that holds them, or holds their sweeps (runs)
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bigs2v.cli.command import command
from bigs2v.evaluation.tables import Table
from bigs2v.run.folder import Run
from bigs2v.run.metrics import read_metrics
from bigs2v.support.errors import UserError
from bigs2v.support.nested import dotted


@dataclass
class RunsOptions:
    runs: str = "runs"


def execute(options: RunsOptions) -> None:
    folder, settings, results = Path(options.runs).expanduser(), {}, {}
    for config in sorted(p for up in ("", "*/", "*/*/") for p in folder.glob(f"{up}config.yaml")):
        run = Run(config.parent)
        try:
            saved = run.config.settings
        except UserError as error:
            print(f"Left out: {error}")
            continue
        settings[run.path] = {k: str(v) for k, v in dotted(saved) if k not in ("run", "on_change")}
        results[run.path] = _results(run)
    if not settings:
        print(f"There are no runs in {folder}")
        return
    keys = dict.fromkeys(key for row in settings.values() for key in row)
    header = [k for k in keys if len({row[k] for row in settings.values() if k in row}) > 1]
    header += dict.fromkeys(key for row in results.values() for key in row)
    rows = [[str(p), *((settings[p] | results[p]).get(k, "-") for k in header)] for p in settings]
    print(Table(f"Runs in {folder}", ["run", *header], rows))


def _results(run: Run) -> dict[str, str]:
    found = {
        "command": run.config.maker,
        "state": "finished" if run.is_finished() else "unfinished",
    }
    if steps := read_metrics(run.metrics):
        found["seconds"] = f"{sum(step['seconds'] for step in steps):.1f}"
    report = run.path / "report.json"
    # A report that is older than the vectors is of others, and any other file may have its name.
    with suppress(OSError, ValueError, TypeError, AttributeError):
        if report.stat().st_mtime >= run.embeddings.stat().st_mtime:
            scores = json.loads(report.read_bytes())
            for trial, f1 in scores.get("classification", {}).get("model", {}).items():
                found[f"micro-F1 {trial}"] = f"{f1['micro']:.1f}"
            found |= {k: f"{v:.1f}" for k, v in scores.get("links", {}).get("model", {}).items()}
    return found


def main(arguments: Sequence[str] | None = None) -> None:
    command(execute, RunsOptions, __doc__, arguments)

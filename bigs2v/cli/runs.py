"""usage: bigs2v runs [key=value ...]

Compare runs: the settings in which they differ, their time in steps, and what `evaluate` found.

  bigs2v runs
  bigs2v runs runs=runs/sweep

  runs=   the folder that holds them, or holds their sweeps (runs)
"""

import json
from contextlib import suppress
from dataclasses import dataclass

from bigs2v.cli.common.command import command
from bigs2v.evaluation.tables import Table
from bigs2v.run.folder import Run, runs_in
from bigs2v.run.metrics import read_metrics
from bigs2v.run.vectors.embeddings import source_of
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded
from bigs2v.support.nested import dotted


@dataclass
class RunsOptions:
    runs: str = "runs"


def execute(options: RunsOptions) -> None:
    folder, settings, results = expanded(options.runs), {}, {}
    for run in runs_in(folder):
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
    # Any other file may have the report's name.
    with suppress(OSError, ValueError, TypeError, AttributeError):
        scores = json.loads(report.read_bytes())
        # One of 0.1.0 does not say which vectors it is of.
        newer = report.stat().st_mtime >= run.embeddings.stat().st_mtime
        if scores["source"] == source_of(run.embeddings) if "source" in scores else newer:
            for trial, f1 in scores.get("classification", {}).get("model", {}).items():
                found[f"micro-F1 {trial}"] = f"{f1['micro']:.1f}"
            found |= {k: f"{v:.1f}" for k, v in scores.get("links", {}).get("model", {}).items()}
    return found


main = command(execute, RunsOptions, __doc__)

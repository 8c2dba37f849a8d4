"""usage: bigs2v stores [key=value ...]

List the stores, with their sizes and the runs that use them.

  bigs2v stores
  bigs2v stores remove_unused=true

  stores=          the folder for stores (stores)
  remove_unused=   true removes those that no run uses; their input files can build them again
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bigs2v.cli.command import command
from bigs2v.run.stores import users_of
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError


@dataclass
class StoresOptions:
    stores: str
    remove_unused: bool = False


def execute(options: StoresOptions) -> None:
    paths = sorted(Path(options.stores).expanduser().glob("*.zarr"))
    if not paths:
        print(f"There are no stores in {options.stores}")
    for path in paths:
        print(f"{path}: {_tend(path, options.remove_unused)}")


def _tend(path: Path, remove_unused: bool) -> str:
    try:
        nodes = Store(path).nodes
    except UserError as error:  # it may be someone else's Zarr data
        return f"left alone ({error})"
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    described, users = f"{nodes:,} nodes, {size / 2**20:,.1f} MiB", users_of(path)
    if users:
        return f"{described}, used by" + "".join(f"\n  {run}" for run in users)
    if not remove_unused:
        return f"{described}, unused"
    # Renamed first, so that a half-removed store is never taken for a whole one.
    doomed = path.with_name(f".{path.stem}.removed")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(path.rename(doomed))
    return f"{described}, removed"


def main(arguments: Sequence[str] | None = None) -> None:
    command(execute, StoresOptions, __doc__, arguments)

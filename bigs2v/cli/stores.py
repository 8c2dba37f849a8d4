"""usage: bigs2v stores [key=value ...]

List the stores, with their sizes and the runs that use them.

  bigs2v stores
  bigs2v stores remove_unused=true

  stores=          the folder for stores (stores)
  remove_unused=   true removes those that no run uses, unless their input files are gone
"""

from dataclasses import dataclass
from pathlib import Path

from bigs2v.cli.common.command import command
from bigs2v.run.stores import users_of
from bigs2v.store.format import read_manifest
from bigs2v.store.usage import noted_inputs, unheld
from bigs2v.support.errors import UserError
from bigs2v.support.files import expanded, for_each, is_there, remove


@dataclass
class StoresOptions:
    stores: str
    remove_unused: bool = False


def execute(options: StoresOptions) -> None:
    paths = sorted(expanded(options.stores).glob("*.zarr"))
    if not paths:
        print(f"There are no stores in {options.stores}")
    for path in paths:
        print(f"{path}: {_tend(path, options.remove_unused)}")


def _tend(path: Path, remove_unused: bool) -> str:
    try:
        nodes = read_manifest(path)["nodes"]
    except UserError as error:  # it may be someone else's Zarr data
        return f"left alone ({error})"
    size = sum(for_each(lambda file: file.stat().st_size * file.is_file(), path.rglob("*")))
    described, users = f"{nodes:,} nodes, {size / 2**20:,.1f} MiB", users_of(path)
    if users:
        return f"{described}, used by" + "".join(f"\n  {run}" for run in users)
    if lost := [places[0] for places in noted_inputs(path) if not any(map(is_there, places))]:
        return f"{described}, unused, and only to be deleted by hand, since {lost[0]} is gone"
    if not remove_unused:
        return f"{described}, unused"
    with unheld(path) as free:
        if not free or users_of(path):
            return f"{described}, open in a job"
        remove(path)
    return f"{described}, removed"


main = command(execute, StoresOptions, __doc__)

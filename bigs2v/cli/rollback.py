"""usage: bigs2v rollback [key=value ...]

Go back to the vectors, model and settings that a run had before its last update or restart.
The newer ones are kept, so a second rollback undoes the first.

  bigs2v rollback run=runs/mine

  run=   the run folder
"""

import logging
from dataclasses import dataclass

from bigs2v.cli.common.command import command
from bigs2v.run.folder import Run
from bigs2v.run.generation import roll_back
from bigs2v.support.errors import require

log = logging.getLogger("bigs2v")


@dataclass
class RollbackOptions:
    run: str | None

    def __post_init__(self) -> None:
        require(bool(self.run), "run", self.run, "a run folder")


def execute(options: RollbackOptions) -> None:
    run = Run(str(options.run))
    left = run.config.source
    with run.locked():
        roll_back(run)
    log.info(f"{run.path} now holds '{run.config.source}', in place of '{left}'")


main = command(execute, RollbackOptions, __doc__)

"""Checking that all ranks see the same store and run folder."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path

from bigs2v.distributed.world import World
from bigs2v.store.reader import Store
from bigs2v.support.errors import UserError


def open_store(world: World, find: Callable[[], Path]) -> Store:
    """The store that rank 0 finds or builds. Its name holds its fingerprint."""
    path = world.on_first(find)
    world.on_each(lambda: _look_for(path, path, world))
    return Store(path)


def check_shared(folder: Path, world: World) -> None:
    """A folder of the same name may be on each host's own disk, so look for a fresh file in it."""
    if world.size > 1:
        token = folder / world.on_first(lambda: f".shared-{secrets.token_hex(6)}")
        world.on_first(token.touch)
        try:
            world.on_each(lambda: _look_for(token, folder, world))
        finally:
            if world.rank == 0:
                token.unlink(missing_ok=True)


def _look_for(path: Path, folder: Path, world: World) -> None:
    if not path.exists():
        raise UserError(
            f"rank {world.rank} on {socket.gethostname()} does not see the same {folder} as "
            "rank 0: stores= and run= must be on a file system that all hosts share, or be URLs"
        )

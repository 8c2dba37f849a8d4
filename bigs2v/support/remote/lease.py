"""One owner for a folder in object storage, which has no locks, and without trusting any clock.

A lease is the highest-numbered object in its folder, and is made only if it does not exist. Its
owner keeps changing it. Whoever sees it unchanged for `SECONDS` may make the next.
"""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event, Lock

from bigs2v.support.background import in_background
from bigs2v.support.errors import StorageError
from bigs2v.support.remote.url import GUARDS, Url

log = logging.getLogger(__name__)

SECONDS = 15.0
BEATS = 10
RELEASED = b"released"


class Lease:
    def __init__(self, folder: Url, file: Url, token: str) -> None:
        self.folder, self.file, self.token = folder, file, token
        self._sure_until = 0.0

    def __reduce__(self) -> tuple[object, ...]:
        return Lease, (self.folder, self.file, self.token)

    def check(self) -> None:
        """Before a write. One look serves for a beat."""
        if (now := time.monotonic()) > self._sure_until:
            self._require_own()
            self._sure_until = now + SECONDS / BEATS

    def _require_own(self) -> None:
        if _newest(self.file.parent) != self.file or not _read(self.file).startswith(
            self.token.encode()
        ):
            raise StorageError(f"another job has taken {self.folder} over, so this one stops")

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """In any process of the job: nothing in the folder is changed once the lease is lost."""
        if self.folder in GUARDS:
            yield
            return
        GUARDS[self.folder] = self.check
        try:
            yield
        finally:
            del GUARDS[self.folder]


class OwnLease(Lease):
    """In the process that renews it."""

    def __init__(self, folder: Url, file: Url) -> None:
        super().__init__(folder, file, secrets.token_hex(8))
        self._beats, self._renewing, self._ended = count(), Lock(), Event()

    def check(self) -> None:
        if time.monotonic() > self._sure_until:
            self._renew()

    def _renew(self) -> None:
        with self._renewing:
            now = time.monotonic()
            self._require_own()
            self.file.write_text(f"{self.token} {next(self._beats)}")
            # Whoever makes the next one after this look sees the change, and steps back.
            self._require_own()
            self._sure_until = now + SECONDS / 2

    def _keep(self) -> None:
        while not self._ended.wait(SECONDS / BEATS):
            with suppress(StorageError, OSError):  # the next write finds out
                self._renew()

    @contextmanager
    def held(self) -> Iterator["OwnLease"]:
        keeping = in_background(self._keep)
        try:
            with self.guarding():
                yield self
        finally:
            self._ended.set()
            # After an outage it is left to run out.
            if time.monotonic() < self._sure_until:
                keeping.result()
                with suppress(StorageError, OSError):
                    self._require_own()
                    self.file.write_bytes(RELEASED)


def take(folder: Url, leases: Url, quiet: bool = False) -> OwnLease | None:
    """The lease on `folder`, or None if another job has it. The name of `leases` ends in .lease."""
    last = _newest(leases)
    seen = _read(last) if last else RELEASED
    if last and seen != RELEASED:
        if not quiet:
            log.info(f"Waiting up to {SECONDS:g} s to see whether the last job in {folder} is gone")
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline and seen != RELEASED:
            time.sleep(SECONDS / BEATS / 4)
            if (now := _read(last)) not in (seen, RELEASED):
                return None
            seen = now
    lease = OwnLease(folder, leases / f"{int(last.name) + 1 if last else 0:08d}")
    try:
        lease.file.write_bytes(lease.token.encode(), only_new=True)
    except FileExistsError:
        return None
    if _newest(leases) != lease.file or (last and _read(last) not in (seen, RELEASED)):
        lease.file.unlink(missing_ok=True)
        return None
    if last:
        last.unlink(missing_ok=True)
    return lease


def _newest(leases: Url) -> Url | None:
    return max((file for file in leases.iterdir() if file.name.isdigit()), default=None)


def _read(file: Url) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""

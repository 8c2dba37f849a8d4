"""Showing that long work goes on: a bar on a terminal, and plain lines in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, RLock

from tqdm import tqdm

from bigs2v.support.background import in_background
from bigs2v.support.terminal import printable

log = logging.getLogger(__name__)
# Its own lock is between processes, and would start one more process to clean up after it.
tqdm.set_lock(RLock())

SECONDS_WORTH_A_BAR, SECONDS_BETWEEN_LINES = 0.5, 10


class Progress:
    def __init__(self, title: str, total: int | None, done: int) -> None:
        self.title, self.total, self.done = title, total, done
        self.detail = ""
        self._began, self._done_before = time.monotonic(), done

    def advance(self, count: int = 1) -> None:
        self.done += count

    def __str__(self) -> str:
        seconds, done = time.monotonic() - self._began, self.done - self._done_before
        state = f"{tqdm.format_interval(seconds)} so far"
        if self.total and done:
            left = tqdm.format_interval(seconds * (self.total - self.done) / done)
            state = f"{self.done:,}/{self.total:,}, {left} left"
        return printable(f"{self.title}: {state}" + f"; {self.detail}" * bool(self.detail))


# In a log, work within work speaks for both.
_open: list[Progress] = []


@contextmanager
def progress(
    title: str, total: int | None = None, done: int = 0, always: bool = False
) -> Iterator[Progress]:
    """Report from a thread, so that even one long call is never silent.

    Short work says nothing, unless it is `always` to leave a bar on a terminal.
    """
    work, ended = Progress(title, total, done), Event()
    _open.append(work)
    reporter = in_background(
        partial(_draw, always) if sys.stderr.isatty() else _write_lines, work, ended
    )
    try:
        yield work
    finally:
        ended.set()
        reporter.result()
        _open.remove(work)


def _write_lines(work: Progress, ended: Event) -> None:
    while not ended.wait(SECONDS_BETWEEN_LINES):
        if _open[0] is work:
            log.info(str(_open[-1]))


def _draw(always: bool, work: Progress, ended: Event) -> None:
    if not log.isEnabledFor(logging.INFO) or (not always and ended.wait(SECONDS_WORTH_A_BAR)):
        return
    form = None if work.total else "{desc}: {elapsed}"
    with tqdm(
        None, printable(work.title), work.total, always, initial=work.done, bar_format=form
    ) as bar:
        over = False
        while not over:
            over = ended.wait(0.2)
            bar.n = work.done
            bar.set_postfix_str(printable(work.detail))

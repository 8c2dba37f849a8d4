"""What a call tells its caller: warnings always, and the command's messages on request."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

from bigs2v.support.errors import naming_lack_of_memory
from bigs2v.support.terminal import printable, printable_record

# The lines of a summary by which the input was not taken whole, and those that are no news.
_DOUBTFUL = re.compile(r"^check:|left out")
_EXPECTED = re.compile(
    r"\(comments: [\d,]+\)$|left out \((ignored|label)\)|\(0 edges of weight 0|: __index_level_0__$"
)


def warn(message: str) -> None:
    """At the caller's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    ours = takewhile(lambda name: name.startswith("bigs2v."), modules)
    warnings.warn(printable(message), stacklevel=1 + len(list(ours)))


def warn_about(summary: Iterable[str]) -> None:
    for line in summary:
        if _DOUBTFUL.search(line) and not _EXPECTED.search(line):
            warn(line)


@contextmanager
def speaking(verbose: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("bigs2v"), logging.StreamHandler()
    level, propagate = logger.level, logger.propagate
    handler.addFilter(printable_record)
    if verbose:
        logger.setLevel(logging.INFO)
        logger.propagate = False
    elif logger.hasHandlers():  # the caller's own logging prints them
        handler.addFilter(lambda _: False)
    logger.addHandler(handler)
    try:
        with naming_lack_of_memory():
            yield
    finally:
        logger.removeHandler(handler)
        if verbose:
            logger.setLevel(level)
            logger.propagate = propagate

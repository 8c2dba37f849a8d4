"""Turning SIGTERM, SIGUSR1 and Ctrl-C into a flag that the training loop acts on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()

    def note(number: int, _frame: object) -> None:
        request.signal = number

    # Python lets only the main thread handle signals.
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""Turning SIGTERM, SIGUSR1 and Ctrl-C into a flag that the training loop acts on."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()

    def note(number: int) -> None:
        request.signal = number

    with _handling(STOP_SIGNALS, note):
        yield request


class Terminated(BaseException):
    """Like KeyboardInterrupt, it passes every handler of errors."""


@contextmanager
def terminable() -> Iterator[None]:
    """Outside the loop there is nothing to save, and a signal unwinds the job at once."""

    def unwind(number: int) -> None:
        raise Terminated(f"stopped by {signal.Signals(number).name}: run again to continue")

    with _handling((signal.SIGTERM, signal.SIGUSR1), unwind):
        yield


@contextmanager
def _handling(numbers: Sequence[int], handle: Callable[[int], None]) -> Iterator[None]:
    # Python lets only the main thread handle signals.
    numbers = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: handle(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""Turns Ctrl-C, SIGTERM and a closed terminal into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_waiting: list[threading.Event] = []  # a command that runs inside another stops both


@contextmanager
def stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """A second signal acts as usual."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: old for number in _SIGNALS if (old := signal.getsignal(number)) != signal.SIG_IGN}  # nohup

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def request_stop(*_: object) -> None:
        restore()
        for event in _waiting:
            event.set()

    for number in previous:
        signal.signal(number, request_stop)
    _waiting.append(stop)
    try:
        yield
    finally:
        _waiting.remove(stop)
        restore()

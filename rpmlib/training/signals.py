"""Let a run save its work before it obeys SIGTERM, as schedulers send it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TERMINATED = 128 + signal.SIGTERM  # the exit status that shells give this signal


@contextmanager
def deferred_termination() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM sets. If it was set, exit once the block has ended."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield requested
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
    if requested.is_set():
        raise SystemExit(TERMINATED)

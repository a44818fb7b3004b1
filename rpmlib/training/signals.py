"""Let a run save its work before it obeys Ctrl-C, a kernel's interrupt or a scheduler's SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The exit statuses that shells give these signals.
INTERRUPTED, TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM


class Interrupted(KeyboardInterrupt):
    """The work was saved. The message says how to go on."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]  # all that Jupyter shows


class Stop(threading.Event):
    """Set once a signal has asked the work to stop."""

    interrupted = False  # by the user, and not by SIGTERM
    outcome = "Paused. Run the same command again to continue."


@contextmanager
def deferred_stop() -> Iterator[Stop]:
    """Put off both signals until the block has ended. A second Ctrl-C is obeyed at once."""
    stop = Stop()
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield stop
        return

    def handle(number: int, _: Any) -> None:
        if number == signal.SIGINT and stop.interrupted:
            raise KeyboardInterrupt
        stop.interrupted |= number == signal.SIGINT
        stop.set()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if stop.interrupted:
        raise Interrupted(stop.outcome)
    if stop.is_set():
        raise SystemExit(TERMINATED)

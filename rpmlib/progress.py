"""The one progress bar, and a forecast of how long it will run."""

import math
import sys
import time
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int | None, unit: str, **more: Any) -> "tqdm[Any]":
    """Return a plain text bar: widget bars stay at 0% in saved notebooks and in papermill's log.

    Away from a terminal each refresh may become a line of a log, so refreshes are rarer there.
    """
    interval = 0.5 if sys.stdout.isatty() else 5.0
    options: dict[str, Any] = {
        "delay": 1,
        "mininterval": interval,
        "maxinterval": 60,
        "miniters": 1,
    }
    return tqdm(
        desc=label, total=total, unit=f" {unit}", file=sys.stdout, smoothing=0, **options | more
    )


class Forecast:
    """Say once how long the steps will take, from their speed when start-up is over."""

    WARM_UP, SAMPLE = 10, 10  # seconds

    def __init__(self, bar: Any) -> None:
        self._bar, self._started = bar, time.monotonic()
        self._first: tuple[float, float] | None = None
        self._said = bar.disable

    def update(self) -> None:
        now, bar = time.monotonic(), self._bar
        if self._said or now - self._started < self.WARM_UP:
            return
        self._first = self._first or (now, bar.n)
        since, first_step = self._first
        if now - since >= self.SAMPLE and bar.n > first_step:
            minutes = (bar.total - bar.n) * (now - since) / (bar.n - first_step) / 60
            left = f"{minutes / 60:.1f} hours" if minutes > 120 else f"{math.ceil(minutes)} min"
            bar.write(f"At this speed, training takes about {left} more.", file=sys.stdout)
            self._said = True

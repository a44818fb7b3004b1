"""The one progress bar."""

import sys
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

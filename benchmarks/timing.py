import statistics
import time
from collections.abc import Callable


def seconds(action: Callable[[], object], repeats: int, warm_up: int = 1) -> float:
    """Return the median time of an action."""
    times = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm_up:])

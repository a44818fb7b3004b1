"""Intervals that count both kinds of luck: that of the seeds, and that of the test puzzles."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray
from scipy import stats

LEVEL = 0.95


class Estimate(NamedTuple):
    """In percent. The interval is NaN where a single seed leaves the spread unknown."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """What a difference shows."""
        if math.isnan(self.low):
            return "one seed: cannot tell"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "cannot tell"


def estimate(correct_SN: NDArray[Any], base_SN: NDArray[Any] | None = None) -> Estimate:
    """Return a model's accuracy or, given a base on the same N puzzles, its gain over the base.

    Each array has a row for each of its S seeds. The seeds give Welch's t interval. The puzzles
    give that of a paired test, on each puzzle's mean over the seeds, so that puzzles which are
    hard for both models add nothing. The two margins add in squares. One t interval for both
    would be too narrow whenever a few seeds agree by luck.
    """
    sides = [100.0 * correct_SN] + ([] if base_SN is None else [-100.0 * base_SN])
    by_puzzle_N: Any = sum(side.mean(0) for side in sides)
    mean, count = float(by_puzzle_N.mean()), len(by_puzzle_N)
    if min(count, *map(len, sides)) < 2:
        return Estimate(mean, math.nan, math.nan)
    variances = [side.mean(1).var(ddof=1) / len(side) for side in sides]
    squared = _t(count - 1) ** 2 * by_puzzle_N.var(ddof=1) / count
    if total := sum(variances):
        parts = zip(variances, sides, strict=True)
        squared += _t(total**2 / sum(v**2 / (len(side) - 1) for v, side in parts)) ** 2 * total
    margin, least = math.sqrt(squared), 0.0 if base_SN is None else -100.0
    return Estimate(mean, max(mean - margin, least), min(mean + margin, 100.0))


def _t(freedom: float) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, freedom))

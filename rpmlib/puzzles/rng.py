"""Random draws that stay the same on every version of Python."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class Rng:
    """Built on `random()` alone: Python does not promise a stable `choice` or `sample`."""

    def __init__(self, key: str) -> None:
        self.random = random.Random(key).random

    def choice(self, options: Sequence[T]) -> T:
        return options[int(self.random() * len(options))]

    def choices(self, options: Sequence[T], count: int) -> tuple[T, ...]:
        """Draw with replacement."""
        uniform, n = self.random, len(options)
        return tuple([options[int(uniform() * n)] for _ in range(count)])

    def sample(self, options: Iterable[T], count: int) -> tuple[T, ...]:
        """Draw without replacement, in random order."""
        uniform, left = self.random, list(options)
        return tuple([left.pop(int(uniform() * len(left))) for _ in range(count)])

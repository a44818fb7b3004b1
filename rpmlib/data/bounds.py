"""Check a whole number where it enters."""

from numbers import Integral


def check_whole(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, Integral) or not low <= value <= high:
        huge = isinstance(value, int) and abs(value) >= 10**40  # Python may refuse to print it
        shown = "a number of over 40 digits" if huge else repr(value)
        raise ValueError(f"{name} is {shown}; expected a whole number from {low:,} to {high:,}")

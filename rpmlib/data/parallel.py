"""Spread work over the cores."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib import Parallel, delayed

T = TypeVar("T")


def mapped(
    function: Callable[..., T], arguments: Iterable[tuple[Any, ...]], parallel: bool
) -> Iterator[T]:
    """Yield the results in order, reading `arguments` only a little ahead of them."""
    # Idle workers would otherwise hold their memory for the first five minutes of training.
    workers = Parallel(
        -1 if parallel else 1, return_as="generator", batch_size=1, idle_worker_timeout=20
    )
    return workers(delayed(function)(*own) for own in arguments)

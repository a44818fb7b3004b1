"""An endless stream of training puzzles, none of which is in any generated dataset."""

from collections.abc import Iterable, Sequence

import numpy as np

from rpmlib.data.collection import Puzzles, Store
from rpmlib.data.generate import generated_record
from rpmlib.data.records import RECORD


def fresh_puzzles(
    dataset: str, layouts: Sequence[str], numbers: Iterable[int], key: str
) -> Puzzles:
    """Return these puzzles of the stream that `key` names. The layouts take turns.

    A dataset's seed is a number, and the stream's is not, so no seed of theirs reaches it.
    """
    records = b"".join(
        generated_record(dataset, layouts[number % len(layouts)], number, f"fresh {key}", split=0)
        for number in numbers
    )
    return Puzzles(Store("a fresh stream", np.frombuffer(records, RECORD)))

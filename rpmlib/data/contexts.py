"""Generated puzzles with their context taken away, to see whether a solver needs it."""

import numpy as np

from rpmlib.data.collection import Puzzles
from rpmlib.data.puzzle import Store
from rpmlib.data.records import RECORD

CONTEXTS = ("intact", "blank", "swapped")


def with_context(puzzles: Puzzles, context: str) -> Puzzles:
    """Keep the candidates and the target, under a blank context or that of another puzzle.

    The other puzzle is of the same layout, so that the picture stays one that a solver knows.
    """
    if context not in CONTEXTS:
        raise ValueError(f"unknown context {context!r}; choose from {', '.join(CONTEXTS)}")
    records = np.empty(len(puzzles), RECORD)
    for name in RECORD.names or ():
        records[name] = puzzles.column(name)
    if context == "blank":
        records["entities"][:, :8] = 0
    if context == "swapped":
        for layout in np.unique(records["layout"]):
            (own,) = np.nonzero(records["layout"] == layout)
            others = records[np.roll(own, 1)]
            records["entities"][own, :8] = others["entities"][:, :8]
            records["rules"][own], records["uniform"][own] = others["rules"], others["uniform"]
    return Puzzles(Store(puzzles.name, records))

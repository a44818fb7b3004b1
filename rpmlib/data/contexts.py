"""Generated puzzles with their context taken away, to see whether a solver needs it."""

import numpy as np

from rpmlib.data.collection import Puzzles
from rpmlib.data.puzzle import Store
from rpmlib.data.records import PANEL_FIELDS

CONTEXTS = ("intact", "blank", "swapped")


def with_context(puzzles: Puzzles, context: str) -> Puzzles:
    """Keep the candidates and the target, under a blank context or that of another puzzle.

    The other puzzle is of the same layout, so that the picture stays one that a solver knows.
    """
    if context not in CONTEXTS:
        raise ValueError(f"unknown context {context!r}; choose from {', '.join(CONTEXTS)}")
    records = puzzles.records()
    if context == "blank":
        for name in PANEL_FIELDS:
            records[name][:, :8] = 0
    if context == "swapped":
        for layout in np.unique(records["layout"]):
            (own,) = np.nonzero(records["layout"] == layout)
            others = records[np.roll(own, 1)]
            for name in PANEL_FIELDS:
                records[name][own, :8] = others[name][:, :8]
            for name in ("rules", "uniform", "mesh_rule"):
                records[name][own] = others[name]
    return Puzzles(Store(puzzles.name, records))

"""Two solvers whose nature is known. They read the true attributes, and so test `rpmlib.Audit`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpmlib.data.collection import Puzzles
from rpmlib.puzzles.checker import solve
from rpmlib.puzzles.vote import votes


def voter(puzzles: Puzzles) -> NDArray[Any]:
    """A planted cheat: it reads the candidates' true attributes, and picks the most typical."""
    return np.array([votes(p.symbols.panels[8:]) for p in puzzles if p.symbols])


def rule_checker(puzzles: Puzzles) -> NDArray[Any]:
    """A planted honest solver: it checks the true rules against the true attributes."""
    scores = np.zeros((len(puzzles), 8))
    for own, puzzle in zip(scores, puzzles, strict=True):
        if puzzle.symbols and puzzle.symbols.panels[0][0].Position:  # not a blank context
            own[solve(puzzle.symbols)] = 10
    return scores

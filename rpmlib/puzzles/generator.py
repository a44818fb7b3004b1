"""Make puzzle i of a layout."""

from rpmlib.puzzles.candidates import draw_candidates
from rpmlib.puzzles.dice import Dice
from rpmlib.puzzles.layouts import Layout
from rpmlib.puzzles.rules import draw_matrix
from rpmlib.puzzles.symbols import Symbols


def make_puzzle(variant: str, layout: Layout, number: int, seed: int | str) -> tuple[Symbols, int]:
    """Return a puzzle and the index of its answer.

    The context is drawn before anything depends on `variant`, so the three variants share it.
    """
    dice = Dice(f"{seed}/{layout.name}/{number}")
    matrices = [draw_matrix(dice, component) for component in layout.components]
    context = list(zip(*[matrix.cells[:8] for matrix in matrices], strict=True))
    candidates, target = draw_candidates(dice, variant, matrices)
    rules = tuple([tuple([law.rule for law in matrix.laws]) for matrix in matrices])
    uniform = tuple([matrix.uniform for matrix in matrices])
    return Symbols(layout, rules, uniform, (*context, *candidates)), target

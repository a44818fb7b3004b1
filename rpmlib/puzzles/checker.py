"""Judge candidates against the stated rules.

This is a second opinion on the generator and shares no logic with it: it never sees the answer,
and works out steps and signs from the context.
"""

from collections.abc import Sequence
from typing import TypeVar

from rpmlib.puzzles.layouts import MESH, QUARTER_TURN, Component
from rpmlib.puzzles.symbols import Group, Rule, Symbols

T = TypeVar("T")
STEPS = (-2, -1, 1, 2)


def solve(puzzle: Symbols) -> list[int]:
    """Return every candidate that completes the matrix. A sound puzzle has exactly one."""
    return [candidate for candidate in range(8) if not broken_rules(puzzle, candidate)]


def broken_rules(puzzle: Symbols, candidate: int) -> list[tuple[int, Rule]]:
    """Return the (component, rule) pairs that fail with this candidate in the last cell."""
    panels = (*puzzle.panels[:8], puzzle.panels[8 + candidate])
    return [
        (c, rule)
        for c, rules in enumerate(puzzle.rules)
        for rule in rules
        if not _holds(puzzle, c, rule, [panel[c] for panel in panels])
    ]


def reading(puzzle: Symbols, c: int, rule: Rule) -> int | None:
    """Return the step or sign (0 if it has none) with which a rule fits the two complete rows."""
    steps = _fitting_steps(puzzle, c, rule, [panel[c] for panel in puzzle.panels[:6]])
    return steps[0] if steps else None


def binds(puzzle: Symbols, c: int, rule: Rule) -> bool:
    """Say whether a rule constrains anything. Constant on a look does not, where the entities
    differ among themselves and every panel has new ones."""
    if rule.name != "Constant" or rule.attribute == "Number/Position" or puzzle.uniform[c]:
        return True
    lead = puzzle.rules[c][0]
    return lead.attribute != "Number" and lead.name != "Arithmetic"


def _rows(cells: Sequence[T]) -> list[Sequence[T]]:
    return [cells[i : i + 3] for i in range(0, len(cells), 3)]


def _holds(puzzle: Symbols, c: int, rule: Rule, cells: list[Group]) -> bool:
    return not binds(puzzle, c, rule) or bool(_fitting_steps(puzzle, c, rule, cells))


def _fitting_steps(puzzle: Symbols, c: int, rule: Rule, cells: list[Group]) -> list[int]:
    if rule.attribute.endswith("Position"):
        sets = _rows([frozenset(cell.Position) for cell in cells])
        return _steps_on_sets(rule, sets, puzzle.layout.components[c])
    if rule.attribute == "Number":
        return _steps_on_levels(rule, _rows([len(cell.Position) for cell in cells]))
    looks = [getattr(cell, rule.attribute) for cell in cells]
    if rule.name == "Constant":
        return [0] if all(_same(a, b) and _same(a, last) for a, b, last in _rows(looks)) else []
    if any(len(set(levels)) > 1 for levels in looks):
        return []
    counted_from_one = rule.attribute == "Size"
    return _steps_on_levels(rule, _rows([levels[0] + counted_from_one for levels in looks]))


def _same(first: tuple[int, ...], later: tuple[int, ...]) -> bool:
    """Compare entity by entity or, where their number has changed, look for a new level."""
    return first == later if len(first) == len(later) else set(later) <= set(first)


def _steps_on_levels(rule: Rule, rows: list[Sequence[int]]) -> list[int]:
    if rule.name == "Progression":
        return [d for d in STEPS if all(b - a == d == c - b for a, b, c in rows)]
    if rule.name == "Arithmetic":
        return [sign for sign in (1, -1) if all(a + sign * b == c for a, b, c in rows)]
    return [0] if _latin(rows) else []


def _steps_on_sets(
    rule: Rule, rows: list[Sequence[frozenset[int]]], component: Component
) -> list[int]:
    def moved(filled: frozenset[int], d: int) -> set[int]:
        return {(slot + d) % len(component.slots) for slot in filled}

    if rule.name == "Arithmetic":
        return [s for s in (1, -1) if all(c == (a | b if s > 0 else a - b) for a, b, c in rows)]
    if rule.name == "Distribute_Three":
        return [0] if _latin(rows) else []
    moves = (-QUARTER_TURN, QUARTER_TURN) if component is MESH else sorted(STEPS, key=abs)
    steps = (0,) if rule.name == "Constant" else moves
    return [d for d in steps if all(moved(a, d) == b and moved(b, d) == c for a, b, c in rows)]


def _latin(rows: list[Sequence[T]]) -> bool:
    """Say whether every row has the same three values, and no column has one twice."""
    values = set(rows[0])
    return (
        len(values) == 3
        and all(set(row) == values for row in rows)
        and all(len(set(column)) == len(rows) for column in zip(*rows, strict=True))
    )

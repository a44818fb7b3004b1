"""A puzzle's rules, and its wrong candidates' faults, in words."""

from rpmlib.puzzles.checker import binds, broken_rules, reading
from rpmlib.puzzles.layouts import Layout
from rpmlib.puzzles.symbols import Rule, Symbols

_PARTS = {"Out": "outer", "In": "inner", "Up": "upper", "Down": "lower"}
_CHANGES = {
    "Number": ("{n} fewer", "{n} more"),
    "Position": ("every shape moves {n} back", "every shape moves {n} on"),
    "Type": (
        "{n} back in the order triangle, square, pentagon, hexagon, circle",
        "{n} on in the order triangle, square, pentagon, hexagon, circle",
    ),
    "Size": ("{n} smaller", "{n} larger"),
    "Color": ("{n} lighter", "{n} darker"),
}
_UNITS = {"Number": "shape", "Position": "slot", "Type": "place", "Size": "size", "Color": "shade"}


def rule_name(layout: Layout, c: int, rule: Rule) -> str:
    """Return, for example, "Progression on inner Size"."""
    name = layout.components[c].name
    part = f"{_PARTS.get(name, name.lower())} " if len(layout.components) > 1 else ""
    return f"{rule.name} on {part}{rule.attribute}"


def rules_in_words(puzzle: Symbols) -> list[str]:
    """Explain each rule, leaving out those on attributes that could not vary anyway."""
    return [
        f"{rule_name(puzzle.layout, c, rule)}: {_meaning(puzzle, c, rule)}."
        for c, rules in enumerate(puzzle.rules)
        for rule in rules
        if rule.name != "Constant"
        or len(puzzle.layout.components[c].levels[rule.attribute.removesuffix("/Position")]) > 1
    ]


def faults(puzzle: Symbols, candidate: int) -> list[str]:
    """Name the rules that a candidate breaks."""
    return [rule_name(puzzle.layout, c, rule) for c, rule in broken_rules(puzzle, candidate)]


def _meaning(puzzle: Symbols, c: int, rule: Rule) -> str:
    if not binds(puzzle, c, rule):
        return "no constraint here, since every panel has new shapes of its own"
    if (step := reading(puzzle, c, rule)) is None:
        return "stated in the file, though the context does not follow it"
    if rule.name == "Constant":
        return "it does not change along a row"
    if rule.name == "Distribute_Three":
        return "every row has the same three values, in another order"
    if rule.name == "Progression":
        amount = f"{abs(step)} {_UNITS[rule.attribute]}{'s' * (abs(step) > 1)}"
        return f"from each panel to the next, {_CHANGES[rule.attribute][step > 0].format(n=amount)}"
    if rule.attribute == "Position":
        second = "and those of the second" if step > 0 else "less those of the second"
        return f"the third panel fills the slots of the first {second}"
    counting = {"Size": ", counting sizes from 1", "Color": ", counting shades from white = 0"}
    sign = "plus" if step > 0 else "minus"
    return f"the third is the first {sign} the second{counting.get(rule.attribute, '')}"

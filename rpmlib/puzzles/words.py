"""A puzzle's panels, its rules, and its wrong candidates' faults, in words."""

from rpmlib.puzzles.checker import binds, broken_rules, reading
from rpmlib.puzzles.layouts import LINES, MESH, TYPE_NAMES, Layout
from rpmlib.puzzles.symbols import Panel, Rule, Symbols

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


NOTATION = (
    "Sizes run from 1 (smallest) to 6, and shades from 0 (white) to 9 (black). The cells of a "
    "panel's grid are numbered from 1, row by row. A line of a mesh joins two points of a 3 by 3 "
    "lattice, each given as (row, column)."
)


def panel_in_words(layout: Layout, panel: Panel) -> str:
    """Say all that the picture shows but the angles, which are noise, in the order of the slots."""
    parts = []
    for c, (component, group) in enumerate(zip(layout.components, panel, strict=True)):
        things = []
        for slot, shape, size, color, _ in sorted(zip(*group, strict=True)):
            if component is MESH:
                things.append("({},{})-({},{})".format(*(1 + round(2 * x) for x in LINES[slot])))
            else:
                cell = f" in cell {slot + 1} of {len(component.slots)}" * (len(component.slots) > 1)
                things.append(f"{TYPE_NAMES[shape]} of size {size + 1} and shade {color}{cell}")
        parts.append(_part(layout, c) + ", ".join(things))
    return "; ".join(parts)


def _part(layout: Layout, c: int) -> str:
    name = layout.components[c].name
    alone = c == 0 and len(layout.components) - layout.has_mesh == 1
    return "" if alone else f"{_PARTS.get(name, name.lower())} "


def rule_name(layout: Layout, c: int, rule: Rule) -> str:
    """Return, for example, "Progression on inner Size"."""
    return f"{rule.name} on {_part(layout, c)}{rule.attribute}"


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
    of_mesh = puzzle.layout.components[c] is MESH
    if of_mesh and rule == ("Progression", "Position"):
        way = "anticlockwise" if step > 0 else "clockwise"
        return f"from each panel to the next, the lines make a quarter turn {way}"
    if rule.name == "Progression":
        unit = "line" if of_mesh else _UNITS[rule.attribute]
        amount = f"{abs(step)} {unit}{'s' * (abs(step) > 1)}"
        return f"from each panel to the next, {_CHANGES[rule.attribute][step > 0].format(n=amount)}"
    if rule.attribute == "Position":
        second = "and those of the second" if step > 0 else "less those of the second"
        has = "has the lines" if of_mesh else "fills the slots"
        return f"the third panel {has} of the first {second}"
    counting = {"Size": ", counting sizes from 1", "Color": ", counting shades from white = 0"}
    sign = "plus" if step > 0 else "minus"
    return f"the third is the first {sign} the second{counting.get(rule.attribute, '')}"

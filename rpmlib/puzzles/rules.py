"""Draw a component's four rules, and nine panels that obey them along the rows."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from rpmlib.puzzles.layouts import MESH, QUARTER_TURN, Component
from rpmlib.puzzles.regimes import Regime
from rpmlib.puzzles.rng import Rng
from rpmlib.puzzles.symbols import LOOKS, Group, Rule

T = TypeVar("T")
Slots = tuple[int, ...]
MOST_DRAWN = 9  # a drawn count stops here, though a rule may then bring the mesh to 12 lines

# Each name is equally likely, and then each of its steps or signs: hence four tickets a name.
_TICKETS = {
    "Constant": (0, 0, 0, 0),
    "Progression": (-2, -1, 1, 2),
    "Arithmetic": (-1, -1, 1, 1),
    "Distribute_Three": (0, 0, 0, 0),
}


class Law(NamedTuple):
    """A rule with its step or sign, and the values (for Position: counts) a row may start with."""

    rule: Rule
    step: int
    starts: range


class Matrix(NamedTuple):
    """One component in all nine cells; the last is the answer."""

    component: Component
    laws: tuple[Law, ...]
    uniform: bool
    carried: bool  # do the same entities appear all along a row?
    cells: list[Group]


def draw_matrix(rng: Rng, component: Component, regime: Regime | None, test: bool) -> Matrix:
    laws = tuple(rng.choice(options) for options in _allowed_laws(component, regime, test))
    uniform = rng.random() < 0.25
    lead = laws[0].rule
    carried = lead.attribute != "Number" and lead.name != "Arithmetic"
    positions = _positions(rng, component, laws[0])
    counts = [len(slots) for slots in positions]

    def unruled(levels: range) -> list[tuple[int, ...]]:
        if uniform:
            of_row = rng.choices(levels, 3)
            return [(of_row[cell // 3],) * count for cell, count in enumerate(counts)]
        if carried:
            return [own for own in [rng.choices(levels, n) for n in counts[::3]] for _ in range(3)]
        return [rng.choices(levels, count) for count in counts]

    def look(law: Law) -> list[tuple[int, ...]]:
        levels = component.levels[law.rule.attribute]
        if law.rule.name == "Constant":
            return unruled(levels)
        return [(v,) * n for v, n in zip(_values(rng, law, levels), counts, strict=True)]

    columns = (positions, *map(look, laws[1:]), unruled(component.levels["Angle"]))
    return Matrix(component, laws, uniform, carried, list(map(Group, *columns)))


@cache
def _allowed_laws(component: Component, regime: Regime | None, test: bool) -> list[list[Law]]:
    """An attribute that can only be Constant, as Out's Color, stays so in every regime."""
    return [
        [law for law in laws if regime is None or regime.allows(law.rule, test)] or laws
        for laws in _feasible_laws(component)
    ]


def _feasible_laws(component: Component) -> list[list[Law]]:
    """List the tickets for each of the four rules. Leaving out those that allow no first value
    is the same as drawing all four again until they do, since the four are independent."""
    names = list(_TICKETS)
    lead = [Rule(name, attribute) for name in names[1:] for attribute in ("Number", "Position")]
    choices = [[Rule("Constant", "Number/Position"), *lead]] + [
        [Rule(name, look) for name in names if (name, look) != ("Arithmetic", "Type")]
        for look in LOOKS
    ]
    return [
        [
            Law(rule, step, starts)
            for rule in rules
            for step in _TICKETS[rule.name]
            if (starts := _capped(rule, _starts(component, rule, step)))
        ]
        for rules in choices
    ]


def _capped(rule: Rule, values: range) -> range:
    counts = rule.attribute not in LOOKS
    return range(values.start, min(values.stop, MOST_DRAWN + 1)) if counts else values


def _starts(component: Component, rule: Rule, step: int) -> range:
    k = len(component.slots)
    if rule.attribute == "Position":
        if rule.name == "Progression":
            return range(1, k - 2 * abs(step) + 1)
        return range((k + 1) // 2 if step < 0 else 1, k)
    levels = component.levels[rule.attribute.removesuffix("/Position")]
    low, high = levels[0], levels[-1]
    if rule.name == "Constant":
        return levels
    if rule.name == "Distribute_Three":
        return levels if len(levels) >= 3 else range(0)
    if rule.name == "Progression":
        return range(max(low, low - 2 * step), min(high, high - 2 * step) + 1)
    if low == high:
        return range(0)
    least = low + (rule.attribute == "Size")  # the least that b can add or take away
    return range(low, high - least + 1) if step > 0 else range(low + least, high + 1)


def _rotations(rng: Rng, row: Sequence[T]) -> list[T]:
    a, b, c = row
    second, third = rng.sample([(b, c, a), (c, a, b)], 2)
    return [a, b, c, *second, *third]


def _values(rng: Rng, law: Law, levels: range) -> list[int]:
    """Return nine levels of Number, Type, Size or Color under a rule other than Constant."""
    if law.rule.name == "Distribute_Three":
        while (three := rng.sample(levels, 3))[0] not in law.starts:
            pass
        return _rotations(rng, three)
    if law.rule.name == "Progression":
        return [a + i * law.step for a in rng.choices(law.starts, 3) for i in range(3)]
    offset = law.rule.attribute == "Size"  # sizes add as if counted from 1
    values: list[int] = []
    while len(values) < 9:
        a = rng.choice(law.starts)
        room = levels[-1] - a if law.step > 0 else a - levels[0]
        b = rng.choice(_capped(law.rule, range(levels[0], room - offset + 1)))
        hides_the_sign = len(values) == 3 and b + offset == 0 == values[1]
        if not hides_the_sign:
            values += [a, b, a + law.step * (b + offset)]
    return values


def _positions(rng: Rng, component: Component, law: Law) -> list[Slots]:
    """Return the filled slots of the nine cells, in the order of their entities."""
    k = len(component.slots)
    if k == 1:
        return [(0,)] * 9

    def fresh() -> Slots:
        return rng.sample(range(k), rng.choice(law.starts))

    if law.rule.attribute == "Number":
        return [rng.sample(range(k), n) for n in _values(rng, law, component.levels["Number"])]
    if law.rule.name == "Distribute_Three":
        three = [fresh()]
        while len(three) < 3:
            slots = rng.sample(range(k), len(three[0]))
            if all(set(slots) != set(other) for other in three):
                three.append(slots)
        return _rotations(rng, three)
    cells: list[Slots] = []
    step = law.step
    if component is MESH and step:
        step = QUARTER_TURN if step > 0 else -QUARTER_TURN
    for a in (fresh(), fresh(), fresh()):
        if law.rule.name == "Arithmetic":
            c: set[int] = set()
            while not c or (law.step > 0 and len(c) == len(a)):
                b = fresh()
                c = {*a, *b} if law.step > 0 else set(a) - set(b)
            cells += [a, b, tuple(sorted(c))]
        else:  # Constant is a progression by 0
            cells += [tuple([(slot + i * step) % k for slot in a]) for i in range(3)]
    return cells

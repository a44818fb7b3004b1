"""The three ways of drawing wrong candidates, which are all that tells the datasets apart.

Each way returns eight panels with the answer first.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from math import comb

from rpmlib.puzzles.drawing import outline
from rpmlib.puzzles.layouts import MESH, SIZES, TYPE_NAMES, Slot
from rpmlib.puzzles.rng import Rng
from rpmlib.puzzles.rules import Matrix, Slots
from rpmlib.puzzles.symbols import LOOKS, Group, Panel

Attribute = tuple[int, str]  # a component's index and an attribute's name
Change = Callable[[Group], Group]


def draw_candidates(rng: Rng, variant: str, matrices: Sequence[Matrix]) -> tuple[list[Panel], int]:
    """Return eight shuffled candidates, all different to the eye, and the index of the answer."""
    while True:
        pool = _Pool(rng, matrices)
        if VARIANTS[variant](pool):
            order = rng.sample(range(8), 8)
            return [pool.panels[i] for i in order], order.index(0)


class _Pool:
    """The candidates so far, and the values that they have used up."""

    def __init__(self, rng: Rng, matrices: Sequence[Matrix]) -> None:
        self.rng, self.matrices = rng, matrices
        self.answer: Panel = tuple([matrix.cells[8] for matrix in matrices])
        self.changeable = [(c, name) for c, m in enumerate(matrices) for name in _changeable(m)]
        self.panels = [self.answer]
        self.pictures = {self._picture(self.answer)}
        self.solution = self._ruled(self.answer)
        self.used_slots: defaultdict[tuple[int, int], set[frozenset[int]]] = defaultdict(set)
        for c, group in enumerate(self.answer):
            self.used_slots[c, len(group.Position)].add(frozenset(group.Position))

    def offer(self, panel: Panel) -> bool:
        """Add a panel, unless it looks like one already here or could pass for the answer."""
        picture = self._picture(panel)
        if picture in self.pictures or self._ruled(panel) == self.solution:
            return False
        self.pictures.add(picture)
        self.panels.append(panel)
        return True

    def slots_left(self, c: int, count: int) -> bool:
        return len(self.used_slots[c, count]) < comb(len(self.matrices[c].component.slots), count)

    def unused_slots(self, c: int, count: int) -> Slots:
        used = self.used_slots[c, count]
        while True:
            slots = self.rng.sample(range(len(self.matrices[c].component.slots)), count)
            if frozenset(slots) not in used:
                used.add(frozenset(slots))
                return slots

    def other_counts(self, c: int) -> list[int]:
        """List the counts other than the answer's that have an unused set of slots."""
        counts, own = self.matrices[c].component.levels["Number"], len(self.answer[c].Position)
        return [count for count in counts if count != own and self.slots_left(c, count)]

    def other_levels(self, c: int, look: str, level: int) -> list[int]:
        return [other for other in self.matrices[c].component.levels[look] if other != level]

    def _visible(self, c: int, group: Group) -> Group:
        """Give sizes that are drawn alike one level, as the eye would."""
        alike = _sizes_drawn_alike(self.matrices[c].component.slots[0])
        if not alike:
            return group
        pairs = zip(group.Type, group.Size, strict=True)
        return group._replace(Size=tuple([alike.get(pair, pair[1]) for pair in pairs]))

    def _picture(self, panel: Panel) -> Hashable:
        """Say what a panel shows, apart from the angles, which are noise."""
        return tuple(
            [frozenset(zip(*self._visible(c, g)[:4], strict=True)) for c, g in enumerate(panel)]
        )

    def _ruled(self, panel: Panel) -> list[object]:
        """Say what the rules fix. Values are sorted, since no picture shows the entities' order."""
        return [
            len(panel[c].Position) if name == "Number" else sorted(getattr(panel[c], name))
            for c, name in self.changeable
        ]


@cache
def _sizes_drawn_alike(slot: Slot) -> dict[tuple[int, int], int]:
    """Map (Type, Size) to the Size below it, where whole pixels make them equal."""
    return {
        (shape, size): size - 1
        for shape in TYPE_NAMES
        for size in range(1, len(SIZES))
        if outline(slot.side, shape, size) == outline(slot.side, shape, size - 1)
    }


def _changeable(matrix: Matrix) -> list[str]:
    """Name the attributes that cannot be altered without breaking a rule."""
    k = len(matrix.component.slots)
    names = ["Number"] if k > 1 else []
    if matrix.laws[0].rule.attribute != "Number" and len(matrix.cells[8].Position) < k:
        names.append("Position")
    for look, law in zip(LOOKS, matrix.laws[1:], strict=True):
        binding = law.rule.name != "Constant" or matrix.uniform or matrix.carried
        if binding and len(matrix.component.levels[look]) > 1:
            names.append(look)
    return names


def _with(panel: Panel, c: int, group: Group) -> Panel:
    return (*panel[:c], group, *panel[c + 1 :])


def _setting(name: str, values: tuple[int, ...]) -> Change:
    i = Group._fields.index(name)
    return lambda group: Group._make((*group[:i], values, *group[i + 1 :]))


def _strangers(pool: _Pool, c: int, slots: Slots) -> Group:
    """Fill slots with independent new entities, as RAVEN does when it changes Number."""
    matrix = pool.matrices[c]
    ranges = [law.starts for law in matrix.laws[1:]] + [matrix.component.levels["Angle"]]
    return Group(slots, *[pool.rng.choices(levels, len(slots)) for levels in ranges])


def _raven(pool: _Pool) -> bool:
    """Alter the answer seven times, in one attribute each time."""
    rng, attributes = pool.rng, list(pool.changeable)
    unused: dict[Attribute, list[list[int]]] = {}  # for each entity, the levels it has not had
    while len(pool.panels) < 8 and attributes:
        c, name = attribute = rng.choice(attributes)
        group = pool.answer[c]
        if name == "Number":
            group = _strangers(pool, c, pool.unused_slots(c, rng.choice(pool.other_counts(c))))
            more = bool(pool.other_counts(c))
        elif name == "Position":
            group = _setting(name, pool.unused_slots(c, len(group.Position)))(group)
            more = pool.slots_left(c, len(group.Position))
        else:
            if attribute not in unused:
                unused[attribute] = [pool.other_levels(c, name, v) for v in getattr(group, name)]
            levels = [left.pop(rng.choice(range(len(left)))) for left in unused[attribute]]
            group = _setting(name, tuple(levels))(group)
            more = bool(unused[attribute][0])
        if not more:
            attributes.remove(attribute)
        pool.offer(_with(pool.answer, c, group))
    return len(pool.panels) == 8


def _raven_fair(pool: _Pool) -> bool:
    """Grow a tree: alter any candidate so far, in an attribute not yet altered on the way to it."""
    rng = pool.rng
    open_to = [pool.changeable]  # for each candidate, the attributes that may still be altered
    while len(pool.panels) < 8:
        parent = rng.choice(range(len(pool.panels)))
        if not open_to[parent]:
            continue
        c, name = rng.choice(open_to[parent])
        group, component = pool.panels[parent][c], pool.matrices[c].component
        slots, count = range(len(component.slots)), len(group.Position)
        if name == "Number":
            group = _strangers(
                pool, c, rng.sample(slots, rng.choice(pool.other_levels(c, name, count)))
            )
        elif name == "Position":
            group = _setting(name, rng.sample(slots, count))(group)
        else:
            levels = [rng.choice(pool.other_levels(c, name, v)) for v in getattr(group, name)]
            group = _setting(name, tuple(levels))(group)
        if pool.offer(_with(pool.panels[parent], c, group)):
            open_to.append([attribute for attribute in open_to[parent] if attribute[1] != name])
    return True


def _iraven(pool: _Pool) -> bool:
    """Take every combination of old and new values, so that no value is in the majority."""
    chosen = _three_attributes(pool)
    panels = [pool.answer]
    for c, name in chosen:
        if name != "Number":
            change = _new_value(pool, c, name)
            panels += [_with(panel, c, change(panel[c])) for panel in panels]
    counted = [c for c, name in chosen if name == "Number"]
    for c in counted:
        if (c, "Position") not in chosen:
            changes = _new_counts(pool, c, 8 // len(panels) - 1 if c == counted[-1] else 1)
            panels += [_with(panel, c, change(panel[c])) for change in changes for panel in panels]
        elif len(chosen) == 2:
            panels += [
                _with(pool.answer, c, change(pool.answer[c])) for change in _new_counts(pool, c, 6)
            ]
        else:  # the new count comes in two positions too, or the answer's count would stand out
            k = len(pool.matrices[c].component.slots)
            count = pool.rng.choice([n for n in pool.other_counts(c) if n != k])
            kept = _kept_entities(pool, c, count)
            pair = [_refilled(pool.unused_slots(c, count), kept) for _ in range(2)]
            unmoved = pool.answer[c].Position
            panels += [_with(p, c, pair[p[c].Position != unmoved](p[c])) for p in panels]
    return all(pool.offer(panel) for panel in panels[1:])


def _three_attributes(pool: _Pool) -> list[Attribute]:
    """Choose at most three. A mesh is always among them, with one of its two or with both."""
    rng, changeable = pool.rng, pool.changeable
    own = [(c, name) for c, name in changeable if pool.matrices[c].component is MESH]
    if not own or len(changeable) <= 3:
        return list(rng.sample(changeable, min(3, len(changeable))))
    taken = rng.sample(own, rng.choice(range(1, len(own) + 1)))
    return [*taken, *rng.sample(changeable[: -len(own)], 3 - len(taken))]


def _new_value(pool: _Pool, c: int, name: str) -> Change:
    matrix, old = pool.matrices[c], getattr(pool.answer[c], name)
    if name == "Position":
        return _setting(name, pool.unused_slots(c, len(old)))
    if matrix.uniform or matrix.laws[1 + LOOKS.index(name)].rule.name != "Constant":
        return _setting(name, (pool.rng.choice(pool.other_levels(c, name, old[0])),) * len(old))
    return _setting(name, tuple([pool.rng.choice(pool.other_levels(c, name, v)) for v in old]))


def _new_counts(pool: _Pool, c: int, how_many: int) -> list[Change]:
    counts_used: list[int] = []
    changes: list[Change] = []
    while len(changes) < how_many:
        if counts := [count for count in pool.other_counts(c) if count not in counts_used]:
            count = pool.rng.choice(counts)
            counts_used.append(count)
            changes.append(_refilled(pool.unused_slots(c, count), _kept_entities(pool, c, count)))
        else:
            counts_used = []
    return changes


def _kept_entities(pool: _Pool, c: int, count: int) -> list[int]:
    """Choose `count` of the answer's entities: all of them as often as fits, then a subset."""
    entities = range(len(pool.answer[c].Position))
    repeats, rest = divmod(count, len(entities))
    return [*entities] * repeats + [*pool.rng.sample(entities, rest)]


def _refilled(slots: Slots, kept: list[int]) -> Change:
    return lambda group: Group(slots, *[tuple([look[i] for i in kept]) for look in group[1:]])


VARIANTS = {"raven": _raven, "iraven": _iraven, "raven_fair": _raven_fair}
VARIANT_TITLES = {"raven": "RAVEN", "iraven": "I-RAVEN", "raven_fair": "RAVEN-FAIR"}

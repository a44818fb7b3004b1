"""The symbolic form of a puzzle, and its packing into a few hundred bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from rpmlib.puzzles.layouts import LINE_TYPE, LINES, Layout

Code = TypeVar("Code", int, NDArray[Any])

RULE_NAMES = ("Constant", "Progression", "Arithmetic", "Distribute_Three")
LOOKS = ("Type", "Size", "Color")
MAX_ENTITIES = 9
MAX_RULES = 8
NO_RULE = NO_LABEL = -1
RULE_CLASSES = 7  # the four names, then the last three again for rules on Position


class Rule(NamedTuple):
    """A rule as the files state it: steps and signs are not recorded."""

    name: str
    attribute: str  # Number, Position, Number/Position (Constant only), Type, Size or Color


class Group(NamedTuple):
    """The entities of one component in one panel: entity i is item i of each tuple."""

    Position: tuple[int, ...]  # indices into the component's slots
    Type: tuple[int, ...]
    Size: tuple[int, ...]
    Color: tuple[int, ...]
    Angle: tuple[int, ...]


Panel = tuple[Group, ...]  # one group a component


@dataclass(frozen=True)
class Symbols:
    """All that a puzzle's pictures show, and the rules behind them. It does not name the answer."""

    layout: Layout
    rules: tuple[tuple[Rule, ...], ...]  # four a component: Number or Position, Type, Size, Color
    uniform: tuple[bool, ...]  # per component: do a row's entities share their unruled looks?
    panels: tuple[Panel, ...]  # 8 of context, then 8 candidates


def pack_panel(layout: Layout, panel: Panel) -> list[int]:
    """Return one 16-bit code an entity, in drawing order and padded with zeros."""
    codes = []
    first_slot = 0
    for component, group in zip(layout.components, panel, strict=True):
        for slot, shape, size, color, angle in zip(*group, strict=True):
            codes.append(
                1 + ((((first_slot + slot) * 5 + shape - 1) * 6 + size) * 10 + color) * 8 + angle
            )
        first_slot += len(component.slots)
    return codes + [0] * (MAX_ENTITIES - len(codes))


def unpack_entity(code: Code) -> tuple[Code, Code, Code, Code, Code]:
    """Return the index into the layout's slots, then Type, Size, Color and Angle."""
    rest, angle = divmod(code - 1, 8)
    rest, color = divmod(rest, 10)
    rest, size = divmod(rest, 6)
    slot, shape = divmod(rest, 5)
    return slot, shape + 1, size, color, angle


def unpack_panel(layout: Layout, codes: Sequence[int]) -> Panel:
    entities = [unpack_entity(code) for code in codes if code]
    groups = []
    first = 0
    for component in layout.components:
        end = first + len(component.slots)
        own = [(slot - first, *looks) for slot, *looks in entities if first <= slot < end]
        groups.append(Group(*zip(*own, strict=True)) if own else Group((), (), (), (), ()))
        first = end
    return tuple(groups)


def pack_mesh(lines: Group) -> int:
    """Return a bit for each line that is drawn."""
    return sum(1 << slot for slot in set(lines.Position))


def unpack_mesh(bits: int) -> Group:
    slots = tuple(slot for slot in range(len(LINES)) if bits >> slot & 1)
    return Group(slots, *((level,) * len(slots) for level in (LINE_TYPE, 0, 0, 0)))


def pack_rules(rules: Sequence[Sequence[Rule]]) -> list[int]:
    """Return a class for each of the eight rules; these are the labels of rule supervision."""
    classes = [
        RULE_NAMES.index(rule.name) + 3 * (rule.attribute == "Position")
        for component in rules
        for rule in component
    ]
    return classes + [NO_RULE] * (MAX_RULES - len(classes))


def unpack_rules(classes: Sequence[int]) -> tuple[tuple[Rule, ...], ...]:
    def component(first: int, *looks: int) -> tuple[Rule, ...]:
        if first > 3:
            lead = Rule(RULE_NAMES[first - 3], "Position")
        else:
            lead = Rule(RULE_NAMES[first], "Number" if first else "Number/Position")
        return (lead, *(Rule(RULE_NAMES[c], look) for c, look in zip(looks, LOOKS, strict=True)))

    firsts = range(0, len(classes), 4)
    return tuple(component(*classes[i : i + 4]) for i in firsts if classes[i] != NO_RULE)

"""The seven layouts: where entities may stand, and which levels they may take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

TYPE_NAMES = {1: "triangle", 2: "square", 3: "pentagon", 4: "hexagon", 5: "circle"}
SIZES = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
GREYS = (255, 224, 196, 168, 140, 112, 84, 56, 28, 0)
ANGLES = (-135, -90, -45, 0, 45, 90, 135, 180)


class Slot(NamedTuple):
    """A square box, in fractions of the panel."""

    row: float
    column: float
    side: float


@dataclass(frozen=True, eq=False)
class Component:
    """A part of a layout with four rules of its own. The names are those of the XML files."""

    name: str
    arrangement: str
    slots: tuple[Slot, ...]
    sizes: range = range(len(SIZES))
    colors: range = range(len(GREYS))
    types: range = range(1, len(TYPE_NAMES) + 1)
    angles: range = range(len(ANGLES))

    @cached_property
    def levels(self) -> dict[str, range]:
        """The levels that each attribute may take here."""
        return {
            "Number": range(1, len(self.slots) + 1),
            "Type": self.types,
            "Size": self.sizes,
            "Color": self.colors,
            "Angle": self.angles,
        }


# I-RAVEN-Mesh lays a last component over any layout: lines, on the edges of a 2 by 2 grid. They
# are listed by their ends, (row, column, row, column), so that three places on is a quarter turn.
_NEAR, _MID, _FAR = 0.08, 0.5, 0.92
LINES = (
    (_NEAR, _NEAR, _MID, _NEAR),
    (_MID, _NEAR, _FAR, _NEAR),
    (_MID, _NEAR, _MID, _MID),
    (_FAR, _NEAR, _FAR, _MID),
    (_FAR, _MID, _FAR, _FAR),
    (_MID, _MID, _FAR, _MID),
    (_MID, _FAR, _FAR, _FAR),
    (_NEAR, _FAR, _MID, _FAR),
    (_MID, _MID, _MID, _FAR),
    (_NEAR, _MID, _NEAR, _FAR),
    (_NEAR, _NEAR, _NEAR, _MID),
    (_NEAR, _MID, _MID, _MID),
)
QUARTER_TURN, LINE_TYPE = 3, 6
MESH = Component(
    "Mesh",
    "Mesh_Layout",
    tuple(Slot((top + bottom) / 2, (left + right) / 2, 0) for top, left, bottom, right in LINES),
    sizes=range(1),
    colors=range(1),
    types=range(LINE_TYPE, LINE_TYPE + 1),
    angles=range(1),
)


@dataclass(frozen=True, eq=False)
class Layout:
    """One or two components, and perhaps the mesh. `flags` are the ones of `meta_structure`."""

    name: str
    short: str
    structure: str
    components: tuple[Component, ...]
    flags: tuple[int, ...]

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """The slots of both components, in drawing order."""
        return tuple(slot for component in self.components for slot in component.slots)

    @cached_property
    def with_mesh(self) -> "Layout":
        return replace(self, components=(*self.components, MESH))

    @property
    def has_mesh(self) -> bool:
        return self.components[-1] is MESH


def _grid(centres: tuple[float, ...], side: float) -> tuple[Slot, ...]:
    return tuple(Slot(row, column, side) for row in centres for column in centres)


def _half(name: str, row: float, column: float) -> Component:
    return Component(name, f"{name}_Center_Single", (Slot(row, column, 0.5),))


_WHOLE = (Slot(0.5, 0.5, 1),)
_OUT = Component("Out", "Out_Center_Single", _WHOLE, sizes=range(3, 6), colors=range(1))

_ALL = (
    Layout(
        "center_single",
        "C",
        "Singleton",
        (Component("Grid", "Center_Single", _WHOLE),),
        (0, 10, 11),
    ),
    Layout(
        "distribute_four",
        "2x2",
        "Singleton",
        (Component("Grid", "Distribute_Four", _grid((0.25, 0.75), 0.5)),),
        (0, 10, 12),
    ),
    Layout(
        "distribute_nine",
        "3x3",
        "Singleton",
        (Component("Grid", "Distribute_Nine", _grid((0.16, 0.5, 0.83), 0.33)),),
        (0, 10, 13),
    ),
    Layout(
        "left_center_single_right_center_single",
        "L-R",
        "Left_Right",
        (_half("Left", 0.5, 0.25), _half("Right", 0.5, 0.75)),
        (1, 4, 5, 14, 15),
    ),
    Layout(
        "up_center_single_down_center_single",
        "U-D",
        "Up_Down",
        (_half("Up", 0.25, 0.5), _half("Down", 0.75, 0.5)),
        (2, 6, 7, 16, 17),
    ),
    Layout(
        "in_center_single_out_center_single",
        "O-IC",
        "Out_In",
        (_OUT, Component("In", "In_Center_Single", (Slot(0.5, 0.5, 0.33),))),
        (3, 8, 9, 18, 19),
    ),
    Layout(
        "in_distribute_four_out_center_single",
        "O-IG",
        "Out_In",
        (_OUT, Component("In", "In_Distribute_Four", _grid((0.42, 0.58), 0.15), sizes=range(2, 6))),
        (3, 8, 9, 18, 20),
    ),
)
LAYOUTS = {layout.name: layout for layout in _ALL}
SLOTS = tuple(dict.fromkeys(slot for layout in _ALL for slot in layout.slots))  # 22 distinct ones

# What a puzzle's `layout` can be. The last two are for files that have none of the seven.
SHORT_NAMES = {layout.name: layout.short for layout in _ALL} | {"pgm": "PGM", "unknown": "unknown"}
LAYOUT_NAMES = tuple(SHORT_NAMES)


def layout_names(wanted: str | Iterable[str]) -> tuple[str, ...]:
    """Turn folder names or short names, listed or comma-separated, into ordered folder names."""
    words = [
        str(word).strip() for word in (wanted.split(",") if isinstance(wanted, str) else wanted)
    ]
    known = {alias.lower(): name for name, short in SHORT_NAMES.items() for alias in (name, short)}
    for word in words or [""]:
        if word.lower() not in known:
            choices = ", ".join(f"{layout.short} ({layout.name})" for layout in _ALL)
            raise ValueError(f"unknown layout {word!r}; choose from {choices}")
    chosen = {known[word.lower()] for word in words}
    return tuple(name for name in LAYOUT_NAMES if name in chosen)

"""The rules and attributes of many puzzles at once, as arrays.

Axes: N puzzles, P 16 panels, E entities, C 2 components.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpmlib.puzzles.layouts import LAYOUT_NAMES, LAYOUTS, SLOTS
from rpmlib.puzzles.symbols import (
    LOOKS,
    MAX_ENTITIES,
    NO_LABEL,
    NO_RULE,
    RULE_CLASSES,
    RULE_NAMES,
    unpack_entity,
    unpack_rules,
)

_RULED = ("Number", *LOOKS)  # the attributes of a component's four rules
_OF_MESH = len(_RULED)  # the place of the mesh's rule, after those four
_CONSTANT, _POSITION_PROGRESSION, _POSITION_DISTRIBUTION = 0, 4, 6  # classes: see pack_rules
# For each layout: where its slots stand in SLOTS, and how many belong to its first component.
_SLOT_NUMBERS = np.array(
    [np.resize([SLOTS.index(s) for s in layout.slots], MAX_ENTITIES) for layout in LAYOUTS.values()]
)
_FIRST_SLOTS = np.array([len(layout.components[0].slots) for layout in LAYOUTS.values()])


def _rule_filters() -> dict[str, list[tuple[int, int]]]:
    """Map each phrase that `select` takes to its (place among the four rules, class) pairs."""
    filters: dict[str, list[tuple[int, int]]] = {name: [] for name in RULE_NAMES}
    for place, classes in enumerate((range(7), (0, 1, 3), range(4), range(4))):
        for c in classes:
            rule = unpack_rules([c * (i == place) for i in range(4)] + [NO_RULE] * 4)[0][place]
            filters[rule.name].append((place, c))
            filters[f"{rule.name} on {rule.attribute}"] = [(place, c)]
    for c in range(RULE_CLASSES):
        rule = unpack_rules([c, 0, 0, 0])[0][0]
        filters[rule.name].append((_OF_MESH, c))
        filters[f"{rule.name} on mesh {rule.attribute}"] = [(_OF_MESH, c)]
    return filters


def _can_vary() -> NDArray[np.bool_]:
    """Return (layouts, C, 4): whether a rule's attribute has more than one level there."""
    table = np.ones((len(LAYOUT_NAMES), 2, 4), bool)
    for own, layout in zip(table, LAYOUTS.values(), strict=False):
        for c, component in enumerate(layout.components):
            own[c] = [len(component.levels[name]) > 1 for name in _RULED]
    return table


RULE_FILTERS, _CAN_VARY = _rule_filters(), _can_vary()


def have_rule(records: NDArray[np.void], phrase: str) -> NDArray[np.bool_]:
    """Say in which puzzles a rule is at work.

    Constant is not at work on what cannot vary, such as the outer shape's Color, nor on the looks
    of shapes that every panel draws anew (see `checker.binds`).
    """
    classes = records["rules"].reshape(-1, 2, 4)
    at_work = _CAN_VARY[records["layout"]]
    keep_shapes = np.isin(
        classes[..., 0], [_CONSTANT, _POSITION_PROGRESSION, _POSITION_DISTRIBUTION]
    )
    without_xml = ~records["entities"][:, 0].any(axis=1, keepdims=True)
    at_work[..., 1:] &= (keep_shapes | records["uniform"] | without_xml)[..., None]
    at_work |= classes != _CONSTANT
    found = [
        records["mesh_rule"] == 1 + c
        if i == _OF_MESH
        else ((classes[..., i] == c) & at_work[..., i]).any(axis=1)
        for i, c in RULE_FILTERS[phrase]
    ]
    return np.asarray(np.any(found, axis=0))


def attribute_arrays(layouts_N: NDArray[Any], codes_NPE: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return (N, P, C) levels of Number, Type, Size and Color, and Position as (N, P, 9) flags.

    A look is -1 where the component is absent, or where its shapes differ in it. The flags say
    which of the layout's own slots are filled.
    """
    filled = codes_NPE > 0
    slots, *looks, _ = unpack_entity(codes_NPE.astype(np.int16))
    second = slots >= _FIRST_SLOTS[layouts_N, None, None]
    members_NPCE = np.stack([filled & ~second, filled & second], axis=2)
    arrays = {"Number": members_NPCE.sum(-1, dtype=np.int8)}
    for name, levels in zip(LOOKS, looks, strict=True):
        levels_NPCE = np.broadcast_to(levels.astype(np.int8)[:, :, None], members_NPCE.shape)
        low = levels_NPCE.min(-1, where=members_NPCE, initial=127)
        high = levels_NPCE.max(-1, where=members_NPCE, initial=NO_LABEL)
        arrays[name] = np.where(low == high, high, NO_LABEL)
    position = np.zeros(codes_NPE.shape, bool)
    position[(*np.nonzero(filled)[:2], slots[filled])] = True
    return arrays | {"Position": position}


def slot_labels(layouts_N: NDArray[Any], codes_NPE: NDArray[Any]) -> NDArray[np.int8]:
    """Return (N, P, 3, slots): the Type, Size and Color that stand in each of `SLOTS`.

    An empty slot has Type 0, and NO_LABEL for the rest. A puzzle without XML has no labels.
    """
    labels = np.full((len(codes_NPE), 16, 3, len(SLOTS)), NO_LABEL, np.int8)
    labels[codes_NPE.any(axis=(1, 2)), :, 0] = 0
    puzzle, panel, _ = filled = np.nonzero(codes_NPE)
    own_slot, *looks, _ = unpack_entity(codes_NPE[filled])
    labels[puzzle, panel, :, _SLOT_NUMBERS[layouts_N[puzzle], own_slot]] = np.stack(looks, axis=1)
    return labels

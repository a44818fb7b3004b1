import hashlib
from itertools import product

import cv2
import numpy as np
import pytest

from rpmlib.puzzles.drawing import _rotated, draw, outline
from rpmlib.puzzles.layouts import LAYOUTS
from rpmlib.puzzles.symbols import Group, pack_panel

# Panels of the original generator: their packed entities, and a digest of the pixels it stored.
KNOWN = [
    ("center_single", [1528], "a2240a2991a3dcab"),
    ("center_single", [1675], "6114d5fc233decbe"),
    ("center_single", [1041], "352426f345ec1b22"),
    ("distribute_four", [2779, 383, 5183], "8719c468caf539a0"),
    ("distribute_four", [6494, 1694, 4094, 8894], "1809c42b21d88558"),
    ("distribute_four", [2501], "46d03c2e347dab5a"),
    ("distribute_nine", [6373, 8773, 3973, 18373, 13573, 20773], "217cf1de0eba4694"),
    ("distribute_nine", [20151, 3306], "302270637f93f395"),
    ("distribute_nine", [19469, 9465], "9cf6390825505a4a"),
    ("left_center_single_right_center_single", [1100, 3445], "0be284f5845f533c"),
    ("left_center_single_right_center_single", [1872, 3362], "7f1a39e67c2a0f5f"),
    ("left_center_single_right_center_single", [201, 2839], "28d3b20c7236e8a9"),
    ("up_center_single_down_center_single", [913, 3546], "492a76aa997b6ab2"),
    ("up_center_single_down_center_single", [1775, 3719], "f55d09665fe0b20b"),
    ("up_center_single_down_center_single", [1263, 4681], "2cd97b5c0ec3e806"),
    ("in_center_single_out_center_single", [721, 2623], "7cff470ea814ba32"),
    ("in_center_single_out_center_single", [246, 3095], "68f90e556c937f17"),
    ("in_center_single_out_center_single", [728, 4664], "e566dfe8dcbc9531"),
    ("in_distribute_four_out_center_single", [1687, 5550], "abdf120bfd1b2a1a"),
    ("in_distribute_four_out_center_single", [808, 5144], "76e000f2cdfeb0f1"),
    ("in_distribute_four_out_center_single", [728, 7384, 9784, 4984], "09eca27d92377153"),
]


@pytest.mark.parametrize(("layout", "codes", "digest"), KNOWN)
def test_known_panels(layout, codes, digest):
    assert hashlib.sha256(draw(LAYOUTS[layout], [codes])[0]).hexdigest()[:16] == digest


@pytest.mark.slow
def test_every_original_panel_is_redrawn_exactly(samples):
    assert len(samples) == 700
    for puzzle in samples:
        layout = puzzle.symbols.layout
        redrawn = draw(layout, [pack_panel(layout, panel) for panel in puzzle.symbols.panels])
        assert np.array_equal(redrawn, puzzle.images), puzzle.name


@pytest.mark.parametrize("name", LAYOUTS)
def test_looks_are_drawn_alike_only_where_their_outlines_are_equal(name):
    """The generator relies on this to keep twins out of the candidates."""
    layout = LAYOUTS[name]
    *outer, inner = layout.components
    others = [Group((0,), (5,), (5,), (0,), (3,))] * len(outer)
    pictures, looks = set(), set()
    for shape, size, color in product(range(1, 6), inner.sizes, inner.colors):
        panel = (*others, Group((0,), (shape,), (size,), (color,), (2,)))
        pictures.add(draw(layout, [pack_panel(layout, panel)]).tobytes())
        looks.add((outline(inner.slots[0].side, shape, size), color))
    assert len(pictures) == len(looks)


@pytest.mark.parametrize(
    "name", [n for n, layout in LAYOUTS.items() if layout.structure != "Out_In"]
)
def test_the_boxes_of_neighbours_never_meet(name):
    """Which is why `draw` may copy them whole."""
    claims = np.zeros((160, 160), int)
    for slot in LAYOUTS[name].slots:
        reached = np.zeros((160, 160), bool)
        for shape, angle in product(range(1, 6), range(8)):
            reached[_rotated(slot, shape, 5, angle)[0]] = True
        claims += reached
    assert claims.max() == 1


@pytest.mark.parametrize("size", [32, 40, 48, 80, 96, 160])
def test_models_get_area_averages_of_the_finished_panel(small, size):
    expected = [
        [cv2.resize(panel, (size, size), interpolation=cv2.INTER_AREA) for panel in p.images]
        for p in small
    ]
    assert np.array_equal(small.pixels(size), expected)

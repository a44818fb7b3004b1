"""GroupedNet's fixed filters, and what follows from its structure."""

import numpy as np
import pytest
import torch

import rpmlib
from rpmlib.data.batches import as_input
from rpmlib.models import rings
from rpmlib.models.blocks import as_ink
from rpmlib.puzzles.drawing import draw, resize
from rpmlib.puzzles.layouts import LAYOUTS, SLOTS
from rpmlib.puzzles.symbols import Group, pack_panel


def describe(layout, groups):
    """Return (panels, windows, frequencies, rings) for panels of one group each."""
    layout = LAYOUTS[layout]
    small = np.empty((len(groups), 80, 80), np.uint8)
    resize(draw(layout, [pack_panel(layout, (group,)) for group in groups]), small)
    ink = as_ink(as_input(torch.from_numpy(small))[None])[:, 0]
    return rings.Rings(80, 10, 6)(ink).unflatten(-1, (7, 10))


def test_the_windows_are_the_layouts_slots():
    assert sorted(rings.WINDOWS) == sorted(SLOTS)


@pytest.mark.parametrize(("shape", "corners"), [(1, 3), (2, 4), (3, 5), (4, 6)])
def test_the_strongest_frequency_counts_the_corners_at_any_angle(shape, corners):
    turned = [Group((0,), (shape,), (4,), (7,), (angle,)) for angle in range(8)]
    whole = describe("center_single", turned)[:, 0]
    assert (1 + whole[:, 1:].sum(-1).argmax(-1)).tolist() == [corners] * 8
    assert (whole - whole[0]).abs().max() < 0.03


def test_a_shape_reads_alike_in_every_slot_and_other_slots_read_blank():
    moved = [Group((slot,), (3,), (4,), (5,), (2,)) for slot in range(9)]
    first = rings.WINDOWS.index((0.16, 0.16, 0.33))
    nine = describe("distribute_nine", moved)[:, first : first + 9]
    own = nine[range(9), range(9)]
    assert own.max() > 0.5
    assert (own - own[0]).abs().max() < 0.06
    assert nine[~torch.eye(9, dtype=torch.bool)].abs().max() < 0.01


def test_blank_panels_have_finite_gradients():
    panels = torch.ones(1, 16, 40, 40, requires_grad=True)
    rpmlib.build_model("grouped_net", "smoke", {"encoder": "rings"}).eval()(panels).sum().backward()
    assert panels.grad.isfinite().all()


def test_the_three_rows_count_alike():
    torch.manual_seed(0)
    model = rpmlib.build_model("grouped_net", "smoke", {"encoder": "rings"}).double().eval()
    panels = torch.rand(2, 16, 40, 40, dtype=torch.double)
    last_row_first = panels[:, [6, 7, 8, 0, 1, 2, 3, 4, 5, *range(9, 16)]]
    torch.testing.assert_close(model(last_row_first)[:, 0], model(panels)[:, 0])

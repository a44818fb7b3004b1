"""GroupedNet's learned encoder: its windows, its aligner, and the audit of robustness."""

import copy

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rpmlib
from rpmlib.data.screenshots import CHANGES, changed
from rpmlib.models import alignment
from rpmlib.models.blocks import as_ink
from rpmlib.models.crops import FoundWindows
from rpmlib.puzzles.layouts import SLOTS
from rpmlib.training.audit import rule_checker
from rpmlib.training.evaluation import model_input
from rpmlib.views.audit import plot_robustness


def test_windows_go_wherever_the_pictures_have_things():
    random, ink = np.random.default_rng(0), np.zeros((60, 80, 80), np.float32)
    places = [(17, 55, 12), (60, 23, 6)]  # where RAVEN has no slot
    for panel in ink:
        for y, x, radius in places:
            cv2.circle(panel, (x, y), int(random.integers(0.8 * radius, radius + 1)), 1, -1)
    windows = FoundWindows(2)
    windows.place(torch.from_numpy(ink))
    found = sorted((80 * windows.circles - 0.5).tolist())
    assert np.array(found)[:, :2] == pytest.approx(np.array(places)[:, :2], abs=0.1)
    assert np.array(found)[:, 2] == pytest.approx([13.25, 6.65], abs=0.3)


def test_blank_pictures_leave_the_windows_alone():
    windows = FoundWindows(3)
    before = windows.circles.clone()
    windows.place(torch.zeros(4, 40, 40))
    assert torch.equal(windows.circles, before)


def test_a_window_is_its_box_resized_by_area():
    windows, ink = FoundWindows(1), torch.rand(70, 48, 48)
    windows.circles[0] = torch.tensor([16, 32, 12]) / 48
    expected = ink[:, 4:28, 20:44].reshape(70, 12, 2, 12, 2).mean((2, 4))
    torch.testing.assert_close(windows(ink)[:, 0], expected.flatten(1), atol=1e-4, rtol=0)


def test_the_reference_run_found_every_slot():
    circles = rpmlib.reference_run("grouped_net_learned").load_model().encoder.circles
    for slot in SLOTS:
        gaps = (circles - torch.tensor([slot.row, slot.column, slot.side / 2])).abs()
        assert ((gaps[:, :2].amax(1) < 0.01) & (gaps[:, 2] < 0.15 * slot.side)).any(), slot


def test_training_places_the_windows_unless_it_starts_from_earlier_weights():
    first = rpmlib.train(model="grouped_net", layouts="L-R", steps=1)
    circles = first.load_model().encoder.circles
    assert all((circles[:, 1] - column).abs().min() < 0.02 for column in (0.25, 0.75))
    second = rpmlib.train(model="grouped_net", layouts="3x3", steps=1, init=first)
    assert torch.equal(second.load_model().encoder.circles, circles)


def test_a_loop_of_ones_own_places_the_windows_once_and_trains_the_aligner(small):
    model = rpmlib.build_model("grouped_net", "smoke").train()
    at_random = model.encoder.circles.clone()
    (0 * model(model_input(model, small[:4]))).sum().backward()
    placed = model.encoder.circles.clone()
    assert not torch.equal(placed, at_random)
    assert all(p.grad.any() for p in model.aligner.parameters())
    loaded = rpmlib.build_model("grouped_net", "smoke").train()
    loaded.load_state_dict(model.state_dict())
    for one in (copy.deepcopy(model), loaded):
        one(model_input(one, small[-4:]))
        assert torch.equal(one.encoder.circles, placed)


def test_the_frame_that_spoiling_returns_moves_the_panels_back(monkeypatch):
    for name in ("CONTRAST", "HAZE", "NOISE", "BLUR"):
        monkeypatch.setattr(alignment, name, 0)
    torch.manual_seed(0)
    y, x = torch.meshgrid(*[torch.arange(40.0)] * 2, indexing="ij")
    ink = torch.exp(-((y - 16) ** 2 + (x - 23) ** 2) / 18).expand(20, 16, 40, 40)
    spoiled, zoom, offset = alignment.spoil(ink)
    inside = np.s_[..., 10:30, 10:30]  # clear of the borders that it draws
    assert (spoiled - ink)[inside].abs().max() > 0.2
    assert (alignment.resample(spoiled, zoom, offset) - ink)[inside].abs().max() < 0.02


def test_the_reference_aligner_undoes_a_shift_and_a_scale():
    model, puzzles = (
        rpmlib.load_model("outputs/reference/grouped_net_learned"),
        rpmlib.generate("iraven", 3, layouts="2x2"),
    )
    clean = as_ink(model_input(model, puzzles)).view(3, 16, 80, 80)
    for name in ("shifted by 5 px", "scaled by 0.9", "each panel by up to 3 px"):
        ink = as_ink(model_input(model, changed(puzzles, CHANGES[name]))).view_as(clean)
        with torch.no_grad():
            assert F.mse_loss(model.aligner(ink)[0], clean) < 0.4 * F.mse_loss(ink, clean)


def test_every_change_alters_the_pictures_and_nothing_else(small):
    few = small.spread(3).with_even_targets()
    assert np.array_equal(changed(few, lambda panels, _: panels).pixels(160), few.pixels(160))
    for change in CHANGES.values():
        other = changed(few, change)
        assert [(p.name, p.target, p.symbols) for p in other] == [
            (p.name, p.target, p.symbols) for p in few
        ]
        assert 0 < np.abs(other.pixels(160).astype(int) - few.pixels(160)).mean() < 50
    with pytest.raises(ValueError, match="expected uint8"):
        changed(few, lambda panels, _: panels / 255)


def test_robustness_tells_a_brittle_solver_from_one_that_is_not(small):
    few = small.spread(8)
    answers = {p.images.tobytes(): p.target for p in few}

    def by_heart(puzzles):
        return np.eye(9)[[answers.get(p.images.tobytes(), (p.target + 1) % 8) for p in puzzles], :8]

    audits = [rpmlib.Audit(solver, puzzles=few) for solver in (by_heart, rule_checker)]
    brittle, firm = (audit.robustness() for audit in audits)
    assert list(brittle.index) == ["unchanged", *CHANGES]
    assert brittle["drop"].tolist() == [0] + [100] * len(CHANGES)
    assert set(firm["accuracy"]) == {100}
    assert len(plot_robustness(*audits).axes[0].texts) == 2 * len(brittle)


@pytest.mark.parametrize("options", [{"encoder": "rings"}, {"rings": 5}])
def test_asking_for_rings_gives_the_ring_model_at_its_own_sizes(options):
    config = rpmlib.build_model("grouped_net", "cpu", options).config
    assert config == type(config)(**options)

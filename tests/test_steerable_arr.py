import pytest
import torch

import rpmlib
from rpmlib.models.hcv_arr import RELATIONS
from rpmlib.models.steerable import Crops, SteerableFilters
from rpmlib.models.steerable_arr import FirstConvolution, disagreement
from rpmlib.models.windows import WindowBlock


@pytest.mark.parametrize("name", ["arr", "scalar", "mean"])
def test_disagreement_is_what_the_mixes_add_to_plain_means(name):
    torch.manual_seed(0)
    relation, lines = RELATIONS[name]((1, 3, 4)).double(), torch.randn(2, 10, 1, 3, 4).double()
    gaps = relation(lines) - RELATIONS["mean"]((1, 3, 4))(lines)
    torch.testing.assert_close(disagreement(relation, lines), 2 * sum(gaps.chunk(3, dim=-1)))


def test_the_first_thin_convolution_is_an_ordinary_one():
    layer, ink = FirstConvolution(patch=4, width=3).double(), torch.rand(2, 1, 12, 12).double()
    kernel = layer.weight.permute(0, 2, 3, 1).reshape(3, 1, 4, 4)
    expected = torch.nn.functional.conv2d(ink, kernel, stride=2, padding=2)[..., :6, :6]
    torch.testing.assert_close(layer(ink), expected)


def test_it_has_three_scales_a_q_for_each_and_one_reasoner():
    model = rpmlib.build_model("steerable_arr", "cpu")
    stages = model.stages.branches(torch.rand(1, 16, 80, 80))
    assert [(maps["conv"].shape[2], maps["vit"].shape[2]) for maps in stages] == [
        (6, 6),
        (3, 3),
        (1, 1),
    ]
    assert sum(name.endswith("arr.q") for name, _ in model.named_parameters()) == 3
    assert len({(r.lines.code, r.judge) for r in model.reasoners}) == 1
    rows = model.scores_and_rows(torch.rand(2, 16, 80, 80))[1]
    torch.testing.assert_close(torch.stack([x.norm(dim=-1) for x in rows]), torch.ones(3, 2, 10))


def test_the_long_preset_has_fine_maps_and_windows_that_shift():
    model = rpmlib.build_model("steerable_arr", "long")
    blocks = [(m.side, m.shift) for m in model.modules() if isinstance(m, WindowBlock)]
    assert blocks == [(12, 0), (12, 1), (6, 0), (6, 1), (3, 0), (3, 0)]


def test_crops_are_windows_resampled_by_area():
    ink = torch.rand(2, 48, 48)
    windows = torch.nn.functional.avg_pool2d(ink, 2).unfold(1, 12, 6).unfold(2, 12, 6)
    torch.testing.assert_close(Crops(48, 3, share=0.5)(ink), windows.reshape(2, 9, 144))


def test_steerable_features_do_not_change_when_a_window_is_turned():
    torch.manual_seed(0)
    filters, windows = SteerableFilters(3, 4), torch.rand(5, 12, 12)
    upright, turned, mirrored = (
        filters.magnitudes(x.flatten(1)) for x in (windows, windows.rot90(1, (1, 2)), windows.mT)
    )
    torch.testing.assert_close(turned, upright, atol=1e-4, rtol=0)
    assert not torch.allclose(mirrored, upright, atol=1e-2)

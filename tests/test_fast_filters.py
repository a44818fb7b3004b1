"""The CPU's way to train the steerable filters, held to the plain one."""

import copy

import pytest
import torch
from torch import nn

from rpmlib.models.steerable import Crops, SteerableFilters
from rpmlib.training.fast_filters import distinct, use_fast_filters


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_windows_are_of_one_kind_only_if_they_are_equal(dtype):
    torch.manual_seed(0)
    shape = torch.rand(144).round()
    one_pixel_off = torch.cat([(shape - torch.eye(144)).abs(), torch.eye(144)])
    kinds = torch.cat([one_pixel_off, shape[None], 0 * shape[None], torch.rand(5000, 144)])
    windows = kinds[torch.randint(len(kinds), (20_000,))].to(dtype)
    examples, found = distinct(windows)
    assert torch.equal(windows[examples][found], windows)
    assert len(examples) < 1.01 * len(windows.unique(dim=0))


@pytest.mark.parametrize("case", ["learning", "frozen norm", "learned input", "testing"])
@pytest.mark.parametrize(("size", "count"), [(80, 5), (42, 3), (25, 1)])
def test_outputs_gradients_and_statistics_are_the_plain_ones(case, size, count):
    torch.manual_seed(0)
    plain = nn.Sequential(Crops(size, count, 2 / (count + 1)), SteerableFilters(3, 4)).double()
    plain.train(case != "testing")[1].read[0].train(case in ("learning", "learned input"))
    fast = copy.deepcopy(plain)
    use_fast_filters(fast)
    panels = torch.rand(5, size, size).double()
    panels[0], panels[1, : size // 2] = 0, 0
    ink = panels[torch.randint(5, (30,))].requires_grad_(case == "learned input")
    pull = torch.randn(30, count**2, 4).double()

    def results(model):
        output = model(ink)
        learned = [x for x in (ink, *model.parameters()) if x.requires_grad]
        return output, torch.autograd.grad(output, learned, pull), model.state_dict()

    torch.testing.assert_close(results(fast), results(plain), atol=1e-7, rtol=1e-6)


def test_filters_with_a_layer_of_ones_own_stay_plain():
    filters = SteerableFilters(3, 4)
    filters.read.append(nn.Dropout())
    use_fast_filters(filters)
    assert len(filters(torch.rand(144).expand(50, -1)).eq(0).unique(dim=0)) > 1

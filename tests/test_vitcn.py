import pytest
import torch

import rpmlib
from rpmlib.training.objective import Objective
from rpmlib.training.optimizers import learning_rate
from rpmlib.training.resolve import resolve


@pytest.fixture
def model():
    torch.manual_seed(0)
    return rpmlib.build_model("vitcn", "smoke").double().eval()


@pytest.fixture
def panels(model):
    return torch.rand(2, 16, model.image_size, model.image_size, dtype=torch.double)


def test_swapping_the_first_two_rows_changes_nothing(model, panels):
    swapped = panels[:, [3, 4, 5, 0, 1, 2, *range(6, 16)]]
    torch.testing.assert_close(model(swapped), model(panels), rtol=0, atol=1e-11)


def test_rules_are_inferred_from_the_context_alone(model, panels):
    rules = model.inference(model.encoder(panels))
    assert rules.shape == (2, 10, 6)
    torch.testing.assert_close(rules.sum(-1), torch.ones(2, 10).double())
    assert not torch.equal(rules[0], rules[1])
    panels[:, 8:] = 0
    assert torch.equal(model.inference(model.encoder(panels)), rules)


def test_contrast_is_equation_4(model):
    contrast = model.contrasts[0]
    x, rule = torch.randn(1, 8, 4, 4, 8).double(), torch.randn(1, 8).double()
    total = sum(x[0, k] for k in range(8)).permute(2, 0, 1)
    given = contrast.condition(rule)[0, :, None, None].expand(-1, 4, 4)
    common = contrast.h(torch.cat([total, given])[None])[0].permute(1, 2, 0)
    torch.testing.assert_close(
        contrast(x, rule)[0], torch.stack([x[0, k] - common for k in range(8)])
    )


def test_sampling_draws_one_rule_and_only_in_training(panels):
    model = rpmlib.build_model("vitcn", "smoke", {"sample": True}).double()
    maps = model.encoder(panels)
    first, second = model.inference(maps).round(), model.inference(maps).round()
    assert (first.sum(-1) == 1).all()
    assert not torch.equal(first, second)
    assert torch.equal(model.eval().inference(maps), model.inference(maps))


def test_both_losses(model):
    f, target = torch.randn(1, 8), torch.tensor([5])
    bce, ce = (
        Objective(model, resolve({"model": "vitcn", "loss": loss})[0]).answer_loss(f, target)
        for loss in ("bce", "ce")
    )
    p = torch.sigmoid(f[0])
    equation_5 = p[5].log() + sum((1 - p[k]).log() for k in range(8) if k != 5)
    torch.testing.assert_close(bce, -equation_5 / 8)
    torch.testing.assert_close(ce, -(f[0, 5].exp() / f.exp().sum()).log())


def test_paper_sizes_and_schedule():
    model = rpmlib.build_model("vitcn", "paper")
    assert model.encoder(torch.rand(1, 16, 96, 96)).shape == (1, 16, 12, 12, 64)
    settings, _ = resolve({"model": "vitcn", "preset": "paper"})
    assert (settings.optimizer, settings.monitor, settings.supervision) == (
        "adamw",
        "loss",
        "answers",
    )
    assert [learning_rate(settings, 0, 1, epoch) for epoch in (0, 19.9, 20, 45)] == [
        1e-4,
        1e-4,
        5e-5,
        2.5e-5,
    ]

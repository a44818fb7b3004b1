"""What every registered model must do."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

import rpmlib
from rpmlib.models import blocks
from rpmlib.models.registry import MODELS
from rpmlib.training.evaluation import model_input
from rpmlib.training.objective import answer_loss

CASES = [
    *[(name, preset, {}) for name in MODELS for preset in ("smoke", "cpu")],
    ("hcv_arr", "smoke", {"contrast": True}),
    *[("hcv_arr", "smoke", {"encoder": name}) for name in ("conv", "vit")],
    *[("hcv_arr", "smoke", {"reasoner": name}) for name in ("scalar", "dist3", "mean")],
    ("hcv_arr", "smoke", {"stages": 1}),
    ("hcv_arr", "cpu", {"contrast": True, "columns": True, "encoder": "conv"}),
    ("hcv_arr", "cpu", {"reasoner": "dist3", "stages": 2, "encoder": "vit", "blocks": 2}),
    ("hcv_arr", "long", {}),
    ("steerable_arr", "cpu", {"contrast": True, "columns": True, "encoder": "conv"}),
    ("steerable_arr", "cpu", {"reasoner": "dist3", "stages": 2, "encoder": "vit", "blocks": 2}),
    ("steerable_arr", "cpu", {"filters": 0, "filtered_patches": False, "patch": 16}),
    ("steerable_arr", "long", {}),
    ("mrnet", "smoke", {"contrast": True}),
    ("wren", "smoke", {"tags": False}),
    *[("grouped_net", "smoke", {"encoder": name}) for name in ("patches", "rings")],
    ("grouped_net", "smoke", {"vote": True}),
    ("vitcn", "smoke", {"sample": True}),
    ("vitcn", "smoke", {"contrast": False}),
    ("vitcn", "smoke", {"inference": False}),
    ("vitcn", "smoke", {"encoder": "conv"}),
]


@pytest.fixture(params=CASES, ids=str)
def model(request):
    torch.manual_seed(0)
    return rpmlib.build_model(*request.param).double().eval()


def noise(model, count=3):
    return torch.rand(count, 16, model.image_size, model.image_size, dtype=torch.double)


def same(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "case", [*CASES, ("hcv_arr", "gpu"), *[(name, "paper") for name in MODELS]], ids=str
)
@pytest.mark.slow
def test_every_parameter_gets_a_gradient(case, small):
    torch.manual_seed(0)
    model = rpmlib.build_model(*case)
    puzzles = small[[15] if case in (("sran", "paper"), ("rel_air", "paper")) else [0, 15]]  # large
    scores = model(model_input(model, puzzles))
    assert scores.shape == (len(puzzles), 8)
    loss = getattr(model, "loss", partial(answer_loss, "bce"))
    loss(scores, torch.arange(len(puzzles))).backward()
    assert [key for key, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


def test_evaluation_is_deterministic(model):
    panels = noise(model)
    assert torch.equal(model(panels), model(panels))


def test_a_model_says_truly_whether_it_depends_on_the_candidates_order(model):
    panels, order = noise(model), torch.tensor([3, 0, 6, 1, 7, 2, 5, 4])
    scores = model(panels)
    assert scores.std(dim=1).min() > 1e-9
    moved = model(torch.cat([panels[:, :8], panels[:, 8 + order]], dim=1)) - scores[:, order]
    assert (moved.abs().max() > 1e-11) == model.order_sensitive


def test_scores_ignore_batch_mates(model):
    panels = noise(model)
    same(model(panels[1:2]), model(panels)[1:2])


def test_a_model_says_truly_whether_it_compares_candidates(model):
    panels = noise(model)
    changed = torch.cat([panels[:, :15], noise(model)[:, :1]], dim=1)
    moved = (model(changed) - model(panels))[:, :7].abs().max()
    assert (moved > 1e-11) == model.compares_candidates


def test_scores_depend_on_every_context_panel(model):
    panels = noise(model, 1).requires_grad_()
    model(panels)[0, 0].backward()
    assert panels.grad[0, :9].flatten(1).any(dim=1).all()


def test_features_and_attention(model):
    panels = noise(model, 2)
    scores, features = model.scores_and_features(panels)
    same(scores, model(panels))
    assert features.shape == (2, 8, model.feature_size)
    if hasattr(model, "panel_feature_size"):
        assert model.scores_and_all_features(panels)[2].shape == (2, 16, model.panel_feature_size)
    if not getattr(model, "attention_map", None):
        assert not any(isinstance(layer, blocks.Attention) for layer in model.modules())
        return
    maps = model.attention_map(panels)
    assert maps.shape[:2] == (2, 16)
    assert maps.std(dim=(2, 3)).min() > 0
    order = [*range(7, -1, -1), *range(15, 7, -1)]  # an aligner tells context from candidates
    same(model.attention_map(panels[:, order]), maps[:, order])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_a_model_can_memorise_a_batch(name, small):
    torch.manual_seed(0)
    model, puzzles = rpmlib.build_model(name, "smoke").eval(), small.spread(4)
    panels, targets = model_input(model, puzzles), torch.tensor([p.target for p in puzzles])
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
    for _ in range(300):
        optimizer.zero_grad()
        (loss := F.cross_entropy(model.train()(panels), targets)).backward()
        optimizer.step()
        if loss < 0.1:
            break
    assert loss < 0.1


def test_ten_lines():
    numbered = torch.arange(16).view(1, 16, 1)
    rows, columns = (
        blocks.ten_lines(numbered, lambda abc: torch.cat(abc, -1), flag)[0].tolist()
        for flag in (False, True)
    )
    assert rows == [[0, 1, 2], [3, 4, 5], *[[6, 7, k] for k in range(8, 16)]]
    assert columns == [[0, 3, 6], [1, 4, 7], *[[2, 5, k] for k in range(8, 16)]]


@pytest.mark.parametrize("with_bias", [False, True])
def test_fused_attention_equals_plain_attention_past_the_batch_limit(with_bias, monkeypatch):
    monkeypatch.setattr(blocks, "FUSED_ATTENTION_BATCH", 2)
    q, k, v = torch.randn(3, 5, 4, 2, 9, 8, dtype=torch.double)
    bias = torch.randn(4, 2, 9, 9, dtype=torch.double) if with_bias else None
    same(blocks.fused_attention(q, k, v, bias), blocks.plain_attention(q, k, v, bias))


@pytest.mark.parametrize(
    ("kernel", "stride", "side"), [(1, 1, 2), (1, 2, 2), (2, 2, 2), (3, 1, 2), (3, 2, 1), (1, 2, 1)]
)
def test_conv_equals_torchs(kernel, stride, side):
    conv, x = blocks.Conv(3, 5, kernel, stride).double(), torch.randn(4, 3, side, side).double()
    same(conv(x), F.conv2d(x, conv.weight, None, stride, (kernel - 1) // 2))

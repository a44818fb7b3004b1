"""What is particular to the baselines. test_models.py has what all models share."""

import math
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rpmlib
from rpmlib.models.baselines.parts import TupleSum
from rpmlib.models.baselines.pong import GroupConv
from rpmlib.models.baselines.predrnet import PredictiveBlock, PredrnetConfig
from rpmlib.models.baselines.rel_air import Finder
from rpmlib.models.baselines.sran import row_pairs
from rpmlib.training.augment import mirror
from rpmlib.training.optimizers import learning_rate
from rpmlib.training.resolve import resolve

# Published: the parameters, loss, optimiser and rate of each release.
RELEASES = {
    "lstm": (143_960, "ce", "adam", 1e-4),
    "cnn": (299_400, "ce", "adam", 1e-4),
    "resnet": (11_484_040, "ce", "adam", 1e-4),
    "wren": (1_216_173, "ce", "adam", 1e-4),
    "copinet": (1_685_949, "bce", "adam", 1e-3),
    "len": (6_585_633, "ce", "sgd", 1e-2),
    "mxgnet": (1_672_174, "ce", "radam", 1e-4),
    "rel_base": (1_226_673, "ce", "adam", 3e-4),
    "rel_air": (1_948_644, "ce", "adam", 3e-4),
    "sran": (44_030_217, "ce", "adam", 1e-4),
    "dcnet": (5_833_025, "bce", "adam", 1e-3),
    "mrnet": (5_162_212, "own", "adam", 1e-3),
    "scl": (137_286, "ce", "adamw", 5e-3),
    "predrnet": (1_277_889, "bce", "adam", 1e-3),
    "pong": (3_120_346, "ce", "adam", 1e-3),
}


@pytest.mark.parametrize("name", RELEASES)
def test_the_paper_preset_is_the_releases(name, monkeypatch):
    parameters, *protocol = RELEASES[name]
    model = rpmlib.build_model(name, "paper")
    assert sum(p.numel() for p in model.parameters()) == pytest.approx(parameters, rel=0.01)
    monkeypatch.setattr("rpmlib.training.resolve._suited_to_model", lambda s, *_: s)  # it is slow
    settings, _ = resolve({"model": name, "preset": "paper"})
    assert [settings.loss, settings.optimizer, settings.lr] == protocol
    if name == "len":
        assert learning_rate(settings, 0, 1, epoch=25) == pytest.approx(1e-2 * 0.2**2)


@pytest.mark.parametrize("preset", ["smoke", "cpu", "gpu", "paper"])
def test_mxgnet_has_one_edge_network(preset):
    assert len(rpmlib.build_model("mxgnet", preset).edges) == 1


def test_a_tuple_sum_equals_the_sum_written_out():
    torch.manual_seed(0)
    triples, network = list(combinations(range(9), 3)), nn.Sequential(nn.Linear(8, 3), nn.Tanh())
    x, whole = torch.randn(2, 16, 2), torch.randn(2, 2)
    nine = x[1, [*range(8), 8 + 5]]
    expected = sum(network(torch.cat([*nine[list(t)], whole[1]])) for t in triples)
    summed = TupleSum(triples, network)
    torch.testing.assert_close(summed(x, whole)[1, 5], expected)
    assert len(summed.members) == math.comb(8, 3) + 8 * math.comb(8, 2)


def test_srans_pairs_come_in_both_orders():
    pairs = row_pairs(torch.arange(10).view(1, 10, 1), -1)[0].tolist()
    assert pairs[:17] == [[0, 1], *[[row, k] for row in (0, 1) for k in range(2, 10)]]
    assert pairs[17:] == [pair[::-1] for pair in pairs[:17]]


def test_rel_airs_finder_starts_with_a_crop_on_each_cell():
    torch.manual_seed(0)
    ink = torch.zeros(1, 1, 48, 48)
    ink[..., 4:12, 36:44] = 1  # top right
    crops, geometry, _ = Finder(4, 32).eval()(ink)
    assert crops.flatten(1).any(1).tolist() == [cell == 2 for cell in range(9)]
    assert geometry[0, 2, 1:].tolist() == pytest.approx([5 / 6, 1 / 6], abs=0.01)


def test_mrnets_heads_count_in_training_and_not_in_validation():
    torch.manual_seed(0)
    model, targets = rpmlib.build_model("mrnet", "smoke"), torch.tensor([3, 4])
    scores = model(torch.rand(2, 16, 32, 32))
    main = F.binary_cross_entropy_with_logits(scores, F.one_hot(targets, 8).float())
    assert model.loss(scores, targets) > main + 0.3
    assert model.eval().loss(scores, targets) == main


def test_pongs_pair_convolution_equals_the_sum_written_out():
    torch.manual_seed(0)
    layer, x = GroupConv(9, 8, 3, groups=3, together=2), 30 * torch.randn(2, 9, 5)
    results = [layer.conv(torch.cat(pair, dim=1)) for pair in combinations(x.split(3, dim=1), 2)]
    expected = sum((y - y.mean(1, keepdim=True)) / y.std(1, keepdim=True) for y in results)
    torch.testing.assert_close(layer(x), expected)


def test_predrnet_replaces_only_the_ninth_panel_by_its_error():
    torch.manual_seed(0)
    block, x = PredictiveBlock(PredrnetConfig(width=4)).eval(), torch.randn(2, 4, 9, 5)
    block.body = nn.Identity()
    linear, norm, _ = block.predict
    kernel = linear.weight.view(4, 8, 4, 1).transpose(1, 2)
    predicted = F.relu(F.conv2d(x[:, :, :8], kernel) / (1 + norm.eps) ** 0.5)
    expected = torch.cat([x[:, :, :8], F.relu(x[:, :, 8:]) - predicted], dim=2)
    torch.testing.assert_close(block(x) - block.shortcut(x), expected)


def test_mirroring_flips_every_panel_of_half_the_puzzles():
    panels = torch.rand(4, 16, 3, 3)
    assert torch.equal(mirror(panels), torch.cat([panels[:2].flip(-1), panels[2:]]))

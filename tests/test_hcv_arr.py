from itertools import product

import pytest
import torch

import rpmlib
from rpmlib.models.blocks import Conv, TransformerBlock
from rpmlib.models.hcv_arr import ARR, RELATIONS
from rpmlib.models.windows import WindowBlock
from rpmlib.training.resolve import resolve


def test_arr_is_equations_7_and_8():
    torch.manual_seed(0)
    arr, lines = ARR((3, 3, 4)).double(), torch.randn(2, 10, 3, 3, 4).double()
    q, mixed = arr.q, arr(lines)
    for k in range(8):
        R = {1: lines[:, 0], 2: lines[:, 1], 3: lines[:, 2 + k]}
        W = {
            (i, j): torch.exp(q * R[i]) / (torch.exp(q * R[i]) + torch.exp(q * R[j]))
            for i in R
            for j in R
        }
        expected = [
            W[1, 2] * R[1] + W[2, 1] * R[2],
            W[1, 3] * R[1] + W[3, 1] * R[3],
            W[2, 3] * R[2] + W[3, 2] * R[3],
        ]
        torch.testing.assert_close(mixed[:, k], torch.cat(expected, dim=-1))


def test_arr_does_not_overflow():
    assert ARR((1, 1, 8))(1e4 * torch.randn(1, 10, 1, 1, 8)).isfinite().all()


def test_paper_sizes():
    model = rpmlib.build_model("hcv_arr", "paper")
    assert round(sum(p.numel() for p in model.parameters()) / 1e6, 1) == 7.5
    shapes = [(20, 20, 64), (10, 10, 128), (5, 5, 256)]
    assert [maps.shape[2:] for maps in model.encode(torch.rand(1, 16, 80, 80))] == shapes
    assert [model.state_dict()[f"reasoners.{i}.arr.q"].shape for i in range(3)] == shapes
    blocks = [m for m in model.modules() if isinstance(m, WindowBlock)]
    assert [(b.block.attention.heads, b.window, b.shift) for b in blocks] == [
        (4, 5, 0),
        (4, 5, 2),
        (8, 5, 0),
        (8, 5, 2),
        (16, 5, 0),
        (16, 5, 0),
    ]
    assert [b.block.drop_path for b in blocks] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])


def test_paper_protocol():
    s, _ = resolve({"model": "hcv_arr", "preset": "paper"})
    assert (s.loss, s.optimizer, s.lr, s.weight_decay, s.schedule) == (
        "bce",
        "adam",
        1e-3,
        1e-5,
        "constant",
    )
    assert (s.batch_size, s.epochs, s.patience, s.val_every, s.val_puzzles) == (
        32,
        200,
        20,
        None,
        None,
    )
    assert (s.supervision, s.swap_rows, s.per_layout) == ("answers", False, 10_000)


@pytest.mark.parametrize(("shifted", "bands"), [(False, [0, 5, 10]), (True, [0, 2, 7, 10])])
def test_a_token_sees_its_own_window_and_no_more(shifted, bands):
    block = WindowBlock(TransformerBlock(128, 8, 4), side=10, window=5, shifted=shifted)
    band = torch.bucketize(torch.arange(10), torch.tensor(bands), right=True)
    for y, x in product((0, 3, 9), repeat=2):
        tokens = torch.randn(1, 10, 10, 128, requires_grad=True)
        block(tokens)[0, y, x].square().sum().backward()
        assert torch.equal(tokens.grad[0].any(-1), (band == band[y])[:, None] & (band == band[x]))


def test_position_bias_depends_on_the_offset_alone():
    offsets = WindowBlock(TransformerBlock(8, 2, 1), 5, 5, False).offsets
    places = list(product(range(5), repeat=2))
    pairs = {
        ((a[0] - b[0], a[1] - b[1]), int(offsets[i, j]))
        for (i, a), (j, b) in product(enumerate(places), repeat=2)
    }
    assert len(pairs) == 81
    assert {index for _, index in pairs} == set(range(81))


def test_tokens_return_to_their_places():
    model = rpmlib.build_model("hcv_arr", "paper", {"blocks": 1}).eval()
    panels = torch.ones(1, 16, 80, 80)
    panels[0, 1, 4:8, 68:72] = 0  # one patch, in the top right window
    tokens = model.stages.branches(panels)[0]["vit"]
    change = (tokens[1] - tokens[0]).norm(dim=0)
    assert divmod(int(change.argmax()), 20) == (1, 17)
    assert change[5:].max() < 1e-5
    assert change[:, :15].max() < 1e-5


def test_the_other_reasoners_follow_their_definitions():
    torch.manual_seed(0)
    lines = torch.randn(2, 10, 3, 3, 4, dtype=torch.double)
    a, b, c = lines[1, 0], lines[1, 1], lines[1, 7]
    mean, scalar, dist3 = (
        RELATIONS[name]((3, 3, 4)).double() for name in ("mean", "scalar", "dist3")
    )
    torch.testing.assert_close(mean(lines)[1, 5], torch.cat([a + b, a + c, b + c], -1) / 2)
    torch.testing.assert_close(dist3(lines)[1, 5], (a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2)
    wa, wc = torch.stack([(scalar.q * a).sum(), (scalar.q * c).sum()]).softmax(0)
    torch.testing.assert_close(scalar(lines)[1, 5, ..., 4:8], wa * a + wc * c)


def test_a_redrawn_q_is_small_new_each_time_and_never_saved():
    torch.manual_seed(0)
    redrawn, lines = RELATIONS["redrawn"]((20, 20, 64)).eval(), torch.randn(1, 10, 20, 20, 64)
    assert not torch.equal(redrawn(lines), redrawn(lines))
    assert redrawn.q.std() == pytest.approx((2 / (20 * 20 * 64)) ** 0.5, rel=0.02)
    assert not redrawn.state_dict()


@pytest.mark.parametrize("preset", ["smoke", "cpu", "long", "gpu", "paper"])
def test_every_preset_has_the_papers_architecture(preset):
    model = rpmlib.build_model("hcv_arr", preset).eval()
    assert type(model) is rpmlib.HcvArr
    assert model.config.columns or preset == "cpu"
    shared = [id(p) for _, p in model.stages.named_parameters(remove_duplicate=False)]
    assert len(shared) == len(set(shared))
    for stage in model.stages:
        assert sum(isinstance(m, torch.nn.Conv2d) for m in stage.convolutions.modules()) == 2
        assert any(isinstance(m, WindowBlock) for m in stage.transformer)

    maps = model.encode(torch.rand(1, 16, model.image_size, model.image_size))
    assert len(maps) == 3
    for reasoner, x in zip(model.reasoners, maps, strict=True):
        x = x.detach().requires_grad_()
        rows = reasoner.lines(x)[0]
        assert type(reasoner.arr) is ARR
        assert reasoner.arr.q.shape == rows.shape[2:]
        assert x.shape[2] > 1
        if model.config.lines == "grouped":  # nothing is pooled: a cell's code is of that cell
            assert rows.shape[2] == x.shape[2] * x.shape[3]
            rows[0, 0, 1].sum().backward()
            assert x.grad[0].any(-1).nonzero().tolist() == [[panel, 0, 1] for panel in range(3)]


def test_the_grouped_reasoner_reads_the_sum_of_the_rows_and_columns_mixes():
    torch.manual_seed(0)
    reasoner = rpmlib.build_model("hcv_arr", "long").reasoners[2]
    rows, columns = torch.randn(2, 1, 10, 4, 10, 16)
    seen = []
    reasoner.judge.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    reasoner([rows, columns])
    torch.testing.assert_close(seen[0], reasoner.arr(rows) + reasoner.arr(columns))


@pytest.mark.parametrize("name", RELATIONS)
def test_under_every_reasoner_the_judge_starts_on_differences_alone(name):
    torch.manual_seed(0)
    reasoner = rpmlib.build_model("hcv_arr", "cpu", {"reasoner": name}).reasoners[2].eval()
    maps = torch.randn(2, 16, 2, 2, 64)
    (alike,), (unlike,) = (reasoner.lines(x) for x in (maps[:, :1].expand_as(maps), maps))
    silent, loud = (reasoner.judge(reasoner.arr(x)) - reasoner.judge.bias for x in (alike, unlike))
    assert silent.abs().max() < 1e-5
    assert loud.abs().max() > 1e-2


@pytest.mark.parametrize(("preset", "option"), [("cpu", "readout: flat"), ("paper", "code: 4")])
def test_an_option_of_the_other_reasoner_is_refused(preset, option):
    with pytest.raises(ValueError, match="has no effect where lines is"):
        rpmlib.build_model("hcv_arr", preset, option)


@pytest.mark.parametrize(
    ("kernel", "stride", "padded", "size"), list(product((3, 9, 19), (4, 5), (0, 1), (40, 43)))
)
def test_a_convolution_on_blocks_of_pixels_is_an_ordinary_one(kernel, stride, padded, size):
    layer = Conv(1, 3, kernel, stride, padded, bias=True).double()
    ink = torch.rand(2, 1, size, size + 7).double()
    torch.testing.assert_close(layer(ink), torch.nn.Conv2d.forward(layer, ink))

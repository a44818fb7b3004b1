"""Processors without AVX-512, and GPUs with little memory or no compiler."""

import os

import pytest
import torch
from helpers import ROOT, python
from torch import nn

import rpmlib
from rpmlib.experiments.timing import StepRunner
from rpmlib.models import blocks
from rpmlib.models.batch_norm import BatchNorm2d
from rpmlib.models.registry import MODELS
from rpmlib.training import hardware, memory, resolve
from rpmlib.training.presets import preset_values
from rpmlib.training.trainer import Trainer

OWN = """
from torch import nn
from rpmlib.models.blocks import conv_bn

class Net(nn.Sequential):
    image_size = 32

    def __init__(self):
        first = conv_bn(16, 4, 1)  # its maps are channels-last
        super().__init__(first, nn.Conv2d(4, 8, 1, 2), nn.Flatten(), nn.LazyLinear(8))
"""
STEP_ALL = """
import sys
from rpmlib.experiments.timing import StepRunner
from rpmlib.models.registry import MODELS
for model in [*MODELS, sys.argv[1]]:
    for preset in ("smoke", "cpu"):
        runner = StepRunner(model=model, preset=preset, precision="auto", batch_size=4)
        assert not runner.trainer.bf16
        runner.step(), runner.step()
        assert all(p.isfinite().all() for p in runner.trainer.objective.parameters()), model
"""


@pytest.mark.slow
def test_every_model_steps_without_avx512(tmp_path):
    (tmp_path / "net.py").write_text(OWN)
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "MALLOC_CHECK_": "3"}
    python("-c", STEP_ALL, f"{tmp_path}/net.py:Net", env=capped, cwd=ROOT)


@pytest.mark.parametrize("shape", [(256, 4, 40, 40), (3, 5, 7, 1)])
def test_batch_norm_is_exact_on_a_constant_background(shape):
    torch.manual_seed(0)
    maps = torch.where(torch.rand(shape) < 0.1, torch.randn(shape), 0.3)
    upstream, found = torch.randn(shape), []
    for norm in (BatchNorm2d(shape[1]), nn.BatchNorm2d(shape[1]).double()):
        x = maps.to(norm.weight.dtype, memory_format=torch.channels_last, copy=True)
        (y := norm(x.requires_grad_())).backward(upstream)
        found.append([y, x.grad, norm.weight.grad, norm.bias.grad, *norm.buffers()])
    for ours, exact in zip(*found, strict=True):
        assert (ours - exact).double().norm() <= 1e-4 * exact.double().norm()


@pytest.mark.parametrize(("micro_batch", "sizes"), [(4, [4, 4, 3]), (2, [3, 2, 2, 2, 2])])
def test_a_split_batch_gives_the_whole_batchs_gradient(tmp_path, micro_batch, sizes):
    (tmp_path / "net.py").write_text(OWN.replace("conv_bn(16, 4, 1)", "nn.Conv2d(16, 4, 1)"))
    found, seen = [], []
    for given in ({}, {"micro_batch": micro_batch}):
        runner = StepRunner(model=f"{tmp_path}/net.py:Net", batch_size=11, **given)
        model = runner.model
        model.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
        found.append([runner.gradients(runner.batch), *(p.grad for p in model.parameters())])
    assert seen == [11, *sizes]
    torch.testing.assert_close(*found)


@pytest.mark.slow
def test_a_run_splits_its_batches_to_fit_and_tests_in_no_larger_ones(monkeypatch):
    model, sizes = rpmlib.build_model("hcv_arr"), set()
    weights = memory.COPIES_OF_WEIGHTS * sum(p.nbytes for p in model.parameters())
    room = weights + 4.5 * memory.HEADROOM * memory.bytes_a_puzzle(model)
    monkeypatch.setattr(memory, "free_bytes", lambda device: room)
    encode = type(model).encode
    monkeypatch.setattr(type(model), "encode", lambda m, x: sizes.add(len(x)) or encode(m, x))
    assert rpmlib.train().metrics["environments"][0]["micro_batch"] == max(sizes) == 4


def test_memory_is_measured_by_what_the_backward_pass_needs():
    model = nn.Sequential(nn.Flatten(), nn.Linear(16 * 64, 1000), nn.Tanh())
    model.image_size = 8
    assert memory.bytes_a_puzzle(model) == 4 * (16 * 64 + 1000)


@pytest.mark.parametrize("model", MODELS)
def test_the_default_needs_no_splitting_on_a_small_card(model):
    fitting = memory.fitting_puzzles(rpmlib.build_model(model, "cpu"), 3 << 30)
    assert fitting >= int(preset_values(model, "cpu")["batch_size"])


def test_running_out_of_memory_says_what_to_change(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Trainer, "forward", full)
    with pytest.raises(ValueError, match="out of memory: choose a micro_batch below 8"):
        rpmlib.train()


@pytest.mark.parametrize(
    ("missing", "cause"),
    [("compiler", "no compiler"), ("triton", "Triton is not"), ("capability", "does not support")],
)
def test_compiling_is_off_by_default_and_refused_where_it_cannot_work(monkeypatch, missing, cause):
    monkeypatch.setattr(resolve, "choose_device", lambda *_: torch.device("cuda"))
    monkeypatch.setattr(hardware, "has_bf16", lambda _: False)
    monkeypatch.setattr(hardware, "device_name", lambda _: "GTX 1080")
    monkeypatch.setattr(hardware.Path, "exists", lambda _: True)
    given = {"model": "cnn", "preset": "gpu"}
    for lacking in (None, missing):
        capability = (6, 1) if lacking == "capability" else (8, 6)
        monkeypatch.setattr(hardware.shutil, "which", lambda _, no=lacking: no != "compiler")
        monkeypatch.setattr(hardware, "find_spec", lambda _, no=lacking: no != "triton")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, own=capability: own)
        assert not resolve.resolve(given)[0].compile
        if lacking is None:
            assert resolve.resolve(given | {"compile": True})[0].compile
    with pytest.raises(ValueError, match=cause):
        resolve.resolve(given | {"compile": True})


def test_the_fused_kernel_gets_a_contiguous_bias(monkeypatch):
    given = []
    monkeypatch.setattr(
        blocks.F, "scaled_dot_product_attention", lambda q, k, v, bias: given.append(bias) or v
    )
    blocks.fused_attention(*torch.randn(3, 2, 1, 4, 9, 8), torch.randn(1, 9, 9, 4).movedim(3, 1))
    assert given[0].is_contiguous()

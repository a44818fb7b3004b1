"""Each speed-up, held to the plain step; and several processes, held to one."""

import json

import pytest
import torch
from helpers import python, weights
from torch.utils._python_dispatch import TorchDispatchMode

import rpmlib
from benchmarks import gpu_list
from rpmlib.data.batches import Panels, TrainingBatches
from rpmlib.experiments.timing import StepRunner
from rpmlib.models.registry import MODELS
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.hardware import uses_bf16
from rpmlib.training.presets import preset_values
from rpmlib.training.runs import read_tensors

pytestmark = pytest.mark.slow
CPU = torch.device("cpu")


def gradient(model, plain, dtype):
    runner = StepRunner(plain, model=model, preset="cpu", precision="fp32", batch_size=4)
    objective = runner.trainer.objective.to(dtype)
    runner.gradients(runner.batch._replace(panels=runner.batch.panels.to(dtype)))
    return torch.cat([p.grad.flatten() for p in objective.parameters()])


@pytest.mark.parametrize("model", MODELS)
def test_the_tuned_step_is_the_plain_one_but_for_rounding(model):
    """In fp32, a ReLU or a maximum that is within rounding of a tie may tip the other way."""
    exact = gradient(model, True, torch.float64)
    for dtype, bound in ((torch.float64, 1e-6), (torch.float32, 1e-2)):
        assert (gradient(model, False, dtype) - exact).norm() < bound * exact.norm()


@pytest.mark.parametrize("model", MODELS)
def test_the_rounding_of_bf16_is_small(model):
    if not uses_bf16(preset_values(model, "cpu").get("precision", "auto"), CPU):
        pytest.skip("this processor, or this model's preset, does not use bf16")
    found = gpu_list.agreement(model=model, preset="cpu", batch_size=16)
    least = 0.85 if "baselines" in MODELS[model].__module__ else 0.95  # they chain many norms
    assert found["loss_gap"] < 0.02
    assert found["gradient_cosine"] > least


def test_maps_are_channels_last_from_the_first_convolution_on():
    runner = StepRunner(model="copinet")
    maps = runner.model.encoder[0][0](torch.rand(2, 1, 16, 16))
    assert maps.stride(1) == 1


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "muon"])
def test_the_fused_optimiser_moves_weights_as_the_plain_one_does(optimizer):
    moved = []
    for plain in (True, False):
        trainer = StepRunner(plain, optimizer=optimizer, weight_decay=0.1).trainer
        for _ in range(3):
            for parameter in trainer.objective.parameters():
                parameter.grad = torch.empty_like(parameter).copy_(torch.randn(parameter.shape))
            for one in trainer.optimizers:
                one.step()
        moved.append(trainer.objective.state_dict())
    torch.testing.assert_close(*moved)


@pytest.mark.parametrize("model", MODELS)
def test_a_step_compiles_into_one_graph(model):
    torch.compiler.reset()
    runner = StepRunner(
        model=model, supervision="attributes" if model == "grouped_net" else "rules"
    )
    # In float64, since in fp32 only the eager step takes batch norm's sums in parts.
    compiled = torch.compile(runner.trainer.objective.double(), backend="eager", fullgraph=True)
    results, start = [], {k: v.clone() for k, v in runner.model.state_dict().items()}
    for forward in (runner.trainer.objective, compiled):
        runner.model.load_state_dict(start)  # a model may count its passes
        torch.manual_seed(0)
        results.append(forward(runner.batch[0].double(), *runner.batch[1:]))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("model", MODELS)
def test_a_step_on_resident_data_never_waits_for_a_value(model, small):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            used.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    runner, used = StepRunner(model=model, supervision="rules", optimizer="muon"), set()
    panels = Panels(small, runner.model.image_size, CPU, resident=True)
    batches = TrainingBatches(panels, 8, 0, swap_rows=True)
    panels.puzzles = None
    with Recorder():
        runner.step(batches.get(1), 1e-3)
    assert used & {"threshold_backward", "elu_backward", "hardswish_backward"}
    assert not used & {"_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal"}


LINEAR = """
from torch import nn
class Linear(nn.Module):
    image_size = 8
    def __init__(self):
        super().__init__()
        self.layer, self.unused = nn.Linear(16 * 64, 8), nn.Linear(1, 1)
    def forward(self, panels):
        return self.layer(1 - panels.flatten(1))
"""


def test_two_processes_take_the_same_steps_as_one(tmp_path):
    (tmp_path / "linear.py").write_text(LINEAR)  # no batch norm or dropout, which differ by process
    given = {"model": f"{tmp_path}/linear.py:Linear", "per_layout": 19}  # an odd 21 test puzzles
    one, two = rpmlib.train(**given), rpmlib.train(**given, devices=2)
    torch.testing.assert_close(
        *(read_tensors(run.folder / "weights.safetensors")[0] for run in (one, two)),
        atol=1e-4,
        rtol=0,
    )
    assert two.predictions.equals(one.predictions)
    assert two.log["loss"].tolist() == pytest.approx(one.log["loss"].tolist(), rel=1e-3)
    assert (two.metrics["test"]["count"], two.metrics["puzzles_seen"]) == (21, 96)


def test_torchrun_pauses_and_continues_exactly(tmp_path):
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
        "-m",
        "rpmlib",
        "train",
        "--model=cnn",
    ]
    paused = python(*torchrun, "--minutes", 1e-9)
    assert paused.stdout.count("Paused at step 1 of 12") == 1
    assert python(*torchrun).stdout.count("Continuing from step 1") == 1
    (folder,) = (tmp_path / "runs").iterdir()
    run = rpmlib.Run(folder)
    assert weights(run) == weights(
        rpmlib.train(model="cnn", devices=2, run_dir=tmp_path / "straight")
    )
    test = rpmlib.generate("iraven", 20).select(split="test")
    assert rpmlib.evaluate(run.load_model(), test).equals(run.predictions)


def test_the_gpu_list_rehearses_in_slices(tmp_path, capsys, monkeypatch):
    out, file = tmp_path / "results", tmp_path / "list.yaml"
    file.write_text(
        "one: {model: vitcn, preset: gpu, audit: true}\nmany: {sweep: contrast, preset: paper}"
    )
    assert not gpu_list.work(out, minutes=0, rehearse=True, file=file)
    speed = json.loads((out / "speed.json").read_text())
    assert speed["gradient_cosine"] > 0.999
    monkeypatch.setattr("sys.argv", ["gpu_list", "--rehearse", f"--out={out}", f"--list={file}"])
    gpu_list.main()
    assert "is done" in capsys.readouterr().out
    assert json.loads((out / "speed.json").read_text()) == speed
    (one,) = rpmlib.Results.open(out / "one.json").rows.values()
    assert len(one[0].predictions) == 28
    assert len(rpmlib.Results.open(out / "many.json").table()) == 2
    assert (out / "one_audit.csv").read_text().count("ViTCN on I-RAVEN") == 9
    assert not list(out.rglob("*.safetensors"))


def test_every_entry_of_the_gpu_list_is_valid():
    for name, entry in gpu_list.entries().items():
        plan = gpu_list.sweep_of(name, entry).plan
        assert plan.preset == entry.get("preset", "cpu")
        for row in plan.rows:
            preset_values(row.parameters["model"], row.parameters["preset"])
            assert row.parameters.get("dataset", "iraven") in DATASET_TITLES
            if "sweep" not in entry:
                assert rpmlib.Job(**row.parameters | {"preset": "smoke", "per_layout": 20}).steps

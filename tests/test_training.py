import json
import math
from dataclasses import replace
from functools import partial
from itertools import count, cycle, permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import python, rewrite, train, weights

import rpmlib
from rpmlib import progress
from rpmlib.data.batches import Panels, TrainingBatches
from rpmlib.models.registry import MODELS
from rpmlib.puzzles.checker import solve
from rpmlib.training import loop
from rpmlib.training.evaluation import accuracy_table
from rpmlib.training.optimizers import orthogonalised
from rpmlib.training.row_loss import TEMPERATURE, row_loss
from rpmlib.training.soap import Soap

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("model", "dataset"), [*zip(MODELS, cycle(["raven", "iraven", "raven_fair"]))]
)
@pytest.mark.slow
def test_a_run_folder(model, dataset):
    length = {"steps": 3, "batch_size": 32}  # past the end of an epoch
    run = rpmlib.train(model=model, dataset=dataset, supervision="rules", seed=3, **length)
    files = {path.name for path in run.folder.glob("[!.]*")}
    assert files == {
        "settings.json",
        "log.csv",
        "weights.safetensors",
        "predictions.csv",
        "metrics.json",
        "probe.json",
    }
    metrics = json.loads((run.folder / "metrics.json").read_text())
    expected = {
        "format": 1,
        "model": model,
        "dataset": dataset,
        "preset": "smoke",
        "supervision": "rules",
        "seed": 3,
        "finished": True,
        "train_puzzles": 84,
        "puzzles_seen": 96,
    }
    assert metrics.items() >= expected.items()
    assert metrics["environments"][0]["versions"]["torch"] == torch.__version__
    assert metrics["environments"][0].keys() >= {"commit", "hardware", "threads", "precision"}

    test = rpmlib.generate(dataset, 20).select(split="test")
    solver, table = rpmlib.load_model(run.folder), run.predictions
    scores, choices = rpmlib.score(solver, test), ["prediction", "correct"]
    # The reloaded model chooses alike, but for ties that the memory layout's rounding breaks.
    assert scores[range(28), table["prediction"]] == pytest.approx(scores.max(1), rel=1e-6)
    assert table["correct"].tolist() == (table["prediction"] == test.column("target")).tolist()
    assert rpmlib.evaluate(solver, test).drop(columns=choices).equals(table.drop(columns=choices))
    assert metrics["test"]["count"] == len(table) == 28
    assert metrics["test"]["average"] == pytest.approx(100 * table["correct"].mean())
    assert metrics["test"]["layouts"]["distribute_nine"] == 100 * table["correct"][8:12].mean()


@pytest.mark.slow
@pytest.mark.parametrize(("model", "steps"), [("steerable_arr", 80), ("hcv_arr", 160)])
def test_the_loop_learns(model, steps):
    short = {"steps": steps, "batch_size": 16, "val_puzzles": 20, "options": {"encoder": "conv"}}
    run = rpmlib.train(model=model, preset="cpu", layouts="C", per_layout=2000, **short)
    assert run.accuracy["low"]["all"] > 30


@pytest.mark.slow
def test_the_command_line_runs_the_same_thing(tmp_path):
    script = "import sys, rpmlib.__main__ as m; m.main(); print(*sys.modules)"
    done = python(
        "-c",
        script,
        "train",
        "--model",
        "cnn",
        "--batch-size",
        "4",
        "--run_dir",
        tmp_path / "cli",
    )
    assert weights(rpmlib.Run(tmp_path / "cli")) == weights(train(batch_size=4))
    assert "12/12 [" in done.stdout
    assert not {"matplotlib", "seaborn", "IPython", "ipywidgets"} & set(done.stdout.split())


def test_making_puzzles_needs_no_torch():
    python(
        "-c",
        "import sys, rpmlib; rpmlib.generate('raven', 1)[0].images\n"
        "assert 'torch' not in sys.modules",
    )


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"data_seed": 1},
        {"loss": "bce"},
        {"supervision": "rules"},
        {"row_weight": 1},
        {"optimizer": "soap"},
        {"swap_rows": True},
        {"optimizer": "muon"},
        {"weight_decay": 0.1},
        {"schedule": "constant"},
    ],
)
def test_each_setting_has_an_effect(change):
    model = "hcv_arr" if "row_weight" in change else "cnn"
    changed, usual = (rpmlib.train(**given, model=model, steps=4) for given in (change, {}))
    assert changed.folder != usual.folder
    assert weights(changed) != weights(usual)


@pytest.mark.slow
def test_test_puzzles_have_no_say_in_the_weights(folder):
    before = train(dataset=folder)
    for file in folder.glob("*/*_test.npz"):
        old = np.load(file)
        rewrite(file, image=255 - old["image"], target=(old["target"] + 1) % 8)
    after = train(dataset=folder)
    assert after.folder != before.folder
    assert weights(after) == weights(before)


@pytest.mark.slow
def test_answers_only_training_never_sees_rules(folder):
    given = {"dataset": folder, "preset": "cpu", "steps": 3, "batch_size": 4}
    before = rpmlib.train(**given)
    for file in folder.glob("*/*.npz"):
        file.with_suffix(".xml").unlink()
        rewrite(file, without=["meta_matrix"])
    assert weights(rpmlib.train(**given)) == weights(before)
    with pytest.raises(ValueError, match="does not give its rules"):
        rpmlib.train(dataset=folder, supervision="rules")


def test_each_test_puzzle_is_scored_once(monkeypatch):
    seen, get = [], Panels.__getitem__
    monkeypatch.setattr(
        Panels,
        "__getitem__",
        lambda self, rows: seen.extend(self.puzzles[rows.numpy()]) or get(self, rows),
    )
    train()
    test = [p.name for p in rpmlib.generate("iraven", 20).select(split="test")]
    assert [p.name for p in seen if p.split == "test"] == test == [p.name for p in seen[-28:]]


@pytest.mark.parametrize(("monitor", "pick"), [("accuracy", "max"), ("loss", "min")])
@pytest.mark.slow
def test_early_stopping_keeps_the_best_weights(monitor, pick):
    run = train(steps=400, patience=3, val_every=2, monitor=monitor, schedule="constant")
    log, metrics = run.log.set_index("step"), run.metrics
    assert metrics["steps"] == metrics["best_step"] + 3 * 2 < 400
    assert log[f"val_{monitor}"][metrics["best_step"]] == log[f"val_{monitor}"].agg(pick)
    val = rpmlib.generate("iraven", 20).select(split="val")
    scores = torch.tensor(rpmlib.score(run.load_model(), val))
    loss = torch.nn.functional.cross_entropy(scores, torch.tensor([p.target for p in val]))
    assert float(loss) == pytest.approx(log["val_loss"][metrics["best_step"]], rel=1e-4)


def test_epochs_replace_the_presets_steps():
    metrics = train(epochs=2).metrics
    assert (metrics["steps"], metrics["puzzles_seen"]) == (21, 168)
    assert train(steps=2).metrics["train_puzzles"] == 16


def test_a_tie_goes_to_the_lower_index(small):
    class Torn(torch.nn.Module):
        image_size = 8

        def forward(self, panels):
            return torch.tensor([0, 0, 1, 0, 0, 1, 0, 0.0]).expand(len(panels), 8)

    assert set(rpmlib.evaluate(Torn(), small)["prediction"]) == {2}


def test_evaluating_leaves_a_model_as_it_was(small):
    model = rpmlib.build_model("hcv_arr")
    before = {key: value.clone() for key, value in model.state_dict().items()}
    assert len(rpmlib.evaluate(model, small)) == 30
    assert rpmlib.evaluate(model, small[:0]).empty
    assert model.training
    torch.testing.assert_close(model.state_dict(), before)


def test_evaluating_restores_the_mode_through_the_models_own_method(small):
    class Moody(torch.nn.Module):
        image_size, noisy = 8, True

        def train(self, mode=True):
            self.noisy = mode
            return super().train(mode)

        def forward(self, panels):
            assert not self.noisy
            return panels[:, 8:].mean((2, 3))

    rpmlib.evaluate(model := Moody(), small)
    assert model.noisy
    for batch_size in (-1, 0, 2.5):
        with pytest.raises(ValueError, match=f"batch_size is {batch_size}"):
            rpmlib.evaluate(model, small, batch_size)


def test_wilson_interval(small):
    table = small.table()[:10].assign(correct=[True] * 8 + [False] * 2)
    assert accuracy_table(table).loc["C"].tolist() == pytest.approx(
        [10, 80, 49.016, 94.332], abs=1e-3
    )


@pytest.mark.parametrize("batch_size", [7, 45])
def test_an_epoch_shows_each_puzzle_once_with_its_own_labels(small, batch_size):
    batches = TrainingBatches(Panels(small, 32, CPU), batch_size, seed=0, swap_rows=True)
    pixels, shown, swaps = small.pixels(32), [], 0
    rows = {panels[6:].tobytes(): i for i, panels in enumerate(pixels)}
    for step in range(math.ceil(60 / batch_size)):
        for panels, target, rules in zip(*batches.get(step)[:3], strict=True):
            panels = (255 * panels).round().byte().numpy()
            shown.append(i := rows[panels[6:].tobytes()])
            assert (target, rules.tolist()) == (small[i].target, small.column("rules")[i].tolist())
            swaps += (swapped := not np.array_equal(panels, pixels[i]))
            assert np.array_equal(panels[:6], np.roll(pixels[i, :6], 3 * swapped, axis=0))
    assert sorted(shown[:30]) == sorted(shown[30:60]) == list(range(30))
    assert shown[:30] != shown[30:60]
    assert 15 < swaps < len(shown) - 15


def test_swapping_rows_keeps_the_answer():
    for p in rpmlib.generate("raven_fair", 60):
        panels = p.symbols.panels
        assert solve(replace(p.symbols, panels=panels[3:6] + panels[:3] + panels[6:])) == [p.target]


@pytest.mark.slow
def test_data_kept_on_the_device_trains_the_same_weights(tmp_path, monkeypatch):
    drawn = train(swap_rows=True)
    monkeypatch.setattr(loop, "Panels", lambda *arguments: Panels(*arguments, resident=True))
    resident = train(swap_rows=True, run_dir=tmp_path / "resident")
    assert weights(resident) == weights(drawn)
    assert resident.predictions.equals(drawn.predictions)


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_keeps_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.linspace(0.2, 3, shape[1])
    u, _, vt = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalised(torch.stack([matrix, 9 * matrix]), torch.float32)[1] @ vt.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < core.diag().min() < core.diag().max() < 1.25


def test_soap_solves_a_badly_scaled_problem_that_adam_crawls_through():
    losses = []
    for make in (partial(Soap, dtype=torch.float32), torch.optim.AdamW):
        torch.manual_seed(0)
        mixing = torch.logspace(0, -2, 12)[:, None] * torch.linalg.qr(torch.randn(12, 12)).Q
        x, wanted = torch.randn(200, 12) @ mixing, torch.randn(12, 5)
        weight = torch.zeros(12, 5, requires_grad=True)
        optimizer = make([weight], lr=0.05, weight_decay=0)
        for step in range(200):
            optimizer.zero_grad()
            (x @ (weight - wanted)).square().mean().backward()
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
            optimizer.step()
        losses.append(float((weight.detach() - wanted).norm()))
    assert losses[0] < losses[1] / 10


def test_the_row_loss_is_infonce_over_the_whole_batch():
    torch.manual_seed(0)
    rows, targets = torch.nn.functional.normalize(torch.randn(3, 10, 5), dim=-1), [4, 0, 7]
    terms = []
    for puzzle, target in enumerate(targets):
        for a, b in permutations((0, 1, 2 + target), 2):
            similarity = (rows @ rows[puzzle, a] / TEMPERATURE).double().exp()
            similarity[puzzle, a] = 0
            terms.append(-(similarity[puzzle, b] / similarity.sum()).log())
    assert float(row_loss(rows, torch.tensor(targets))) == pytest.approx(np.mean(terms), rel=1e-5)


def test_the_duration_is_forecast_once(monkeypatch, capsys):
    clock = count(0, 2)  # seconds a step
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.progress_bar("training", 310, "steps") as bar:
        forecast = progress.Forecast(bar)
        for _ in range(100):
            bar.update()
            forecast.update()
    assert capsys.readouterr().out.count("training takes about 10 min more") == 1

import shutil

import pytest
import torch
from helpers import ROOT

import rpmlib
from rpmlib.__main__ import main
from rpmlib.models.registry import MODELS
from rpmlib.training import hardware, spec
from rpmlib.training.presets import preset_values
from rpmlib.training.resolve import resolve


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epoch": 1}, r"unknown parameter 'epoch' \(did you mean epochs\?\); choose from model"),
        ({"model": "hcv"}, "unknown model 'hcv'; choose from hcv_arr, vitcn"),
        ({"model": "absent.py:Net"}, "no file .*absent.py"),
        ({"dataset": "i-raven"}, "unknown dataset 'i-raven'.*raven, iraven, raven_fair"),
        ({"preset": "fast"}, "choose from auto, smoke, cpu, gpu, paper, long"),
        ({"layouts": "C,4x4"}, "unknown layout '4x4'.*O-IG"),
        ({"supervision": "all"}, "supervision is 'all'.*'rules' or 'attributes'"),
        ({"lr": 0}, "lr is 0.*greater than 0"),
        ({"lr": "nan"}, "lr is 'nan'"),
        ({"lr": True}, "lr is True"),
        ({"batch_size": 2.5}, "batch_size is 2.5"),
        ({"batch_size": 1}, "batch_size"),
        ({"batch_size": 10**9}, "batch_size is 1000000000.*16384"),
        ({"epochs": 1e308}, "epochs is 1e.308"),
        ({"steps": 10**30}, "steps is 1000"),
        ({"lr": 1e300}, "lr is 1e.300"),
        ({"devices": 10**6}, "devices is 1000000"),
        ({"options": {"blocks": 10**9}}, "option blocks is 1000000000, above the limit"),
        ({"options": {"hidden": [10**12]}}, "option hidden .* above the limit"),
        ({"model": "cnn", "options": {"width": 16_000}}, "over 1,000,000,000 weights"),
        ({"model": "resnet", "options": {"image_size": 16_000}}, "at most 1024"),
        ({"epochs": -1}, "epochs is -1"),
        ({"minutes": "soon"}, "minutes is 'soon'"),
        ({"seed": -1}, "seed is -1"),
        ({"per_layout": 5}, "per_layout is 5"),
        ({"device": "tpu"}, "choose from auto, cpu, cuda"),
        ({"devices": 3}, "cannot be shared equally"),
        ({"loss": "own"}, "no loss method"),
        ({"options": "contrast"}, "expected a mapping"),
        ({"options": {"contrst": True}}, "unknown option 'contrst'.*contrast"),
        ({"options": {"contrast": "maybe"}}, "option contrast is 'maybe'"),
        ({"options": {"window": 3}}, "window 3 does not tile"),
        ({"model": torch.nn.Linear(1, 1)}, "an instance; give its class, Linear"),
        ({"dataset": [1]}, "dataset is a list"),
        ({"freeze": "stage"}, r"part to freeze, 'stage' \(did you mean stages"),
        ({"freeze": "stages,reasoners,mlp,score"}, "leaves nothing to train"),
        ({"augment": "shfit"}, "did you mean shift"),
        ({"augment": lambda panels: panels[:, :8]}, r"augment returned \(3, 8, 32, 32\)"),
        ({"train_puzzles": 0}, "train_puzzles is 0"),
        ({"train_puzzles": 9, "fresh": True}, "cannot have train_puzzles"),
        ({"dataset": ROOT / "tests", "per_layout": 10}, "for generated datasets"),
    ],
    ids=lambda value: str(value).partition(" at 0x")[0],  # an address differs between workers
)
def test_bad_parameters_stop_before_any_work(given, message, tmp_path, monkeypatch):
    monkeypatch.setattr(spec.RunSpec, "_find_data", None)
    with pytest.raises((ValueError, OSError), match=message):
        rpmlib.train(**given)
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_asking_for_hardware_that_is_not_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "has_bf16", lambda device: False)
    with pytest.raises(ValueError, match="finds no CUDA GPU"):
        rpmlib.train(device="cuda")
    with pytest.raises(ValueError, match=r"bf16, which .* lacks"):
        rpmlib.train(precision="bf16")
    assert rpmlib.train(precision="auto").metrics["environments"][0]["precision"] == "fp32"


def test_text_means_what_it_says():
    typed = rpmlib.Job(
        lr=1e-3,
        swap_rows=False,
        seed=10,
        layouts=["C", "2x2"],
        options={"contrast": False, "dropout": 0.1, "hidden": (8,)},
    )
    for options in (
        "{contrast: false, dropout: 1e-1, hidden: [8]}",
        {"contrast": "false", "dropout": "1e-1", "hidden": ["8"]},
    ):
        text = rpmlib.Job(
            lr="1e-3",
            swap_rows="false",
            seed="010",
            minutes="None",
            layouts="distribute_four, c",
            options=options,
        )
        assert (text.settings, text.folder) == (typed.settings, typed.folder)


def test_none_lifts_a_presets_limit():
    assert rpmlib.Job(val_every="none").settings.val_every is None
    assert rpmlib.Job(val_every=None).settings.val_every == 4


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("preset", ["cpu", "gpu", "paper"])
@pytest.mark.slow
def test_every_preset_trains(model, preset):
    tiny = {"layouts": "C", "per_layout": 10, "steps": 1, "batch_size": 2}
    if preset in ("gpu", "paper") and model not in ("hcv_arr", "vitcn"):
        tiny["options"] = preset_values(model, "smoke")["options"]  # test_models has the full sizes
    run = rpmlib.train(model=model, preset=preset, **tiny)
    assert run.metrics["test"]["count"] == 2


@pytest.mark.parametrize("preset", ["smoke", "cpu", "gpu", "paper"])
def test_presets_train_from_answers_unless_a_release_had_labels(preset):
    labelled = [m for m in MODELS if preset_values(m, preset)["supervision"] != "answers"]
    assert labelled == (["wren", "pong"] if preset == "paper" else [])


def test_auto_is_the_small_preset_on_a_gpu_too(monkeypatch):
    monkeypatch.delenv("RPMLIB_PRESET")
    settings, _ = resolve({"device": "cuda"}, here=False)
    assert (settings.preset, settings.device, settings.compile) == ("cpu", "cuda", False)


@pytest.fixture
def workbook(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "params", tmp_path / "params")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RPMLIB_RUNS")
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edited_preset_however_it_was_saved(workbook, encoding):
    text = (
        "# réglé\r\nsmoke:\r\n  lr: 1e-2\r\n  seed: 010\r\n  swap_rows: yes\r\n  val_every: ~\r\n"
    )
    (workbook / "params/presets/vitcn.yaml").write_bytes(text.encode(encoding))
    s, _ = resolve({"model": "vitcn"})
    assert (s.lr, s.seed, s.swap_rows, s.val_every) == (0.01, 10, True, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("smoke:\n  rate: 1", "unknown setting 'rate'"),
        ("smoke:\n  lr: 0,01", "lr is '0,01'"),
        ("smoke:\n\tlr: 1", "not valid YAML"),
        ("smoke:\n  lr: 1\n  lr: 2", "'lr' is given twice"),
        ("smoke:\n  options: {widht: 8}", "unknown option 'widht'"),
        ("smok:\n  lr: 1", "unknown preset 'smoke'"),
    ],
)
def test_a_mistake_in_a_preset_names_the_file(workbook, text, cause):
    (workbook / "params/presets/vitcn.yaml").write_text(text)
    with pytest.raises(ValueError, match=rf"vitcn\.yaml.*{cause}"):
        resolve({"model": "vitcn"})


def test_paths_mean_the_same_from_the_root_and_from_notebooks(workbook, folder, monkeypatch):
    def folders(dataset):
        return rpmlib.Job(dataset=dataset).folder, rpmlib.Job(run_dir="outputs/mine").folder

    from_root = folders("I-RAVEN")
    assert from_root[0].parent == workbook / "outputs" / "runs"
    monkeypatch.chdir("notebooks")
    assert folders("I-RAVEN") == folders("../I-RAVEN") == from_root


def test_command_line_errors_and_files(tmp_path, capsys):
    assert main(["train", "--epoch", "1"]) == 1
    assert "did you mean --epochs" in capsys.readouterr().err
    (tmp_path / "mine.yaml").write_text("lr: 1e-2\nsteps: 5\noptions:\n  contrast: true")
    assert (
        main(
            [
                "train",
                "-f",
                str(tmp_path / "mine.yaml"),
                "--steps",
                "2",
                "--run-dir",
                str(tmp_path / "run"),
            ]
        )
        == 0
    )
    settings = rpmlib.Run(tmp_path / "run").settings
    assert (settings["lr"], settings["steps"], settings["options"]["contrast"]) == (0.01, 2, True)

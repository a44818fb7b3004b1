"""No work is lost, and no run folder is spoilt."""

import errno
import gzip
import json
import os
import re
import shutil
import signal
from dataclasses import asdict
from itertools import count, pairwise

import pytest
import torch
from filelock import FileLock
from helpers import ROOT, python, rewrite, train, weights

import rpmlib
from rpmlib.config import read_yaml
from rpmlib.training import checkpoints, soap
from rpmlib.training.identity import identity
from rpmlib.training.resolve import resolve
from rpmlib.training.trainer import Trainer

AT_ONCE = 1e-9  # minutes: pause after every unit of work


def contents(folder):
    return {
        path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("[!.]*")
    }


def assert_same_outcome(run, other):
    assert weights(run) == weights(other)
    assert run.predictions.equals(other.predictions)
    assert run.log.drop(columns="seconds").equals(other.log.drop(columns="seconds"))


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "muon", "swap_rows": True, "options": {"reasoner": "redrawn", "stages": 1}},
        {"model": "vitcn", "options": {"sample": True}, "patience": 1},
        {"model": "grouped_net", "supervision": "attributes", "fresh": True},
        {"preset": "cpu", "per_layout": 20, "steps": 9, "batch_size": 4},
        {"model": "mrnet", "optimizer": "sgd"},
        {"model": "mxgnet", "optimizer": "radam"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_pausing_everywhere_changes_nothing(tmp_path, capsys, monkeypatch, settings):
    monkeypatch.setattr(soap, "REFRESH", 4)  # so that a short run has steps of both kinds
    settings = {"steps": 6} | settings
    straight = rpmlib.train(**settings, run_dir=tmp_path / "straight")
    slices = 1
    while not (run := rpmlib.train(**settings, minutes=AT_ONCE)).finished:
        slices += 1
        assert "test" not in run.metrics
        assert "same command again" in capsys.readouterr().out
    assert slices > run.metrics["steps"] + 8  # validation and the test pause too
    assert_same_outcome(run, straight)


KILLER = """
import os, sys, torch._dynamo
from rpmlib import train  # before the forks, so that they share one import

def die_while_writing(descriptor, fsync=os.fsync):
    global writes
    writes -= 1
    if writes < 0:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        os.kill(os.getpid(), 9)
    fsync(descriptor)

os.fsync = die_while_writing
for name, writes in [("straight", 1000), *(("killed", n) for n in (1, 1, 2, 3, 1000))]:
    if not os.fork():
        train(model="cnn", run_dir=f"{sys.argv[1]}/{name}", optimizer="muon")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == (0 if writes == 1000 else -9)
"""


@pytest.mark.slow
def test_sigkill_during_saves(tmp_path):
    """Die while writing a checkpoint, then in each of the files that follow one."""
    two_threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    done = python("-c", KILLER, tmp_path, env=two_threads)
    assert len(set(re.findall(r"Continuing from step \d+", done.stdout))) >= 3
    assert_same_outcome(rpmlib.Run(tmp_path / "killed"), rpmlib.Run(tmp_path / "straight"))


@pytest.mark.slow
def test_slow_steps_are_saved_by_the_clock(monkeypatch):
    saves, clock = [], iter(range(0, 10**6, 5))
    monkeypatch.setattr(checkpoints, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    monkeypatch.setattr(checkpoints.Checkpoints, "_save", lambda self: saves.append(next(clock)))
    train(steps=40)
    assert max(b - a for a, b in pairwise([0, *saves, next(clock)])) <= 60


def test_a_finished_run_is_shown_again(monkeypatch):
    run = train()
    before = contents(run.folder)
    monkeypatch.setattr(Trainer, "step", None)
    assert train(minutes=5, lr="3e-3", layouts="ALL", device="cpu").folder == run.folder
    assert contents(run.folder) == before


@pytest.mark.slow
def test_a_folder_is_not_reused_for_other_settings_or_data(folder, tmp_path):
    run = rpmlib.train(dataset=folder, run_dir=tmp_path / "run", minutes=AT_ONCE)
    before = contents(run.folder)
    with pytest.raises(
        ValueError, match=r"another run, with lr 0.003, not 0.1; option contrast False, not True"
    ):
        rpmlib.train(dataset=folder, run_dir=run.folder, lr=0.1, options={"contrast": True})
    moved = shutil.copytree(folder, tmp_path / "moved")
    rewrite(
        folder / "center_single/RAVEN_0_train.npz", target=(rpmlib.load(folder)[0].target + 1) % 8
    )
    with pytest.raises(ValueError, match="another run, with data"):
        rpmlib.train(dataset=folder, run_dir=run.folder)
    assert contents(run.folder) == before
    assert rpmlib.train(dataset=moved, run_dir=run.folder).finished


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="holds other files"):
        train(run_dir=tmp_path)


@pytest.mark.slow
def test_two_processes_cannot_write_one_folder():
    run = rpmlib.train(minutes=AT_ONCE)
    before = contents(run.folder)
    with FileLock(run.folder / ".lock"):
        done = python("-m", "rpmlib", "train", check=False)
    assert done.returncode == 1
    assert "another process is training" in done.stderr
    assert contents(run.folder) == before


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    straight, step, calls = train(run_dir=tmp_path / "straight"), Trainer.step, count()
    with monkeypatch.context() as patch:
        patch.setattr(
            Trainer,
            "step",
            lambda self, lr: step(self, lr if next(calls) < 7 else torch.inf),
        )
        with pytest.raises(ValueError, match=r"non-finite .* by step 8.*checkpoint stays"):
            train()
    diverged = rpmlib.Run(rpmlib.Job(model="cnn").folder)
    assert (diverged.state, diverged.metrics["steps"]) == ("diverged", 6)
    assert_same_outcome(train(), straight)
    assert diverged.state == "finished"


def test_a_run_that_diverges_before_its_first_checkpoint_says_so(monkeypatch):
    monkeypatch.setattr(
        Trainer, "forward", lambda *_: [(torch.zeros((), requires_grad=True), torch.nan)]
    )
    with pytest.raises(ValueError, match="non-finite loss"):
        train()
    assert "non-finite loss" in rpmlib.Run(rpmlib.Job(model="cnn").folder).metrics["diverged"]


def signal_in_step_5(monkeypatch, number):
    step, calls = Trainer.step, count(1)

    def signalled(*arguments):
        if next(calls) == 5:
            signal.raise_signal(number)
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", signalled)


def test_sigterm_saves_the_step_that_was_reached(tmp_path, monkeypatch):
    signal_in_step_5(monkeypatch, signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        train()
    paused = rpmlib.Run(rpmlib.Job(model="cnn").folder)
    assert (paused.state, paused.metrics["steps"]) == ("paused", 5)
    assert_same_outcome(train(), train(run_dir=tmp_path / "straight"))


def test_an_interrupt_saves_and_says_so_in_one_line(tmp_path, monkeypatch):
    signal_in_step_5(monkeypatch, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as caught:
        train()
    line = "Paused at step 5 of 12. Run the same command again to continue."
    assert caught.value._render_traceback_() == [line]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_same_outcome(train(), train(run_dir=tmp_path / "straight"))


def test_a_full_disk_stops_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run = train(minutes=AT_ONCE)
    before = contents(run.folder)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"No space left.*checkpoint"):
            train()
    assert contents(run.folder) == before
    assert_same_outcome(train(), train(run_dir=tmp_path / "straight"))


@pytest.mark.parametrize("name", ["weights.safetensors", "settings.json"])
def test_a_damaged_run_file_is_named(name):
    run = train()
    os.truncate(run.folder / name, 100)
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        rpmlib.load_model(run.folder)


@pytest.mark.parametrize("packed", [False, True])
def test_predictions_cut_short_anywhere_are_refused(packed):
    run = train()
    folder, file = run.folder, run.folder / "predictions.csv"
    if packed:
        file.write_bytes(gzip.compress(file.read_bytes()))
        file = file.rename(folder / "predictions.csv.gz")
    for length in range(file.stat().st_size - 1, -1, -7):
        os.truncate(file, length)
        with pytest.raises(ValueError, match=r"predictions\.csv.* is damaged"):
            rpmlib.Run(folder).accuracy  # noqa: B018


def test_a_later_format_is_refused():
    run = train()
    (run.folder / "settings.json").write_text(json.dumps(run.record | {"format": 2}))
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        rpmlib.Run(run.folder)


@pytest.mark.parametrize(
    ("model", "floor"),
    [
        ("hcv_arr", 80),
        ("hcv_arr_long", 86),
        ("steerable_arr", 90),
        ("steerable_arr_long", 96),
        ("hcv_arr_rules", 75),
        ("vitcn", 75),
        ("grouped_net", 97),
        ("grouped_net_learned", 98.6),
    ],
)
@pytest.mark.slow
def test_reference_runs_give_their_recorded_predictions(model, floor):
    run = rpmlib.Run(ROOT / "outputs" / "reference" / model)
    assert run.metrics["test"]["average"] == pytest.approx(run.accuracy["accuracy"]["all"])
    assert run.metrics["test"]["average"] > floor
    test = rpmlib.generate(run.settings["dataset"], 200).select(split="test")
    both = rpmlib.evaluate(run.load_model(), test).merge(
        run.predictions, on=["layout", "number", "target"]
    )
    assert len(both) == 280
    assert (both["prediction_x"] != both["prediction_y"]).sum() <= 1  # a near tie may tip


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("hcv_arr", {"preset": "cpu"}),
        ("hcv_arr_long", {"preset": "long"}),
        ("steerable_arr", {"model": "steerable_arr", "preset": "cpu"}),
        ("steerable_arr_long", {"model": "steerable_arr", "preset": "long"}),
        ("hcv_arr_rules", read_yaml(ROOT / "params/hcv_arr_rules.yaml")),
        ("grouped_net_learned", {"model": "grouped_net", "preset": "long"}),
        ("grouped_net_answers", read_yaml(ROOT / "params/grouped_net_rings.yaml")),
    ],
)
def test_the_documented_settings_are_those_of_the_reference_run(name, given):
    settings, record = resolve(given | {"device": "cpu"})[0], rpmlib.reference_run(name).record
    assert identity(record | {"settings": asdict(settings)}) == identity(record)


def test_training_never_touches_a_reference_run():
    reference = ROOT / "outputs" / "reference" / "hcv_arr"
    before = contents(reference)
    with pytest.raises(ValueError, match="holds another run"):
        rpmlib.train(run_dir=reference)
    assert contents(reference) == before


@pytest.mark.parametrize("repeat_settings", [True, False])
def test_a_paused_run_of_format_1_still_continues(tmp_path, repeat_settings):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "format_1", tmp_path / "run")
    paused = rpmlib.Run(folder)
    assert (paused.finished, paused.metrics["steps"]) == (False, 6)
    run = rpmlib.train(**paused.settings if repeat_settings else {}, run_dir=folder)
    assert (run.finished, run.metrics["steps"]) == (True, 12)
    assert run.log[:6].equals(rpmlib.Run(ROOT / "tests" / "stored" / "format_1").log)

"""Sweep files, and running them here and through submitit."""

import os
import shutil

import pytest
import torch
from helpers import ROOT, weights

import rpmlib
from rpmlib.__main__ import main
from rpmlib.training.sweeps import workers
from rpmlib.training.sweeps.workers import Task

SHIPPED = {path.stem for path in (ROOT / "params" / "sweeps").glob("*.yaml")}
DIES = """
import os
from torch import nn

class Dies(nn.Linear):
    image_size = 4

    def __init__(self):
        super().__init__(16, 1)

    def forward(self, panels):
        if self.training:
            os.kill(os.getpid(), 9)
        return super().forward(panels[:, 8:].flatten(2))[..., 0]
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "my sweep.yaml").write_text(text)
        return tmp_path / "my sweep.yaml"

    return write


def test_rows_cross_the_grid_and_settings_come_in_order(write):
    file = write("""
        model: vitcn
        lr: 1e-2
        steps: 5
        options: {width: 4}
        seeds: [010, 3]
        presets: {smoke: {epochs: 2, beta2: 0.5}, cpu: {lr: 1}}
        grid: {options.heads: [1, 2], dataset: [raven, iraven]}
        rows:
          plain:
          bare: {options: {inference: false}, beta2: 0.7}
    """)
    jobs = rpmlib.Sweep(file, dataset="raven", beta2=0.6, rows={"mine": {"lr": 0.5}}).jobs()
    assert list(jobs) == [f"{row}, heads={n}" for n in (1, 2) for row in ("plain", "bare", "mine")]
    assert [job.settings.seed for job in jobs["bare, heads=2"]] == [10, 3]
    plain, bare, mine = (jobs[f"{row}, heads=2"][0].settings for row in ("plain", "bare", "mine"))
    assert (plain.lr, plain.beta2, plain.epochs, plain.steps) == (0.01, 0.6, 2, None)
    assert (bare.beta2, mine.lr, mine.dataset) == (0.7, 0.5, "raven")
    assert bare.options == plain.options | {"inference": False}
    assert (plain.options["width"], plain.options["heads"]) == (4, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1", "unknown key 'seed' .did you mean seeds"),
        ("# nothing", "is empty"),
        ("seeds: [1, 1]", "repeat"),
        ("seeds: []", "at least 1"),
        ("grid: {lr: 1e-3}", "expected a list"),
        ("grid: {width: [1]}", "options.NAME"),
        ("grid: {lr: [1]}\nrows: {a: {lr: 2}}", "both the grid and the row 'a' set lr"),
        ("rows: [a, b]", "expected a mapping"),
        ("rows: {a: {}, a: {}}", "given twice"),
        ("rows: {a: {run_dir: here}}", "unknown key under 'a'"),
        ("rows: {a: {published: MRnet}}", "did you mean MRNet"),
        ("rows: {a: {}, b: {options: {reasoner: dist}}}", "row 'b'.*option reasoner"),
        ("device: cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("presets: {cup: {}}", "did you mean cpu"),
        (f"grid: {{lr: {[*range(1, 99)]}, steps: {[*range(1, 99)]}}}", "limit of 1,000"),
    ],
)
def test_a_bad_file_stops_before_any_work(write, tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"(?s)my sweep\.yaml.*{message}"):
        rpmlib.Sweep(write(text)).run()
    assert not (tmp_path / "runs").exists()


def test_an_unknown_sweep_lists_the_shipped_ones():
    with pytest.raises(FileNotFoundError, match="table1, table2"):
        rpmlib.Sweep("table3")


def test_a_sweep_skips_continues_and_survives_failures(write, tmp_path, capsys, monkeypatch):
    (tmp_path / "dies.py").write_text(DIES)
    file = write(f"""
        rows:
          finished:
          killed: {{model: "{tmp_path}/dies.py:Dies", supervision: answers}}
          diverges: {{lr: 1e30}}
          paused: {{model: vitcn, layouts: [C, 2x2]}}
          paused again: {{model: vitcn, layouts: "2x2,C"}}
    """)
    finished = rpmlib.train()
    written = (finished.folder / "metrics.json").stat().st_mtime_ns
    paused = rpmlib.train(model="vitcn", layouts="C,2x2", minutes=1e-9)
    flags = ["--export", f"{tmp_path}/table.md", "--save", f"{tmp_path}/kept"]
    assert main(["sweep", str(file), *flags]) == 1
    out, errors = capsys.readouterr()
    assert "1 of 4 runs have finished" in out
    assert "killed, seed 0 failed" in errors
    assert "exit status -9" in errors
    assert "diverges, seed 0 failed. error: non-finite" in errors
    assert (finished.folder / "metrics.json").stat().st_mtime_ns == written
    straight = rpmlib.train(model="vitcn", layouts="C,2x2", run_dir=tmp_path / "straight")
    assert weights(paused) == weights(straight)
    assert "| paused again |" in (tmp_path / "table.md").read_text()

    # What was saved counts as finished, even where the runs themselves are gone.
    kept = rpmlib.Results.open(tmp_path / "kept" / "my sweep-smoke.json")
    assert kept.rows["finished"][0].predictions.equals(finished.predictions)
    assert not list((tmp_path / "kept").rglob("*.safetensors"))
    shutil.rmtree(tmp_path / "runs")
    monkeypatch.setattr(Task, "start", None)
    again = rpmlib.Sweep(write("rows: {finished: }")).run(save=tmp_path / "kept")
    assert again.table()["mean"][0] == pytest.approx(100 * finished.predictions["correct"].mean())


def test_minutes_pause_a_sweep_and_submitit_continues_it(write, tmp_path, capsys):
    sweep = rpmlib.Sweep(write("model: vitcn\npreset: smoke\ngrid: {lr: [1e-3, 1e30]}"))
    paused = sweep.run(workers=1, minutes=1e-9)
    assert (paused.unfinished, paused.failures) == (["lr=1e-3, seed 0", "lr=1e30, seed 0"], {})
    assert paused.table().empty
    assert paused.layouts().empty

    results = sweep.run(slurm="{cluster: local, timeout_min: 5, slurm_partition: 007}")
    assert list(results.failures) == ["lr=1e30, seed 0"]
    assert "non-finite" in results.failures["lr=1e30, seed 0"]
    (run,) = results.rows["lr=1e-3"]
    assert "Continuing from step 1" in (tmp_path / f"runs/logs/{run.folder.name}.log").read_text()
    assert weights(run) == weights(rpmlib.train(model="vitcn", lr=1e-3, run_dir=tmp_path / "here"))


def test_slurm_gets_one_array_of_gpu_runs_from_a_machine_without_one(write, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun"):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\ncp "$1" "{tmp_path}/script"\necho job 7')
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("submitit.helpers.as_completed", lambda *_, **__: [])
    slurm = {"gpus_per_node": 1, "slurm_partition": "short"}
    with pytest.raises(ValueError, match="name a preset"):
        rpmlib.Sweep("table2").run(slurm=slurm)
    sweep = rpmlib.Sweep("table2", preset="smoke")
    with pytest.raises(ValueError, match="gpus_per_nod"):
        sweep.run(slurm={"gpus_per_nod": 1})
    assert len(sweep.run(workers=4, slurm=slurm).unfinished) == 9
    script = (tmp_path / "script").read_text()
    assert all(f"--{x}" in script for x in ("array=0-8%4", "gpus-per-node=1", "partition=short"))
    job = sweep.jobs("cuda")["1 stage"][0]
    assert (job.settings.device, "--device=cuda" in job.arguments()) == ("cuda", True)
    task = Task.of(job, "preempted")
    assert task.checkpoint(None).function == task


@pytest.mark.parametrize(
    ("gpus", "asked", "expected"),
    [(1, None, ["4", "5", "7"]), (2, None, ["4,5"]), (1, 4, ["4", "5", "7", "4"])],
)
def test_workers_share_out_the_gpus(monkeypatch, gpus, asked, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    places = workers._places([Task("", [], ROOT, gpus)] * 9, asked)
    assert [place["CUDA_VISIBLE_DEVICES"] for place in places] == expected


@pytest.mark.parametrize("name", sorted(SHIPPED - {"benchmark"}))  # which has tests of its own
def test_shipped_sweeps_run_the_published_protocol(name):
    rows = rpmlib.Sweep(name, preset="paper", seeds=0, per_layout=10).jobs()
    assert len({job.folder for (job,) in rows.values()}) == len(rows) > 1
    for (job,) in rows.values():
        settings = job.settings
        assert (settings.supervision, settings.test_puzzles) == ("answers", None)
        assert settings.epochs >= 10

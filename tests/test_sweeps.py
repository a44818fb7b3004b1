"""Sweep files, and running them here and through submitit."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, wait_until, weights

import rpmlib
from rpmlib.__main__ import main
from rpmlib.experiments import workers
from rpmlib.experiments.task import Task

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
        (f"seeds: [{10**30}]", "seeds.*less than"),
        (f"budget: {{means: x, steps: {{a: {10**30}}}}}", "steps.*less than"),
        ("grid: {lr: [1, 1]}", "2 rows would be named 'lr=1'"),
        ("rows: {a: {<<: b}}", "<< merges mappings"),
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


@pytest.mark.slow
def test_a_sweep_skips_continues_and_survives_failures(write, tmp_path, capsys, monkeypatch):
    (tmp_path / "dies.py").write_text(DIES)
    file = write(f"""
        rows:
          finished:
          killed: {{model: "{tmp_path}/dies.py:Dies", supervision: answers}}
          diverges: {{lr: 1e6}}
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
    assert "diverges, seed 0 failed. It diverged: non-finite" in errors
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


def test_a_flag_that_fixes_a_key_of_the_grid_saves_into_the_same_rows(write, tmp_path):
    file = write("{model: cnn, steps: 1, rows: {a: }, grid: {dataset: [iraven, raven]}}")
    for dataset in ("iraven", "raven"):
        rpmlib.train(model="cnn", steps=1, dataset=dataset)
        assert list(rpmlib.Sweep(file, dataset=dataset).run(save=tmp_path / "kept").rows) == ["a"]
    whole = rpmlib.Sweep(file).run(save=tmp_path / "kept")
    kept = rpmlib.Results.open(tmp_path / "kept" / "my sweep-smoke.json")
    assert list(kept.rows) == list(whole.rows) == ["a, dataset=iraven", "a, dataset=raven"]


@pytest.mark.slow
def test_minutes_pause_a_sweep_and_submitit_continues_it(write, tmp_path, capsys):
    sweep = rpmlib.Sweep(write("model: vitcn\npreset: smoke\ngrid: {lr: [1e-3, 1e6]}"))
    paused = sweep.run(workers=1, minutes=1e-9)
    assert (paused.unfinished, paused.failures) == (["lr=1e-3, seed 0", "lr=1e6, seed 0"], {})
    assert paused.table().empty
    assert paused.layouts().empty

    results = sweep.run(slurm="{cluster: local, timeout_min: 5, slurm_partition: 007}")
    assert list(results.failures) == ["lr=1e6, seed 0"]
    assert "non-finite" in results.failures["lr=1e6, seed 0"]
    (run,) = results.rows["lr=1e-3"]
    assert "Continuing from step 1" in (tmp_path / f"runs/logs/{run.folder.name}.log").read_text()
    assert weights(run) == weights(rpmlib.train(model="vitcn", lr=1e-3, run_dir=tmp_path / "here"))


@pytest.mark.parametrize(
    ("changes", "how", "message"),
    [
        ({"seeds": range(10**30)}, {}, "seeds: range.* has more than 100,000 items"),
        ({"seeds": range(2000)}, {}, "2,000 runs are more than the limit"),
        (
            {"seeds": range(9)},
            {"workers": 10**30},
            "workers is 1,000,.* but 2 cores can serve at most 8",
        ),
    ],
)
def test_absurd_values_start_nothing(write, tmp_path, monkeypatch, changes, how, message):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 2)
    with pytest.raises(ValueError, match=message):
        rpmlib.Sweep(write("model: cnn\nlayouts: C"), **changes).run(**how)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("sweep", "changes", "expected"),
    [
        ("table2", {}, ["HCV-ARR", "HCV-ARR (2 stages)", "HCV-ARR (1 stage)"]),
        ("table2", {"options": "{contrast: no, blocks: 1}", "only": "3 stages"}, ["HCV-ARR"]),
        ("table2", {"options": "{encoder: conv}"}, ["Conv+ARR (ablation)", None, None]),
        ("table2", {"model": "mrnet", "only": "3 stages"}, ["MRNet"]),
        ("table2", {"model": "mine.py:Net", "only": "3 stages"}, [None]),
        (
            "benchmark",
            {"dataset": "raven", "only": "MRNet", "grid": {"options.contrast": ["no", "yes"]}},
            ["MRNet (no contrast)", "MRNet (contrast)"],
        ),
    ],
)
def test_a_changed_row_does_not_keep_the_figure_of_another_design(sweep, changes, expected):
    assert [row.published for row in rpmlib.Sweep(sweep, **changes).plan.rows] == expected


@pytest.mark.slow
def test_sigterm_lets_the_workers_save_and_leaves_none_running(write, tmp_path):
    """The run has two devices, so the signal must also get through torchrun."""
    mark = f"next(CALLS) == 20 and open(f'{tmp_path}/{{os.getpid()}}.pid', 'w')"
    model = "CALLS = iter(range(10**9))" + DIES.replace("os.kill(os.getpid(), 9)", mark)
    (tmp_path / "mine.py").write_text(model)
    file = write(f"{{model: '{tmp_path}/mine.py:Dies', steps: 1000000, devices: 2, seeds: [0, 1]}}")
    command = [sys.executable, "-m", "rpmlib", "sweep", file, "--workers=1", "--minutes=4"]
    with subprocess.Popen(command, cwd=ROOT) as sweep:
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2 or sweep.poll() is not None)
        sweep.terminate()
    assert sweep.returncode == 143
    for marker in tmp_path.glob("*.pid"):
        with pytest.raises(ProcessLookupError):
            os.getpgid(int(marker.stem))
    (run,) = map(rpmlib.Run, tmp_path.glob("runs/Dies*"))
    (log,) = tmp_path.glob("runs/logs/*.log")
    assert f"Paused at step {run.metrics['steps']:,} " in log.read_text()


@pytest.mark.parametrize(
    ("gpus", "asked", "expected"),
    [(1, None, ["4", "5", "7"]), (2, None, ["4,5"]), (1, 4, ["4", "5", "7", "4"])],
)
def test_workers_share_out_the_gpus(monkeypatch, gpus, asked, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    places = workers._places([Task("", [], ROOT, gpus)] * 9, asked)
    assert [place["CUDA_VISIBLE_DEVICES"] for place in places] == expected


@pytest.mark.parametrize("name", sorted(SHIPPED - {"benchmark", "departures"}))  # not the paper's
@pytest.mark.slow
def test_shipped_sweeps_run_the_published_protocol(name):
    given = {"preset": "paper", "seeds": 0, "per_layout": 10}
    if name == "generalisation":  # every model on one dataset, and one model on every dataset
        rows = rpmlib.Sweep(name, **given, dataset="airaven_type").jobs()
        rows |= rpmlib.Sweep(name, **given, only="SCL").jobs()
        del rows["SCL"]  # the two have it in common
    else:
        rows = rpmlib.Sweep(name, **given).jobs()
    assert len({job.folder for (job,) in rows.values()}) == len(rows) > 1
    for (job,) in rows.values():
        settings = job.settings
        assert (settings.supervision, settings.test_puzzles) == ("answers", None)
        assert settings.epochs >= 10

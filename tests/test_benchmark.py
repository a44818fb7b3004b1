"""The search over rates, declared budgets, and the benchmark that uses both."""

import random
import shutil
from dataclasses import asdict

import pytest
from helpers import ROOT

import rpmlib
from benchmarks import probes
from rpmlib.experiments import launcher, notebook_sweeps, timing
from rpmlib.experiments.search import best_rate
from rpmlib.models.registry import MODELS
from rpmlib.training.identity import identity
from rpmlib.training.resolve import resolve
from rpmlib.views import benchmark

ENTERED = [name for name in MODELS if name != "steerable_arr"]
FILE = """
model: vitcn
steps: 99
search: {lr: [1e-3, 3e-2, 1e6], share: 0.5}
budget: {means: equal time, steps: {quick: 8, slow: 4}}
rows:
  quick:
  slow: {model: cnn, supervision: answers}
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "timed.yaml").write_text(FILE)
    return tmp_path / "timed.yaml"


@pytest.fixture
def in_process(monkeypatch):
    """Do a sweep's runs without starting processes, which test_sweeps.py covers."""

    def run_here(tasks, workers, minutes):
        failures = {}
        for task in tasks:
            given = dict(word.removeprefix("--").split("=", 1) for word in task.arguments[1:])
            try:
                rpmlib.train(**given, minutes=minutes)
            except ValueError as error:
                failures[task.name] = str(error)
        return failures

    monkeypatch.setattr(launcher, "run_here", run_here)


def test_the_rate_comes_from_validation_and_a_diverged_trial_only_loses(file, in_process, tmp_path):
    results = rpmlib.Sweep(file, only="quick", seeds=5).run(save=tmp_path / "kept")
    assert (results.failures, results.unfinished) == ({}, [])
    trials, (run,) = results.trials["quick"], results.rows["quick"]
    losses = {trial.settings["lr"]: trial.log["val_loss"].min() for trial in trials}
    assert list(losses) == [1e-3, 3e-2]
    assert run.settings["lr"] == min(losses, key=losses.get)
    assert (run.metrics["steps"], run.settings["seed"], len(run.predictions)) == (8, 5, 28)
    assert {(t.metrics["steps"], t.settings["seed"], len(t.predictions)) for t in trials} == {
        (4, 0, 1)
    }
    shutil.rmtree(tmp_path / "runs")
    kept = rpmlib.Results.open(tmp_path / "kept" / "timed-smoke.json")
    assert dict(kept.search()[["lr", "val_loss"]].to_numpy()) == losses
    assert kept.table().loc[0, ["lr", "steps"]].tolist() == [run.settings["lr"], 8]


def test_no_rate_is_chosen_before_every_trial_has_ended(file, in_process):
    rpmlib.train(model="vitcn", lr=1e-3, steps=4, test_puzzles=1)
    paused = rpmlib.Sweep(file, only="quick").run(minutes=1e-9)
    assert (len(paused.trials["quick"]), paused.rows) == (1, {"quick": []})
    assert "quick, lr 0.03" in paused.unfinished
    hopeless = rpmlib.Sweep(file, only="quick", search={"lr": [1e6, 9e5]}).run()
    assert (list(hopeless.failures), hopeless.rows["quick"]) == (
        ["quick, lr 1000000.0", "quick, lr 900000.0"],
        [],
    )


def test_a_budget_ranks_its_own_rows_and_no_others(file, in_process, tmp_path):
    results = rpmlib.Sweep(file, lr=1e-3, rows={"long": {"steps": 6}}).run()
    assert not results.trials
    (words, ranked), (_, apart) = results.groups().items()
    assert ("equal time" in words, sorted(ranked), apart) == (True, ["quick", "slow"], ["long"])
    table = results.table().set_index("row")
    assert table.loc[ranked, "mean"].is_monotonic_decreasing
    assert table.loc[["quick", "slow"], "steps"].tolist() == [8, 4]
    with pytest.raises(ValueError, match="differ in budget"):
        results.difference("long", "quick")
    assert not any(row.budget for row in rpmlib.Sweep(file, epochs=1).plan.rows)

    longer = rpmlib.Results({"slow": results.rows["long"]})
    assert list((results | longer).groups().values()) == [["quick"], ["long", "slow"]]


@pytest.mark.parametrize(
    "changes",
    [
        {"rows": {"new": {"model": "lstm"}}, "only": "new"},
        {"rows": {"slow": {"model": "lstm"}}, "only": "slow"},
        {"batch_size": 4, "only": "slow"},
        {"options": {"width": 4}, "only": "quick"},
    ],
)
def test_a_new_or_changed_row_is_timed_once_against_the_first(file, monkeypatch, changes):
    asked = []
    monkeypatch.setattr(timing, "step_seconds", lambda runs: asked.append(runs) or [0.1, 0.4])
    for _ in range(2):
        ((job,),) = rpmlib.Sweep(file, **changes).jobs().values()
        assert job.steps == 32
    ((_, timed_against),) = asked
    assert timing.cost_of(timed_against) == {"model": "vitcn", "preset": "smoke"}


def test_rows_keep_their_steps_under_changes_that_cost_no_time(file, monkeypatch):
    monkeypatch.setattr(timing, "step_seconds", None)
    jobs = rpmlib.Sweep(file, dataset="raven", weight_decay=0.1).jobs()
    assert [job.steps for (job,) in jobs.values()] == [8, 4]


def test_whole_steps_stay_within_five_percent():
    draw = random.Random(0)
    for steps in (10 ** draw.uniform(1, 6) for _ in range(200)):
        assert timing.whole_steps(steps) == pytest.approx(steps, rel=0.05)
    assert timing.whole_steps(0.01) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"only": "quik"}, "did you mean quick"),
        ({"search": {"lr": [1e-3]}}, "at least 2"),
        ({"search": {"lr": [1, 2], "share": 2}}, "share"),
        ({"search": {"beta2": [0.9, 0.99]}}, "unknown search key 'beta2'"),
        ({"budget": {"steps": {"quick": 1}}}, "means"),
        ({"budget": {"means": "x", "steps": {"slwo": 1}}}, "did you mean slow"),
        ({"budget": {"means": "x", "steps": {"slow": 0}}}, "greater than 0"),
    ],
)
def test_a_bad_search_or_budget_is_refused(file, changes, message):
    with pytest.raises(ValueError, match=message):
        rpmlib.Sweep(file, **changes)


def test_the_same_file_runs_every_published_protocol():
    rows = rpmlib.Sweep("benchmark", preset="paper").plan.rows
    assert sorted(row.parameters["model"] for row in rows) == sorted(ENTERED * 2)
    for row in rows:  # nothing is laid over the model's own preset
        assert row.parameters.keys() == {"model", "dataset", "preset", "options"}
        assert (row.parameters["options"], row.search, row.timed_against) == ({}, None, None)


def test_the_reference_results_are_those_of_the_shipped_file():
    results = rpmlib.reference_results("benchmark")
    rows = rpmlib.Sweep("benchmark", preset="cpu").plan.rows
    assert [len(labels) for labels in results.groups().values()] == [len(ENTERED)] * 2
    assert all("how fast models learn" in words for words in results.groups())
    leaders = ("GroupedNet", "RuleNet", "SCL", "HCV-ARR", "MRNet", "Rel-Base")
    with_seeds = {f"{name}, dataset=iraven" for name in leaders}
    for row in rows:
        runs, trials = results.rows[row.label], results.trials[row.label]
        assert [trial.settings["lr"] for trial in trials] == row.search.lr
        assert len(runs) == (3 if row.label in with_seeds else 1)
        for seed, run in enumerate(runs):
            chosen = {"lr": best_rate(trials), "device": "cpu", "seed": seed}
            settings, _ = resolve(row.parameters | chosen)
            assert identity(run.record) == identity(run.record | {"settings": asdict(settings)})
            assert (settings.supervision, run.accuracy["count"].min()) == ("answers", 400)


def test_a_rows_own_presets_hold_only_there():
    cpu, paper = (rpmlib.Sweep("benchmark", preset=p).plan.rows[0] for p in ("cpu", "paper"))
    assert (cpu.parameters["options"]["patch"], paper.parameters["options"]) == ("20", {})


def test_published_figures_follow_the_dataset():
    table = rpmlib.reference_results("benchmark").table().set_index("row")["published"]
    assert table[["MRNet, dataset=iraven", "MRNet, dataset=raven"]].tolist() == [81.0, 84.0]
    assert table[["ViTCN, dataset=iraven", "MXGNet, dataset=raven"]].isna().all()


def test_a_trial_that_diverged_is_known_by_its_state_and_not_repeated(
    file, in_process, monkeypatch
):
    first = rpmlib.Sweep(file, only="quick").run()
    monkeypatch.setattr(rpmlib, "train", None)
    again = rpmlib.Sweep(file, only="quick").run()
    assert (again.failures, again.unfinished) == ({}, [])
    assert again.rows["quick"][0].folder == first.rows["quick"][0].folder


def test_saving_some_rows_or_seeds_keeps_the_others(file, in_process, tmp_path):
    def saved(minutes=None, **changes):
        sweep = rpmlib.Sweep(file, **{"lr": 1e-3, "layouts": "C"} | changes)
        sweep.run(save=tmp_path / "kept", minutes=minutes)
        kept = rpmlib.Results.open(tmp_path / "kept" / "timed-smoke.json")
        assert kept.budgets.keys() == kept.rows.keys()
        rows = kept.rows.items()
        return [(k, [(r.settings["seed"], r.settings["lr"]) for r in runs]) for k, runs in rows]

    slow = ("slow", [(0, 1e-3)])
    assert saved(only="slow") == [slow]
    assert saved() == [("quick", [(0, 1e-3)]), slow]
    both = [("quick", [(0, 1e-3), (1, 1e-3)]), slow]
    assert saved(only="quick", seeds=1) == both
    assert saved(only="quick", lr=0.01, minutes=1e-9) == both
    assert saved(only="quick", lr=0.01) == [("quick", [(0, 0.01)]), slow]


@pytest.mark.slow
def test_an_own_model_joins_the_reference_results(tmp_path, monkeypatch, in_process):
    example = (ROOT / "docs/own-model.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "mine.py").write_text(example)
    small = {"per_layout": 10, "budget": {"means": "a moment", "steps": {"LSTM": 1}}}
    monkeypatch.setattr(notebook_sweeps, "Sweep", lambda *a, **k: rpmlib.Sweep(*a, **k, **small))
    monkeypatch.setattr(timing, "TURNS", 2)
    results = notebook_sweeps.benchmark(
        False, tmp_path, f"{tmp_path}/mine.py:RowNet", "{width: 8}", None
    )
    assert len(results.rows) == 2 * len(ENTERED) + 2
    (run,) = results.rows["RowNet (yours), dataset=raven"]
    assert (run.settings["options"], run.settings["preset"]) == ({"width": 8}, "cpu")
    assert len(results.trials["RowNet (yours), dataset=iraven"]) == 3
    assert "| RowNet (yours) |" in (tmp_path / "benchmark.md").read_text()
    for plot in (benchmark.plot_time, benchmark.plot_size):
        names = [text.get_text() for axes in plot(results).axes for text in axes.texts]
        assert (len(names), names.count("RowNet (yours)")) == (len(results.rows), 2)


@pytest.mark.parametrize("model", ["lstm", "cnn", "resnet"])
@pytest.mark.slow
def test_a_model_with_an_output_for_each_place_learns_which_is_which(model):
    assert probes.accuracy(model, probes.blank, 120, "smoke") > 25  # twice chance

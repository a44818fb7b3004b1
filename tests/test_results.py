"""Honest statistics, and the tables that carry them."""

import json
import math
import shutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rpmlib
from rpmlib import views
from rpmlib.experiments.statistics import estimate
from rpmlib.training.identity import identity
from rpmlib.training.resolve import resolve
from rpmlib.views import benchmark

AWKWARD = r"[*] 5% a_b & <i>$x$</i> | \input{y}"


def simulate(random, skill, spread, seeds, hardness):
    by_seed = skill + spread * random.standard_normal((seeds, 1))
    return by_seed + hardness + random.standard_normal((seeds, len(hardness))) > 0


@pytest.mark.parametrize(("spread", "seeds"), [(0, 2), (0, 3), (0.05, 3), (0.3, 3), (0.3, 6)])
def test_intervals_cover_the_truth_and_equal_models_rarely_differ(spread, seeds):
    random, covered, tied = np.random.default_rng(0), 0, 0
    truth = 100 * stats.norm.cdf(0.8 / math.sqrt(1 + 2**2 + spread**2))
    for _ in range(400):
        hardness = 2 * random.standard_normal(500)
        a, b = (simulate(random, 0.8, spread, seeds, hardness) for _ in range(2))
        _, low, high = estimate(a)
        covered += low <= truth <= high
        tied += estimate(a, b).verdict == "cannot tell"
    assert min(covered, tied) >= 0.94 * 400


def test_pairing_finds_a_gain_that_two_intervals_would_hide():
    base = np.tile(np.arange(1000) < 500, (3, 1))
    better = np.tile(np.arange(1000) < 515, (3, 1))
    assert estimate(better).low < estimate(base).high
    paired = stats.ttest_rel(100.0 * better[0], 100.0 * base[0]).confidence_interval()
    assert estimate(better, base) == pytest.approx((1.5, *paired))
    assert (estimate(better, base).verdict, estimate(base, better).verdict) == ("better", "worse")


def test_the_seeds_spread_hides_a_gain_that_the_puzzles_alone_would_show():
    a, b = ([40, 55, 70], [48, 50, 52])
    ours, theirs = (np.arange(100_000) < 1000 * np.array(x)[:, None] for x in (a, b))
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert estimate(ours, theirs) == pytest.approx((5, *welch), abs=0.01)
    assert estimate(ours, theirs).verdict == "cannot tell"


@pytest.mark.parametrize("seeds", [(1, 1), (1, 5), (5, 1)])
def test_one_seed_never_declares_a_winner(seeds):
    gain = estimate(np.ones((seeds[0], 9000), bool), np.zeros((seeds[1], 9000), bool))
    assert (gain.mean, gain.verdict) == (100, "one seed: cannot tell")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    place = tmp_path_factory.mktemp("runs")
    cases = {
        "a0": {},
        "a1": {"seed": 1},
        "b0": {"lr": 0.01},
        "b1": {"lr": 0.01, "seed": 1},
        "supervision": {"supervision": "rules"},
        "data": {"data_seed": 1},
        "budget": {"steps": 3},
        "tested": {"test_puzzles": 14},
    }
    shared = {"model": "vitcn", "dataset": "raven", "steps": 2}
    return {k: rpmlib.train(**shared | v, run_dir=place / k) for k, v in cases.items()}


@pytest.fixture
def results(runs):
    rows = {"base": [runs["a0"], runs["a1"]], AWKWARD: [runs["b0"], runs["b1"]], "empty": []}
    return rpmlib.Results(rows | {"other": [runs["data"]]}, AWKWARD, {"base": "ViTCN"})


@pytest.mark.parametrize(
    ("other", "cause"),
    [("supervision", "supervision"), ("data", "data"), ("budget", "budget"), ("tested", "data")],
)
@pytest.mark.slow
def test_rows_under_other_conditions_are_not_ranked_together(runs, other, cause):
    results = rpmlib.Results({"a": [runs["a0"]], "other": [runs[other]], "b": [runs["b0"]]})
    assert list(results.groups().values()) == [["a", "b"], ["other"]]
    assert list(results.table()["verdict"]) == ["base", "one seed: cannot tell", "base"]
    with pytest.raises(ValueError, match=f"differ in {cause},"):
        results.difference("other", "a")


def test_a_row_is_one_model_with_distinct_seeds(runs):
    with pytest.raises(ValueError, match="repeats a seed"):
        rpmlib.Results({"a": [runs["a0"], runs["a0"]]})
    with pytest.raises(ValueError, match="differ in lr"):
        rpmlib.Results({"a": [runs["a0"], runs["b1"]]})


def test_tables_hold_the_runs_figures_and_keep_published_ones_apart(results, runs):
    table, layouts = (t.set_index("row") for t in (results.table(), results.layouts()))
    a0, a1, b0, b1 = (runs[k].metrics["test"] for k in ("a0", "a1", "b0", "b1"))
    assert list(table.loc["base", ["seed 0", "seed 1"]]) == [a0["average"], a1["average"]]
    gain = (b0["average"] + b1["average"] - a0["average"] - a1["average"]) / 2
    assert table.loc[AWKWARD, "difference"] == pytest.approx(gain)
    assert list(table.loc["base", ["published", "published in"]]) == [93.15, "ViTCN Table I"]
    assert table["published"].count() == 1
    centre = (a0["layouts"]["center_single"] + a1["layouts"]["center_single"]) / 2
    assert list(layouts.loc["base", ["C", "published C"]]) == pytest.approx([centre, 97.02])
    on_centre = results.difference(AWKWARD, "base", layouts="C").mean
    assert on_centre == pytest.approx(layouts.loc[AWKWARD, "C"] - centre)


@pytest.mark.parametrize("layouts", [False, True])
def test_exports_keep_labels_as_text(results, tmp_path, layouts):
    for suffix in ("csv", "md", "tex"):
        results.export(tmp_path / f"t.{suffix}", layouts)
    table = results.layouts() if layouts else results.table()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), table, atol=1e-3)
    assert (
        r"| \[\*\] 5% a\_b \& \<i\>\$x\$\</i\> \| \\input{y} |" in (tmp_path / "t.md").read_text()
    )
    latex = (tmp_path / "t.tex").read_text()
    assert latex.count(r"\begin{tabular}") == 2 + layouts  # published layouts stand apart
    assert r"{[}{*}] 5\% a\_b \& \textless{}i\textgreater{}\$x\$" in latex
    assert r"\input" not in latex
    assert "<i>$x" not in views.table(results, layouts).data
    views.plot_results(results).savefig(tmp_path / "t.png")
    with pytest.raises(ValueError, match=r"choose from \.csv"):
        results.export(tmp_path / "t.xlsx")


@pytest.mark.parametrize("label", ["=1+1", "+ARR", "-ViT", "@a", " =1"])
def test_a_label_is_no_formula_in_a_spreadsheet(runs, tmp_path, label):
    results = rpmlib.Results({label: [runs["a0"]], "a=b": [runs["b0"]]})
    results.export(tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "t.csv")
    assert (list(table["row"]), table["against"][1]) == ([f"'{label}", "a=b"], f"'{label}")
    assert table["difference"].dtype == float


def edited(run, folder, options=None, **settings):
    """Return a copy of a run that claims other settings."""
    shutil.copytree(run.folder, folder)
    settings["options"] = run.settings["options"] if options is None else options
    record = run.record | {"settings": run.settings | settings}
    (folder / "settings.json").write_text(json.dumps(record))
    return rpmlib.Run(folder)


def test_runs_that_differ_get_different_labels(runs, small, tmp_path):
    a, b = runs["a0"], runs["b0"]
    wide = edited(a, tmp_path / "wide", a.settings["options"] | {"width": 99})
    centre = edited(a, tmp_path / "centre", layouts="center_single,distribute_four")
    assert centre.title == "ViTCN on RAVEN C+2x2 (smoke, answers, seed 0)"
    expected = [f"{a.title}, lr=0.003", f"{a.title}, lr=0.01", runs["a1"].title]
    three = (a, b, runs["a1"])
    assert list(views.comparison(*three).index[:3]) == [f"measured: {t}" for t in expected]
    assert views.plot_by_minutes(*three).axes[0].get_legend_handles_labels()[1][:3] == expected
    assert list(views.Inspector(small[:1], [a, b]).runs.options) == expected[:2]
    assert views.comparison(a, wide).index[1].endswith("seed 0), width=99")
    changed = edited(a, tmp_path / "changed")
    changed.record["model_code"] = {"rpmlib.models.vitcn": "0123"}
    assert views.comparison(a, changed).index[0].endswith("seed 0), code=released")
    assert views.comparison(*runs.values(), wide, edited(a, tmp_path / "copy")).index.is_unique

    rows = {"a": [a], "a, dataset=raven": [b], "longer": [runs["budget"]]}
    results = rpmlib.Results(rows)
    assert "a, dataset=raven" in repr(results)
    assert len({axes.get_title() for axes in benchmark.plot_layouts(results).axes}) == 2


@pytest.mark.parametrize(
    ("model", "options", "dataset", "expected"),
    [
        ("len", {}, "raven", [72.9]),
        ("sran", {}, "raven", [46.2]),
        ("mrnet", {"contrast": False}, "raven", [84.0]),
        ("mrnet", {"contrast": True}, "raven", [96.6]),
        ("copinet", {"contrast": False}, "raven", [18.4]),
        ("hcv_arr", {"stages": 3, "reasoner": "redrawn"}, "raven_fair", [95.4]),
        ("hcv_arr", {"stages": 2}, "raven_fair", [87.8]),
        ("hcv_arr", {"encoder": "vit"}, "raven_fair", [44.9]),
        ("hcv_arr", {"encoder": "vit"}, "iraven", []),
        ("hcv_arr", {"contrast": True}, "iraven", []),
        ("steerable_arr", {}, "iraven", []),
        ("vitcn", {}, "iraven", []),
        ("vitcn", {"inference": False}, "raven", []),
        ("mxgnet", {}, "raven", []),
        ("mine.py:ViTCN", {"contrast": True}, "raven", []),
    ],
)
def test_a_run_stands_only_beside_its_own_published_figure(
    runs, tmp_path, model, options, dataset, expected
):
    run = edited(runs["a0"], tmp_path / "run", options, model=model, dataset=dataset)
    assert list(views.comparison(run)["all"][1:]) == expected
    assert (f"full-size {run.model_title} " in views.conditions(run)) == bool(expected)
    marks = [line for line in views.plot_accuracy(run).axes[0].lines if line.get_marker() == "D"]
    assert [line.get_ydata()[-1] for line in marks] == expected


def test_files_get_no_published_mark_since_their_dataset_is_unknown(runs, tmp_path):
    run = edited(runs["a0"], tmp_path / "run", dataset="/data/I-RAVEN")
    assert views.comparison(run).index[1] == "published: ViTCN on RAVEN (ViTCN Table I)"
    assert "D" not in [line.get_marker() for line in views.plot_accuracy(run).axes[0].lines]


def test_a_saved_row_opens_after_its_model_has_lost_an_option(runs, tmp_path):
    old = [edited(runs[name], tmp_path / name, {"gone": 1}) for name in ("a0", "a1")]
    rpmlib.Results({"old": old}).save(tmp_path / "index.json")
    results = rpmlib.Results.open(tmp_path / "index.json")
    assert results.table()["seed 1"][0] == runs["a1"].metrics["test"]["average"]


@pytest.mark.slow
def test_a_run_is_found_under_an_older_name_and_without_newer_options():
    run = rpmlib.train(minutes=1e-9)
    record = run.record
    del record["settings"]["test_puzzles"], record["settings"]["options"]["reasoner"]
    (run.folder / "settings.json").write_text(json.dumps(record))
    older = shutil.move(run.folder, run.folder.with_name(f"{run.folder.name[:-8]}0123abcd"))
    assert rpmlib.train().folder == older
    assert rpmlib.Job(options={"reasoner": "mean"}).folder != older


@pytest.mark.parametrize(
    "name", ["table1", "table2", "attention", "contrast", "vitcn", "departures"]
)
def test_the_reference_results_are_those_of_the_shipped_sweeps(name):
    results = rpmlib.reference_results(name)
    model = "vitcn" if name == "vitcn" else "steerable_arr"
    plan = rpmlib.Sweep(name, preset="cpu", model=model).plan
    assert list(results.rows) == [row.label.replace("HCV-ARR", "SteerableARR") for row in plan.rows]
    assert len(results.groups()) == 1
    assert bool(results.published) == any(row.published for row in plan.rows) == (name == "vitcn")
    for row, runs in zip(plan.rows, results.rows.values(), strict=True):
        assert [run.settings["seed"] for run in runs] == plan.seeds
        settings = asdict(resolve(row.parameters | {"device": "cpu"})[0])
        for run in runs:
            wanted = settings | {"seed": run.settings["seed"]}
            assert run.metrics["train_puzzles"] == 42_000
            assert run.accuracy["count"].min() == 400
            assert identity(run.record) == identity(run.record | {"settings": wanted})

"""Pictures of an audit."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from rpmlib.experiments.audit import ATTRIBUTES, Audit
from rpmlib.experiments.results import Results
from rpmlib.experiments.titles import distinct_titles
from rpmlib.puzzles.layouts import LAYOUTS
from rpmlib.puzzles.regimes import REGIMES
from rpmlib.puzzles.symbols import RULE_NAMES
from rpmlib.training.evaluation import CHANCE, accuracy_table, prediction_table
from rpmlib.training.runs import Run
from rpmlib.views.style import (
    BLUE,
    GREY,
    ORANGE,
    accuracy_bars,
    error_bars,
    new_figure,
)


def _bar_figure(table: pd.DataFrame, place: str, kind: str, title: str) -> Figure:
    figure, axes = new_figure(10, 3.6)
    accuracy_bars(axes, table, place, kind)
    axes.set_title(title, parse_math=False)
    figure.legend(loc="outside lower center", ncols=5)
    return figure


def plot_contexts(audit: Audit) -> Figure:
    table = audit.contexts()
    return _bar_figure(
        table.assign(context="context " + table["context"]), "dataset", "context", audit.title
    )


def _by_title(audits: Sequence[Audit]) -> dict[str, Audit]:
    runs = {audit.run.folder: audit.run for audit in audits if audit.run}
    of_runs = dict(zip(runs, distinct_titles(list(runs.values())), strict=True))
    found: dict[str, Audit] = {}
    for audit in audits:
        title = of_runs[audit.run.folder] if audit.run else audit.title
        if title in found and not audit.run:
            title += f" ({len(found) + 1})"
        found[title] = audit
    return found


def plot_answer_sets(*audits: Audit) -> Figure:
    tables = [a.contexts(["intact"]).assign(solver=title) for title, a in _by_title(audits).items()]
    table = pd.concat(tables, ignore_index=True)
    table["dataset"] += "'s candidates"
    return _bar_figure(table, "solver", "dataset", "The same contexts, under three answer sets")


def plot_robustness(*audits: Audit) -> Figure:
    """Draw each solver's accuracy after each change to the pictures."""
    columns = {title: a.robustness()["accuracy"] for title, a in _by_title(audits).items()}
    table = pd.DataFrame(columns).T.rename(lambda title: title.replace(" (", "\n("))
    figure, axes = new_figure(12, 1.8 + 0.55 * len(table))
    table.columns = [textwrap.fill(name, 10) for name in table.columns]
    sns.heatmap(
        table, annot=True, fmt=".0f", cmap="mako", vmin=CHANCE, vmax=100, cbar=False, ax=axes
    )
    axes.set_yticklabels(table.index, parse_math=False)
    axes.set_title("Accuracy (%) after a change to the pictures")
    axes.tick_params(rotation=0, labelsize=9)
    axes.grid(False)
    return figure


def plot_layouts(audit: Audit) -> Figure:
    table = audit.layouts().reset_index(names="layout")
    table["trained"] = table["trained"].map({True: "trained on", False: "never trained on"})
    return _bar_figure(table, "layout", "trained", audit.title)


def plot_errors(audit: Audit) -> Figure:
    """Draw accuracy by layout, by rule and attribute, and how the wrong choices are wrong."""
    puzzles, scores = audit.examined
    figure, (layouts, rules, mistakes) = new_figure(12, 3.8, 1, 3, width_ratios=[4, 5, 4])
    predictions = prediction_table(puzzles, scores)
    table = accuracy_table(predictions).drop("all").reset_index(names="layout")
    accuracy_bars(layouts, table.assign(kind="accuracy"), "layout", "kind")
    layouts.set_title("Accuracy by layout")

    by_rule = audit.by_rule()
    # Constant holds Number and Position at once.
    both = by_rule["attribute"].str.replace("mesh Number/", "mesh Number/mesh ")
    by_rule = by_rule.assign(attribute=both.str.split("/")).explode("attribute")
    if len(by_rule):
        grid = by_rule.pivot(index="rule", columns="attribute", values="accuracy")
        of_mesh = [name for name in grid if name.startswith("mesh")]
        grid = grid.reindex(index=RULE_NAMES, columns=[*ATTRIBUTES, *of_mesh])
        grid = grid.rename(lambda name: name.replace("_", "\n"))
        grid = grid.rename(columns=lambda name: name.replace(" ", "\n"))
        sns.heatmap(grid, annot=True, fmt=".0f", cmap="mako", vmax=100, cbar=False, ax=rules)
        rules.tick_params(rotation=0)
    rules.set(title="Accuracy on puzzles with this rule", xlabel="", ylabel="")
    rules.grid(False)

    if (shares := audit.mistakes()).notna().all(axis=None):
        shares.plot.bar(ax=mistakes, color=[ORANGE, GREY], rot=0, width=0.8)
    failed = int((~predictions["correct"]).sum())
    mistakes.set(
        title=f"Where its {failed:,} wrong choices differ", ylabel="% of them", ylim=(0, 108)
    )
    mistakes.grid(axis="x", visible=False)
    figure.suptitle(f"{audit.title}: {len(puzzles):,} puzzles of {puzzles.name}", parse_math=False)
    return figure


def plot_calibration(audit: Audit) -> Figure:
    table = audit.calibration()
    figure, (curve, counts) = new_figure(10, 3.8, 1, 2)
    curve.plot([0, 100], [0, 100], "--", color=GREY, linewidth=1, label="calibrated")
    errors = error_bars(table)
    label = "measured, with 95% interval"
    curve.errorbar(
        table["confidence"], table["accuracy"], errors, fmt="o-", color=BLUE, label=label
    )
    curve.set(xlabel="confidence (%)", ylabel="accuracy (%)", xlim=(0, 103), ylim=(0, 103))
    curve.set_title(f"Mean gap: {audit.calibration_error():.1f} points")
    curve.legend()
    counts.bar(np.minimum(table["confidence"] // 10, 9) * 10 + 5, table["count"], 9, color=BLUE)
    counts.set(xlabel="confidence (%)", ylabel="puzzles", xlim=(0, 103))
    figure.suptitle(audit.title, parse_math=False)
    return figure


def regime_table(results: Results) -> pd.DataFrame:
    """For a sweep over A-I-RAVEN's regimes: accuracy under the trained rule, and under the others.

    Validation follows training, so only the test measures generalisation.
    """
    rows = {}
    for label, runs in results.rows.items():
        for run in runs:
            test, shifted = run.predictions, _shifted(run)
            rows[label, run.settings["seed"]] = {
                "validation": run.log.set_index("step")["val_accuracy"][run.metrics["best_step"]],
                "test": 100 * test["correct"].mean(),
                "test, layouts with a shift": 100 * test["correct"][shifted].mean(),
                "test, layouts without": 100 * test["correct"][~shifted].mean(),
            }
    return pd.DataFrame(rows).T.rename_axis(["held out", "seed"]).round(1)


def generalisation_table(results: Results) -> pd.DataFrame:
    """Return datasets by solvers: the test accuracy on the layouts where a held-out rule shifts."""
    cells: dict[str, dict[str, float]] = {}
    for runs in filter(None, results.rows.values()):
        first = runs[0]
        dataset = first.dataset_title + ", from earlier weights" * bool(first.init)
        means = [run.predictions["correct"][_shifted(run)].mean() for run in runs]
        cells.setdefault(dataset, {})[first.model_title] = 100 * float(np.mean(means))
    return pd.DataFrame(cells).T.round(1)


def _shifted(run: Run) -> pd.Series:
    regime = REGIMES.get(run.settings["dataset"])
    return run.predictions["layout"].map(lambda name: not regime or regime.shifts(LAYOUTS[name]))

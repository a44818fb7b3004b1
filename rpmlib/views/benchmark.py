"""Four ways to look at the benchmark's results."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.optimize import isotonic_regression

from rpmlib.experiments.results import Results
from rpmlib.experiments.search import best_rate
from rpmlib.experiments.tables import NO_VALUE, without_dataset
from rpmlib.training.building import construct
from rpmlib.training.evaluation import CHANCE
from rpmlib.training.runs import Run
from rpmlib.views.style import BLUE, GREEN, GREY, MAGNITUDE, ORANGE, mark_chance, new_figure

_KINDS = {"scores each candidate alone": BLUE, "compares the candidates": ORANGE, "yours": GREEN}


def search_table(results: Results) -> pd.DataFrame:
    """Show each trial's validation loss, with its accuracy. A star marks the rate chosen."""
    trials = results.search()
    chosen = {label: best_rate(runs) for label, runs in results.trials.items() if runs}
    trials["cell"] = [
        f"{t.val_loss:.4f} ({t.val_accuracy:.0f}%){' ★' * (t.lr == chosen[t.row])}"
        for t in trials.itertuples()
    ]
    table = trials.pivot(index="row", columns="lr", values="cell")
    return table.reindex(trials["row"].unique()).rename_axis(None).fillna(NO_VALUE)


def plot_layouts(results: Results) -> Figure | None:
    groups = list(results.layouts().groupby("conditions", sort=False))
    if not groups:
        return None
    figure, grid = _panels(len(groups), 1.2 + 0.27 * max(len(group) for _, group in groups))
    for axes, (_, group) in zip(grid, groups, strict=False):
        means = group.set_index("row").filter(regex="^(?!published|conditions)").dropna(axis=1)
        look = {"cmap": MAGNITUDE, "vmin": CHANCE, "vmax": 100, "cbar": False, "linewidths": 0.5}
        sns.heatmap(means, annot=True, fmt=".0f", yticklabels=False, ax=axes, **look)
        names = without_dataset(means.index)
        axes.set_yticks(np.arange(len(means)) + 0.5, names, parse_math=False)
        axes.set(xlabel="test accuracy (%) by layout", ylabel="")
        axes.tick_params("x", rotation=0)
    _titles(grid, results)
    return figure


def plot_time(results: Results) -> Figure | None:
    """Draw each row's validation accuracy as it trains, with its first seed."""

    def curve(runs: list[Run]) -> tuple[list[float], list[float]]:
        val = runs[0].log.dropna(subset="val_accuracy")
        return list(val["seconds"] / 60), list(val["val_accuracy"])

    labels = {"xlabel": "minutes of training", "ylabel": "validation accuracy (%)"}
    return _chart(results, curve, ".-", **labels, xlim=(0, None))


def plot_size(results: Results) -> Figure | None:
    def point(runs: list[Run]) -> tuple[list[float], list[float]]:
        mean = float(np.mean([run.metrics["test"]["average"] for run in runs]))
        return [runs[0].metrics["parameters"]], [mean]

    labels = {"xlabel": "parameters", "ylabel": "test accuracy (%)"}
    return _chart(results, point, "o", **labels, xscale="log")


def _chart(
    results: Results,
    points: Callable[[list[Run]], tuple[list[float], list[float]]],
    style: str,
    **look: Any,
) -> Figure | None:
    """Draw a panel for each group, with the xs and ys of each row's runs, named at the last."""
    if not (groups := results.groups()):
        return None
    figure, grid = _panels(len(groups), 5.2)
    kinds = {label: _kind(results.rows[label][0]) for own in groups.values() for label in own}
    for axes, labels in zip(grid, groups.values(), strict=False):
        mark_chance(axes)
        ends = []
        for label, name in zip(labels, without_dataset(labels), strict=True):
            (xs, ys), colour = points(results.rows[label]), _KINDS[kinds[label]]
            axes.plot(xs, ys, style, color=colour, linewidth=1)
            ends.append((ys[-1], xs[-1], name, colour))
        axes.set(**look)
        _name_at_the_right(axes, ends)
    _titles(grid, results)
    marks = [Line2D([], [], color=c, label=k) for k, c in _KINDS.items() if k in kinds.values()]
    figure.legend(handles=[*marks, grid[0].lines[0]], loc="outside lower center", ncols=4)
    return figure


def _panels(count: int, height: float) -> tuple[Figure, Any]:
    rows = (count + 1) // 2
    figure, grid = new_figure(11, height * rows, rows, min(count, 2), squeeze=False)
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, grid.flatten()


def _titles(grid: Any, results: Results) -> None:
    """Name each group's panel in short or, where two would read alike, by all its conditions."""
    firsts = {words: results.rows[labels[0]][0] for words, labels in results.groups().items()}
    short = [
        f"{run.dataset_title} ({run.settings['preset']}, {run.settings['supervision']})"
        for run in firsts.values()
    ]
    for axes, title, words in zip(grid, short, firsts, strict=False):
        shown = title if short.count(title) == 1 else textwrap.fill(words, 50)
        axes.set_title(shown, parse_math=False)


def _kind(run: Run) -> str:
    alone, compares, yours = _KINDS
    if run.is_own:  # a run folder never gets to execute a file
        return yours
    model: Any = construct(run.settings["model"], run.settings["options"])
    return compares if model.compares_candidates else alone


def _name_at_the_right(axes: Axes, points: list[tuple[float, float, str, str]]) -> None:
    """Join each (y, x, name, colour) to its name in the margin, with the names spread apart."""
    points = sorted(points)
    steps = min(3.6, 100 / len(points)) * np.arange(len(points))
    # The nearest heights that keep their order and distance: an isotonic regression.
    lowered = isotonic_regression([y for y, *_ in points] - steps).x
    heights = lowered.clip(1, 101 - steps[-1]) + steps
    line = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "linestyle": ":", "relpos": (0, 0.5)}
    for (y, x, name, colour), height in zip(points, heights, strict=True):
        axes.annotate(
            name,
            (x, y),
            (1.04, height),
            textcoords=axes.get_yaxis_transform(),
            arrowprops=line,
            color=colour,
            va="center",
            parse_math=False,
        )

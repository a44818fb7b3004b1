"""Show the results of a sweep."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML
from matplotlib.figure import Figure

from rpmlib.training.sweeps.plan import RUN_KEYS
from rpmlib.training.sweeps.results import Results
from rpmlib.training.sweeps.tables import WRITERS, as_html
from rpmlib.training.values import unset
from rpmlib.views.style import BLUE, DARK, GREEN, GREY, ORANGE, RED, new_figure

_HOW = ("workers", "minutes", "slurm")
SWEEP_PARAMETERS = ("rerun", "export", *_HOW, "seeds", *RUN_KEYS)  # of a notebook
_VERDICT_COLOURS = {"better": GREEN, "worse": RED}


def given_apart(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort a notebook's parameters into changes to a sweep, and arguments of its `run`."""
    changes = {name: v for name, v in given.items() if name not in _HOW and v is not None}
    return changes, {name: v for name, v in given.items() if name in _HOW and not unset(v)}


def export_tables(results: Results, folder: Any, name: str) -> None:
    for suffix in () if unset(folder) else WRITERS:
        results.export(Path(folder, name + suffix))
        results.export(Path(folder, f"{name}_layouts{suffix}"), layouts=True)


def table(results: Results, layouts: bool = False) -> HTML:
    """Show each seed, the mean and the differences or, with `layouts`, each layout's mean."""
    if layouts:
        return HTML(as_html(results.layouts(), f"{results.title}, by layout"))
    return HTML(as_html(results.table(), results.title))


def plot_results(results: Results) -> Figure | None:
    """Draw each row's accuracy, and its difference from the first row of its group."""
    groups = [group for _, group in results.table().groupby("conditions", sort=False)]
    if not groups:
        return None
    heights = [0.36 * len(group) + 0.3 for group in groups]
    figure, grid = new_figure(
        10,
        sum(heights) + 0.8 * len(groups) + 0.4,
        len(groups),
        2,
        squeeze=False,
        sharey="row",
        height_ratios=heights,
        width_ratios=[3, 2],
    )
    for group, (left, right) in zip(groups, grid, strict=True):
        _accuracies(left, group.reset_index(drop=True))
        _differences(right, group.reset_index(drop=True))
    handles = {h.get_label(): h for axes in grid[:, 0] for h in axes.get_legend_handles_labels()[0]}
    figure.legend(handles=handles.values(), loc="outside lower center", ncols=3)
    return figure


def _accuracies(axes: Any, group: pd.DataFrame) -> None:
    seeds = group.filter(regex=r"^seed \d+$").stack().dropna()
    places = seeds.index.get_level_values(0)
    axes.plot(seeds, places + 0.22, "|", color=DARK, ms=7, label="one seed")
    axes.hlines(group.index, group["low"], group["high"], color=BLUE)
    axes.plot(group["mean"], group.index, "o", color=BLUE, label="measured mean, with 95% interval")
    if group["published"].notna().any():
        label = "published, under the paper's conditions"
        axes.plot(group["published"], group.index, "D", color=ORANGE, label=label)
    axes.set_yticks(group.index, group["row"], parse_math=False)
    axes.set(xlabel="test accuracy (%)", xlim=(0, 102), ylim=(len(group) - 0.4, -0.6))
    axes.set_title(textwrap.fill(group["conditions"][0], 90), fontsize=8.5, parse_math=False)


def _differences(axes: Any, group: pd.DataFrame) -> None:
    axes.axvline(0, color=GREY, linewidth=1)
    axes.locator_params("x", nbins=6)
    for place, row in group[1:].iterrows():
        colour = _VERDICT_COLOURS.get(row["verdict"], GREY)
        axes.hlines(place, row["difference low"], row["difference high"], color=colour)
        axes.plot(row["difference"], place, "o", color=colour)
        beside = axes.get_yaxis_transform()
        axes.text(1.02, place, row["verdict"], va="center", color=colour, transform=beside)
    axes.set_xlabel(f"points gained over {group['row'][0]}", parse_math=False)

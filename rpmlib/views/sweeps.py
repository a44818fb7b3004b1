"""Draw the results of a sweep."""

import textwrap
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rpmlib.experiments.results import Results
from rpmlib.views.style import BLUE, DARK, GREEN, GREY, ORANGE, RED, new_figure

_VERDICT_COLOURS = {"better": GREEN, "worse": RED}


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

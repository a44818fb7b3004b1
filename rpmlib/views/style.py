"""The one look of every figure."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rpmlib.training.evaluation import CHANCE

PALETTE = sns.color_palette("colorblind").as_hex()
BLUE, ORANGE, GREEN, RED, PURPLE = PALETTE[:5]
GREY, DARK = "#8a8a8a", "#262626"
NO_MATCH = "No puzzle matches this selection."
MAGNITUDE, SIGNED = "mako_r", "vlag"  # colour maps


def use_style() -> None:
    """Set seaborn's colour-blind-safe look, for your own figures as well."""
    details = {
        "figure.dpi": 100,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "font.sans-serif": ["DejaVu Sans"],
    }
    pd.set_option("display.max_colwidth", 100, "display.width", 160)  # a run's name is long
    sns.set_theme("notebook", "whitegrid", "colorblind", font_scale=0.85, rc=details)


def new_figure(
    width: float, height: float, rows: int = 1, columns: int = 1, **more: Any
) -> tuple[Figure, Any]:
    """Return a figure that pyplot does not hold: a notebook shows it once, as a cell's result."""
    more.setdefault("layout", "constrained")
    figure, axes = plt.subplots(rows, columns, figsize=(width, height), **more)
    plt.close(figure)
    return figure, axes


def mark_chance(axes: Axes) -> None:
    axes.axhline(CHANCE, color=GREY, linestyle="--", linewidth=1, label=f"chance, {CHANCE}%")
    axes.set_ylim(0, 103)


def error_bars(table: pd.DataFrame) -> Any:
    """Return each accuracy's distances to `low` and `high`, as an array: given a DataFrame,
    matplotlib's `bar` would draw its labels."""
    return abs(table[["low", "high"]].T - table["accuracy"]).to_numpy(float)


def accuracy_bars(axes: Any, table: pd.DataFrame, place: str, kind: str) -> None:
    """Draw accuracies with their intervals: clustered by `place`, and coloured by `kind`."""
    places, kinds = list(table[place].unique()), list(table[kind].unique())
    side_by_side = table[place].duplicated().any()
    width = 0.8 / (len(kinds) if side_by_side else 1)
    for i, name in enumerate(kinds):
        own = table[table[kind] == name]
        x = own[place].map(places.index) + side_by_side * width * (i - (len(kinds) - 1) / 2)
        look = {"color": PALETTE[i], "error_kw": {"ecolor": DARK, "linewidth": 1}}
        axes.bar(x, own["accuracy"], 0.92 * width, yerr=error_bars(own), label=name, **look)
        for where, row in zip(x, own.itertuples(), strict=True):
            axes.text(where, row.high + 1, f"{row.accuracy:.0f}", ha="center", fontsize=8)
    axes.set_xticks(range(len(places)), [textwrap.fill(p, 19) for p in places], parse_math=False)
    mark_chance(axes)
    axes.set(ylabel="accuracy (%)", ylim=(0, 108))
    axes.grid(axis="x", visible=False)


def notice(text: str) -> Figure:
    """Return a line of text where a figure was asked for, and there is nothing to draw."""
    figure, axes = new_figure(8, 0.4)
    axes.set_axis_off()
    axes.text(0, 0.5, text, va="center", parse_math=False)
    return figure


def picture(axes: Axes, values: Any, title: str = "", **more: Any) -> Any:
    """Show an array in a thin frame. By default it is a panel: 0 is black, and 255 white."""
    shown = axes.imshow(values, **more or {"cmap": "gray", "vmin": 0, "vmax": 255})
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)
    for spine in axes.spines.values():
        spine.set(visible=True, color=GREY, linewidth=0.6)
    return shown

"""Pictures that any model's notebook can use: its plan, its maps, and what each part costs."""

import textwrap
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rpmlib.training.evaluation import evaluating
from rpmlib.views.style import (
    BLUE,
    DARK,
    MAGNITUDE,
    NO_MATCH,
    ORANGE,
    SIGNED,
    mark_chance,
    new_figure,
    notice,
    picture,
)


class Box(NamedTuple):
    x: float  # in inches
    y: float
    text: str
    color: str


def diagram(
    boxes: Mapping[str, Box], arrows: Iterable[tuple[str, str]], width: float, height: float
) -> Figure:
    figure, axes = new_figure(width, height, layout="none")
    axes.set(position=(0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    frames = {}
    for name, box in boxes.items():
        look = {
            "boxstyle": "round,pad=0.45",
            "facecolor": to_rgba(box.color, 0.18),
            "edgecolor": box.color,
        }
        text = axes.text(
            box.x, box.y, box.text, ha="center", va="center", fontsize=9, color=DARK, bbox=look
        )
        frames[name] = text.get_bbox_patch()
    for a, b in arrows:
        arrow = {
            "arrowstyle": "-|>",
            "color": DARK,
            "linewidth": 0.9,
            "patchA": frames[a],
            "patchB": frames[b],
        }
        axes.annotate("", boxes[b][:2], boxes[a][:2], arrowprops=arrow)
    return figure


def show_maps(
    rows: Mapping[str, Iterable[Any]], titles: Iterable[Any] = (), inches: float = 1.2
) -> Figure:
    """Draw rows of 2-D arrays, each row with a label and a colour scale of its own.

    A uint8 array is drawn as a panel. In a row with negative values, those are blue and the others
    red. Otherwise darker means more. A None leaves its place empty.
    """
    arrays = {k: [x if x is None else np.asarray(x) for x in row] for k, row in rows.items()}
    columns = max(map(len, arrays.values()))
    if not columns:
        return notice(NO_MATCH)
    size = (inches * columns + 1.2, inches * len(arrays) + 0.3)
    figure, grid = new_figure(*size, len(arrays), columns, squeeze=False)
    for (label, row), places in zip(arrays.items(), grid, strict=True):
        values = [x for x in row if x is not None and x.dtype != np.uint8]
        top = max((float(np.nanmax(np.abs(x))) for x in values), default=1)
        signed = any(np.nanmin(x) < 0 for x in values)
        scale: dict[str, Any] = {
            "cmap": SIGNED if signed else MAGNITUDE,
            "vmin": -top * signed,
            "vmax": top,
        }
        for axes, array in zip_longest(places, row):
            if array is None:
                axes.set_axis_off()
            else:
                picture(axes, array, **({} if array.dtype == np.uint8 else scale))
        beside = {"ha": "right", "va": "center", "transform": places[0].transAxes}
        places[0].text(-0.08, 0.5, textwrap.fill(label, 14), fontsize=9, **beside)
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(str(title), fontsize=9)
    return figure


def plot_lines(table: pd.DataFrame, ylabel: str, chance: bool = False) -> Figure:
    """Draw each column against the index."""
    figure, axes = new_figure(7, 3.2)
    table.plot(ax=axes, ylabel=ylabel)
    if chance:
        mark_chance(axes)
    axes.legend()
    return figure


def cost_by_part(model: nn.Module, parts: Mapping[str, Iterable[str]]) -> pd.DataFrame:
    """Count the parameters, and the FLOPs of one puzzle's forward pass, of named submodules."""
    size: Any = model.image_size
    with evaluating(model), FlopCounterMode(display=False) as counter:
        model(torch.ones(1, 16, size, size))
    flops = {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}
    rows = {
        title: {
            "parameters": sum(
                p.numel() for name in names for p in model.get_submodule(name).parameters()
            ),
            "FLOPs": sum(flops.get(f"{type(model).__name__}.{name}", 0) for name in names),
        }
        for title, names in parts.items()
    }
    rows["whole model"] = {
        "parameters": sum(p.numel() for p in model.parameters()),
        "FLOPs": counter.get_total_flops(),
    }
    return pd.DataFrame(rows).T


def plot_cost(cost: pd.DataFrame) -> Figure:
    parts, whole = cost.iloc[:-1], cost.iloc[-1]
    figure, row = new_figure(10, 0.9 + 0.27 * len(parts), 1, 2, sharey=True)
    sides = (
        ("parameters", 1e6, "million parameters", BLUE),
        ("FLOPs", 1e9, "GFLOP a puzzle, forward", ORANGE),
    )
    for axes, (column, unit, label, color) in zip(row, sides, strict=True):
        axes.bar_label(
            axes.barh(parts.index, parts[column] / unit, color=color),
            fmt="%.2f",
            padding=3,
            fontsize=9,
        )
        axes.set_xlabel(f"{label} ({whole[column] / unit:.2f} in all)")
        axes.margins(x=0.12)
        axes.grid(axis="y", visible=False)
    row[0].invert_yaxis()
    return figure
